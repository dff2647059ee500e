//! What one `helm upgrade` is given, and the ways in which crdplan has Helm render it.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use walkdir::WalkDir;

use super::arguments::{Arguments, BaseValues};
use super::assignments::SetFlag;
use super::live_specs;
use super::manifest::{Manifest, Rendered, is_hook};
use super::plugin;
use super::post_renderer::{PostRenderer, Task};
use super::private_folder::PrivateFolder;
use super::program::{Helm, Major, Refusal};
use super::record::Record;
use super::secrets::Redaction;
use super::values::{Values, download_if_private};
use crate::crd::{Crd, digest};
use crate::installer::helm::HelmRelease;
use crate::installer::packaging::RecordSize;
use crate::json::{Value, json};
use crate::program::Command;

const DRY_RUN: [&str; 3] = ["--dry-run=server", "--output", "json"];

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
    chart: String,
    version: Option<String>,
    pub arguments: Arguments,
    values: Values,
    redaction: Redaction,
    is_first_install: bool,
    /// Holds the chart, if crdplan has downloaded it.
    download: Option<PrivateFolder>,
}

/// The outcome of a server-side dry run of the upgrade.
pub struct Render {
    /// Its manifest lacks the CRDs. Everything else is as the upgrade would record it.
    pub record: Record,
    pub manifest: Manifest,
}

impl UpgradeInput {
    /// `deployed` is None if the release is yet to be installed.
    pub async fn new(
        helm: &Helm,
        release: &HelmRelease,
        given: &ChartInput,
        deployed: Option<&Record>,
    ) -> Result<Self> {
        ensure!(!given.chart.starts_with('-'), "{}: a chart cannot begin with a dash", given.chart);
        let arguments = Arguments::parse(&given.helm_arguments)?;
        let base = deployed.filter(|_| arguments.base_values != BaseValues::Chart);
        let of_release = base.map_or_else(|| json!({}), Record::user_values);
        let files: Vec<_> = given.values_files.iter().chain(&arguments.values_files).collect();
        let set = given.set.iter().map(|text| (SetFlag::Typed, text.clone())).chain(arguments.assignments.clone());
        let values = Values::merge(helm, release, of_release, &files, set.collect()).await?;
        // What Helm says of a failed upgrade can quote the manifest that it replaces, too.
        let replaced = deployed.map(Record::user_values);
        let mut input = Self {
            release: release.clone(),
            chart: given.chart.clone(),
            version: given.version.clone(),
            arguments,
            redaction: Redaction::of(&vec![values.merged.clone(), replaced.into()].into(), release),
            values,
            is_first_install: deployed.is_none(),
            download: None,
        };
        if let Some(archive) = download_if_private(&given.chart).await? {
            input.chart =
                input.download.insert(PrivateFolder::new()?).write("chart.tgz", &archive)?.display().to_string();
        }
        Ok(input)
    }

    /// The files of crds/, of the chart and of each subchart that its values switch on. Only `helm template` has them.
    pub async fn render_crds_folders(&self, helm: &Helm) -> Result<Manifest> {
        let mut renderer = PostRenderer::new(None, Task::Capture)?;
        let mut flags = vec!["--include-crds", "--dry-run=server", "--no-hooks"];
        flags.extend((!self.is_first_install).then_some("--is-upgrade"));
        // Helm 3 would otherwise render with made-up capabilities, and a chart may refuse those.
        flags.extend(matches!(helm.major, Major::Three).then_some("--validate"));
        let printed = helm.output(&mut self.command(helm, "template", &flags, &mut renderer)?).await?;
        let printed = self.shown(printed).context("Helm cannot render the chart")?;
        // Helm 3 passes these files to the post-renderer. Helm 4 prints them, after any lines about pulling the chart.
        match helm.major {
            Major::Three => Manifest::parse(&renderer.captured()?),
            Major::Four { .. } => Manifest::parse(&printed),
        }
    }

    /// Renders the templates exactly as the upgrade will, and has Helm make its own checks. `groups` are API groups
    /// whose CRDs the plan installs first.
    pub async fn dry_run(&self, helm: &Helm, groups: BTreeSet<String>) -> Result<Render> {
        let mut renderer = self.post_renderer(helm, Task::CaptureAndCheck { groups })?;
        let printed = helm.output(&mut self.command(helm, "upgrade", &DRY_RUN, &mut renderer)?).await?;
        let printed = self.shown(printed).with_context(|| self.would_refuse())?;
        let record = Record::from_dry_run(&printed)?;
        Ok(Render { record, manifest: Manifest::parse(&renderer.captured()?)? })
    }

    /// Where the server cannot validate fields, Helm checks the chart's objects against the OpenAPI document, which
    /// shows a CRD some time after it is served. `live` is as for `upgrade`.
    pub async fn wait_until_objects_are_valid(&self, helm: &Helm, live: &[Crd], limit: Duration) -> Result<()> {
        let start = Instant::now();
        loop {
            let mut renderer = self.post_renderer(helm, Task::substituting(live))?;
            match helm.output(&mut self.command(helm, "upgrade", &DRY_RUN, &mut renderer)?).await? {
                Err(refusal) if refusal.messages.contains("error validating") && start.elapsed() < limit => {
                    tokio::time::sleep(Duration::from_secs(2)).await;
                }
                printed => return self.shown(printed).map(drop).with_context(|| self.would_refuse()),
            }
        }
    }

    /// `live` are the CRDs that the chart renders as templates, as the cluster has them now.
    pub async fn upgrade(&self, helm: &Helm, live: &[Crd], waits: bool) -> Result<()> {
        let mut renderer = self.post_renderer(helm, Task::substituting(live))?;
        let mut command = self.command(helm, "upgrade", waits.then_some("--wait").as_slice(), &mut renderer)?;
        helm.run(&mut command, &self.redaction).await
    }

    fn would_refuse(&self) -> String {
        format!(
            "Helm would refuse to {} the release {}",
            if self.is_first_install { "install" } else { "upgrade" },
            self.release
        )
    }

    fn shown(&self, printed: Result<String, Refusal>) -> Result<String> {
        printed.map_err(|refusal| refusal.print(&self.redaction))
    }

    fn post_renderer(&self, helm: &Helm, task: Task) -> Result<PostRenderer> {
        let user_renderer = self.arguments.post_renderer.as_ref().map(|own| plugin::resolve(own, &helm.major));
        PostRenderer::new(user_renderer.transpose()?, task)
    }

    /// The command needs `renderer` for as long as it runs.
    fn command(&self, helm: &Helm, verb: &'static str, flags: &[&str], renderer: &mut PostRenderer) -> Result<Command> {
        let mut command = helm.release_command(verb, &self.release);
        command.arg(&self.chart).args(self.version.iter().map(|version| format!("--version={version}")));
        command.args(self.values.to_arguments(&mut renderer.folder)?).args(flags);
        if verb == "upgrade" {
            command.args(match self.arguments.base_values {
                // The plan has installed the CRDs of crds/, and Helm 4 would write over their additions.
                _ if self.is_first_install => ["--install", "--skip-crds"].as_slice(),
                BaseValues::ReleaseAndOldChart => &["--reuse-values"],
                // The first values file holds what is kept of the release's.
                BaseValues::Release | BaseValues::Chart => &["--reset-values"],
            });
        }
        renderer.attach(helm, &mut command)?;
        command.args(self.arguments.passed_to(verb));
        Ok(command)
    }

    /// Covers what Helm's record of a chart leaves out, which is its subcharts. None for a chart that is downloaded.
    pub fn package_digest(&self) -> Result<Option<String>> {
        let chart = Path::new(&self.chart);
        if !chart.exists() || self.download.is_some() {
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
    /// The size of Helm's record, if it is given the specs of `crds` in place of the chart's.
    pub fn record_size(&self, crds: &[Crd]) -> Result<RecordSize> {
        let mut manifest = self.manifest.clone();
        // Helm 4 passes hooks through the post-renderer too, and the record has them already.
        manifest.retain(|resource| !is_hook(resource));
        live_specs::substitute(&mut manifest, crds)?;
        let bytes = self.record.size_with(&manifest.to_string())?;
        manifest.retain(|resource| !Crd::is_crd(resource));
        Ok(RecordSize { bytes, of_rendered_crds: bytes.saturating_sub(self.record.size_with(&manifest.to_string())?) })
    }

    /// A name may come twice.
    pub fn templated_crds(&self) -> Result<Vec<Crd>> {
        self.manifest.templated_crds().map(Rendered::to_crd).collect()
    }
}

/// Leaves out the `caBundle`, which a chart may generate anew each time.
pub fn spec_digest(crd: &Crd) -> String {
    digest(&Crd { conversion: crd.conversion.with_ca_bundle(None), ..crd.clone() }.spec())
}
