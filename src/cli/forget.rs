//! `crdplan forget`.

use anyhow::Result;

use super::Outcome;
use super::run_options::JournalArgs;
use super::terminal::log;
use crate::cluster::Connection;
use crate::ops::runs::{self, ToForget};

#[derive(clap::Args)]
pub struct Args {
    /// The ids of plans, as `crdplan status` lists them
    #[arg(value_name = "ID", required_unless_present = "finished", conflicts_with = "finished")]
    ids: Vec<String>,
    /// Every run that is finished or rolled back
    #[arg(long)]
    finished: bool,
    /// Remove these runs although they have stopped halfway. They can then be neither finished nor rolled back
    #[arg(long, conflicts_with = "finished")]
    unfinished: bool,
    #[command(flatten)]
    journal: JournalArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let namespace = &args.journal.journal_namespace;
    let removed = runs::forget(
        connection,
        namespace,
        if args.finished {
            ToForget::EveryFinished
        } else if args.unfinished {
            ToForget::Unfinished(&args.ids)
        } else {
            ToForget::Ids(&args.ids)
        },
    )?;
    if removed.is_empty() {
        log("No run is finished.");
    }
    for id in removed {
        log(&format!(
            "Removed the journal, the plan and the saved values of {id}. That run can no longer be rolled back."
        ));
    }
    Ok(Outcome::Done)
}
