//! The second pass: simulates the candidate plan's steps for the objects that the scan kept.

mod conversion;
mod object;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use anyhow::Result;
use rayon::prelude::*;

use self::conversion::RoundTrip;
use self::object::{Observed, StepSimulator};
use crate::json::Value;
use crate::plan::at_risk::AtRisk;
use crate::plan::timeline::CrdTimeline;
use crate::plan::upgrade::{ObjectState, ProofResult, ReleaseUpgrade};
use crate::simulate::Stored;

pub struct Prover<'u> {
    upgrade: &'u ReleaseUpgrade<'u>,
    /// One for each of the upgrade's CRDs.
    crds: Vec<(StepSimulator<'u>, ProofResult)>,
    /// The same, each made for its first object.
    at_risk: Vec<OnceLock<AtRisk>>,
    failure: Option<anyhow::Error>,
}

impl<'u> Prover<'u> {
    pub fn new(upgrade: &'u ReleaseUpgrade<'u>) -> Self {
        let crds = upgrade.crds.iter().map(|crd| {
            let destination = crd.copy_destination().and_then(|destination| upgrade.planned_for(&destination.name));
            (StepSimulator::new(crd, destination.map(|planned| &planned.result)), ProofResult::default())
        });
        let at_risk = upgrade.crds.iter().map(|_| OnceLock::new()).collect();
        Self { upgrade, crds: crds.collect(), at_risk, failure: None }
    }

    /// A failure to reach the conversion webhook is kept for [`Self::finish`], and later batches are skipped.
    pub fn prove(&mut self, batch: Vec<ObjectState>) {
        if self.failure.is_some() {
            return;
        }
        match self.simulate(batch) {
            Ok(parts) => {
                for (position, result) in parts.into_iter().flatten() {
                    self.crds[position].1.merge(result);
                }
            }
            Err(error) => self.failure = Some(error),
        }
    }

    /// The results by position in the upgrade's CRDs, in parts that several threads have made.
    fn simulate(&self, batch: Vec<ObjectState>) -> Result<Vec<BTreeMap<usize, ProofResult>>> {
        let to_stored = |state: ObjectState| {
            let position = self.position_of(&state)?;
            Some((position, self.upgrade.stored(position, state.object)))
        };
        let objects: Vec<_> = batch.into_par_iter().filter_map(to_stored).collect();
        let round_trips = self.convert(&objects)?;
        let prove_into = |mut part: BTreeMap<usize, ProofResult>,
                          ((position, stored), trips): ((usize, Stored), Vec<_>)| {
            let mut observed = Observed::new(self.upgrade.show_values);
            self.crds[position].0.simulate(&stored, &trips, &mut observed);
            let result = part.entry(position).or_insert_with(|| ProofResult::naming(self.upgrade.facts.max_names));
            result.counts.record(&stored.object, observed.matches, &self.crds[position].1.counts);
            result.freezing_markers.extend(observed.freezing_markers);
            result.objects += 1;
            result.saved_bytes += self.at_risk(position).bytes_of(&stored.object);
            part
        };
        Ok(objects.into_par_iter().zip(round_trips).fold(BTreeMap::new, prove_into).collect())
    }

    fn at_risk(&self, position: usize) -> &AtRisk {
        let crd = &self.upgrade.crds[position];
        self.at_risk[position].get_or_init(|| {
            let timeline = CrdTimeline::of_candidate(crd.installed(), &crd.planned.steps);
            AtRisk::of(&timeline, crd.planned.changes_anything().then(|| crd.target().clone()))
        })
    }

    /// For each object, its round trips through the release's conversion webhook. There are none without a converter.
    fn convert(&self, objects: &[(usize, Stored)]) -> Result<Vec<Vec<RoundTrip<'_>>>> {
        let mut trips: Vec<Vec<_>> = objects.iter().map(|_| Vec::new()).collect();
        let Some(converter) = self.upgrade.converter else { return Ok(trips) };
        // Objects of one CRD and version reach the webhook at the same step, so they share their calls.
        let mut groups = BTreeMap::new();
        for (index, (position, stored)) in objects.iter().enumerate() {
            if self.upgrade.converter_for(&self.upgrade.crds[*position]).is_some()
                && let Some((server, from, object)) = self.crds[*position].0.before_conversion(stored)
            {
                let (.., indexes, sent) =
                    groups.entry((position, &from.name)).or_insert_with(|| (server, from, Vec::new(), Vec::new()));
                indexes.push(index);
                sent.push(object);
            }
        }
        for (server, from, indexes, sent) in groups.into_values() {
            for to in conversion::destinations(server, from) {
                for (&index, trip) in
                    indexes.iter().zip(conversion::round_trips(converter, server, from, to, sent.clone())?)
                {
                    trips[index].push(trip);
                }
            }
        }
        Ok(trips)
    }

    /// The result for each of the upgrade's CRDs, in their order.
    pub fn finish(self) -> Result<Vec<ProofResult>> {
        if let Some(error) = self.failure {
            return Err(error);
        }
        let mut results: Vec<_> = self.crds.into_iter().map(|(_, result)| result).collect();
        for ((result, at_risk), crd) in results.iter_mut().zip(&self.at_risk).zip(&self.upgrade.crds) {
            // The proof sees only one of each shape among the objects that lose nothing.
            if at_risk.get().is_some_and(AtRisk::concerns_every_object) {
                result.saved_bytes = result.saved_bytes / result.objects * crd.scan.objects.count;
            }
        }
        Ok(results)
    }

    /// The object as the upgrade to the next release finds it.
    pub fn advance(&self, state: ObjectState) -> ObjectState {
        let Some(position) = self.position_of(&state) else { return state };
        let stored = self.upgrade.stored(position, state.object);
        let mut next = match self.crds[position].0.simulate(&stored, &[], &mut Observed::new(false)) {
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
