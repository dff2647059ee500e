//! `crdplan status`.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};

use super::Outcome;
use super::fleet::{ContextArgs, listed_contexts};
use super::run_options::JournalArgs;
use super::simulate::Format;
use super::terminal;
use crate::apply;
use crate::cluster::Connection;
use crate::ops::{fleet, runs};
use crate::plan::Plan;
use crate::report::status::{FleetStatus, Runs, Status};

#[derive(clap::Args)]
pub struct Args {
    /// A plan saved by `crdplan plan --out`, the id of a run, or a folder of plans. Without one, the runs that each cluster has a journal of are listed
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
    with_status(&args, runs::open_plan(connection, &args.journal.journal_namespace, path)?.plan, connection, |status| {
        print(args.format, status, Status::text)
    })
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
    ensure!(failed.is_empty(), "there is no status for {}", listed_contexts(&failed));
    Ok(outcome)
}

fn with_status(
    args: &Args,
    plan: Plan,
    connection: &Connection,
    show: impl FnOnce(&Status) -> Result<()>,
) -> Result<Outcome> {
    let status = runs::status(connection, &args.journal.journal_namespace, &plan)?;
    show(&status)?;
    if status.missing_additions.is_empty() {
        return Ok(Outcome::Done);
    }
    terminal::log(&format!("error: {}", apply::additions::describe(&status.missing_additions)));
    Ok(Outcome::NeedsAPerson)
}

fn list_runs(args: &Args, connection: &Connection) -> Result<Outcome> {
    let namespace = &args.journal.journal_namespace;
    if args.contexts.contexts.is_empty() {
        print(args.format, &runs::list(connection, namespace)?, Runs::text)?;
        return Ok(Outcome::Done);
    }
    let contexts = fleet::contexts(&args.contexts.contexts, connection)?;
    let results = fleet::read_each(&contexts, connection, &|_| {}, |connection, _| runs::list(connection, namespace))?;
    let (mut status, mut failed) = (FleetStatus::default(), Vec::new());
    for (context, result) in contexts.iter().zip(results) {
        match result {
            Ok(runs) => status.add_runs(context, &runs),
            Err(error) => {
                status.add_error(context, &format!("{error:#}"));
                failed.push(context);
            }
        }
    }
    print(args.format, &status, FleetStatus::text)?;
    ensure!(failed.is_empty(), "there is no status for {}", listed_contexts(&failed));
    Ok(Outcome::Done)
}

fn print<T: serde::Serialize>(format: Format, report: &T, text: impl Fn(&T) -> String) -> Result<()> {
    if format == Format::Json {
        return terminal::print(&format!("{}\n", serde_json::to_string_pretty(report)?));
    }
    terminal::print(&text(report))
}
