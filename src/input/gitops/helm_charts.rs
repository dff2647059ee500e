//! Renders the `helmCharts` of Kustomize, as an Argo CD with `--enable-helm` does.
//!
//! Kustomize itself would put the text of a pull request on Helm's command line, and download into the checkout. So it
//! builds a copy of its files, in which each chart is a resource that crdplan has rendered.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use tempfile::TempDir;

use super::chart::Chart;
use super::context::Tools;
use super::objects::{items, text};
use super::tree::{self, Checkout, Folder, Tree};
use super::values;
use crate::helm::template::{ChartReference, Template};
use crate::input::kustomize::{HELM_CHARTS, Kustomization, field, local_chart};
use crate::json::Value;
use crate::manifest::{self, Document};

/// A copy of all that a build reads.
pub struct Inflated {
    pub root: PathBuf,
    original: PathBuf,
    _scratch: TempDir,
}

impl Inflated {
    /// None if the kustomizations in `folders` lead to no chart. They lie in `root`, which is that of `tree`.
    pub async fn of(
        folders: &[PathBuf],
        (tree, root): (&Tree, &Path),
        checkout: &Checkout,
        tools: &mut Tools<'_>,
    ) -> Result<Option<Self>> {
        let all: Vec<_> =
            folders.iter().filter_map(|it| Kustomization::in_folder(it)).map(|it| it.references()).collect();
        let with_charts: BTreeSet<_> = all.iter().flat_map(|references| &references.with_charts).collect();
        if with_charts.is_empty() {
            return Ok(None);
        }
        let scratch = TempDir::new()?;
        let inflated = Self { root: scratch.path().canonicalize()?, original: root.to_owned(), _scratch: scratch };
        for file in all.iter().flat_map(|references| references.files()) {
            let copy = inflated.copy_of(file)?;
            fs::create_dir_all(copy.parent().unwrap_or(&inflated.root))?;
            fs::copy(file, copy)?;
        }
        for file in with_charts {
            let mut kustomization = manifest::read_one(file)?.value;
            let charts =
                Charts { kustomization: &kustomization, folder: &file.with_file_name(""), tree, root, checkout };
            let mut rendered = Vec::new();
            for entry in items(field(&kustomization, HELM_CHARTS)) {
                let documents = charts.render(entry, tools).await?;
                rendered.extend(documents.iter().map(|document| manifest::to_yaml(&document.value)));
            }
            let copy = inflated.copy_of(file)?;
            fs::write(copy.with_file_name(RENDERED), rendered.join("---\n"))?;
            let resources = items(field(&kustomization, "resources")).cloned().chain([RENDERED.into()]).collect();
            let is_replaced = |key: &str| [HELM_CHARTS, "resources"].iter().any(|name| key.eq_ignore_ascii_case(name));
            kustomization.as_object_mut().into_iter().for_each(|fields| fields.retain(|key, _| !is_replaced(key)));
            kustomization["resources"] = resources;
            fs::write(copy, manifest::to_yaml(&kustomization))?;
        }
        Ok(Some(inflated))
    }

    pub fn copy_of(&self, path: &Path) -> Result<PathBuf> {
        let Ok(within) = path.strip_prefix(&self.original) else {
            bail!("{} lies outside the repository", path.display())
        };
        Ok(self.root.join(within))
    }

    /// Points a document that was built from the copy at its own file, if it has one.
    pub fn relocate(&self, document: &mut Document) {
        let within = Path::new(&*document.location.file).strip_prefix(&self.root);
        if let Some(file) = within.ok().map(|within| self.original.join(within)).filter(|file| file.is_file()) {
            document.location.file = file.to_string_lossy().into();
        }
    }
}

const RENDERED: &str = "crdplan-rendered-charts.yaml";

/// Those of one kustomization.
struct Charts<'a> {
    kustomization: &'a Value,
    folder: &'a Path,
    tree: &'a Tree,
    root: &'a Path,
    checkout: &'a Checkout,
}

impl Charts<'_> {
    async fn render(&self, entry: &Value, tools: &mut Tools<'_>) -> Result<Vec<Document>> {
        let unpacked = self.chart(entry)?.unpack(self.checkout, &mut tools.sources).await?;
        let template = Template {
            release: field(entry, "releaseName").as_str().unwrap_or("release-name").into(),
            namespace: text(field(entry, "namespace")),
            includes_crds_folders: *field(entry, "includeCRDs") == true,
            api_versions: items(field(entry, "apiVersions")).map(text).collect(),
            ..Template::default()
        };
        let kube_version = text(field(entry, "kubeVersion")).parse().unwrap_or(tools.kube_version);
        let mut documents =
            template.render(&unpacked.folder, &self.values(entry, &unpacked.folder)?, kube_version).await?;
        if *field(entry, "skipHooks") == true {
            documents.retain(|document| document.value["metadata"]["annotations"]["helm.sh/hook"].is_null());
        }
        Ok(documents)
    }

    /// A chart that lies beside the kustomization is not fetched.
    fn chart(&self, entry: &Value) -> Result<Chart> {
        let local = local_chart(self.kustomization, entry);
        if let Ok(folder) = tree::inside(self.root, self.folder, &local) {
            let path = folder.strip_prefix(self.root)?.to_string_lossy().into();
            return Chart::in_folder(Folder { tree: self.tree.clone(), path }, None);
        }
        let [repository, mut name, version, digest] =
            ["repo", "name", "version", "digest"].map(|it| text(field(entry, it)));
        ensure!(!repository.is_empty(), "its source has no {local}");
        if !digest.is_empty() {
            name = format!("{name}@{digest}");
        }
        Ok(Chart::Packaged(ChartReference { repository, name, version, is_plain_http: false }))
    }

    fn values(&self, entry: &Value, chart: &Path) -> Result<Value> {
        let read = |name: &Value| {
            ensure!(!text(name).contains("://"), "crdplan does not fetch values from an address");
            values::read(&tree::inside(self.root, self.folder, &text(name))?)
        };
        let of_file = match field(entry, "valuesFile") {
            Value::Null => values::read(&chart.join("values.yaml")).unwrap_or_else(|_| values::or_empty(&Value::Null)),
            name => read(name)?,
        };
        let inline = values::or_empty(field(entry, "valuesInline"));
        let has_inline = inline.as_object().is_some_and(|fields| !fields.is_empty());
        let (mut merged, higher) = match field(entry, "valuesMerge").as_str() {
            Some("replace") if has_inline => (inline.clone(), inline),
            Some("merge") => (inline, of_file),
            _ => (of_file, inline),
        };
        values::merge(&mut merged, &higher);
        for name in items(field(entry, "additionalValuesFiles")) {
            values::merge(&mut merged, &read(name).context("a file of its additionalValuesFiles cannot be used")?);
        }
        Ok(merged)
    }
}
