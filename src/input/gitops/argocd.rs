//! What Argo CD's repo server makes of each source of an Application.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::chart::Chart;
use super::context::{Output, Tools};
use super::helm_charts::Inflated;
use super::inputs::Inputs;
use super::objects::{Id, items, text};
use super::overlay::{Overlay, read_files};
use super::tree::{self, Checkout, Folder, Revision, Tree};
use super::values;
use crate::crd::object;
use crate::helm::template::{ChartReference, Template};
use crate::input::kustomize::Kustomization;
use crate::json::Value;
use crate::manifest::Document;

const BY_PLUGIN: &str = "it is rendered by a plugin";

#[derive(PartialEq)]
pub struct Source {
    application: String,
    namespace: String,
    /// The entry of `spec.sources`.
    settings: Value,
    content: Content,
    /// Only for a Kustomize folder in the checkout.
    pub inputs: Option<Inputs>,
    /// The sources that lend their files as `$NAME/`.
    lenders: BTreeMap<String, Tree>,
    /// Of the files of values that are in the checkout.
    values_digest: String,
    /// Whether one of them names the checkout's repository.
    values_name_checkout: bool,
}

#[derive(PartialEq)]
enum Content {
    Chart(Chart),
    /// In a repository that has yet to be fetched, it may turn out to be a chart.
    Folder(Folder),
}

pub fn sources(application: &Value, checkout: &Checkout) -> Vec<(Id, Result<Source>)> {
    let (id, spec) = (Id::of(application), &application["spec"]);
    let several: Vec<_> = items(&spec["sources"]).collect();
    let all = if several.is_empty() { vec![&spec["source"]] } else { several };
    let lender = |entry: &&Value| Some((format!("${}", entry["ref"].as_str()?), tree_of(entry, checkout)));
    let lenders: BTreeMap<_, _> = all.iter().filter_map(lender).collect();
    let only_lends = |entry: &Value| entry["ref"].is_string() && entry["path"].is_null() && entry["chart"].is_null();
    let job = |(index, entry): (usize, &&Value)| {
        let source = Source::new(application, entry, lenders.clone(), checkout);
        (Id { source: (all.len() > 1).then_some(index + 1), ..id.clone() }, source)
    };
    all.iter().enumerate().filter(|(_, entry)| !only_lends(entry)).map(job).collect()
}

/// A branch of the checkout's own repository is what a pull request changes, so the working tree stands for it.
fn tree_of(entry: &Value, checkout: &Checkout) -> Tree {
    let url = text(&entry["repoURL"]);
    let name = entry["targetRevision"].as_str().filter(|name| !name.is_empty()).unwrap_or("HEAD");
    if name.contains(['*', '<', '>', '^', '~', ' ']) || name.ends_with(".x") {
        return Tree::Fetched { url, revision: Revision::Range(name.into()) };
    }
    if checkout.stands_for(&url) && !checkout.is_pinned(name) {
        return Tree::Checkout;
    }
    Tree::Fetched { url, revision: Revision::Named(name.into()) }
}

impl Source {
    fn new(application: &Value, entry: &Value, lenders: BTreeMap<String, Tree>, checkout: &Checkout) -> Result<Self> {
        let (url, version) = (text(&entry["repoURL"]), text(&entry["targetRevision"]));
        let name = object::name(application);
        let (mut settings, mut inputs) = (entry.clone(), None);
        let content = if let Some(chart) = entry["chart"].as_str() {
            let repository = if url.contains("://") { url } else { format!("oci://{url}") };
            Content::Chart(Chart::Packaged(ChartReference {
                repository,
                name: chart.into(),
                version,
                is_plain_http: false,
            }))
        } else if let Some((repository, name)) = url.rsplit_once('/').filter(|_| url.starts_with("oci://")) {
            Content::Chart(Chart::Packaged(ChartReference {
                repository: repository.into(),
                name: name.into(),
                version,
                is_plain_http: false,
            }))
        } else {
            let folder = Folder { tree: tree_of(entry, checkout), path: text(&entry["path"]) };
            let root = checkout.root();
            let local = folder.tree.is_local().then(|| tree::inside(root, root, &folder.path)).transpose()?;
            settings =
                local.as_ref().map_or(Ok(settings.clone()), |local| with_overrides(settings, name, root, local))?;
            match local {
                Some(local) if is_chart(&settings, &local) => Content::Chart(Chart::in_folder(folder, Some(root))?),
                Some(local) if is_kustomize(&settings, &local) && settings["plugin"].is_null() => {
                    let files = overlay(&settings).files(root, &local, vec![local.clone()], Vec::new());
                    inputs = files.and_then(|files| Inputs::of(files, str::to_owned, checkout));
                    Content::Folder(folder)
                }
                _ => Content::Folder(folder),
            }
        };
        let namespace = text(&application["spec"]["destination"]["namespace"]);
        let (values_digest, values_name_checkout) = Default::default();
        let mut source = Self {
            application: name.into(),
            namespace,
            settings,
            content,
            inputs,
            lenders,
            values_digest,
            values_name_checkout,
        };
        let root = checkout.root();
        let in_checkout = |name: &Value| {
            let (folder, path) = source.place_of(name.as_str()?).ok()?;
            let from = tree::inside(root, root, &folder.filter(|it| it.tree.is_local())?.path).ok()?;
            tree::inside(root, &from, path).ok()
        };
        let files: Vec<_> = items(&source.settings["helm"]["valueFiles"]).filter_map(in_checkout).collect();
        source.values_digest = tree::digest(root, &files)?;
        let names_checkout =
            |file: &PathBuf| std::fs::read_to_string(file).is_ok_and(|it| checkout.is_mentioned_in(&it));
        source.values_name_checkout = files.iter().any(names_checkout);
        Ok(source)
    }

    pub fn may_lead_to_checkout(&self, checkout: &Checkout) -> bool {
        match &self.content {
            Content::Chart(chart) => {
                self.values_name_checkout || chart.may_lead_to_checkout(&self.settings["helm"], checkout)
            }
            Content::Folder(folder) => folder.tree.is_local() && !self.inputs.as_ref().is_some_and(Inputs::can_wait),
        }
    }

    /// The folder that a file of values is named from, and its name from there. None stands for a packaged chart.
    fn place_of<'a>(&self, name: &'a str) -> Result<(Option<Folder>, &'a str)> {
        ensure!(!name.contains("://"), "crdplan does not fetch values from an address");
        if let Some((lender, path)) = name.split_once('/').filter(|_| name.starts_with('$')) {
            let tree = self.lenders.get(lender).with_context(|| format!("it has no source with the ref {lender}"))?;
            return Ok((Some(Folder { tree: tree.clone(), path: String::new() }), path));
        }
        Ok((self.folder().cloned(), name))
    }

    /// None for a packaged chart.
    pub fn folder(&self) -> Option<&Folder> {
        match &self.content {
            Content::Chart(chart) => chart.folder(),
            Content::Folder(folder) => Some(folder),
        }
    }

    pub async fn run(&self, checkout: &Checkout, tools: &mut Tools<'_>) -> Result<Output> {
        ensure!(self.settings["plugin"].is_null(), BY_PLUGIN);
        let folder = match &self.content {
            Content::Chart(chart) => return self.render_chart(chart, &self.settings, checkout, tools).await,
            Content::Folder(folder) => folder,
        };
        let root = tools.sources.open(&folder.tree, checkout)?;
        let path = tree::inside(&root, &root, &folder.path)?;
        let settings = with_overrides(self.settings.clone(), &self.application, &root, &path)?;
        ensure!(settings["plugin"].is_null(), BY_PLUGIN);
        if is_chart(&settings, &path) {
            return self.render_chart(&Chart::in_folder(folder.clone(), None)?, &settings, checkout, tools).await;
        }
        if !is_kustomize(&settings, &path) {
            return read_directory(&settings["directory"], &root, &path);
        }
        let kustomize = &settings["kustomize"];
        let built = build(&overlay(&settings), (&folder.tree, &root), &path, checkout, tools).await;
        let with_common_metadata = |mut document: Document| {
            for (field, common) in [("labels", "commonLabels"), ("annotations", "commonAnnotations")] {
                if kustomize[common].is_object() {
                    values::merge(&mut document.value["metadata"][field], &kustomize[common]);
                }
            }
            document
        };
        Ok(Output { documents: built?.into_iter().map(with_common_metadata).collect(), ..Output::default() })
    }

    async fn render_chart(
        &self,
        chart: &Chart,
        settings: &Value,
        checkout: &Checkout,
        tools: &mut Tools<'_>,
    ) -> Result<Output> {
        let helm = &settings["helm"];
        let unpacked = chart.unpack(checkout, &mut tools.sources).await?;
        let mut merged = values::or_empty(&Value::Null);
        let mut missing = Vec::new();
        for name in items(&helm["valueFiles"]).map(text) {
            let (folder, path) = self.place_of(&name)?;
            let root =
                folder.as_ref().map_or(Ok(unpacked.folder.clone()), |it| tools.sources.open(&it.tree, checkout))?;
            let from = tree::inside(&root, &root, folder.as_ref().map_or("", |it| &it.path))?;
            match tree::inside(&root, &from, path) {
                Err(_) if helm["ignoreMissingValueFiles"] == true && !name.contains('*') => {}
                file => values::merge(&mut merged, &values::read(&file?)?),
            }
        }
        let inline = match helm.get("valuesObject") {
            Some(object) => values::or_empty(object),
            None => values::parse("spec.source.helm.values", &text(&helm["values"]))?,
        };
        values::merge(&mut merged, &inline);
        missing.extend(
            items(&helm["fileParameters"]).map(|parameter| format!("the value at {}", text(&parameter["name"]))),
        );
        let assignments = |are_strings: bool| {
            let parameters =
                items(&helm["parameters"]).filter(|parameter| (parameter["forceString"] == true) == are_strings);
            parameters.map(|it| format!("{}={}", text(&it["name"]), escape_commas(&text(&it["value"])))).collect()
        };
        let template = Template {
            release: helm["releaseName"].as_str().unwrap_or(&self.application).into(),
            namespace: helm["namespace"].as_str().unwrap_or(&self.namespace).into(),
            includes_crds_folders: helm["skipCrds"] != true,
            set: assignments(false),
            set_string: assignments(true),
            api_versions: items(&helm["apiVersions"]).map(text).collect(),
        };
        let kube_version = text(&helm["kubeVersion"]).parse().unwrap_or(tools.kube_version);
        let documents = template.render(&unpacked.folder, &merged, kube_version).await?;
        Ok(Output { missing, ..Output::unpatched(documents) })
    }
}

async fn build(
    overlay: &Overlay,
    (tree, root): (&Tree, &Path),
    folder: &Path,
    checkout: &Checkout,
    tools: &mut Tools<'_>,
) -> Result<Vec<Document>> {
    let build_in = |root: &Path, folder: &Path| overlay.build(root, folder, &[folder.to_owned()], Vec::new());
    let folders = overlay.files(root, folder, vec![folder.to_owned()], Vec::new()).map(|files| files.folders);
    let Some(inflated) = Inflated::of(&folders.unwrap_or_default(), (tree, root), checkout, tools).await? else {
        return build_in(root, folder);
    };
    let mut built = build_in(&inflated.root, &inflated.copy_of(folder)?)?;
    built.iter_mut().for_each(|document| inflated.relocate(document));
    Ok(built)
}

/// Helm would take a comma for the start of the next assignment. Only in `{a,b}`, a list, does it stay.
fn escape_commas(value: &str) -> String {
    let is_list = value.starts_with('{') && value.ends_with('}');
    if is_list { value.to_owned() } else { value.replace("\\,", ",").replace(',', "\\,") }
}

fn is_chart(settings: &Value, folder: &Path) -> bool {
    let is_stated_otherwise = settings["kustomize"].is_object() || settings["directory"].is_object();
    settings["helm"].is_object() || (!is_stated_otherwise && folder.join("Chart.yaml").is_file())
}

fn is_kustomize(settings: &Value, folder: &Path) -> bool {
    !settings["directory"].is_object() && Kustomization::in_folder(folder).is_some()
}

fn overlay(settings: &Value) -> Overlay {
    Overlay::new(&settings["kustomize"], &settings["kustomize"]["namespace"])
}

/// A source's folder can override its settings, for all Applications and then for one.
fn with_overrides(mut settings: Value, application: &str, root: &Path, folder: &Path) -> Result<Value> {
    for name in [".argocd-source.yaml".to_owned(), format!(".argocd-source-{application}.yaml")] {
        if let Ok(file) = tree::inside(root, folder, &name) {
            values::merge(&mut settings, &values::read(&file)?);
        }
    }
    Ok(settings)
}

fn read_directory(settings: &Value, root: &Path, folder: &Path) -> Result<Output> {
    let (include, exclude) = (patterns(&text(&settings["include"]))?, patterns(&text(&settings["exclude"]))?);
    let (mut manifests, mut missing) = (Vec::new(), Vec::new());
    for file in tree::files_below(root, folder)? {
        let name = file.strip_prefix(folder)?;
        let matches = |patterns: &[glob::Pattern]| patterns.iter().any(|pattern| pattern.matches_path(name));
        let is_in_reach = settings["recurse"] == true || name.iter().count() == 1;
        if !is_in_reach || matches(&exclude) || !(include.is_empty() || matches(&include)) {
            continue;
        }
        match name.extension().and_then(|extension| extension.to_str()) {
            Some("yaml" | "yml" | "json") => manifests.push(file),
            Some("jsonnet") => missing.push(name.display().to_string()),
            _ => {}
        }
    }
    Ok(Output { missing, ..Output::unpatched(read_files(manifests)?) })
}

/// One pattern for each alternative in `{a,b}`.
fn patterns(glob: &str) -> Result<Vec<glob::Pattern>> {
    let alternatives = match glob.split_once('{').and_then(|(start, rest)| Some((start, rest.split_once('}')?))) {
        Some((start, (choices, end))) => choices.split(',').map(|choice| format!("{start}{choice}{end}")).collect(),
        None => Vec::from_iter((!glob.is_empty()).then(|| glob.to_owned())),
    };
    if alternatives.iter().any(|pattern| pattern.contains(['{', '}'])) {
        bail!("crdplan reads one pair of braces in a pattern, and {glob} has more");
    }
    // In Argo CD, `*` crosses folders as `**` does.
    let parse = |pattern: &String| glob::Pattern::new(&pattern.replace("**", "*"));
    alternatives.iter().map(parse).collect::<Result<_, _>>().with_context(|| format!("{glob} is not a pattern"))
}
