//! Finds the values that a conversion webhook has dropped from the new operator's writes, before the storage moves.

use std::cell::Cell;
use std::collections::BTreeSet;

use anyhow::Result;
use tokio::sync::OnceCell;

use super::conversion;
use crate::apply::catch_up::history::earlier_revisions;
use crate::apply::context::Run;
use crate::cluster::{ConversionWebhook, Resource};
use crate::crd::object::shortfall::shortfalls;
use crate::crd::{Crd, FieldPath};
use crate::json::Value;
use crate::simulate::Server;
use crate::simulate::round_trip::deviations;

/// Saves each object with the revisions that had more, and notes in the journal which of the missing values do not
/// survive the webhook. Any other was removed by a client.
pub async fn find(run: &Run<'_>, crd: &Crd) -> Result<()> {
    let (cluster, version) = (&run.session.cluster, crd.request_version());
    let (resource, webhook) = (Resource::of(crd, &version.name), OnceCell::new());
    let server = Server::new(crd.clone(), run.session.kube_version);
    let has_call_failed = Cell::new(false);
    let examine = async |object: Value| {
        let generation = |object: &Value| object["metadata"]["generation"].as_i64();
        let saved_generation = conversion::saved_as(run, &object)?.last().and_then(generation);
        let is_saved = |revision: &Value| generation(revision) <= saved_generation;
        let mut revisions = earlier_revisions(cluster, &resource, &object, 0, is_saved).await?.earlier;
        revisions.insert(0, object.clone());
        for write in revisions.windows(2).rev().filter(|write| !missing_paths(&write[1], &write[0]).is_empty()) {
            conversion::save(run, &crd.name, &write[1])?;
        }
        conversion::save(run, &crd.name, &object)?;

        for earlier in conversion::saved_as(run, &object)? {
            let missing = missing_paths(&earlier, &object);
            if missing.is_empty() || has_call_failed.get() {
                continue;
            }
            let call = async {
                lost_on_the_way(webhook.get_or_try_init(|| cluster.conversion_webhook(crd)).await?, &server, &earlier)
                    .await
            };
            // Where crdplan cannot call the webhook, the values are saved all the same.
            let lost = call.await.inspect_err(|_| has_call_failed.set(true)).unwrap_or_default();
            let dropped = lost.iter().filter(|path| missing.iter().any(|missing| missing.touches(path)));
            let patterns = dropped.map(|path| version.schema.generalise(path));
            run.edit_progress(&crd.name, |progress| progress.dropped_by_webhook.extend(patterns));
        }
        Ok(run.upgrade.saved.flush_if_many().await.map(|()| false)?)
    };
    run.session.for_each_object("save", crd, &examine).await?;
    run.save_journal().await
}

/// A list element that has gone was removed by a client, whatever the webhook does to its fields.
fn missing_paths(earlier: &Value, later: &Value) -> Vec<FieldPath> {
    let missing = shortfalls(earlier, later).into_iter().filter(|found| found.is_missing).map(|found| found.path);
    missing.filter(|path| path.name().is_some() && !path.begins_with("metadata")).collect()
}

async fn lost_on_the_way(webhook: &ConversionWebhook, server: &Server, object: &Value) -> Result<BTreeSet<FieldPath>> {
    let (crd, mut lost) = (&server.crd, BTreeSet::new());
    let from = crd.request_version();
    for to in crd.served().filter(|version| version.name != from.name) {
        let mut converted = object.clone();
        for version in [to, from] {
            let answer = webhook.convert(&[converted], &crd.api_version(&version.name)).await?.remove(0);
            converted = server.read(&answer, &version.name, version).object.into_owned();
        }
        let losses = deviations(&from.schema, object, &converted).into_iter().filter(|(_, it)| it.is_loss());
        lost.extend(losses.map(|(path, _)| path));
    }
    Ok(lost)
}
