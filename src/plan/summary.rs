//! What the plan file says about each CRD.

use std::num::NonZeroU64;

use crate::check::Fate;
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::model::file::{CrdChange, CrdSummary, VersionGraph};
use crate::plan::model::planned::PlannedCrd;
use crate::plan::request::Request;
use crate::plan::route::release_path::{INSTALLED, Route};
use crate::plan::samples;
use crate::plan::upgrade::ReleaseUpgrade;

pub fn of_crds(request: &Request<'_>, route: &Route<'_>, upgrades: &[ReleaseUpgrade<'_>]) -> Vec<CrdSummary> {
    let last = &upgrades[upgrades.len() - 1];
    let provenance = &request.facts.provenance;
    let is_bound_to_cluster = provenance.coverage.is_complete() || provenance.cluster.is_some();
    let mut samples = samples::of_crds(upgrades);
    let summary = |(name, planned): (&str, &PlannedCrd)| {
        let installed = request.installed.get(name);
        let change = match installed {
            None => CrdChange::Added,
            Some(_) if last.crd(name).is_some_and(|crd| crd.fate() == Fate::Removed) => CrdChange::Missing,
            Some(installed) if installed.same_spec(&planned.result) => CrdChange::Unchanged,
            Some(_) => CrdChange::Changed,
        };
        let live = if is_bound_to_cluster { installed } else { None };
        let scan = upgrades[0].crd(name).map(|crd| &crd.scan);
        let with_steps = upgrades.iter().filter_map(|it| it.crd(name)).filter(|crd| crd.planned.changes_anything());
        CrdSummary {
            name: name.to_owned(),
            change,
            uid: live.and_then(Crd::uid).map(str::to_owned),
            generation: live.and_then(|crd| crd.metadata.get("generation")).and_then(Value::as_i64),
            stored_versions: installed.and_then(|crd| crd.stored_versions.clone()),
            objects: scan.map_or(0, |scan| scan.objects.count),
            saved_bytes: NonZeroU64::new(with_steps.map(|crd| crd.proof.saved_bytes).sum()),
            graph: version_graph(name, request, route, upgrades),
            additions: planned.additions.clone(),
            source: last.release.packaging.sources.get(name).cloned(),
            samples: samples.remove(name).unwrap_or_default(),
        }
    };
    last.planned().into_iter().map(summary).collect()
}

fn version_graph(
    name: &str,
    request: &Request<'_>,
    route: &Route<'_>,
    upgrades: &[ReleaseUpgrade<'_>],
) -> VersionGraph {
    let mut graph = VersionGraph::default();
    if let Some(crd) = request.installed.get(name) {
        graph.add_installed(INSTALLED, crd);
    }
    for release in request.releases {
        if let Some(crd) = release.crds.get(name) {
            graph.add_release(&release.name, crd);
        }
    }
    let mut previous = INSTALLED;
    for upgrade in upgrades.iter().filter(|upgrade| upgrade.release.crds.contains_key(name)) {
        if let Some(crd) = upgrade.crd(name) {
            graph.add_conversions(previous, &upgrade.release.name, &route.conversions(crd.installed(), crd.target()));
        }
        previous = &upgrade.release.name;
    }
    graph
}
