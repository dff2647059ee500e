//! `crdplan plan`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::conversion::ConversionArgs;
use super::fleet::ContextArgs;
use super::helm_options::HelmPlanArgs;
use super::planning_options::{PlanningArgs, Saves};
use super::target::{TargetArgs, unless_helm_release};
use crate::cluster::Connection;
use crate::ops::planning::Goal;

#[derive(clap::Args)]
#[command(mut_arg("to", unless_helm_release))]
#[command(mut_arg("contexts", |contexts| contexts.conflicts_with_all(["from", "objects", "by"])))]
pub struct Args {
    #[command(flatten)]
    target: TargetArgs,
    /// Look only at what --to installs differently than it did at this Git commit
    #[arg(long, value_name = "GITREF", conflicts_with = "helm_release")]
    base: Option<String>,
    #[command(flatten)]
    contexts: ContextArgs,
    #[command(flatten)]
    conversion: ConversionArgs,
    /// Save the plan, for `crdplan apply`. With --contexts, a folder
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    helm: HelmPlanArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    if let Some(path) = &args.out {
        args.helm.check_plan_is_outside_chart(path)?;
    }
    let target = args.target.read(&args.helm, args.base)?;
    let saves = Saves { out: args.out.as_deref(), helm_arguments: Some(&args.helm) };
    args.planning.run(Goal::Upgrade { target, webhook: args.conversion.address() }, &args.contexts, saves, connection)
}
