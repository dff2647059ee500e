//! What Flux and Argo CD would install: each Kustomization, HelmRelease and Application stands for its rendered result.
//!
//! `flux` and `argocd` turn such an object into `job`s, which hold all that a rendering depends on. `side` runs the jobs
//! of one commit, and this file holds a pull request's side against its base.
//!
//! The text of a pull request is not trusted. No part of it is run or taken for a flag, `tree` keeps every path that
//! it names inside its repository, and `secrets` keeps the cluster's Secrets from it.

mod application_set;
mod argocd;
mod artifact;
mod chart;
mod context;
mod fetch;
mod flux;
mod flux_source;
mod helm_charts;
mod inputs;
mod job;
mod live;
mod objects;
mod overlay;
mod secrets;
mod side;
mod substitute;
mod tree;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail};
pub use context::Root;
use context::Tools;
pub use flux::release_name as flux_release_name;
use job::Job;
pub use live::render_live;
pub use objects::is_installer_object;
use secrets::SecretValues;
use side::{Jobs, Outcome, Side};
pub use tree::Checkout;

use super::kustomize::{Kustomization, repository_of};
use crate::cluster::Cluster;
use crate::crd::{Crd, KubeVersion, object};
use crate::installer::CrdSource;
use crate::installer::packaging::NotRendered;
use crate::json::Value;
use crate::manifest::Document;
use crate::progress::Progress;
use crate::words::listed;

#[derive(Default)]
pub struct Rendering {
    /// With a base, those of the objects whose CRDs differ from it.
    pub documents: Vec<Document>,
    /// The CRDs of the same objects in the base.
    pub at_base: Vec<Document>,
    pub not_rendered: Vec<NotRendered>,
    /// By the name of each CRD.
    pub sources: BTreeMap<String, CrdSource>,
}

/// For a path of `--to` that a pull request may have changed: no link and no kustomization may lead out of the repository.
pub fn check_stays_inside(path: &Path) -> Result<()> {
    // Any other path is an error of the reader's.
    let Some(top) = std::path::absolute(path)?.ancestors().find(|it| it.join(".git").exists()).map(repository_of)
    else {
        return Ok(());
    };
    let top = top?;
    let check = || {
        tree::files_below(&top, path)?;
        for kustomization in Kustomization::find_all(path) {
            if let Some(outside) = kustomization.references().leaving(&[&top]) {
                bail!("{} lies outside the repository", outside.display());
            }
        }
        Ok(())
    };
    check().with_context(|| path.display().to_string())
}

/// What Git lacks is taken from `cluster`.
pub async fn render(
    new: Root,
    base: Option<Root>,
    cluster: Option<&Cluster>,
    kube_version: KubeVersion,
    progress: &dyn Progress,
) -> Result<Rendering> {
    let tools = &mut Tools::new(cluster, kube_version);
    let (mut new_side, mut base_side) = render_sides(&new, base.as_ref(), tools).await?;
    if tools.has_read_secret {
        (tools.secret_values, tools.sources.is_offline) = (SecretValues::Real, true);
        let (real_new, real_base) = render_sides(&new, base.as_ref(), tools).await?;
        new_side.hold_against(&real_new);
        base_side.iter_mut().zip(&real_base).for_each(|(side, real)| side.hold_against(real));
    }
    Ok(conclude(&new_side, base_side.as_ref(), progress))
}

async fn render_sides(new: &Root, base: Option<&Root>, tools: &mut Tools<'_>) -> Result<(Side, Option<Side>)> {
    let (mut new, mut base) = (Side::new(new.clone()), base.cloned().map(Side::new));
    loop {
        new.expand(base.as_ref(), tools).await?;
        if let Some(base) = &mut base {
            base.expand(Some(&new), tools).await?;
        }
        // Charts come last. Until both sides have built the same folders, an unchanged release seems to be new.
        let has_rendered = run_postponed(Jobs::Builds, &mut new, base.as_mut(), tools).await
            || new.run_affected(base.as_ref(), tools).await
            || run_postponed(Jobs::All, &mut new, base.as_mut(), tools).await;
        if !has_rendered {
            return Ok((new, base));
        }
    }
}

async fn run_postponed(jobs: Jobs, new: &mut Side, mut base: Option<&mut Side>, tools: &mut Tools<'_>) -> bool {
    let mut has_rendered = false;
    if let Some(base) = &mut base {
        has_rendered = base.run_postponed(jobs, Some(new), tools).await;
    }
    new.run_postponed(jobs, base.as_deref(), tools).await || has_rendered
}

fn conclude(new: &Side, base: Option<&Side>, progress: &dyn Progress) -> Rendering {
    let mut rendering = Rendering::default();
    // For each unit: whether its CRDs differ, and its documents on both sides.
    let mut parts = Vec::new();
    let ids: BTreeSet<_> = new.units.keys().chain(base.iter().flat_map(|base| base.units.keys())).collect();
    for id in ids {
        let (now, before) = (new.units.get(id), base.and_then(|base| base.units.get(id)));
        let (outcome, earlier) = (now.map(|unit| &unit.outcome), before.map(|unit| &unit.outcome));
        let is_same_input = now.zip(before).is_some_and(|(now, before)| now.has_same_input(before));
        let mut name_gap = |cause: String, is_changed| {
            rendering.not_rendered.push(NotRendered { object: id.to_string(), cause, is_changed });
        };
        if let Some(Outcome::Failed(error)) = outcome {
            progress.warn(&format!("{id} was not rendered: {error:#}"));
            let is_as_before = is_same_input && matches!(earlier, Some(Outcome::Failed(_)));
            // Only the outermost message is crdplan's own. Helm and Kustomize quote values.
            name_gap(error.to_string(), base.is_some() && !is_as_before);
            continue;
        }
        if let Some(Outcome::Failed(error)) = earlier {
            progress.warn(&format!("{id} was not rendered as it is in the base: {error:#}"));
            name_gap(format!("in the base, {error}"), true);
        }
        if now.and_then(|now| now.job.as_ref()?.folder()).is_some_and(|folder| new.checkout.resembles(folder)) {
            let cause = "its source has the name of this repository, and is none of its remotes; if it is the same, add it with `git remote add`";
            name_gap(cause.into(), false);
        }
        let (documents, earlier) = (Outcome::documents(outcome), Outcome::documents(earlier));
        let has_same_crds = base.is_some() && crds_by_name(documents) == crds_by_name(earlier);
        if let Some((Some(Job::HelmRelease(now)), Some(Job::HelmRelease(before)))) =
            now.zip(before).map(|(a, b)| (&a.job, &b.job))
            && !has_same_crds
            && now.has_unpackaged_change(before)
        {
            name_gap("Flux ignores this change of its chart until the version in Chart.yaml is raised".into(), true);
        }
        let is_unchanged = is_same_input && has_same_crds;
        if let Some(now) = now.filter(|now| !now.missing.is_empty() && !is_unchanged) {
            let missing = listed(now.missing.iter().collect::<BTreeSet<_>>());
            progress.warn(&format!("{id} was rendered without {missing}."));
            name_gap(format!("it was rendered without {missing}"), false);
        }
        parts.push((id, !has_same_crds, documents, earlier));
    }
    // Of two copies of a CRD the later counts: that of a later source of the Application, or else the one that changes.
    let changed: BTreeSet<_> =
        parts.iter().filter(|it| it.1).map(|(id, ..)| (&id.kind, &id.namespace, &id.name)).collect();
    parts.sort_by_key(|(id, ..)| changed.contains(&(&id.kind, &id.namespace, &id.name)));
    // A CRD that another object installs would otherwise seem to leave its API group.
    let group = |crd: &Document| crd.value["spec"]["group"].to_string();
    let differing = parts.iter().filter(|it| it.1).flat_map(|(_, _, now, earlier)| crds(now).chain(crds(earlier)));
    let groups: BTreeSet<_> = differing.map(group).collect();
    for (id, differs, documents, earlier) in parts {
        let counts = |it: &&Document| differs || (Crd::is_crd(&it.value) && groups.contains(&group(it)));
        rendering.documents.extend(documents.iter().filter(counts).cloned());
        rendering.at_base.extend(crds(earlier).filter(counts).cloned());
        for name in crds(documents).filter(counts).map(|crd| object::name(&crd.value)) {
            rendering.sources.remove(name);
            rendering.sources.extend(new.source_of(id, name).map(|source| (name.to_owned(), source)));
        }
    }
    rendering
}

fn crds(documents: &[Document]) -> impl Iterator<Item = &Document> {
    documents.iter().filter(|document| Crd::is_crd(&document.value))
}

fn crds_by_name(documents: &[Document]) -> BTreeMap<&str, &Value> {
    crds(documents).map(|crd| (object::name(&crd.value), &crd.value["spec"])).collect()
}
