//! `crdplan saved`.

use anyhow::Result;

use super::run_options::JournalArgs;
use super::{Outcome, terminal};
use crate::cluster::Connection;
use crate::ops::runs;

#[derive(clap::Args)]
pub struct Args {
    /// The id of a run, as `crdplan status` lists it
    id: String,
    #[command(flatten)]
    journal: JournalArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let print = |object| terminal::print_data(format!("{object}\n").as_bytes()).map(drop);
    runs::saved_values(connection, &args.journal.journal_namespace, &args.id, print).map(|()| Outcome::Done)
}
