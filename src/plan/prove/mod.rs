//! The second pass: simulates the candidate plan's steps for the objects that the scan kept.

mod object;

use std::collections::BTreeMap;

use rayon::prelude::*;

use self::object::{Observed, StepSimulator};
use crate::json::Value;
use crate::plan::upgrade::{ObjectState, ProofResult, ReleaseUpgrade};

pub struct Prover<'u> {
    upgrade: &'u ReleaseUpgrade<'u>,
    /// One for each of the upgrade's CRDs.
    crds: Vec<(StepSimulator<'u>, ProofResult)>,
}

impl<'u> Prover<'u> {
    pub fn new(upgrade: &'u ReleaseUpgrade<'u>) -> Self {
        let crds = upgrade.crds.iter().map(|crd| {
            let destination = crd.copy_destination().and_then(|destination| upgrade.planned_for(&destination.name));
            (StepSimulator::new(crd, destination.map(|planned| &planned.result)), ProofResult::default())
        });
        Self { upgrade, crds: crds.collect() }
    }

    pub fn prove(&mut self, batch: Vec<ObjectState>) {
        let prove_into = |mut part: BTreeMap<usize, ProofResult>, state: ObjectState| {
            if let Some(position) = self.position_of(&state) {
                let stored = self.upgrade.stored(position, state.object);
                let mut observed = Observed::new(self.upgrade.show_values);
                self.crds[position].0.simulate(&stored, &mut observed);
                let result = part.entry(position).or_default();
                result.counts.record(&stored.object, observed.matches);
                result.freezing_markers.extend(observed.freezing_markers);
            }
            part
        };
        let parts: Vec<_> = batch.into_par_iter().fold(BTreeMap::new, prove_into).collect();
        for (position, result) in parts.into_iter().flatten() {
            self.crds[position].1.merge(result);
        }
    }

    /// The result for each of the upgrade's CRDs, in their order.
    pub fn finish(self) -> Vec<ProofResult> {
        self.crds.into_iter().map(|(_, result)| result).collect()
    }

    /// The object as the upgrade to the next release finds it.
    pub fn advance(&self, state: ObjectState) -> ObjectState {
        let Some(position) = self.position_of(&state) else { return state };
        let stored = self.upgrade.stored(position, state.object);
        let mut next = match self.crds[position].0.simulate(&stored, &mut Observed::new(false)) {
            Some(object) => ObjectState::known(object),
            None => ObjectState { object: stored.object, is_converted: true },
        };
        // The operator in between writes too, so field managers and owners are unknown from here on.
        if let Value::Object(metadata) = &mut next.object["metadata"] {
            metadata.retain(|key, _| key != "managedFields" && key != "ownerReferences");
        }
        next
    }

    /// None for an object that cannot be simulated.
    fn position_of(&self, state: &ObjectState) -> Option<usize> {
        if state.is_converted { None } else { self.upgrade.position_of_object(&state.object) }
    }
}
