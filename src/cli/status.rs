//! `crdplan status`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::Outcome;
use super::fleet::ContextArgs;
use super::run_options::JournalArgs;
use super::simulate::Format;
use super::terminal::{self, block_on};
use crate::apply::journal::{self, Journal};
use crate::apply::{self, Lease};
use crate::cluster::{Cluster, Connection};
use crate::plan::Plan;
use crate::report::status::{FleetStatus, Runs, Status};
use crate::stored;
use crate::words::listed;

#[derive(clap::Args)]
#[command(mut_arg("contexts", |contexts| contexts.requires("plan")))]
pub struct Args {
    /// A plan saved by `crdplan plan --out`, or a folder of plans. Without one, the runs that the cluster has a journal of are listed
    plan: Option<PathBuf>,
    #[command(flatten)]
    contexts: ContextArgs,
    /// The format
    #[arg(long, short = 'o', value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    journal: JournalArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let Some(path) = &args.plan else { return list_runs(&args, connection) };
    if args.contexts.is_for_folder(path)? {
        return show_folder(&args, path, connection);
    }
    with_status(&args, stored::plan::read(path)?, connection, |status| print(args.format, status, Status::text))
}

/// A cluster that cannot be asked is a row with its error, and does not hide the others.
fn show_folder(args: &Args, path: &Path, connection: &Connection) -> Result<Outcome> {
    connection.check_each_context_decides_its_server()?;
    let mut fleet = FleetStatus::default();
    let mut failed = Vec::new();
    let mut outcome = Outcome::Done;
    for cluster in args.contexts.read(path)? {
        let context = cluster.context;
        let result = cluster.plan.map_err(|error| anyhow!("planning failed: {error}")).and_then(|plan| {
            with_status(args, plan, &connection.for_context(&context), |status| {
                fleet.add(&context, status);
                Ok(())
            })
        });
        match result {
            Ok(Outcome::Done) => {}
            Ok(other) => outcome = other,
            Err(error) => {
                fleet.add_error(&context, &format!("{error:#}"));
                failed.push(context);
            }
        }
    }
    print(args.format, &fleet, FleetStatus::text)?;
    ensure!(failed.is_empty(), "there is no status for {}", listed(&failed));
    Ok(outcome)
}

fn with_status(
    args: &Args,
    mut plan: Plan,
    connection: &Connection,
    show: impl FnOnce(&Status<'_>) -> Result<()>,
) -> Result<Outcome> {
    let namespace = &args.journal.journal_namespace;
    let (cluster, journal, holder) = block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        apply::check_cluster(&cluster, &plan).await?;
        let journal = Journal::load(&cluster, namespace, &plan).await?;
        let holder = Lease::live_holder(&cluster, namespace).await;
        anyhow::Ok((cluster, journal, holder))
    })?;
    let entries = journal.entries();
    // These steps exist only in a run that was given --operator-command.
    let optional = plan.add_operator_upgrades();
    plan.steps.retain(|step| !optional.contains(&step.id) || entries.steps.contains_key(&step.id));
    let mut status = Status::new(&plan, &entries, journal.place(), holder);
    if status.is_finished() {
        status.missing_additions = block_on(apply::additions::find_missing(&cluster, &plan))?;
    }
    show(&status)?;
    if status.missing_additions.is_empty() {
        return Ok(Outcome::Done);
    }
    terminal::log(&format!("error: {}", apply::additions::describe(&status.missing_additions)));
    Ok(Outcome::NeedsAPerson)
}

fn list_runs(args: &Args, connection: &Connection) -> Result<Outcome> {
    let namespace = &args.journal.journal_namespace;
    let (journals, holder) = block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        anyhow::Ok((journal::list(&cluster, namespace).await?, Lease::live_holder(&cluster, namespace).await))
    })?;
    print(args.format, &Runs::new(namespace, &journals, holder), Runs::text)?;
    Ok(Outcome::Done)
}

fn print<T: serde::Serialize>(format: Format, report: &T, text: impl Fn(&T) -> String) -> Result<()> {
    if format == Format::Json {
        return terminal::print(&format!("{}\n", serde_json::to_string_pretty(report)?));
    }
    terminal::print(&text(report))
}
