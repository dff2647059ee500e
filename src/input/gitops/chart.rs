//! Gets a chart from wherever an object of Flux or Argo CD names it, as a folder that Helm can render.

use std::fs;
use std::io::Read;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use flate2::read::GzDecoder;
use tempfile::TempDir;

use super::fetch::Sources;
use super::objects::{items, text};
use super::tree::{self, Checkout, Folder};
use super::values;
use crate::helm::template::ChartReference;
use crate::json::Value;

/// Helm's own limit.
const MAX_UNPACKED_BYTES: u64 = 100 << 20;
const MAX_NESTING: usize = 8;

#[derive(PartialEq)]
pub enum Chart {
    Packaged(ChartReference),
    InFolder {
        folder: Folder,
        /// Of its files, if they are in the checkout.
        digest: Option<String>,
        /// Whether its templates name a kind of Flux or Argo CD.
        may_install_others: bool,
    },
}

/// A copy, which may be changed.
pub struct UnpackedChart {
    pub folder: PathBuf,
    _scratch: TempDir,
}

impl Chart {
    /// `local_root` is that of the folder's tree, if a pull request can change it.
    pub fn in_folder(folder: Folder, local_root: Option<&Path>) -> Result<Self> {
        let Some(root) = local_root else {
            return Ok(Self::InFolder { folder, digest: None, may_install_others: false });
        };
        let files = own_files(root, &tree::inside(root, root, &folder.path)?, 0)?;
        let names_installer = |file: &PathBuf| {
            let content = fs::read_to_string(file).unwrap_or_default();
            ["argoproj.io/v1alpha1", ".toolkit.fluxcd.io/v"].iter().any(|api| content.contains(api))
        };
        let may_install_others = files.iter().any(names_installer);
        Ok(Self::InFolder { digest: Some(tree::digest(root, &files)?), folder, may_install_others })
    }

    pub fn folder(&self) -> Option<&Folder> {
        if let Self::InFolder { folder, .. } = self { Some(folder) } else { None }
    }

    /// A chart may make Applications from its values, and those may have the checkout as their source.
    pub fn may_lead_to_checkout(&self, values: &Value, checkout: &Checkout) -> bool {
        matches!(self, Self::InFolder { may_install_others: true, .. }) || checkout.is_mentioned_in(&values.to_string())
    }

    pub async fn unpack(&self, checkout: &Checkout, sources: &mut Sources) -> Result<UnpackedChart> {
        let scratch = TempDir::new()?;
        let folder = scratch.path().canonicalize()?.join("chart");
        match self {
            Self::Packaged(reference) => download(reference, &folder, sources).await?,
            Self::InFolder { folder: source, .. } => {
                let root = sources.open(&source.tree, checkout)?;
                copy(&root, &tree::inside(&root, &root, &source.path)?, &folder, 0, sources).await?;
            }
        }
        Ok(UnpackedChart { folder, _scratch: scratch })
    }
}

/// Each dependency in `Chart.yaml`, with the version that `Chart.lock` has for it.
fn dependencies(chart: &Path) -> Result<Vec<ChartReference>> {
    let declared = values::read(&chart.join("Chart.yaml"))?;
    let locked = values::read(&chart.join("Chart.lock")).unwrap_or_default();
    let reference = |dependency: &Value| {
        let is_exact = semver::Version::parse(text(&dependency["version"]).trim_start_matches('v')).is_ok();
        let same = items(&locked["dependencies"]).find(|entry| !is_exact && entry["name"] == dependency["name"]);
        let version = text(&same.unwrap_or(dependency)["version"]);
        let (repository, name) = (text(&dependency["repository"]), text(&dependency["name"]));
        ChartReference { repository, name, version, is_plain_http: false }
    };
    Ok(items(&declared["dependencies"]).map(reference).collect())
}

fn local_dependency(root: &Path, chart: &Path, dependency: &ChartReference, depth: usize) -> Result<Option<PathBuf>> {
    ensure!(depth < MAX_NESTING, "its charts depend on each other in a circle");
    dependency.repository.strip_prefix("file://").map(|path| tree::inside(root, chart, path)).transpose()
}

/// Those of the chart, and of the charts in the same repository that it depends on.
fn own_files(root: &Path, chart: &Path, depth: usize) -> Result<Vec<PathBuf>> {
    let mut files = tree::files_below(root, chart)?;
    for dependency in dependencies(chart)? {
        if let Some(folder) = local_dependency(root, chart, &dependency, depth)? {
            files.extend(own_files(root, &folder, depth + 1)?);
        }
    }
    Ok(files)
}

/// Adds the dependencies that `charts/` lacks, as both installers do.
async fn copy(root: &Path, chart: &Path, into: &Path, depth: usize, sources: &mut Sources) -> Result<()> {
    for file in tree::files_below(root, chart)? {
        write(into, file.strip_prefix(chart)?, &fs::read(&file)?)?;
    }
    for (number, dependency) in dependencies(chart)?.iter().enumerate() {
        let ChartReference { repository, name, version, .. } = dependency;
        let is_there =
            [name.clone(), format!("{name}-{version}.tgz")].iter().any(|it| chart.join("charts").join(it).exists());
        let destination = into.join(format!("charts/dependency-{number}"));
        if is_there || repository.is_empty() {
            continue;
        } else if let Some(folder) = local_dependency(root, chart, dependency, depth)? {
            Box::pin(copy(root, &folder, &destination, depth + 1, sources)).await?;
        } else {
            download(dependency, &destination, sources).await?;
        }
    }
    Ok(())
}

async fn download(reference: &ChartReference, into: &Path, sources: &mut Sources) -> Result<()> {
    let package =
        sources.package(reference).await.with_context(|| format!("the chart {reference} cannot be fetched"))?;
    let unpack = || -> Result<()> {
        let mut archive = tar::Archive::new(GzDecoder::new(package).take(MAX_UNPACKED_BYTES));
        for entry in archive.entries()? {
            let mut entry = entry?;
            // Every file of a package lies in a folder with the chart's name.
            let path: PathBuf = entry.path()?.components().skip(1).collect();
            ensure!(path.components().all(|part| matches!(part, Component::Normal(_))), "a path leads out of it");
            if entry.header().entry_type().is_file() {
                let mut content = Vec::new();
                entry.read_to_end(&mut content)?;
                write(into, &path, &content)?;
            }
        }
        ensure!(archive.into_inner().limit() > 0, "it is over the limit of {} MiB", MAX_UNPACKED_BYTES >> 20);
        Ok(())
    };
    unpack().with_context(|| format!("the chart {reference} cannot be unpacked"))
}

fn write(folder: &Path, name: &Path, content: &[u8]) -> Result<()> {
    let file = folder.join(name);
    fs::create_dir_all(file.parent().unwrap_or(folder))?;
    Ok(fs::write(file, content)?)
}
