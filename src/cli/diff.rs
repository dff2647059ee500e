//! `crdplan diff`.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Outcome;
use super::conversion::ConversionArgs;
use super::output::OutputArgs;
use super::rules::{RulesArg, SuggestRulesArg};
use crate::cluster::Connection;
use crate::crd::KubeVersion;
use crate::diff::{self, Request};
use crate::input::{describe_paths, identify, read_crds_at, read_releases};
use crate::manifest;
use crate::plan::{self, releases::Release};
use crate::report::Report;
use crate::simulate::Converter;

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
    let rules = args.rules.read()?;
    let read_old = || match &args.base {
        Some(reference) => read_crds_at(reference, &args.to),
        None => Ok(one_release(&args.from)?.crds),
    };
    let new = one_release(&args.to)?;
    let old = read_old()?;
    rules.check_against(&old, std::slice::from_ref(&new))?;

    let has_webhook = new.crds.values().any(|crd| crd.conversion.is_webhook());
    let converter = args.conversion.converter(connection);
    if converter.is_some() && !has_webhook {
        bail!("--conversion-webhook: no CRD of the new release has spec.conversion.strategy Webhook");
    }
    let mut identity = identify(&old, &new);
    if let Some(reference) = &args.base {
        identity.from = Some(reference.clone());
        identity.to = Some("working tree".into());
    }
    let mut comparison = diff::compare(&Request {
        old: &old,
        new: &new,
        rules: &rules.rules,
        identity,
        kube_version: args.kubernetes_version.unwrap_or(KubeVersion::NEWEST),
        converter: converter.as_ref().map(|converter| converter as &dyn Converter),
    })?;
    plan::locate(&mut comparison.findings, &new.crds, manifest::lines_of_many);

    args.suggest_rules.write(&comparison.findings)?;
    args.output.print(&Report::Diff(&comparison), None)?;
    Ok(args.output.outcome(&comparison.findings, comparison.findings.iter().any(|finding| finding.decision)))
}

fn one_release(paths: &[PathBuf]) -> Result<Release> {
    let mut releases = read_releases(paths)?;
    if releases.len() > 1 {
        bail!("{}: it holds {} releases, and diff compares one with one", describe_paths(paths), releases.len());
    }
    Ok(releases.remove(0))
}
