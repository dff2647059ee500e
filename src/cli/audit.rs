//! `crdplan audit`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::fleet::ContextArgs;
use super::planning_options::{PlanningArgs, Saves};
use crate::cluster::Connection;
use crate::ops::planning::Goal;

#[derive(clap::Args)]
#[command(mut_arg("contexts", |contexts| contexts.conflicts_with_all(["from", "objects", "by"])))]
pub struct Args {
    #[command(flatten)]
    contexts: ContextArgs,
    /// Save a plan that mends what can be mended, for `crdplan apply`. With --contexts, a folder
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let saves = Saves { out: args.out.as_deref(), ..Saves::default() };
    args.planning.run(Goal::Audit, &args.contexts, saves, connection)
}
