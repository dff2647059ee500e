//! Makes a plan for each cluster, several at a time.

use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use anyhow::{Result, ensure};

use super::contexts::ContextArgs;
use super::folder::Folder;
use crate::check::Finding;
use crate::cli::Outcome;
use crate::cli::output::OutputArgs;
use crate::cli::terminal::{Bar, log};
use crate::cluster::Connection;
use crate::json::STACK_SIZE;
use crate::plan::Plan;
use crate::progress::{Meter, Progress};
use crate::report::fleet::ClusterPlan;
use crate::words::listed;

/// Each one holds its CRDs and a page of objects in memory.
const CLUSTERS_AT_ONCE: usize = 8;

/// A cluster that fails gets its error in place of a plan, and does not stop the others.
/// `save` writes one plan to its file in the folder `out`.
pub fn plan_each(
    contexts: &ContextArgs,
    connection: &Connection,
    out: Option<&Path>,
    plan_one: impl Fn(&Connection, Arc<dyn Progress>) -> Result<Plan> + Sync,
    save: impl Fn(&Path, &Plan) -> Result<()>,
) -> Result<Vec<ClusterPlan>> {
    let contexts = contexts.in_kubeconfig(connection)?;
    let folder = out.map(Folder::open_or_create).transpose()?;
    let bar = Arc::new(Bar::new("clusters"));
    bar.expect(contexts.len() as u64);
    let waiting = Mutex::new(contexts.iter().enumerate());
    let work = || {
        let mut finished = Vec::new();
        loop {
            let Some((position, context)) = waiting.lock().unwrap_or_else(PoisonError::into_inner).next() else {
                return finished;
            };
            let progress = Arc::new(ClusterProgress { context: context.clone(), bar: Arc::clone(&bar) });
            let plan = plan_one(&connection.for_context(context), progress).map_err(|error| format!("{error:#}"));
            bar.advance(1);
            let result = if plan.is_ok() { "read" } else { "failed" };
            // The bar is locked while it is suspended, so its position is read first.
            let line = format!("[{}/{}] {context}: {result}", bar.0.position(), contexts.len());
            bar.0.suspend(|| log(&line));
            finished.push((position, ClusterPlan { context: context.clone(), plan }));
        }
    };
    let mut clusters = thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..CLUSTERS_AT_ONCE.min(contexts.len()) {
            workers.push(thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work)?);
        }
        let joined =
            workers.into_iter().map(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        anyhow::Ok(joined.flatten().collect::<Vec<_>>())
    })?;
    drop(bar);
    clusters.sort_by_key(|(position, _)| *position);
    let clusters: Vec<_> = clusters.into_iter().map(|(_, cluster)| cluster).collect();

    if let Some(mut folder) = folder {
        for cluster in &clusters {
            if let Ok(plan) = &cluster.plan {
                save(&folder.plan_path(&cluster.context), plan)?;
            }
        }
        folder.record(&clusters)?;
        let earlier: Vec<_> = folder.contexts().into_iter().filter(|context| !contexts.contains(context)).collect();
        if !earlier.is_empty() {
            log(&format!("The folder also lists {} from before, which `crdplan apply` takes too.", listed(earlier)));
        }
    }
    Ok(clusters)
}

/// An error if any cluster failed, and otherwise what the findings of all clusters call for.
pub fn outcome(clusters: &[ClusterPlan], output: &OutputArgs) -> Result<Outcome> {
    check_none_failed(clusters)?;
    let findings = findings(clusters);
    Ok(output.outcome(&findings, findings.iter().any(|finding| finding.decision)))
}

pub fn check_none_failed(clusters: &[ClusterPlan]) -> Result<()> {
    let failed: Vec<_> = clusters.iter().filter(|cluster| cluster.plan.is_err()).map(|it| &it.context).collect();
    ensure!(failed.is_empty(), "there is no result for {}; the report gives the cause", listed(&failed));
    Ok(())
}

/// The findings of all clusters.
pub fn findings(clusters: &[ClusterPlan]) -> Vec<Finding> {
    let plans = clusters.iter().filter_map(|cluster| cluster.plan.as_ref().ok());
    plans.flat_map(|plan| &plan.findings).cloned().collect()
}

/// The clusters share one progress bar, which counts clusters and not objects.
struct ClusterProgress {
    context: String,
    bar: Arc<Bar>,
}

impl Progress for ClusterProgress {
    fn meter(&self, _: &str) -> Box<dyn Meter> {
        Box::new(Bar(indicatif::ProgressBar::hidden()))
    }

    fn warn(&self, message: &str) {
        self.bar.0.suspend(|| log(&format!("warning: {}: {message}", self.context)));
    }
}
