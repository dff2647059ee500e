//! What kustomize-controller makes of a Kustomization, and helm-controller of a HelmRelease.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use sha2::{Digest, Sha256};

use super::chart::Chart;
use super::context::{Lookup, Output, Tools};
use super::flux_source::{chart_of, oci_chart, source, tree_of};
use super::inputs::Inputs;
use super::objects::{EXTERNAL_ARTIFACT, Id, data, items, text};
use super::overlay::{Overlay, read_files};
use super::substitute::Variables;
use super::tree::{self, Checkout, Folder};
use super::values;
use crate::crd::Crd;
use crate::helm::template::Template;
use crate::input::kustomize::Kustomization;
use crate::installer::helm::ChartFolder;
use crate::json::Value;
use crate::manifest::{self, Document};

const MAX_RELEASE_NAME: usize = 53;

#[derive(PartialEq)]
pub struct Build {
    pub folder: Folder,
    /// None outside the checkout.
    pub inputs: Option<Inputs>,
    overlay: Overlay,
    variables: Variables,
    common_metadata: Value,
}

#[derive(PartialEq)]
pub struct Release {
    pub chart: Chart,
    /// They replace the chart's own `values.yaml`.
    values_files: Vec<String>,
    /// Of those, if they are in the checkout.
    values_files_digest: Option<String>,
    /// That of a chart in the checkout, if Flux packages it again only when this changes.
    packaged_version: Option<Value>,
    ignores_missing_files: bool,
    pub values: Value,
    /// What SOPS hides of the values. That it has changed is all that can be seen.
    encrypted: Vec<Value>,
    template: Template,
    post_renderers: Vec<Overlay>,
    common_metadata: Value,
}

/// The other objects that rendering this one needs.
pub fn references(object: &Value) -> Vec<Id> {
    let (id, spec) = (Id::of(object), &object["spec"]);
    let sources = [&spec["sourceRef"], &spec["chartRef"], &spec["chart"]["spec"]["sourceRef"]];
    let all = sources.into_iter().chain(items(&spec["valuesFrom"])).chain(items(&spec["postBuild"]["substituteFrom"]));
    all.chain(items(&spec["sources"]))
        .filter(|reference| reference["kind"].is_string())
        .map(|reference| id.resolve(reference))
        .collect()
}

pub async fn kustomization(object: &Value, lookup: &mut Lookup<'_, '_>) -> Result<Build> {
    let (id, spec) = (Id::of(object), &object["spec"]);
    let tree = tree_of(&id.resolve(&spec["sourceRef"]), lookup).await?;
    let mut variables = Variables::default();
    for reference in items(&spec["postBuild"]["substituteFrom"]) {
        match lookup.find("", &id.resolve(reference)).await {
            Some(holder) => variables.values.extend(data(&holder)),
            None => variables.is_incomplete = true,
        }
    }
    let inline = spec["postBuild"]["substitute"].as_object().into_iter().flatten();
    variables.values.extend(
        inline.map(|(name, value)| (name.to_string(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))),
    );
    variables.values.values_mut().for_each(|value| value.retain(|character| character != '\n'));
    let (folder, overlay) = (Folder { tree, path: text(&spec["path"]) }, Overlay::new(spec, &spec["targetNamespace"]));
    let inputs = lookup.open_local(&folder.tree)?.and_then(|root| {
        let from = tree::inside(&root, &root, &folder.path).ok()?;
        let (folders, loose) = content_of(&root, &from).ok()?;
        let substitute = |text: &str| variables.substitute(text, &mut BTreeSet::new());
        Inputs::of(overlay.files(&root, &from, folders, loose)?, substitute, lookup.checkout)
    });
    Ok(Build { folder, inputs, overlay, variables, common_metadata: spec["commonMetadata"].clone() })
}

/// With no kustomization of its own, a folder stands for the Kustomize folders in it, and for its other YAML files.
fn content_of(root: &Path, folder: &Path) -> Result<(Vec<PathBuf>, Vec<PathBuf>)> {
    let mut files = tree::files_below(root, folder)?;
    let built: Vec<_> = Kustomization::find_all(folder).iter().map(|inner| inner.folder().to_owned()).collect();
    files.retain(|file| is_yaml_outside_hidden_folders(file, folder) && !built.iter().any(|it| file.starts_with(it)));
    Ok((built, files))
}

impl Build {
    pub fn run(&self, checkout: &Checkout, tools: &mut Tools<'_>) -> Result<Output> {
        let root = tools.sources.open(&self.folder.tree, checkout)?;
        let folder = tree::inside(&root, &root, &self.folder.path)?;
        let (built, files) = content_of(&root, &folder)?;
        let documents = self.overlay.build(&root, &folder, &built, read_files(files)?)?;

        let mut output = Output::default();
        for mut document in documents {
            let unknown = self.variables.substitute_in(&mut document.value)?;
            if Crd::is_crd(&document.value) {
                add_common_metadata(&mut document, &self.common_metadata);
                output.missing.extend(unknown);
            } else if !unknown.is_empty() {
                output.missing_in.insert(Id::of(&document.value), unknown.into_iter().collect());
            }
            output.documents.push(document);
        }
        Ok(output)
    }
}

fn is_yaml_outside_hidden_folders(file: &Path, below: &Path) -> bool {
    let is_hidden =
        file.strip_prefix(below).is_ok_and(|rest| rest.iter().any(|part| part.as_encoded_bytes().starts_with(b".")));
    !is_hidden && file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

fn add_common_metadata(document: &mut Document, common: &Value) {
    for field in ["labels", "annotations"].into_iter().filter(|field| common[*field].is_object()) {
        values::merge(&mut document.value["metadata"][field], &common[field]);
    }
}

pub async fn helm_release(object: &Value, lookup: &mut Lookup<'_, '_>) -> Result<Release> {
    let (id, spec) = (Id::of(object), &object["spec"]);
    let reference = id.resolve(&spec["chartRef"]);
    let (chart_spec, chart_owner) = match reference.kind.as_str() {
        "HelmChart" => (source(&reference, lookup).await?, &reference),
        _ => (spec["chart"]["spec"].clone(), &id),
    };
    let chart = match reference.kind.as_str() {
        "" | "HelmChart" => chart_of(&chart_spec, &chart_owner.resolve(&chart_spec["sourceRef"]), lookup).await?,
        "OCIRepository" => oci_chart(&source(&reference, lookup).await?)?,
        EXTERNAL_ARTIFACT => chart_of(&Value::Null, &reference, lookup).await?,
        _ => bail!("crdplan does not fetch its chart, {reference}"),
    };
    let values_files: Vec<_> = items(&chart_spec["valuesFiles"]).map(text).collect();
    let (mut values_files_digest, mut packaged_version) = (None, None);
    if let Some(folder) = chart.folder()
        && let Some(root) = &lookup.open_local(&folder.tree)?
    {
        let files: Vec<_> = values_files.iter().filter_map(|file| tree::inside(root, root, file).ok()).collect();
        values_files_digest = Some(tree::digest(root, &files)?);
        if chart_spec.is_object() && chart_spec["reconcileStrategy"] != "Revision" {
            let metadata = values::read(&tree::inside(root, root, &folder.path)?.join("Chart.yaml"))?;
            packaged_version = Some(metadata["version"].clone());
        }
    }
    let encrypted = |reference: &Value| lookup.objects.encrypted(&id.resolve(reference)).cloned();
    let encrypted = items(&spec["valuesFrom"]).filter_map(encrypted).collect();
    let post_renderer = |entry: &Value| Overlay::new(&entry["kustomize"], &Value::Null);
    Ok(Release {
        chart,
        values_files,
        values_files_digest,
        packaged_version,
        ignores_missing_files: chart_spec["ignoreMissingValuesFiles"] == true,
        values: merged_values(&id, spec, lookup).await?,
        encrypted,
        template: Template {
            release: release_name(object),
            namespace: spec["targetNamespace"].as_str().unwrap_or(&id.namespace).into(),
            // Under `Create`, some releases of Flux overwrite the CRDs that exist, and the operator expects them anyway.
            includes_crds_folders: spec["upgrade"]["crds"] != "Skip",
            ..Template::default()
        },
        post_renderers: items(&spec["postRenderers"]).map(post_renderer).collect(),
        common_metadata: spec["commonMetadata"].clone(),
    })
}

/// The name that Helm knows a HelmRelease by.
pub fn release_name(helm_release: &Value) -> String {
    let (id, spec) = (Id::of(helm_release), &helm_release["spec"]);
    let name = match (spec["releaseName"].as_str(), spec["targetNamespace"].as_str()) {
        (Some(name), _) => name.to_owned(),
        (None, Some(namespace)) => format!("{namespace}-{}", id.name),
        (None, None) => id.name.clone(),
    };
    match name.get(..40).filter(|_| name.len() > MAX_RELEASE_NAME) {
        Some(start) => format!("{start}-{:.12x}", Sha256::digest(&name)),
        None => name,
    }
}

async fn merged_values(id: &Id, spec: &Value, lookup: &mut Lookup<'_, '_>) -> Result<Value> {
    let own = values::or_empty(&spec["values"]);
    let mut merged = values::or_empty(&Value::Null);
    let mut at_paths = Vec::new();
    for reference in items(&spec["valuesFrom"]) {
        let (holder_id, key) = (id.resolve(reference), reference["valuesKey"].as_str().unwrap_or("values.yaml"));
        let Some(content) = lookup.get("", &holder_id).await.and_then(|holder| data(&holder).remove(key)) else {
            lookup.missing.push(format!("the values in {holder_id}"));
            continue;
        };
        let Some(path) = reference["targetPath"].as_str() else {
            values::merge(&mut merged, &values::parse(&holder_id.to_string(), &content)?);
            continue;
        };
        match values::at_path(path, &content) {
            Some(value) => {
                values::merge(&mut merged, &value);
                at_paths.push((path, value));
            }
            None => lookup.missing.push(format!("the value at {path}")),
        }
    }
    values::merge(&mut merged, &own);
    // Flux means a `targetPath` to override `spec.values`. Whether it does depends on its release, and on the depth.
    for (path, value) in at_paths {
        let mut overridden = merged.clone();
        values::merge(&mut overridden, &value);
        if overridden != merged {
            lookup.missing.push(format!("knowing which of two values at {path} Flux takes"));
        }
    }
    Ok(merged)
}

impl Release {
    /// Whether the chart's files differ from `base`, and Flux would go on installing its old package.
    pub fn has_unpackaged_change(&self, base: &Self) -> bool {
        let has_changed = self.chart != base.chart || self.values_files_digest != base.values_files_digest;
        let is_same_chart = self.chart.folder() == base.chart.folder() && self.values_files == base.values_files;
        has_changed
            && is_same_chart
            && self.packaged_version.is_some()
            && self.packaged_version == base.packaged_version
    }

    pub async fn run(&self, checkout: &Checkout, tools: &mut Tools<'_>) -> Result<Output> {
        let chart = self.chart.unpack(checkout, &mut tools.sources).await?;
        if !self.values_files.is_empty() {
            let root = match &self.chart {
                Chart::InFolder { folder, .. } => tools.sources.open(&folder.tree, checkout)?,
                Chart::Packaged(_) => chart.folder.clone(),
            };
            let mut defaults = values::or_empty(&Value::Null);
            for name in &self.values_files {
                match tree::inside(&root, &root, name) {
                    Err(_) if self.ignores_missing_files => {}
                    file => values::merge(&mut defaults, &values::read(&file?)?),
                }
            }
            fs::write(chart.folder.join("values.yaml"), manifest::to_yaml(&defaults))?;
        }
        let rendered = self.template.render(&chart.folder, &self.values, tools.kube_version).await?;
        let is_template = |document: &Document| {
            document.helm_source.as_deref().and_then(ChartFolder::of_source) != Some(ChartFolder::Crds)
        };
        let (mut templates, of_crds_folders): (Vec<_>, Vec<_>) = rendered.into_iter().partition(is_template);
        if templates.iter().any(|document| Crd::is_crd(&document.value)) {
            // Kustomize is given files, and no Secret may be left in one.
            templates.retain(|document| document.value["kind"] != "Secret");
            for overlay in &self.post_renderers {
                templates = overlay.build(&chart.folder, &chart.folder, &[], templates)?;
            }
        }
        templates.iter_mut().for_each(|document| add_common_metadata(document, &self.common_metadata));
        let mut output = Output::unpatched(of_crds_folders);
        output.documents.extend(templates);
        Ok(output)
    }
}
