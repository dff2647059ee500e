//! `crdplan forget`.

use anyhow::{Context, Result, bail};

use super::Outcome;
use super::run_options::JournalArgs;
use super::terminal::{block_on, log};
use crate::apply::Lease;
use crate::apply::journal::{self, Entries, Listed};
use crate::cluster::{Cluster, Connection};

#[derive(clap::Args)]
pub struct Args {
    /// The ids of plans, as `crdplan status` lists them
    #[arg(value_name = "ID", required_unless_present = "finished", conflicts_with = "finished")]
    ids: Vec<String>,
    /// Every run that is finished or rolled back
    #[arg(long)]
    finished: bool,
    #[command(flatten)]
    journal: JournalArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let namespace = &args.journal.journal_namespace;
    block_on(async {
        let (cluster, _) = Cluster::connect(connection).await?;
        // A rollback takes the Lease before it records anything, so its journal would still read as finished.
        if let Some(holder) = Lease::live_holder(&cluster, namespace).await {
            bail!("a run is under way, by {holder}; nothing was removed");
        }
        let journals = journal::list(&cluster, namespace).await?;
        let chosen = choose(&args, &journals)?;
        if chosen.is_empty() {
            log(&format!("No run with a journal in {namespace} is finished."));
        }
        for journal in chosen {
            journal::delete(&cluster, namespace, journal).await?;
            log(&format!("Removed the journal of {}. That plan can no longer be rolled back.", journal.plan_id));
        }
        Ok(Outcome::Done)
    })
}

fn choose<'a>(args: &Args, journals: &'a [Listed]) -> Result<Vec<&'a Listed>> {
    let is_over = |journal: &Listed| journal.entries.as_ref().is_ok_and(Entries::is_finished);
    if args.finished {
        return Ok(journals.iter().filter(|journal| is_over(journal)).collect());
    }
    let mut chosen = Vec::new();
    for id in &args.ids {
        let journal = journals.iter().find(|journal| journal.plan_id == *id);
        let journal = journal.with_context(|| format!("{} has no journal of {id}", args.journal.journal_namespace))?;
        if !is_over(journal) {
            bail!(
                "the journal of {id} does not show a finished run, so nothing was removed; finish it or roll it back, or delete the {} yourself",
                journal.place
            );
        }
        chosen.push(journal);
    }
    Ok(chosen)
}
