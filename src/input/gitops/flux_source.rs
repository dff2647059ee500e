//! What a `sourceRef` or a `chartRef` of Flux leads to.

use anyhow::{Context, Result, bail, ensure};

use super::artifact::CopyOperation;
use super::chart::Chart;
use super::context::Lookup;
use super::objects::{EXTERNAL_ARTIFACT, FLUX_SOURCES, Id, items, text};
use super::tree::{self, Folder, Revision, Tree};
use crate::helm::template::ChartReference;
use crate::json::Value;

/// The source that `flux bootstrap` and Flux Operator make for the repository itself. The latter keeps it out of Git.
const OWN_SOURCE: &str = "flux-system";

/// Its `spec`.
pub async fn source(id: &Id, lookup: &mut Lookup<'_, '_>) -> Result<Value> {
    let found = lookup.get(FLUX_SOURCES, id).await;
    Ok(found.with_context(|| format!("its source, {id}, was not found"))?["spec"].take())
}

pub async fn tree_of(id: &Id, lookup: &mut Lookup<'_, '_>) -> Result<Tree> {
    if id.kind == EXTERNAL_ARTIFACT { generated_tree(id, lookup).await } else { fetched_tree(id, lookup).await }
}

async fn fetched_tree(id: &Id, lookup: &mut Lookup<'_, '_>) -> Result<Tree> {
    match id.kind.as_str() {
        "GitRepository" => git_tree(id, lookup).await,
        "OCIRepository" => {
            let spec = source(id, lookup).await?;
            let revision = oci_revision(&spec)?;
            // Such an artifact is often built from the very files that the pull request changes.
            let is_moving = matches!(&revision, Revision::Named(tag) if !tag.contains(':') && !tree::is_version(tag));
            ensure!(!is_moving || !lookup.checkout.is_proposal(), "its source, {id}, follows a tag that can move");
            Ok(Tree::Pulled { url: text(&spec["url"]), revision, is_plain_http: spec["insecure"] == true })
        }
        _ => bail!("crdplan does not fetch its source, {id}"),
    }
}

/// A branch of the checkout's own repository is what a pull request changes, so the working tree stands for it.
async fn git_tree(id: &Id, lookup: &mut Lookup<'_, '_>) -> Result<Tree> {
    let is_own_by_name = id.name == OWN_SOURCE && lookup.checkout.is_proposal();
    let spec = match source(id, lookup).await {
        Err(_) if is_own_by_name => return Ok(Tree::Checkout),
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
    if pinned.is_none() && (lookup.checkout.stands_for(&url) || (is_own_by_name && lookup.objects.is_in_git(id))) {
        return Ok(Tree::Checkout);
    }
    let branch = || Revision::Named(name.or(reference["branch"].as_str()).unwrap_or("master").into());
    Ok(Tree::Fetched { url, revision: pinned.unwrap_or_else(branch) })
}

async fn generated_tree(id: &Id, lookup: &mut Lookup<'_, '_>) -> Result<Tree> {
    let generator = source(id, lookup).await?;
    let artifact = items(&generator["artifacts"]).find(|artifact| artifact["name"] == id.name.as_str());
    let artifact = artifact.with_context(|| format!("no ArtifactGenerator in Git makes its source, {id}"))?;
    let mut operations = Vec::new();
    for entry in items(&artifact["copy"]) {
        let (alias, operation) = CopyOperation::read(entry)?;
        let reference = items(&generator["sources"]).find(|source| source["alias"] == alias.as_str());
        let reference = reference.with_context(|| format!("the generator of {id} has no source {alias}"))?;
        operations.push((fetched_tree(&id.resolve(reference), lookup).await?, operation));
    }
    Ok(Tree::Generated(operations))
}

pub async fn chart_of(chart_spec: &Value, source_id: &Id, lookup: &mut Lookup<'_, '_>) -> Result<Chart> {
    let name = text(&chart_spec["chart"]);
    if source_id.kind != "HelmRepository" {
        let tree = tree_of(source_id, lookup).await?;
        let local_root = lookup.open_local(&tree)?;
        return Chart::in_folder(Folder { tree, path: name }, local_root.as_deref());
    }
    let spec = source(source_id, lookup).await?;
    let (repository, version) = (text(&spec["url"]), text(&chart_spec["version"]));
    Ok(Chart::Packaged(ChartReference { repository, name, version, is_plain_http: spec["insecure"] == true }))
}

fn oci_revision(source_spec: &Value) -> Result<Revision> {
    let reference = &source_spec["ref"];
    Ok(match (reference["digest"].as_str(), reference["semver"].as_str()) {
        (Some(digest), _) => Revision::Named(digest.into()),
        (None, Some(_)) if reference["semverFilter"].is_string() => bail!("crdplan does not read a semverFilter"),
        (None, Some(range)) => Revision::Range(range.into()),
        (None, None) => Revision::Named(reference["tag"].as_str().unwrap_or("latest").into()),
    })
}

pub fn oci_chart(source_spec: &Value) -> Result<Chart> {
    let (url, is_plain_http) = (text(&source_spec["url"]), source_spec["insecure"] == true);
    let (repository, name) = url.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
    let (name, version) = match oci_revision(source_spec)? {
        Revision::Named(digest) if digest.contains(':') => (format!("{name}@{digest}"), String::new()),
        // Helm pulls no tag that is not a version. In the package, the chart lies in a folder of its name.
        Revision::Named(tag) if !tree::is_version(&tag) => {
            let tree = Tree::Pulled { url: url.clone(), revision: Revision::Named(tag), is_plain_http };
            return Chart::in_folder(Folder { tree, path: name.into() }, None);
        }
        Revision::Named(version) | Revision::Range(version) => (name.into(), version),
    };
    Ok(Chart::Packaged(ChartReference { repository: repository.into(), name, version, is_plain_http }))
}
