//! `crdplan drift`.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::Outcome;
use super::output::OutputArgs;
use super::source::SourceArgs;
use super::terminal::{ReadingProgress, block_on};
use crate::cluster::Connection;
use crate::crd::KubeVersion;
use crate::drift::{self, Comparison, Settings};
use crate::input::drift::{DumpedObjects, LiveObjects};
use crate::input::{describe_paths, read_releases};
use crate::manifest;
use crate::report::Report;

#[derive(clap::Args)]
pub struct Args {
    /// The manifests that Git holds, rendered: files, folders or `-`
    #[arg(long, value_name = "PATH", num_args = 1.., required = true)]
    manifests: Vec<PathBuf>,
    /// New CRDs, to name the manifests that they would refuse, prune or no longer serve
    #[arg(long, value_name = "PATH", num_args = 1..)]
    to: Vec<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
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
    let mut manifests = manifest::read_all(&args.manifests)?;
    manifests.retain(|document| drift::is_manifest(&document.value));
    ensure!(!manifests.is_empty(), "{}: there is no manifest in it", describe_paths(&args.manifests));
    let releases = if args.to.is_empty() { Vec::new() } else { read_releases(&args.to)? };
    let targets: Vec<_> = releases.last().into_iter().flat_map(|release| release.crds.values()).collect();

    // Files need no kubeconfig, and for a cluster the connection reports what is wrong with it.
    let namespace =
        args.namespace.clone().or_else(|| connection.default_namespace()).unwrap_or_else(|| "default".into());
    let begin = |kinds, found: KubeVersion| {
        let kube_version = args.source.kubernetes_version.unwrap_or(found);
        Comparison::new(kinds, &targets, Settings { namespace, kube_version, show_values: args.show_values })
    };
    let (comparison, statuses) = if let Some(paths) = args.source.files() {
        let dump = DumpedObjects::read(paths, &manifests)?;
        let comparison = begin(dump.kinds()?, dump.provenance.kube_version);
        let statuses = dump.compare(&comparison, &manifests)?;
        (comparison, statuses)
    } else {
        block_on(async {
            let (live, kinds) = LiveObjects::discover(connection, &manifests, &ReadingProgress).await?;
            let comparison = begin(kinds, live.kube_version);
            let statuses = live.compare(&comparison, &manifests, &ReadingProgress).await?;
            anyhow::Ok((comparison, statuses))
        })?
    };
    let (findings, compared) = comparison.conclude(&manifests, statuses, manifest::lines_of_many);
    args.output.print(&Report::Drift { findings: &findings, manifests: compared }, None)?;
    Ok(args.output.outcome(&findings, findings.iter().any(drift::is_difference)))
}
