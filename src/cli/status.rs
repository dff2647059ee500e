//! `crdplan status`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::report::read_plan;
use super::run_options::JournalArgs;
use super::simulate::Format;
use super::terminal::{self, block_on};
use crate::apply::journal::{self, Journal};
use crate::apply::{self, Lease};
use crate::cluster::{Cluster, Connection};
use crate::report::status::{Runs, Status};

#[derive(clap::Args)]
pub struct Args {
    /// A plan saved by `crdplan plan --out`. Without one, the runs that the cluster has a journal of are listed
    plan: Option<PathBuf>,
    /// The format
    #[arg(long, short = 'o', value_enum, default_value = "text")]
    format: Format,
    #[command(flatten)]
    journal: JournalArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let Some(path) = &args.plan else { return list_runs(&args, connection) };
    let mut plan = read_plan(path)?;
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
    print(args.format, &status, Status::text)?;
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
