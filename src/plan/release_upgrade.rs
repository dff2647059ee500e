//! One stretch of an upgrade, from the installed CRDs to one release: the survey of its objects, and the proof.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::check::tally::{Affected, FindingCounts, FindingKey, ObjectMatches};
use crate::check::{Example, conversion_webhook_unverified, owner_reference_stale};
use crate::crd::{Crd, FieldPath, object};
use crate::json::Value;
use crate::plan::crd_upgrade::{CrdUpgrade, Settings};
use crate::plan::objects::shape;
use crate::plan::prove::{Proof, Trial};
use crate::plan::releases::{CrdSet, Release};
use crate::plan::route::release_path::ReleasePath;
use crate::plan::rules::Rules;
use crate::plan::scan::ObjectScan;
use crate::plan::steps::candidate::CandidatePlan;
use crate::simulate::Stored;

/// Stands for the version of an object whose content an earlier stretch's webhook has made unknown.
const UNKNOWN_VERSION: &str = "?";
/// Past this many shapes, objects of a new one are still played but the shape is not remembered.
const MAX_SHAPES: usize = 200_000;
/// Fewer objects than this are not worth another thread's tallies.
const MIN_CHUNK: usize = 32;

pub struct ReleaseUpgrade<'a> {
    pub release: &'a Release,
    pub subjects: Vec<CrdUpgrade>,
    /// The rules that apply in this stretch.
    pub rules: Rules,
    pub settings: Settings,
    /// Subjects by kind, of which there is rarely more than one.
    by_kind: HashMap<String, Vec<usize>>,
}

/// What the first pass has shown.
#[derive(Default)]
pub struct ObjectScans {
    by_subject: BTreeMap<usize, ObjectScan>,
    pub other_objects: u64,
    /// Objects of the release's CRDs that the input says are not installed, by CRD.
    pub without_crd: BTreeMap<String, Affected>,
    shapes: HashSet<u64>,
}

/// What the second pass has shown, by subject.
pub type Trials = BTreeMap<usize, (FindingCounts, BTreeSet<FieldPath>)>;

impl ObjectScans {
    pub fn of(&mut self, subject: usize) -> &mut ObjectScan {
        self.by_subject.entry(subject).or_default()
    }

    fn merge(&mut self, other: Self) {
        self.other_objects += other.other_objects;
        other
            .without_crd
            .into_iter()
            .for_each(|(crd, objects)| self.without_crd.entry(crd).or_default().merge(objects));
        other.by_subject.into_iter().for_each(|(subject, survey)| self.of(subject).merge(survey));
    }

    pub fn into_list(mut self, subjects: usize) -> Vec<ObjectScan> {
        (0..subjects).map(|subject| self.by_subject.remove(&subject).unwrap_or_default()).collect()
    }
}

impl<'a> ReleaseUpgrade<'a> {
    pub fn new(
        installed: &CrdSet,
        release: &'a Release,
        history: &ReleasePath<'_>,
        rules: Rules,
        settings: Settings,
    ) -> Self {
        let subject = |old: &Crd| {
            let target = release.crds.get(&old.name);
            CrdUpgrade::new(
                old,
                target,
                target.and_then(|new| history.crossing(old, new).route()),
                &rules,
                &release.crds,
                settings,
            )
        };
        let subjects: Vec<_> = installed.values().collect::<Vec<_>>().into_par_iter().map(subject).collect();
        let mut by_kind = HashMap::<_, Vec<_>>::default();
        subjects
            .iter()
            .enumerate()
            .for_each(|(index, subject)| by_kind.entry(subject.installed().kind.clone()).or_default().push(index));
        Self { release, subjects, rules, settings, by_kind }
    }

    /// The subject that an object, or an owner reference, belongs to.
    fn subject_of(&self, typed: &Value) -> Option<(usize, &CrdUpgrade)> {
        let candidates = self.by_kind.get(object::kind(typed))?.iter().map(|&index| (index, &self.subjects[index]));
        candidates.into_iter().find(|(_, subject)| subject.installed().group == object::group_version(typed).0)
    }

    /// ObjectScans a batch, and returns the objects that the proof has to play: each one that something happens to,
    /// and one of each shape among the rest. With `keep_all`, every one.
    pub fn survey(&self, batch: Vec<Value>, surveys: &mut ObjectScans, keep_all: bool) -> Vec<Value> {
        let known_shapes = &surveys.shapes;
        let observe = |(mut part, mut kept): (ObjectScans, Vec<_>), object| {
            if let Some((object, needs_proof)) = self.observe(object, &mut part) {
                let shape = (!needs_proof && !keep_all).then(|| shape(&object));
                kept.extend(shape.is_none_or(|shape| !known_shapes.contains(&shape)).then_some((object, shape)));
            }
            (part, kept)
        };
        let parts: Vec<_> = batch.into_par_iter().with_min_len(MIN_CHUNK).fold(Default::default, observe).collect();
        let mut witnesses = Vec::new();
        for (part, kept) in parts {
            surveys.merge(part);
            let shapes = &mut surveys.shapes;
            let is_wanted = |(_, shape): &(Value, Option<u64>)| {
                shape.is_none_or(|shape| shapes.len() >= MAX_SHAPES || shapes.insert(shape))
            };
            witnesses.extend(kept.into_iter().filter(is_wanted).map(|(object, _)| object));
        }
        witnesses
    }

    fn observe(&self, object: Value, surveys: &mut ObjectScans) -> Option<(Value, bool)> {
        for reference in object::meta_list(&object, "ownerReferences") {
            if let Some((index, owner)) = self.subject_of(reference) {
                let mut hits = ObjectMatches::new(false);
                owner_reference_stale::observe(&owner.context, &object, reference, &mut hits);
                surveys.of(index).tally.record(&object, hits);
            }
        }
        let Some((index, subject)) = self.subject_of(&object) else {
            surveys.other_objects += 1;
            if let Some(crd) = self
                .release
                .crds
                .values()
                .find(|crd| crd.kind == object::kind(&object) && crd.group == object::group_version(&object).0)
            {
                surveys.without_crd.entry(crd.name.clone()).or_default().add(Example::of(&object));
            }
            return None;
        };
        let survey = surveys.of(index);
        if object::group_version(&object).1 == UNKNOWN_VERSION {
            let mut hits = ObjectMatches::new(false);
            hits.add(
                FindingKey::new(
                    &conversion_webhook_unverified::CHECK,
                    &subject.context.target().storage().name,
                    FieldPath::root(),
                    "",
                ),
                None,
            );
            survey.count(&object);
            survey.tally.record(&object, hits);
            return Some((object, false));
        }
        let stored = Stored::infer(&subject.context.upgrade.installed, object);
        let needs_proof = survey.observe(subject, &stored, &self.rules, self.settings.show_values);
        Some((stored.object, needs_proof))
    }

    pub fn proofs<'p>(&'p self, draft: &'p CandidatePlan) -> Vec<Proof<'p>> {
        let destination = |subject: &CrdUpgrade| draft.results.get(&subject.copy.as_ref()?.server.crd.name);
        self.subjects
            .iter()
            .map(|subject| Proof::new(subject, &draft.chains[&subject.installed().name], destination(subject)))
            .collect()
    }

    fn play(&self, proofs: &[Proof<'_>], object: Value) -> Option<(usize, Stored, Trial, Option<Value>)> {
        let (index, subject) =
            self.subject_of(&object).filter(|_| object::group_version(&object).1 != UNKNOWN_VERSION)?;
        let stored = Stored::infer(&subject.context.upgrade.installed, object);
        let mut trial = Trial { hits: ObjectMatches::new(self.settings.show_values), harmful_markers: BTreeSet::new() };
        let end = proofs[index].play(&stored, &mut trial);
        Some((index, stored, trial, end))
    }

    pub fn prove(&self, proofs: &[Proof<'_>], batch: Vec<Value>, trials: &mut Trials) {
        let play = |mut part: Trials, object| {
            if let Some((index, stored, trial, _)) = self.play(proofs, object) {
                let (tally, harmful) = part.entry(index).or_default();
                tally.record(&stored.object, trial.hits);
                harmful.extend(trial.harmful_markers);
            }
            part
        };
        for (index, (tally, harmful)) in
            batch.into_par_iter().fold(Trials::new, play).collect::<Vec<_>>().into_iter().flatten()
        {
            let total = trials.entry(index).or_default();
            total.0.merge(tally);
            total.1.extend(harmful);
        }
    }

    /// The object as the next stretch finds it.
    pub fn advance(&self, proofs: &[Proof<'_>], object: Value) -> Value {
        let Some((index, stored, _, end)) = self.play(proofs, object.clone()) else { return object };
        let group = &self.subjects[index].installed().group;
        let mut advanced = end.unwrap_or_else(|| {
            let mut unknown = stored.object;
            unknown["apiVersion"] = format!("{group}/{UNKNOWN_VERSION}").into();
            unknown
        });
        // The operator in between writes too, so who owns what is unknown from here on.
        advanced["metadata"]
            .as_object_mut()
            .into_iter()
            .for_each(|metadata| metadata.retain(|key, _| key != "managedFields" && key != "ownerReferences"));
        advanced
    }
}
