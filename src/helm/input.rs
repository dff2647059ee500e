//! What one `helm upgrade` is given, and the three ways in which crdplan has Helm render it.

use std::collections::BTreeSet;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use tempfile::TempDir;
use walkdir::WalkDir;

use super::arguments::Arguments;
use super::manifest::{Manifest, Rendered};
use super::plugin;
use super::post_renderer::{PostRenderer, Task};
use super::program::{Helm, Major, private_folder};
use super::record::Record;
use crate::crd::{Crd, digest};
use crate::installer::helm::HelmRelease;
use crate::json::Value;
use crate::program::Command;

/// The chart and values, as the command line gives them.
#[derive(Clone, Default)]
pub struct ChartInput {
    pub chart: String,
    pub version: Option<String>,
    pub values_files: Vec<String>,
    pub set: Vec<String>,
    pub helm_arguments: Vec<String>,
    /// For a run, the plan's file. Its private arguments lie beside it.
    pub plan_file: Option<PathBuf>,
}

pub struct UpgradeInput {
    release: HelmRelease,
    request: ChartInput,
    pub arguments: Arguments,
    /// The deployed revision's own values. They go to Helm as its first values file, on standard input.
    release_values: String,
    /// Each `--values` as Helm is given it: a URL, or a copy. Helm runs several times, and a pipe can be read once.
    values_files: Vec<String>,
    _copies: TempDir,
}

/// The outcome of a server-side dry run of the upgrade.
pub struct Render {
    /// Its manifest lacks the CRDs. Everything else is as the upgrade would record it.
    pub record: Record,
    pub manifest: Manifest,
}

impl UpgradeInput {
    pub fn new(release: &HelmRelease, request: ChartInput, deployed: &Record) -> Result<Self> {
        ensure!(!request.chart.starts_with('-'), "{}: a chart cannot begin with a dash", request.chart);
        let copies = private_folder()?;
        let mut values_files = Vec::new();
        for (index, file) in request.values_files.iter().enumerate() {
            if file.contains("://") {
                values_files.push(file.clone());
                continue;
            }
            let name = Path::new(file).file_name().unwrap_or_default().to_string_lossy().replace([',', '"'], "_");
            let copy = copies.path().join(format!("{index}-{name}"));
            fs::write(&copy, read_values_file(file).with_context(|| format!("{file}: cannot read these values"))?)?;
            values_files.push(copy.display().to_string());
        }
        Ok(Self {
            release: release.clone(),
            arguments: Arguments::parse(&request.helm_arguments)?,
            request,
            release_values: deployed.user_values().to_string(),
            values_files,
            _copies: copies,
        })
    }

    /// The files of crds/, of the chart and of each subchart that its values switch on. Only `helm template` has them.
    pub async fn render_crds_folders(&self, helm: &Helm) -> Result<Manifest> {
        let renderer = PostRenderer::new(None, Task::Capture)?;
        let mut flags = vec!["--include-crds", "--is-upgrade", "--dry-run=server", "--no-hooks"];
        if matches!(helm.major, Major::Three) {
            // Helm 3 would otherwise render with made-up capabilities, and a chart may refuse those.
            flags.push("--validate");
        }
        let mut command = self.command(helm, "template", &flags, &renderer)?;
        let printed = helm.output(&mut command, &self.release_values).await.context("Helm cannot render the chart")?;
        // Helm 3 passes these files to the post-renderer. Helm 4 prints them, after any lines about pulling the chart.
        match helm.major {
            Major::Three => Manifest::parse(&renderer.captured()?),
            Major::Four { .. } => Manifest::parse(&printed),
        }
    }

    /// Renders the templates exactly as the upgrade will, and has Helm make its own checks. `groups` are API groups
    /// whose CRDs the plan installs first.
    pub async fn dry_run(&self, helm: &Helm, groups: BTreeSet<String>) -> Result<Render> {
        let renderer = self.post_renderer(helm, Task::CaptureAndCheck { groups })?;
        let flags = ["--reset-values", "--dry-run=server", "--output", "json"];
        let mut command = self.command(helm, "upgrade", &flags, &renderer)?;
        let printed = helm.output(&mut command, &self.release_values).await;
        let printed = printed.with_context(|| format!("Helm would refuse to upgrade the release {}", self.release))?;
        // Lines about pulling a chart or updating its dependencies may come first.
        let json = printed.lines().rfind(|line| line.starts_with('{')).unwrap_or_default();
        let record = Record::from_json(json.as_bytes()).context("helm upgrade --dry-run printed no release")?;
        Ok(Render { record, manifest: Manifest::parse(&renderer.captured()?)? })
    }

    /// `live` are the CRDs that the chart renders as templates, as the cluster has them now.
    pub async fn upgrade(&self, helm: &Helm, live: &[Crd], waits: bool) -> Result<()> {
        let task = Task::SubstituteLiveSpecs { live: live.iter().map(Crd::to_manifest).collect() };
        let renderer = self.post_renderer(helm, task)?;
        let flags: &[&str] = if waits { &["--reset-values", "--wait"] } else { &["--reset-values"] };
        helm.run(&mut self.command(helm, "upgrade", flags, &renderer)?, &self.release_values).await
    }

    fn post_renderer(&self, helm: &Helm, task: Task) -> Result<PostRenderer> {
        let user_renderer = self.arguments.post_renderer.as_ref().map(|own| plugin::resolve(own, &helm.major));
        PostRenderer::new(user_renderer.transpose()?, task)
    }

    fn command(&self, helm: &Helm, verb: &'static str, flags: &[&str], renderer: &PostRenderer) -> Result<Command> {
        let mut command = helm.release_command(verb, &self.release, &self.request.chart);
        if let Some(version) = &self.request.version {
            command.args(["--version", version]);
        }
        command.args(["--values", "-"]);
        for file in &self.values_files {
            command.args(["--values", file]);
        }
        for assignment in &self.request.set {
            command.args(["--set", assignment]);
        }
        command.args(flags);
        renderer.attach(helm, &mut command)?;
        command.args(&self.arguments.passed_on);
        Ok(command)
    }

    /// Covers what Helm's record of a chart leaves out, which is its subcharts. None for a chart that is downloaded.
    pub fn package_digest(&self) -> Result<Option<String>> {
        let chart = Path::new(&self.request.chart);
        if !chart.exists() {
            return Ok(None);
        }
        let root = if chart.is_dir() { chart.join("charts") } else { chart.to_owned() };
        let mut files = Vec::new();
        if root.exists() {
            for entry in WalkDir::new(&root).follow_links(true).sort_by_file_name() {
                let entry = entry?;
                if entry.file_type().is_file() {
                    let path = entry.path();
                    let content = fs::read(path).with_context(|| format!("{}: cannot read it", path.display()))?;
                    files.push(format!("{} {:x}", path.strip_prefix(&root)?.display(), Sha256::digest(content)));
                }
            }
        }
        Ok(Some(digest(&files.into_iter().collect::<Value>())))
    }
}

impl Render {
    /// A name may come twice.
    pub fn templated_crds(&self) -> Result<Vec<Crd>> {
        self.manifest.templated_crds().map(Rendered::to_crd).collect()
    }
}

/// Leaves out the `caBundle`, which a chart may generate anew each time.
pub fn spec_digest(crd: &Crd) -> String {
    digest(&Crd { conversion: crd.conversion.with_ca_bundle(None), ..crd.clone() }.spec())
}

fn read_values_file(file: &str) -> std::io::Result<Vec<u8>> {
    if file != "-" {
        return fs::read(file);
    }
    let mut bytes = Vec::new();
    std::io::stdin().read_to_end(&mut bytes)?;
    Ok(bytes)
}
