//! Makes a plan for each cluster, several at a time.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::thread;

use anyhow::Result;
use glob::Pattern;

use super::saving::{EarlierPlan, Saved, save_all};
use super::selection::select;
use crate::cluster::{self, Connection};
use crate::ops::planning::{PlanRequest, plan};
use crate::plan::Plan;
use crate::progress::{Meter, Progress};
use crate::stored::fleet::{ClusterPlan, Folder};
use crate::{address, threads};

/// Each one holds its CRDs and a page of objects in memory.
const CLUSTERS_AT_ONCE: usize = 8;

pub enum PlanningEvent<'a> {
    Began {
        clusters: usize,
    },
    Warning {
        context: &'a str,
        message: &'a str,
    },
    /// With the whole error, if planning failed.
    Finished {
        context: &'a str,
        error: Option<&'a anyhow::Error>,
    },
    Saved(Saved<'a>),
}

/// A cluster that fails gets its error in place of a plan, and does not stop the others.
/// `save` writes one plan to its file in the folder `out`.
pub fn plan_each(
    request: &PlanRequest,
    patterns: &[Pattern],
    connection: &Connection,
    out: Option<&Path>,
    save: impl Fn(&Path, &Plan) -> Result<()>,
    notify: &(dyn Fn(PlanningEvent<'_>) + Sync),
) -> Result<Vec<ClusterPlan>> {
    connection.check_each_context_decides_its_server()?;
    let contexts = select(patterns, &connection.context_names()?, "the kubeconfig")?;
    let folder = out.map(Folder::open_or_create).transpose()?;
    notify(PlanningEvent::Began { clusters: contexts.len() });
    let waiting = Mutex::new(contexts.iter());
    let next = || waiting.lock().unwrap_or_else(PoisonError::into_inner).next();
    let plan_one = |context: &String| {
        let connection = connection.for_context(context);
        let plan = plan(request, &connection, &WarningsOnly { context, notify });
        notify(PlanningEvent::Finished { context, error: plan.as_ref().err() });
        let earlier = folder.as_ref().map_or(EarlierPlan::Replaceable, |folder| {
            EarlierPlan::find(&folder.plan_path(context), plan.as_ref().ok(), &connection, &request.journal_namespace)
        });
        let plan = plan.map_err(|error| cause_to_keep(&error, request.show_values));
        (ClusterPlan { context: context.clone(), plan }, earlier)
    };
    // These threads wait for servers, so they are not those of the pool that computes.
    let mut clusters = thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..CLUSTERS_AT_ONCE.min(contexts.len()) {
            let work = || std::iter::from_fn(next).map(plan_one).collect::<Vec<_>>();
            workers.push(thread::Builder::new().stack_size(threads::stack_size()).spawn_scoped(scope, work)?);
        }
        let joined =
            workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        anyhow::Ok(joined.flatten().collect::<Vec<_>>())
    })?;
    clusters.sort_by_cached_key(|(cluster, _)| contexts.iter().position(|context| *context == cluster.context));

    if let Some(folder) = folder {
        save_all(folder, &mut clusters, save, |saved| notify(PlanningEvent::Saved(saved)))?;
    }
    Ok(clusters.into_iter().map(|(cluster, _)| cluster).collect())
}

/// For the folder and the report, which are shared. A server, a webhook or Helm can quote any value in an error, so
/// none of their words are kept.
fn cause_to_keep(error: &anyhow::Error, show_values: bool) -> String {
    if show_values {
        return address::scrub(&format!("{error:#}")).into_owned();
    }
    let cause = match error.chain().find_map(|cause| cause.downcast_ref::<cluster::Error>()) {
        Some(cluster::Error::Credentials(_)) => "there were no credentials for it".into(),
        Some(error) => match error.code().and_then(|code| http::StatusCode::from_u16(code).ok()) {
            Some(status) => format!("its API server answered {status}"),
            None => "its API server gave no usable answer".into(),
        },
        None => "it could not be planned".into(),
    };
    format!("{cause}; planning printed the whole error on standard error")
}

/// A fleet's progress is counted in clusters, and not in objects.
struct WarningsOnly<'a> {
    context: &'a str,
    notify: &'a (dyn Fn(PlanningEvent<'_>) + Sync),
}

impl Progress for WarningsOnly<'_> {
    fn meter(&self, _: &str) -> Box<dyn Meter> {
        Box::new(Unwatched)
    }

    fn warn(&self, message: &str) {
        (self.notify)(PlanningEvent::Warning { context: self.context, message });
    }
}

struct Unwatched;

impl Meter for Unwatched {
    fn expect(&self, _: u64) {}

    fn advance(&self, _: u64) {}
}
