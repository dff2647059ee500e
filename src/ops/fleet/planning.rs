//! Makes a plan for each cluster, and saves them in a folder.

use std::path::Path;

use anyhow::Result;
use glob::Pattern;

use super::reading::{Notify, ReadingEvent, cause_to_keep, contexts, in_parallel, read_each};
use super::saving::{EarlierPlan, save_all};
use crate::cluster::Connection;
use crate::ops::planning::{PlanRequest, plan};
use crate::plan::Plan;
use crate::stored::fleet::{ClusterPlan, Folder};

/// A cluster that fails gets its error in place of a plan. `save` writes one plan to its file in the folder `out`.
pub fn plan_each(
    request: &PlanRequest,
    patterns: &[Pattern],
    connection: &Connection,
    out: Option<&Path>,
    save: impl Fn(&Path, &Plan) -> Result<()>,
    notify: Notify<'_>,
) -> Result<Vec<ClusterPlan>> {
    let contexts = contexts(patterns, connection)?;
    let folder = out.map(Folder::open_or_create).transpose()?;
    let plans = read_each(&contexts, connection, notify, |connection, progress| plan(request, connection, progress))?;
    let plans = plans.into_iter().map(|plan| plan.map_err(|error| cause_to_keep(&error, request.show_values)));
    let clusters: Vec<_> =
        contexts.into_iter().zip(plans).map(|(context, plan)| ClusterPlan { context, plan }).collect();
    let Some(folder) = folder else { return Ok(clusters) };

    let earlier = in_parallel(&clusters, |ClusterPlan { context, plan }| {
        let connection = connection.for_context(context);
        EarlierPlan::find(&folder.plan_path(context), plan.as_ref().ok(), &connection, &request.journal_namespace)
    })?;
    let mut clusters: Vec<_> = clusters.into_iter().zip(earlier).collect();
    save_all(folder, &mut clusters, save, |saved| notify(ReadingEvent::Saved(saved)))?;
    Ok(clusters.into_iter().map(|(cluster, _)| cluster).collect())
}
