//! What kustomize-controller makes of a Kustomization, and helm-controller of a HelmRelease.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use sha2::{Digest, Sha256};

use super::chart::Chart;
use super::context::{Lookup, Output, Tools};
use super::objects::{FLUX_SOURCES, Id, data, items, text};
use super::overlay::{Overlay, read_files};
use super::substitute::Variables;
use super::tree::{self, Checkout, Folder, Revision, Tree};
use super::values;
use crate::crd::Crd;
use crate::helm::template::{ChartReference, Template};
use crate::input::kustomize::Kustomization;
use crate::installer::helm::ChartFolder;
use crate::json::Value;
use crate::manifest::{self, Document};

/// The source that `flux bootstrap` and Flux Operator make for the repository itself. The latter keeps it out of Git.
const OWN_SOURCE: &str = "flux-system";
const MAX_RELEASE_NAME: usize = 53;

#[derive(PartialEq)]
pub struct Build {
    pub folder: Folder,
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
    ignores_missing_files: bool,
    pub values: Value,
    template: Template,
    post_renderers: Vec<Overlay>,
    common_metadata: Value,
}

/// The other objects that rendering this one needs.
pub fn references(object: &Value) -> Vec<Id> {
    let (id, spec) = (Id::of(object), &object["spec"]);
    let sources = [&spec["sourceRef"], &spec["chartRef"], &spec["chart"]["spec"]["sourceRef"]];
    let all = sources.into_iter().chain(items(&spec["valuesFrom"])).chain(items(&spec["postBuild"]["substituteFrom"]));
    all.filter(|reference| reference.is_object()).map(|reference| id.resolve(reference)).collect()
}

async fn source(id: &Id, lookup: &mut Lookup<'_>) -> Result<Value> {
    let found = lookup.get(FLUX_SOURCES, id).await;
    Ok(found.with_context(|| format!("its source, {id}, was not found"))?["spec"].take())
}

/// A branch of the checkout's own repository is what a pull request changes, so the working tree stands for it.
async fn git_tree(id: &Id, lookup: &mut Lookup<'_>) -> Result<Tree> {
    if id.kind != "GitRepository" {
        bail!("crdplan does not fetch its source, {id}");
    }
    let spec = match source(id, lookup).await {
        Err(_) if id.name == OWN_SOURCE => return Ok(Tree::Checkout),
        found => found?,
    };
    if items(&spec["include"]).next().is_some() {
        lookup.missing.push(format!("the repositories that {id} includes"));
    }
    let (url, reference) = (text(&spec["url"]), &spec["ref"]);
    let name = reference["name"].as_str();
    let pinned = if let Some(commit) = reference["commit"].as_str().or(name.filter(|it| !it.starts_with("refs/heads/")))
    {
        Some(Revision::Named(commit.into()))
    } else if let Some(range) = reference["semver"].as_str() {
        Some(Revision::Range(range.into()))
    } else {
        reference["tag"].as_str().map(|tag| Revision::Named(format!("refs/tags/{tag}")))
    };
    if pinned.is_none() && lookup.checkout.has_remote(&url) {
        return Ok(Tree::Checkout);
    }
    let branch = || Revision::Named(name.or(reference["branch"].as_str()).unwrap_or("master").into());
    Ok(Tree::Fetched { url, revision: pinned.unwrap_or_else(branch) })
}

pub async fn kustomization(object: &Value, lookup: &mut Lookup<'_>) -> Result<Build> {
    let (id, spec) = (Id::of(object), &object["spec"]);
    let tree = git_tree(&id.resolve(&spec["sourceRef"]), lookup).await?;
    let mut variables = Variables::default();
    for reference in items(&spec["postBuild"]["substituteFrom"]) {
        match lookup.objects.get("", &id.resolve(reference), lookup.cluster).await {
            Some(holder) => variables.values.extend(data(&holder)),
            None => variables.is_incomplete = true,
        }
    }
    let inline = spec["postBuild"]["substitute"].as_object().into_iter().flatten();
    variables.values.extend(
        inline.map(|(name, value)| (name.to_string(), value.as_str().map_or_else(|| value.to_string(), str::to_owned))),
    );
    variables.values.values_mut().for_each(|value| value.retain(|character| character != '\n'));
    Ok(Build {
        folder: Folder { tree, path: text(&spec["path"]) },
        overlay: Overlay::new(spec, &spec["targetNamespace"]),
        variables,
        common_metadata: spec["commonMetadata"].clone(),
    })
}

impl Build {
    pub fn run(&self, checkout: &Checkout, tools: &mut Tools<'_>) -> Result<Output> {
        let root = tools.trees.open(&self.folder.tree, checkout)?;
        let folder = tree::inside(&root, &root, &self.folder.path)?;
        // With no kustomization of its own, a folder stands for its YAML files and for the Kustomize folders in it.
        let mut files = tree::files_below(&root, &folder)?;
        let built: Vec<_> = Kustomization::find_all(&folder).iter().map(|inner| inner.folder().to_owned()).collect();
        files.retain(|file| {
            is_yaml_outside_hidden_folders(file, &folder) && !built.iter().any(|it| file.starts_with(it))
        });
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

pub async fn helm_release(object: &Value, lookup: &mut Lookup<'_>) -> Result<Release> {
    let (id, spec) = (Id::of(object), &object["spec"]);
    let reference = id.resolve(&spec["chartRef"]);
    let (chart_spec, chart_owner) = match reference.kind.as_str() {
        "HelmChart" => (source(&reference, lookup).await?, &reference),
        _ => (spec["chart"]["spec"].clone(), &id),
    };
    let chart = match reference.kind.as_str() {
        "" | "HelmChart" => chart_of(&chart_spec, &chart_owner.resolve(&chart_spec["sourceRef"]), lookup).await?,
        "OCIRepository" => Chart::Packaged(oci_chart(&source(&reference, lookup).await?)),
        _ => bail!("crdplan does not fetch its chart, {reference}"),
    };
    let values_files: Vec<_> = items(&chart_spec["valuesFiles"]).map(text).collect();
    let mut values_files_digest = None;
    if matches!(&chart, Chart::InGit { folder, .. } if folder.is_in_checkout()) {
        let root = lookup.checkout.root();
        let files: Vec<_> = values_files.iter().filter_map(|file| tree::inside(root, root, file).ok()).collect();
        values_files_digest = Some(tree::digest(root, &files)?);
    }
    let post_renderer = |entry: &Value| Overlay::new(&entry["kustomize"], &Value::Null);
    Ok(Release {
        chart,
        values_files,
        values_files_digest,
        ignores_missing_files: chart_spec["ignoreMissingValuesFiles"] == true,
        values: merged_values(&id, spec, lookup).await?,
        template: Template {
            release: release_name(&id, spec),
            namespace: spec["targetNamespace"].as_str().unwrap_or(&id.namespace).into(),
            // Under `Create`, some releases of Flux overwrite the CRDs that exist, and the operator expects them anyway.
            includes_crds_folders: spec["upgrade"]["crds"] != "Skip",
            ..Template::default()
        },
        post_renderers: items(&spec["postRenderers"]).map(post_renderer).collect(),
        common_metadata: spec["commonMetadata"].clone(),
    })
}

async fn chart_of(chart_spec: &Value, source_id: &Id, lookup: &mut Lookup<'_>) -> Result<Chart> {
    let name = text(&chart_spec["chart"]);
    if source_id.kind != "HelmRepository" {
        return Chart::in_git(Folder { tree: git_tree(source_id, lookup).await?, path: name }, lookup.checkout);
    }
    let repository = text(&source(source_id, lookup).await?["url"]);
    Ok(Chart::Packaged(ChartReference { repository, name, version: text(&chart_spec["version"]) }))
}

fn oci_chart(source_spec: &Value) -> ChartReference {
    let (url, reference) = (text(&source_spec["url"]), &source_spec["ref"]);
    let (repository, name) = url.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
    let (name, version) = match reference["digest"].as_str() {
        Some(digest) => (format!("{name}@{digest}"), ""),
        None => (name.into(), reference["semver"].as_str().or(reference["tag"].as_str()).unwrap_or_default()),
    };
    ChartReference { repository: repository.into(), name, version: version.into() }
}

fn release_name(id: &Id, spec: &Value) -> String {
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

async fn merged_values(id: &Id, spec: &Value, lookup: &mut Lookup<'_>) -> Result<Value> {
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
    pub async fn run(&self, checkout: &Checkout, tools: &mut Tools<'_>) -> Result<Output> {
        let chart = self.chart.unpack(checkout, &mut tools.trees).await?;
        if !self.values_files.is_empty() {
            let root = match &self.chart {
                Chart::InGit { folder, .. } => tools.trees.open(&folder.tree, checkout)?,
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
        let (mut templates, mut documents): (Vec<_>, Vec<_>) = rendered.into_iter().partition(is_template);
        if templates.iter().any(|document| Crd::is_crd(&document.value)) {
            // Kustomize is given files, and no Secret may be left in one.
            templates.retain(|document| document.value["kind"] != "Secret");
            for overlay in &self.post_renderers {
                templates = overlay.build(&chart.folder, &chart.folder, &[], templates)?;
            }
        }
        templates.iter_mut().for_each(|document| add_common_metadata(document, &self.common_metadata));
        documents.extend(templates);
        Ok(Output { documents, ..Output::default() })
    }
}
