//! `crdplan recover`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::fleet::ContextArgs;
use super::planning_options::{PlanningArgs, Saves};
use super::terminal::log;
use crate::cluster::Connection;
use crate::ops::planning::Goal;
use crate::ops::recovery::Recovery;
use crate::plan::ObjectFilter;
use crate::plan::recover::Recreate;

#[derive(clap::Args)]
pub struct Args {
    /// From before the loss: an etcd snapshot, a Velero backup, a backup folder of crdplan's, or a dump
    #[arg(long, value_name = "PATH", num_args = 1..)]
    backup: Vec<PathBuf>,
    /// Also create this CRD and the objects of it that the backup has and the cluster lacks
    #[arg(long, value_name = "CRD", num_args = 1.., value_delimiter = ',', requires = "backup")]
    recreate: Vec<String>,
    /// Of the namespaced objects, recreate only those in this namespace
    #[arg(long, short = 'n', value_name = "NAME", value_delimiter = ',', requires = "recreate")]
    namespace: Vec<String>,
    /// Recreate only the objects of this name
    #[arg(long, value_name = "NAME", value_delimiter = ',', requires = "recreate")]
    name: Vec<String>,
    /// Write what --recreate names into a new folder, as manifests, with its dependents that are gone
    #[arg(long, value_name = "FOLDER", requires = "recreate")]
    export: Option<PathBuf>,
    /// This CRD's conversion webhook is gone for good: do without it, and keep the objects as they are stored
    #[arg(long, value_name = "CRD", num_args = 1.., value_delimiter = ',')]
    remove_webhook: Vec<String>,
    /// Save the plan, for `crdplan apply`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    planning: PlanningArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let saves = Saves { out: args.out.as_deref(), ..Saves::default() };
    let recreate =
        Recreate { crds: args.recreate, filter: ObjectFilter { namespaces: args.namespace, names: args.name } };
    let recovery =
        Recovery { backups: args.backup, recreate, export: args.export.clone(), remove_webhook: args.remove_webhook };
    let outcome = args.planning.run(Goal::Recovery(recovery), &ContextArgs::default(), saves, connection)?;
    if let Some(folder) = args.export {
        log(&format!(
            "The manifests are in {}. They have no ownerReferences, and kubectl create gives them no status.",
            folder.display()
        ));
    }
    Ok(outcome)
}
