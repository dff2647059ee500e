//! `crdplan plan`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::conversion::ConversionArgs;
use super::fleet::ContextArgs;
use super::helm_options::HelmPlanArgs;
use super::planning_options::{PlanningArgs, Saves};
use super::rules::SuggestRulesArg;
use crate::cluster::Connection;
use crate::ops::planning::{Goal, Target, read_proposal};

#[derive(clap::Args)]
#[command(mut_arg("to", |to| to.required(false).required_unless_present("helm_release")))]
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
    suggest_rules: SuggestRulesArg,
    #[command(flatten)]
    planning: PlanningArgs,
    #[command(flatten)]
    helm: HelmPlanArgs,
}

#[derive(clap::Args)]
pub struct TargetArgs {
    /// The new CRDs: files, folders, https:// addresses or `-`. An object of Flux or Argo CD stands for what it installs. Paths with different version numbers are several releases
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    pub to: Vec<PathBuf>,
    /// Of several releases, the one to end at [default: the newest]
    #[arg(long, value_name = "VERSION")]
    pub release: Option<String>,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    args.suggest_rules.refuse_existing_file()?;
    if let Some(path) = &args.out {
        args.helm.check_plan_is_outside_chart(path)?;
    }
    let target = match &args.helm.helm_release {
        Some(release) => Target::Chart { release: release.clone(), request: Box::new(args.helm.request()) },
        None => Target::Paths {
            proposal: Box::new(read_proposal(&args.target.to, args.base.as_deref())?),
            last: args.target.release,
            base: args.base,
        },
    };
    let saves = Saves {
        out: args.out.as_deref(),
        suggested_rules: Some(&args.suggest_rules),
        helm_arguments: Some(&args.helm),
    };
    args.planning.run(Goal::Upgrade { target, webhook: args.conversion.address() }, &args.contexts, saves, connection)
}
