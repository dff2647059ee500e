//! An audit is an upgrade of every CRD to itself. Its plan has to run even while some findings need a decision.

use std::collections::BTreeSet;

use crate::check::Finding;
use crate::crd::Unsimulated;
use crate::plan::model::planned::PlannedCrd;
use crate::plan::releases::{CrdSet, Release};
use crate::plan::upgrade::ReleaseUpgrade;

impl Release {
    /// The installed CRDs, as the release to plan for.
    pub fn as_installed(installed: &CrdSet) -> Self {
        Self { name: "target".into(), crds: installed.clone(), manifests: Vec::new(), packaging: Default::default() }
    }
}

/// Takes the steps away from each CRD whose objects may not be written: one with an open decision, or with objects that
/// were not seen. Hidden values are still uncovered, since that writes no object.
pub fn leave_unsafe_crds_alone(upgrade: &mut ReleaseUpgrade<'_>, findings: &[Finding], unsimulated: &[Unsimulated]) {
    let undecided = findings.iter().filter(|finding| finding.decision).map(|finding| finding.crd.as_str());
    let left_alone: BTreeSet<_> = undecided.chain(unsimulated.iter().filter_map(Unsimulated::crd)).collect();
    for crd in upgrade.crds.iter_mut().filter(|crd| left_alone.contains(crd.name())) {
        if crd.planned.uncovered.is_some() && !crd.installed().is_terminating() {
            crd.planned.steps.clear();
        } else {
            crd.planned = PlannedCrd::unchanged(crd.installed());
        }
    }
}
