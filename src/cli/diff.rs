//! `crdplan diff`.

use std::path::PathBuf;

use anyhow::Result;

use super::Outcome;
use super::conversion::ConversionArgs;
use super::output::OutputArgs;
use super::rules::{RulesArg, SuggestRulesArg};
use super::terminal::ReadingProgress;
use crate::cluster::Connection;
use crate::crd::KubeVersion;
use crate::ops::diff::{self, DiffRequest, OldCrds};
use crate::report::Report;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("old").required(true))]
pub struct Args {
    /// The old CRDs: files, folders or `-`
    #[arg(long, value_name = "PATH", num_args = 1.., group = "old")]
    from: Vec<PathBuf>,
    /// Read the old CRDs from the paths of --to, as they were at this Git commit
    #[arg(long, value_name = "GITREF", group = "old")]
    base: Option<String>,
    /// The new CRDs: files, folders or `-`
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    to: Vec<PathBuf>,
    #[command(flatten)]
    rules: RulesArg,
    #[command(flatten)]
    suggest_rules: SuggestRulesArg,
    /// The server to simulate [default: the newest known]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<KubeVersion>,
    #[command(flatten)]
    conversion: ConversionArgs,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    args.suggest_rules.refuse_existing_file()?;
    let request = DiffRequest {
        old: args.base.map_or(OldCrds::Paths(args.from), OldCrds::AtCommit),
        to: args.to,
        rules: args.rules.read()?,
        kube_version: args.kubernetes_version.unwrap_or(KubeVersion::NEWEST),
        webhook: args.conversion.address(),
    };
    let sides = diff::read(request, connection, &ReadingProgress)?;
    let comparison = diff::compare(&sides)?;
    args.suggest_rules.write(&comparison.findings)?;
    args.output.print(&Report::Diff(&comparison))?;
    Ok(args.output.outcome([Report::Diff(&comparison)]))
}
