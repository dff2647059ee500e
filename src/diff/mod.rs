//! `crdplan diff`: which changes to a CRD can harm some object that the old CRD accepts. Nothing here does I/O.
//!
//! 1. `version_pair` decides which old version is compared with which new one.
//! 2. `risk/` lists each difference between their schemas that is not known to be harmless.
//! 3. `witness/` makes up objects that are valid under the old CRD, until the simulator shows one to be harmed.
//! 4. `object_findings` applies the user's rules, and `wording` describes the result: an error where a witness was
//!    found, and a warning where none was.
//!
//! `crd_level` covers what is not about a field, and `round_trip` sends made-up objects through a conversion webhook.

mod crd_level;
mod hints;
mod isolated;
mod node;
mod object_findings;
mod risk;
mod round_trip;
mod scalars;
mod strings;
mod version_pair;
mod witness;
mod wording;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use rayon::prelude::*;

use crate::check::{self, Finding, Handler, Severity};
use crate::crd::names::NameIndex;
use crate::crd::successor::Successors;
use crate::crd::{Crd, KubeVersion};
use crate::plan::model::file::{CrdChange, CrdSummary, VersionGraph};
use crate::plan::model::identity::Identity;
use crate::plan::releases::{CrdSet, Release};
use crate::plan::{self, Conversions};
use crate::rules::{Rules, Verb};
use crate::simulate::{Converter, Server};

pub struct Request<'a> {
    pub old: &'a CrdSet,
    pub new: &'a Release,
    pub rules: &'a Rules,
    pub identity: Identity,
    pub kube_version: KubeVersion,
    /// Calls the new release's conversion webhook, if the user gave its address.
    pub converter: Option<&'a dyn Converter>,
}

pub struct Comparison<'a> {
    pub old: &'a CrdSet,
    pub new: &'a CrdSet,
    pub identity: Identity,
    pub kubernetes_version: KubeVersion,
    /// Whether Flux or Argo CD installs the new CRDs. The reader then has a cluster, and is seldom their author.
    pub is_from_git: bool,
    /// Open errors first. Each of them is a decision.
    pub findings: Vec<Finding>,
    pub crds: Vec<CrdSummary>,
}

pub fn compare<'a>(request: &Request<'a>) -> Result<Comparison<'a>> {
    let Request { old, new, rules, kube_version, .. } = *request;
    let by_crd: Vec<_> = new.crds.par_iter().map(|(name, crd)| compare_crd(old.get(name), crd, request)).collect();
    let mut findings: Vec<_> = by_crd.into_iter().flatten().collect();
    for (name, crd) in new.crds.iter().filter(|(_, crd)| crd.conversion.is_webhook()) {
        findings.extend(round_trip::findings(old.get(name), crd, kube_version, request.converter)?);
    }
    findings.extend(crd_level::name_conflicts(old, &new.crds, &NameIndex::new(new.crds.values())));
    let successors = Successors::new(new.crds.values(), |crd| old.contains_key(&crd.name));
    for removed in old.values().filter(|crd| !new.crds.contains_key(&crd.name)) {
        findings.extend(compare_removed_crd(removed, &successors, request));
    }

    // A warning has no witness, or is often intended. It is for the author to judge, and needs no rule.
    for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Warning) {
        finding.handled_by = Some(Handler::User);
    }
    findings.extend(check::source_not_rendered::findings(&new.packaging));
    plan::accept(rules, &mut findings);
    // A rules file also serves users' plans, whose findings `diff` cannot have.
    findings.retain(|finding| !finding.is(&check::rule_unused::CHECK));
    findings.sort_by_cached_key(Finding::rank);
    Ok(Comparison {
        old,
        new: &new.crds,
        identity: request.identity.clone(),
        kubernetes_version: kube_version,
        is_from_git: !new.packaging.sources.is_empty(),
        findings,
        crds: summaries(old, &new.crds),
    })
}

fn compare_crd(old: Option<&Crd>, new: &Crd, request: &Request<'_>) -> Vec<Finding> {
    let mut findings = crd_level::refusals(old, new, request.kube_version);
    if let Some(old) = old.filter(|old| !old.same_spec(new)) {
        let old = Server::new(old.clone(), request.kube_version);
        let new = Server::new(new.clone(), request.kube_version);
        findings.extend(crd_level::version_changes(&old, &new));
        let pairs = version_pair::version_pairs(&old, &new);
        findings.extend(findings_of_pairs(&pairs, &request.rules.edits(&old.crd.name)));
    }
    findings.extend(crd_level::lossy_conversions(old, new, &findings));
    findings
}

/// With a `copy` rule, the objects go to another CRD, so the old schema is compared with that one's.
fn compare_removed_crd(removed: &Crd, successors: &Successors<'_>, request: &Request<'_>) -> Vec<Finding> {
    let old = Server::new(removed.clone(), request.kube_version);
    let mut missing = crd_level::crd_removed(&old, successors.of(removed).map(|successor| successor.crd));
    let destination = request.rules.copy_of(&removed.name).and_then(|(name, _)| request.new.crds.get(name));
    let Some(destination) = destination else { return vec![missing] };
    if request.rules.copy_condition(&removed.name).is_none() {
        missing.accept(&format!("The rules settle this: copy to {}.", destination.name));
    }
    let new = Server::new(destination.clone(), request.kube_version);
    let mut findings = findings_of_pairs(&[version_pair::copy_pair(&old, &new)], &request.rules.edits(&removed.name));
    findings.push(missing);
    findings
}

/// A cause that several pairs of versions share is reported for the first of them.
fn findings_of_pairs(pairs: &[version_pair::VersionPair<'_>], edits: &[Verb]) -> Vec<Finding> {
    let by_pair: Vec<_> = pairs.par_iter().map(|pair| object_findings::findings(pair, edits)).collect();
    let mut findings: Vec<Finding> = by_pair.into_iter().flatten().collect();
    findings.sort_by_key(|finding| Reverse(finding.severity));
    let mut reported = BTreeSet::new();
    findings.retain(|it| reported.insert((it.path.clone(), it.reason.clone(), it.accepted.is_some())));
    findings
}

fn summaries(old: &CrdSet, new: &CrdSet) -> Vec<CrdSummary> {
    const OLD: &str = "old";
    const NEW: &str = "new";
    let mut summaries = Vec::new();
    for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        let mut graph = VersionGraph::default();
        if let Some(old) = old.get(name) {
            graph.add_installed(OLD, old);
        }
        if let Some(new) = new.get(name) {
            graph.add_release(NEW, new);
        }
        let change = match (old.get(name), new.get(name)) {
            (None, _) => CrdChange::Added,
            (_, None) => CrdChange::Missing,
            (Some(old), Some(new)) => {
                let ever_had_webhook = old.conversion.is_webhook() || new.conversion.is_webhook();
                graph.add_conversions(OLD, NEW, &Conversions { old, new, ever_had_webhook, rules_convert: false });
                if old.same_spec(new) { CrdChange::Unchanged } else { CrdChange::Changed }
            }
        };
        summaries.push(CrdSummary { name: name.clone(), change, graph, ..CrdSummary::default() });
    }
    summaries
}
