//! `--contexts`, and what the commands print while they work on several clusters.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, ensure};
use glob::Pattern;

use super::Outcome;
use super::terminal::{Bar, log};
use crate::check::Finding;
use crate::cluster::Connection;
use crate::ops::fleet::{self, PlanningEvent, RunEvent, Saved};
pub use crate::ops::fleet::{Member, Order};
use crate::progress::Meter;
use crate::stored::fleet::{ClusterPlan, Folder};
use crate::words::listed;

#[derive(Clone, Default, clap::Args)]
pub struct ContextArgs {
    /// Several clusters: the kubeconfig contexts that match, such as 'prod-*'. Their plans are kept in a folder
    #[arg(long, value_name = "GLOB", num_args = 1.., value_parser = Pattern::new)]
    pub contexts: Vec<Pattern>,
}

impl ContextArgs {
    /// Whether `path` is a folder of plans, which is what `--contexts` chooses from.
    pub fn is_for_folder(&self, path: &Path) -> Result<bool> {
        ensure!(
            path.is_dir() || self.contexts.is_empty(),
            "{}: --contexts is for a folder of plans; for one plan, use --context",
            path.display()
        );
        Ok(path.is_dir())
    }

    pub fn read(&self, folder: &Path) -> Result<Vec<ClusterPlan>> {
        fleet::read(&Folder::open(folder)?, &self.contexts)
    }
}

pub fn show_planning(bar: &Bar, event: PlanningEvent<'_>) {
    let line = match event {
        PlanningEvent::Began { clusters } => return bar.expect(clusters as u64),
        PlanningEvent::Warning { context, message } => format!("warning: {context}: {message}"),
        PlanningEvent::Finished { context, error } => {
            bar.advance(1);
            let result = error.map_or_else(|| "read".into(), |error| format!("failed: {error:#}"));
            format!("[{}/{}] {context}: {result}", bar.0.position(), bar.0.length().unwrap_or_default())
        }
        PlanningEvent::Saved(Saved::KeptEarlier { context, id }) => {
            format!("{context}: the folder keeps its earlier plan, since the run {id} has begun.")
        }
        PlanningEvent::Saved(Saved::MovedEarlier { context, file }) => {
            format!(
                "warning: {context}: it is unknown whether its earlier plan has run, so that is now {}",
                file.display()
            )
        }
        PlanningEvent::Saved(Saved::BesideOthers(contexts)) => {
            format!("The folder also lists {} from before, which `crdplan apply` takes too.", listed(contexts))
        }
    };
    bar.0.suspend(|| log(&line));
}

/// Stops at the first cluster that fails or waits for its operator upgrade.
pub fn run_each(
    folder: &Path,
    selection: &ContextArgs,
    connection: &Connection,
    order: Order,
    mut run_one: impl FnMut(Member, &Connection) -> Result<Outcome>,
) -> Result<Outcome> {
    let run_one = |member, connection: &Connection| match run_one(member, connection)? {
        Outcome::Done => Ok(ControlFlow::Continue(())),
        stop => Ok(ControlFlow::Break(stop)),
    };
    let ending = fleet::run_each(folder, &selection.contexts, connection, order, run_one, show_run)?;
    Ok(ending.break_value().unwrap_or(Outcome::Done))
}

fn show_run(event: RunEvent<'_>) {
    log(&match event {
        RunEvent::HasNoPlan { context } => format!("warning: planning failed for {context}, so it is left as it is"),
        RunEvent::Began { context, number, clusters } => format!("== {context} (cluster {number} of {clusters})"),
        RunEvent::Stopped { context, not_begun } => {
            let rest = if not_begun.is_empty() { String::new() } else { format!(" Not begun: {}.", listed(not_begun)) };
            format!("Stopped at {context}.{rest} The same command goes on from here.")
        }
    });
}

/// The findings of all clusters.
pub fn findings(clusters: &[ClusterPlan]) -> Vec<Finding> {
    let plans = clusters.iter().filter_map(|cluster| cluster.plan.as_ref().ok());
    plans.flat_map(|plan| &plan.findings).cloned().collect()
}

pub fn check_none_failed(clusters: &[ClusterPlan]) -> Result<()> {
    let failed: Vec<_> = clusters.iter().filter(|cluster| cluster.plan.is_err()).map(|it| &it.context).collect();
    ensure!(failed.is_empty(), "there is no result for {}; the cause is above", listed(&failed));
    Ok(())
}
