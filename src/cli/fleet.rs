//! `--contexts`, and what the commands print while they work on several clusters.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::{Result, ensure};
use glob::Pattern;

use super::Outcome;
use super::terminal::{Bar, log};
use crate::check::Finding;
use crate::cluster::Connection;
use crate::ops::fleet::{self, Notify, ReadingEvent, RunEvent, Saved};
pub use crate::ops::fleet::{Member, Order};
use crate::progress::Meter;
use crate::report::fleet::ClusterReport;
use crate::report::{Report, terminal_safe};
use crate::stored::fleet::{ClusterPlan, Folder};
use crate::words::listed;

#[derive(Clone, Default, clap::Args)]
pub struct ContextArgs {
    /// Several clusters: the kubeconfig contexts that match, such as 'prod-*'. Plans for them are kept in a folder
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

/// Shows how far `work` has come in reading the clusters.
pub fn with_progress<T>(work: impl FnOnce(Notify<'_>) -> T) -> T {
    let bar = Bar::new("clusters");
    work(&|event| show_reading(&bar, event))
}

fn show_reading(bar: &Bar, event: ReadingEvent<'_>) {
    let line = match event {
        ReadingEvent::Began { clusters } => return bar.expect(clusters as u64),
        ReadingEvent::Warning { context, message } => format!("warning: {}: {message}", terminal_safe(context)),
        ReadingEvent::Finished { context, error } => {
            bar.advance(1);
            let result = error.map_or_else(|| "read".into(), |error| format!("failed: {error:#}"));
            format!(
                "[{}/{}] {}: {result}",
                bar.0.position(),
                bar.0.length().unwrap_or_default(),
                terminal_safe(context)
            )
        }
        ReadingEvent::Saved(Saved::KeptEarlier { context, id }) => {
            format!("{}: the folder keeps its earlier plan, since the run {id} has begun.", terminal_safe(context))
        }
        ReadingEvent::Saved(Saved::MovedEarlier { context, file }) => {
            format!(
                "warning: {}: it is unknown whether its earlier plan has run, so that is now {}",
                terminal_safe(context),
                file.display()
            )
        }
        ReadingEvent::Saved(Saved::BesideOthers(contexts)) => {
            format!("The folder also lists {} from before, which `crdplan apply` takes too.", listed_contexts(contexts))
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
    let line = match event {
        RunEvent::HasNoPlan { context } => format!("warning: planning failed for {context}, so it is left as it is"),
        RunEvent::Began { context, number, clusters } => format!("== {context} (cluster {number} of {clusters})"),
        RunEvent::Stopped { context, not_begun } => {
            let rest = if not_begun.is_empty() { String::new() } else { format!(" Not begun: {}.", listed(not_begun)) };
            format!("Stopped at {context}.{rest} The same command goes on from here.")
        }
    };
    log(&terminal_safe(&line));
}

/// The findings of all clusters.
pub fn findings(clusters: &[ClusterPlan]) -> Vec<Finding> {
    let plans = clusters.iter().filter_map(|cluster| cluster.plan.as_ref().ok());
    plans.flat_map(|plan| &plan.findings).cloned().collect()
}

/// The reports of all clusters.
pub fn unless_any_failed<'a>(clusters: &[ClusterReport<'a>]) -> Result<Vec<Report<'a>>> {
    let failed: Vec<_> = clusters.iter().filter(|cluster| cluster.report.is_err()).map(|it| it.context).collect();
    ensure!(failed.is_empty(), "there is no result for {}; the cause is above", listed_contexts(&failed));
    Ok(clusters.iter().flat_map(|cluster| cluster.report).collect())
}

/// A line break in a context's name must not start a line of the log.
pub fn listed_contexts(contexts: &[impl AsRef<str>]) -> String {
    listed(contexts.iter().map(|context| terminal_safe(context.as_ref())))
}
