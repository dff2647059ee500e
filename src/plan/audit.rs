//! An audit is an upgrade of every CRD to itself. Its plan has to run even while some findings need a decision.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::crd::Unsimulated;
use crate::plan::model::file::Plan;
use crate::plan::model::planned::PlannedCrd;
use crate::plan::model::step::OwnerKind;
use crate::plan::purpose::Purpose;
use crate::plan::releases::{CrdSet, Release};
use crate::plan::request::{Input, ObjectRequest, Request};
use crate::plan::route::release_path::Route;
use crate::plan::steps::candidate;
use crate::plan::upgrade::ReleaseUpgrade;
use crate::plan::{findings, pipeline, unreadable};

impl Release {
    /// The installed CRDs, as the release to plan for.
    pub fn as_installed(installed: &CrdSet) -> Self {
        Self { name: "target".into(), crds: installed.clone(), manifests: Vec::new(), packaging: Default::default() }
    }
}

/// The one release of `request` has to be the installed CRDs.
pub fn plan(request: Request<'_>, input: &mut dyn Input) -> Result<Plan> {
    let route = Route::new(request.installed, request.releases, request.rules);
    let mut upgrade = pipeline::first_upgrade(&request, &route);
    // A version that was removed earlier has left no trace in its CRD, so the dependents of every kind are looked at.
    let owners = request.installed.values().filter_map(OwnerKind::of).collect();
    let wanted = ObjectRequest { owners, ..pipeline::object_request(&upgrade) };
    let scanned = pipeline::scan_input(&wanted, &mut upgrade, &route, input)?;
    unreadable::cure_in_place(&mut upgrade, input.unsimulated(), &CrdSet::new())?;

    let is_cured = |name: &str| upgrade.crd(name).is_some_and(|crd| crd.readable.is_some());
    let unseen = input.unsimulated().iter().filter_map(Unsimulated::crd);
    let mut left_alone: BTreeSet<_> = unseen.filter(|name| !is_cured(name)).map(str::to_owned).collect();
    let mut upgrades = vec![pipeline::build_and_prove(upgrade, &[], |it| build_steps(it, &left_alone), input)?];
    // Only the proof shows which repairs need a decision.
    let mut proved = pipeline::steps_and_findings(&request, &upgrades).findings;
    findings::accept(request.rules, &mut proved);
    left_alone.extend(proved.into_iter().filter(|finding| finding.decision).map(|finding| finding.crd));
    build_steps(&mut upgrades[0], &left_alone);

    let planned = pipeline::steps_and_findings(&request, &upgrades);
    pipeline::assemble(Purpose::Audit, request, &route, upgrades, scanned, planned, input)
}

/// No object of the CRDs in `left_alone` is written. Their hidden values are still uncovered, which writes none.
fn build_steps(upgrade: &mut ReleaseUpgrade<'_>, left_alone: &BTreeSet<String>) {
    upgrade.owners = upgrade.crds.iter().filter_map(candidate::stale_owner).collect();
    candidate::migration_steps(upgrade, false, |crd| !left_alone.contains(crd.name()) && crd.readable.is_none());
    for crd in &mut upgrade.crds {
        if !left_alone.contains(crd.name()) {
            let cure = unreadable::closing_steps(crd);
            crd.planned.steps.extend(cure);
        } else if crd.planned.uncovered.is_none() || crd.installed().is_terminating() {
            crd.planned = PlannedCrd::unchanged(crd.installed());
            crd.readable = None;
        }
    }
}
