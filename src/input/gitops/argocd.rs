//! What Argo CD's repo server makes of each source of an Application.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::chart::Chart;
use super::context::{Lookup, Output, Tools};
use super::objects::{ARGO_CD, Id, items, text};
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

pub fn sources(application: &Value, lookup: &Lookup<'_>) -> Vec<(Id, Result<Source>)> {
    let (id, spec) = (Id::of(application), &application["spec"]);
    let several: Vec<_> = items(&spec["sources"]).collect();
    let all = if several.is_empty() { vec![&spec["source"]] } else { several };
    let lender = |entry: &&Value| Some((format!("${}", entry["ref"].as_str()?), tree_of(entry, lookup.checkout)));
    let lenders: BTreeMap<_, _> = all.iter().filter_map(lender).collect();
    let only_lends = |entry: &Value| entry["ref"].is_string() && entry["path"].is_null() && entry["chart"].is_null();
    let job = |(index, entry): (usize, &&Value)| {
        let source = Source::new(application, entry, lenders.clone(), lookup.checkout);
        (Id { source: (all.len() > 1).then_some(index + 1), ..id.clone() }, source)
    };
    all.iter().enumerate().filter(|(_, entry)| !only_lends(entry)).map(job).collect()
}

/// Its generators can ask any service, so only the cluster knows its Applications.
pub async fn application_set(set: &Value, lookup: &mut Lookup<'_>) -> Result<Vec<Value>> {
    let cluster = lookup.cluster.context("only a cluster knows the Applications that it generates")?;
    let is_generated = |application: &Value| {
        let is_the_set = |owner: &Value| owner["kind"] == "ApplicationSet" && owner["name"] == object::name(set);
        object::meta_list(application, "ownerReferences").iter().any(is_the_set)
    };
    let list = async {
        let resources = cluster.resources_of_group(ARGO_CD).await?;
        let resource = |kind: &str| resources.iter().find(|it| it.kind == kind).context("Argo CD is not installed");
        let mut found = Vec::new();
        for kind in ["ApplicationSet", "Application"] {
            let mut pages = cluster.pages(resource(kind)?);
            while let Some(page) = pages.next().await? {
                found.extend(page.items);
            }
        }
        anyhow::Ok(found)
    };
    let found = list.await.context("the cluster's Applications cannot be listed")?;
    let is_as_in_git = |live: &Value| {
        let has_same = |field: &str| live["spec"][field] == set["spec"][field];
        live["kind"] == "ApplicationSet"
            && object::name(live) == object::name(set)
            && has_same("template")
            && has_same("generators")
    };
    ensure!(found.iter().any(is_as_in_git), "the cluster has not generated Applications from it as it is in Git");
    lookup.missing.push("the Applications that its generators would add or change".into());
    Ok(found.into_iter().filter(is_generated).collect())
}

/// A branch of the checkout's own repository is what a pull request changes, so the working tree stands for it.
fn tree_of(entry: &Value, checkout: &Checkout) -> Tree {
    let url = text(&entry["repoURL"]);
    let name = entry["targetRevision"].as_str().filter(|name| !name.is_empty()).unwrap_or("HEAD");
    if name.contains(['*', '<', '>', '^', '~', ' ']) || name.ends_with(".x") {
        return Tree::Fetched { url, revision: Revision::Range(name.into()) };
    }
    let is_commit = name.len() >= 7 && name.chars().all(|character| character.is_ascii_hexdigit());
    let is_version = semver::Version::parse(name.trim_start_matches('v')).is_ok() || name.starts_with("refs/tags/");
    if checkout.has_remote(&url) && !is_commit && !is_version && !checkout.has_tag(name) {
        return Tree::Checkout;
    }
    Tree::Fetched { url, revision: Revision::Named(name.into()) }
}

impl Source {
    fn new(application: &Value, entry: &Value, lenders: BTreeMap<String, Tree>, checkout: &Checkout) -> Result<Self> {
        let (url, version) = (text(&entry["repoURL"]), text(&entry["targetRevision"]));
        let name = object::name(application);
        let mut settings = entry.clone();
        let content = if let Some(chart) = entry["chart"].as_str() {
            let repository = if url.contains("://") { url } else { format!("oci://{url}") };
            Content::Chart(Chart::Packaged(ChartReference { repository, name: chart.into(), version }))
        } else if let Some((repository, name)) = url.rsplit_once('/').filter(|_| url.starts_with("oci://")) {
            Content::Chart(Chart::Packaged(ChartReference {
                repository: repository.into(),
                name: name.into(),
                version,
            }))
        } else {
            let folder = Folder { tree: tree_of(entry, checkout), path: text(&entry["path"]) };
            let root = checkout.root();
            let local = folder.is_in_checkout().then(|| tree::inside(root, root, &folder.path)).transpose()?;
            settings =
                local.as_ref().map_or(Ok(settings.clone()), |local| with_overrides(settings, name, root, local))?;
            match local.filter(|local| is_chart(&settings, local)) {
                Some(_) => Content::Chart(Chart::in_git(folder, checkout)?),
                None => Content::Folder(folder),
            }
        };
        let namespace = text(&application["spec"]["destination"]["namespace"]);
        let (values_digest, values_name_checkout) = Default::default();
        let mut source = Self {
            application: name.into(),
            namespace,
            settings,
            content,
            lenders,
            values_digest,
            values_name_checkout,
        };
        let root = checkout.root();
        let in_checkout = |name: &Value| {
            let (folder, path) = source.place_of(name.as_str()?).ok()?;
            let from = tree::inside(root, root, &folder.filter(Folder::is_in_checkout)?.path).ok()?;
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
            Content::Folder(folder) => folder.is_in_checkout(),
        }
    }

    /// The folder that a file of values is named from, and its name from there. None stands for a packaged chart.
    fn place_of<'a>(&self, name: &'a str) -> Result<(Option<Folder>, &'a str)> {
        ensure!(!name.contains("://"), "crdplan does not fetch values from an address");
        if let Some((lender, path)) = name.split_once('/').filter(|_| name.starts_with('$')) {
            let tree = self.lenders.get(lender).with_context(|| format!("it has no source with the ref {lender}"))?;
            return Ok((Some(Folder { tree: tree.clone(), path: String::new() }), path));
        }
        Ok(match &self.content {
            Content::Chart(Chart::Packaged(_)) => (None, name),
            Content::Chart(Chart::InGit { folder, .. }) | Content::Folder(folder) => (Some(folder.clone()), name),
        })
    }

    pub async fn run(&self, checkout: &Checkout, tools: &mut Tools<'_>) -> Result<Output> {
        ensure!(self.settings["plugin"].is_null(), BY_PLUGIN);
        let folder = match &self.content {
            Content::Chart(chart) => return self.render_chart(chart, &self.settings, checkout, tools).await,
            Content::Folder(folder) => folder,
        };
        let root = tools.trees.open(&folder.tree, checkout)?;
        let path = tree::inside(&root, &root, &folder.path)?;
        let settings = with_overrides(self.settings.clone(), &self.application, &root, &path)?;
        ensure!(settings["plugin"].is_null(), BY_PLUGIN);
        if is_chart(&settings, &path) {
            return self.render_chart(&Chart::in_git(folder.clone(), checkout)?, &settings, checkout, tools).await;
        }
        if settings["directory"].is_object() || Kustomization::in_folder(&path).is_none() {
            return read_directory(&settings["directory"], &root, &path);
        }
        let kustomize = &settings["kustomize"];
        let built = Overlay::new(kustomize, &kustomize["namespace"]).build(
            &root,
            &path,
            std::slice::from_ref(&path),
            Vec::new(),
        );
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
        let unpacked = chart.unpack(checkout, &mut tools.trees).await?;
        let mut merged = values::or_empty(&Value::Null);
        let mut missing = Vec::new();
        for name in items(&helm["valueFiles"]).map(text) {
            let (folder, path) = self.place_of(&name)?;
            let root =
                folder.as_ref().map_or(Ok(unpacked.folder.clone()), |it| tools.trees.open(&it.tree, checkout))?;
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
        Ok(Output { documents, missing, ..Output::default() })
    }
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
    let mut output = Output::default();
    let mut manifests = Vec::new();
    for file in tree::files_below(root, folder)? {
        let name = file.strip_prefix(folder)?;
        let matches = |patterns: &[glob::Pattern]| patterns.iter().any(|pattern| pattern.matches_path(name));
        let is_in_reach = settings["recurse"] == true || name.iter().count() == 1;
        if !is_in_reach || matches(&exclude) || !(include.is_empty() || matches(&include)) {
            continue;
        }
        match name.extension().and_then(|extension| extension.to_str()) {
            Some("yaml" | "yml" | "json") => manifests.push(file),
            Some("jsonnet") => output.missing.push(name.display().to_string()),
            _ => {}
        }
    }
    output.documents = read_files(manifests)?;
    Ok(output)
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
