//! `crdplan recover`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::fleet::ContextArgs;
use super::planning_options::{PlanningArgs, Saves};
use crate::cluster::Connection;
use crate::ops::planning::Goal;

#[derive(clap::Args)]
pub struct Args {
    /// From before the upgrade: an etcd snapshot, a Velero backup, a backup folder of crdplan's, or a dump
    #[arg(long, value_name = "PATH", num_args = 1..)]
    backup: Vec<PathBuf>,
    /// Save the plan, for `crdplan apply`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let saves = Saves { out: args.out.as_deref(), ..Saves::default() };
    args.planning.run(Goal::Recovery { backups: args.backup }, &ContextArgs::default(), saves, connection)
}
