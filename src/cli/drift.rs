//! `crdplan drift`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Outcome;
use super::output::OutputArgs;
use super::rules::RulesArg;
use super::source::SourceArgs;
use super::terminal::ReadingProgress;
use crate::cluster::Connection;
use crate::ops::drift::{self, DriftRequest};
use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// The manifests that Git holds: files, folders, Kustomize folders or `-`
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    manifests: Vec<PathBuf>,
    /// New CRDs, to name the manifests that they would refuse, prune or no longer serve
    #[arg(long, value_name = "PATH", num_args = 1..)]
    to: Vec<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
    #[command(flatten)]
    rules: RulesArg,
    /// The namespace of manifests that name none [default: the context's, else default]
    #[arg(long, short = 'n', value_parser = clap::builder::NonEmptyStringValueParser::new())]
    namespace: Option<String>,
    /// Put stored values in the report. They can be secrets
    #[arg(long)]
    show_values: bool,
    #[command(flatten)]
    output: OutputArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let inputs = [&args.manifests, &args.to, &args.source.from, &args.source.objects];
    let piped = inputs.iter().filter(|paths| paths.iter().any(|path| path.as_os_str() == "-")).count();
    ensure!(piped <= 1, "standard input can be read only once; give `-` to one flag");
    let rules = args.rules.read()?;
    ensure!(rules.rules.0.is_empty() || !args.to.is_empty(), "--rules needs --to, the CRDs that the rules lead to");
    let Args { manifests, to, namespace, show_values, .. } = args;
    let request = DriftRequest { manifests, to, source: args.source.to_source(), rules, namespace, show_values };
    let (findings, compared) = drift::find(request, connection, &ReadingProgress)?;
    let report = Report::Drift { findings: &findings, manifests: compared };
    args.output.print(&report, None)?;
    Ok(args.output.outcome([report]))
}
