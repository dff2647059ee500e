//! `crdplan drift`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Outcome;
use super::fleet::{self, ContextArgs};
use super::helm_options::HelmPlanArgs;
use super::output::OutputArgs;
use super::rules::RulesArg;
use super::source::SourceArgs;
use super::target::TargetArgs;
use super::terminal::ReadingProgress;
use crate::cluster::Connection;
use crate::ops;
use crate::ops::drift::{self, DriftRequest};
use crate::ops::fleet::{cause_to_keep, read_each};
use crate::report::Report;
use crate::report::fleet::ClusterReport;

#[derive(clap::Args)]
#[command(mut_arg("to", |to| to.required(false).help("New CRDs, to name the manifests that they would refuse, prune or no longer serve")))]
#[command(mut_arg("contexts", |contexts| contexts.conflicts_with_all(["from", "objects", "by"])))]
pub struct Args {
    /// The manifests that Git holds: files, folders, Kustomize folders or `-`
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    manifests: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetArgs,
    #[command(flatten)]
    contexts: ContextArgs,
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
    #[command(flatten)]
    helm: HelmPlanArgs,
}

pub fn run(args: Args, connection: &Connection) -> Result<Outcome> {
    let inputs = [&args.manifests, &args.target.to, &args.source.from, &args.source.objects];
    let piped = inputs.iter().filter(|paths| paths.iter().any(|path| path.as_os_str() == "-")).count();
    ensure!(piped <= 1, "standard input can be read only once; give `-` to one flag");
    let rules = args.rules.read()?;
    let has_target = !args.target.to.is_empty() || args.helm.helm_release.is_some();
    ensure!(rules.rules.0.is_empty() || has_target, "--rules needs --to, the CRDs that the rules lead to");
    let request = DriftRequest {
        manifests: drift::read(&args.manifests)?,
        target: has_target.then(|| args.target.read(&args.helm, None)).transpose()?,
        source: args.source.to_source(),
        rules,
        namespace: args.namespace.clone(),
        show_values: args.show_values,
    };
    if !args.contexts.contexts.is_empty() {
        return run_on_each(&args, &request, connection);
    }
    let (findings, manifests) = drift::find(&request, connection, &ReadingProgress)?;
    let report = Report::Drift { findings: &findings, manifests };
    args.output.print(&report)?;
    Ok(args.output.outcome([report]))
}

fn run_on_each(args: &Args, request: &DriftRequest, connection: &Connection) -> Result<Outcome> {
    let contexts = ops::fleet::contexts(&args.contexts.contexts, connection)?;
    let results = fleet::with_progress(|notify| {
        read_each(&contexts, connection, notify, |connection, progress| drift::find(request, connection, progress))
    })?;
    let results: Vec<_> =
        results.into_iter().map(|result| result.map_err(|error| cause_to_keep(&error, args.show_values))).collect();
    let mut reports = Vec::new();
    for (context, result) in contexts.iter().zip(&results) {
        let report = result.as_ref().map(|(findings, manifests)| Report::Drift { findings, manifests: *manifests });
        reports.push(ClusterReport { context, report: report.map_err(String::as_str) });
    }
    args.output.print_fleet(&reports, None)?;
    Ok(args.output.outcome(fleet::unless_any_failed(&reports)?))
}
