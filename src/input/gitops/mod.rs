//! What Flux and Argo CD would install: each Kustomization, HelmRelease and Application stands for its rendered result.
//!
//! `flux` and `argocd` turn such an object into `job`s, which hold all that a rendering depends on. `side` runs the jobs
//! of one commit, and this file holds a pull request's side against its base.
//!
//! The text of a pull request is not trusted. No part of it is run or taken for a flag, and `tree` keeps every path that
//! it names inside its repository.

mod argocd;
mod chart;
mod context;
mod flux;
mod job;
mod objects;
mod overlay;
mod side;
mod substitute;
mod tree;
mod values;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
pub use context::Root;
use context::Tools;
pub use objects::is_installer_object;
use side::{Outcome, Side};
pub use tree::Checkout;
use tree::Trees;

use crate::cluster::Cluster;
use crate::crd::{Crd, KubeVersion, object};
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
}

/// What Git lacks is taken from `cluster`.
pub async fn render(
    new: Root,
    base: Option<Root>,
    cluster: Option<&Cluster>,
    kube_version: KubeVersion,
    progress: &dyn Progress,
) -> Result<Rendering> {
    let tools = &mut Tools { cluster, kube_version, trees: Trees::default() };
    let mut new = Side::new(new);
    let mut base = base.map(Side::new);
    loop {
        new.expand(tools).await?;
        let mut has_rendered = false;
        if let Some(base) = &mut base {
            base.expand(tools).await?;
            has_rendered |= base.run_postponed(Some(&new), tools).await;
        }
        has_rendered |= new.run_postponed(base.as_ref(), tools).await;
        if !has_rendered {
            return Ok(conclude(&new, base.as_ref(), progress));
        }
    }
}

fn conclude(new: &Side, base: Option<&Side>, progress: &dyn Progress) -> Rendering {
    let mut rendering = Rendering::default();
    let mut unchanged = Vec::new();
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
        let (documents, earlier) = (Outcome::documents(outcome), Outcome::documents(earlier));
        let has_same_crds = base.is_some() && crds_by_name(documents) == crds_by_name(earlier);
        let is_unchanged = is_same_input && has_same_crds;
        if let Some(now) = now.filter(|now| !now.missing.is_empty() && !is_unchanged) {
            let missing = listed(now.missing.iter().collect::<BTreeSet<_>>());
            progress.warn(&format!("{id} was rendered without {missing}."));
            name_gap(format!("it was rendered without {missing}"), false);
        }
        if has_same_crds {
            unchanged.extend(crds(documents));
        } else {
            rendering.documents.extend_from_slice(documents);
            rendering.at_base.extend(crds(earlier).cloned());
        }
    }
    // A CRD that another object installs would otherwise seem to leave its API group.
    let group = |crd: &Document| crd.value["spec"]["group"].to_string();
    let groups: BTreeSet<_> = crds(&rendering.documents).chain(&rendering.at_base).map(group).collect();
    for crd in unchanged.into_iter().filter(|crd| groups.contains(&group(crd))) {
        rendering.documents.insert(0, crd.clone());
        rendering.at_base.insert(0, crd.clone());
    }
    rendering
}

fn crds(documents: &[Document]) -> impl Iterator<Item = &Document> {
    documents.iter().filter(|document| Crd::is_crd(&document.value))
}

fn crds_by_name(documents: &[Document]) -> BTreeMap<&str, &Value> {
    crds(documents).map(|crd| (object::name(&crd.value), &crd.value["spec"])).collect()
}
