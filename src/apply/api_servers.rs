//! Waits until every API server behind the cluster's address has loaded a CRD.
//!
//! A load balancer picks a server for each connection, so each question is asked on several new connections.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;

use tokio::time::Instant;

use super::session::{Poll, Session};
use crate::cluster::{self, Cluster, MigrationMark, Resource};

/// With servers picked at random, a given one is missed less than once in a hundred rounds of questions.
const CONNECTIONS_PER_SERVER: usize = 5;
/// Several servers can count as one, as when they share a host name.
const MIN_CONNECTIONS: usize = 8;
/// A TLS handshake costs the server more than a question, so the questions of this long share their connections.
const CONNECTION_LIFETIME: Duration = Duration::from_secs(1);

/// How many of the cluster's API servers were seen to have loaded a CRD.
#[derive(Clone, Copy)]
pub enum ServersSeen {
    All(usize),
    /// The address leads to only some servers, or the user may not tell them apart.
    Partial {
        seen: usize,
        counted: usize,
    },
    Uncounted,
}

/// The answers of one round of questions.
async fn ask_on_new_connections<T>(
    session: &Session,
    question: impl AsyncFn(&Cluster) -> Result<T, cluster::Error>,
) -> Result<Vec<T>> {
    let mut latest = session.connections.lock().await;
    let (opened_at, connections) = match latest.take() {
        Some((opened_at, connections)) if opened_at.elapsed() < CONNECTION_LIFETIME => (opened_at, connections),
        _ => {
            let count = (session.api_server_count.unwrap_or(1) * CONNECTIONS_PER_SERVER).max(MIN_CONNECTIONS);
            (Instant::now(), try_join_all((0..count).map(|_| session.cluster.with_new_connection())).await?)
        }
    };
    let answers = try_join_all(connections.iter().map(|connection| question(connection))).await?;
    *latest = Some((opened_at, connections));
    Ok(answers)
}

pub async fn do_all_have_generation(session: &Session, name: &str, generation: i64) -> Result<bool> {
    let cached = ask_on_new_connections(session, async |server| server.cached_crd_generation(name).await).await?;
    Ok(cached.iter().all(|cached| *cached >= Some(generation)))
}

/// A server that has not received the CRD yet would prune and store objects by the previous one.
pub async fn wait_for_generation(session: &Session, name: &str, generation: i64) -> Result<()> {
    let have_it = async || {
        if do_all_have_generation(session, name, generation).await? {
            return Ok(Poll::Ready(()));
        }
        Ok(Poll::Waiting("an API server still has the previous CRD; mend it, then run the same command again".into()))
    };
    session.wait_for(&format!("every API server to receive {name}"), session.options.wait_limit, have_it).await
}

/// Waits until each server that can be reached serves the resource with the mark.
pub async fn wait_for_mark(session: &Session, resource: &Resource, mark: &MigrationMark) -> Result<ServersSeen> {
    let identity_if_marked = async |server: &Cluster| {
        if server.serves_mark(resource, mark).await? { Ok(Some(server.server_identity().await?)) } else { Ok(None) }
    };
    let serve_it = async || {
        let answers = ask_on_new_connections(session, &identity_if_marked).await?;
        Ok(match answers.into_iter().collect::<Option<BTreeSet<_>>>() {
            Some(identities) => Poll::Ready(identities.into_iter().flatten().count().max(1)),
            None => Poll::Waiting(
                "an API server still serves the previous CRD, or a GitOps tool has reverted it; status.storedVersions is as it was".into(),
            ),
        })
    };
    let what = format!("every API server to load {resource}");
    let seen = session.wait_for(&what, session.options.wait_limit, serve_it).await?;
    Ok(match session.api_server_count {
        Some(counted) if seen >= counted => ServersSeen::All(seen),
        Some(counted) => ServersSeen::Partial { seen, counted },
        None => ServersSeen::Uncounted,
    })
}

/// Until the server has dropped the mark, the end of a watch could be that reload and not the next one.
pub async fn wait_for_mark_to_go(session: &Session, resource: &Resource, mark: &MigrationMark) -> Result<()> {
    let is_gone = async || {
        let answers = ask_on_new_connections(session, async |server| server.serves_mark(resource, mark).await).await?;
        if answers.contains(&true) {
            return Ok(Poll::Waiting("an API server still serves the previous CRD".into()));
        }
        Ok(Poll::Ready(()))
    };
    session.wait_for(&format!("every API server to load {resource}"), session.options.wait_limit, is_gone).await
}
