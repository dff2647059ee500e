//! The first pass over the objects: what a plain apply would do to each, and what has to be kept.

use std::collections::{BTreeMap, BTreeSet};

use crate::check::context::Seen;
use crate::check::tally::{Affected, FindingCounts, ObjectMatches, quotable};
use crate::check::{self, served_version_narrower};
use crate::crd::{FieldPath, ObjectName, Type, object};
use crate::json::Value;
use crate::plan::crd_upgrade::CrdUpgrade;
use crate::plan::model::file::{Effect, Sample, SampleChange};
use crate::plan::rules::{Rules, gives_up};
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::plan::steps::copy::origin_of;
use crate::simulate::{Outcome, PrunedByVersion, Stored};

const MAX_SAMPLES: usize = 3;
const MAX_SAMPLE_CHANGES: usize = 12;

/// What the objects of one CRD have shown. Its size does not depend on their number, unless they are copied.
#[derive(Default)]
pub struct ObjectScan {
    pub objects: Affected,
    pub tally: FindingCounts,
    pub keeps: FieldsToPreserve,
    /// The positions of the rules that change some object.
    pub matched_rules: BTreeSet<usize>,
    /// The versions that `managedFields` name.
    pub managers: BTreeSet<String>,
    pub samples: BTreeMap<ObjectName, Sample>,
    /// What the CRD that receives the copies has to keep.
    pub copy_keeps: FieldsToPreserve,
    /// The objects to copy.
    pub originals: BTreeSet<ObjectName>,
    /// The objects in a CRD that receives copies, each with its origin if it is one.
    pub existing_in_target: BTreeMap<ObjectName, Option<String>>,
}

impl ObjectScan {
    pub fn merge(&mut self, other: Self) {
        self.objects.merge(other.objects);
        self.tally.merge(other.tally);
        self.keeps.merge(other.keeps);
        self.copy_keeps.merge(other.copy_keeps);
        self.matched_rules.extend(other.matched_rules);
        self.managers.extend(other.managers);
        self.originals.extend(other.originals);
        self.existing_in_target.extend(other.existing_in_target);
        other.samples.into_iter().for_each(|(name, sample)| self.add_sample(name, || sample));
    }

    pub fn count(&mut self, object: &Value) {
        self.objects.add_object(object, None);
    }

    /// Returns whether anything happens to the object that the proof has to follow.
    pub fn observe(&mut self, subject: &CrdUpgrade, stored: &Stored, rules: &Rules, show_values: bool) -> bool {
        let (upgrade, object) = (&subject.context.upgrade, &stored.object);
        self.count(object);
        for entry in object::meta_list(object, "managedFields") {
            let version = object::group_version(entry).1;
            if !self.managers.contains(version) {
                self.managers.insert(version.to_owned());
            }
        }
        if subject.receives_copies {
            self.existing_in_target.insert(ObjectName::of(object), origin_of(object).map(str::to_owned));
        }
        self.observe_copy(subject, object);
        if subject.is_missing || subject.is_stranded {
            return subject.copy.is_some();
        }

        let outcomes = upgrade.outcomes(stored);
        let pruned_fields = upgrade.pruned_after(&outcomes, stored);
        let mut hits = ObjectMatches::new(show_values);
        check::observe(
            &Seen { context: &subject.context, stored, outcomes: &outcomes, pruned_fields: &pruned_fields },
            &subject.probes,
            &mut hits,
        );
        let is_pinned = hits.causes().any(|cause| cause.check == check::default_changed::CHECK.id);
        self.tally.record(object, hits);
        if let Some(outcome) = outcomes
            .first()
            .filter(|outcome| !outcome.view.pruned_fields.is_empty() || !outcome.view.defaulted.is_empty())
        {
            self.add_sample(ObjectName::of(object), || sample(object, outcome, show_values));
        }

        let mut needs_proof = subject.copy.is_some()
            || pruned_fields.iter().any(|by| !by.pruned_fields.is_empty())
            || outcomes.iter().any(|outcome| !outcome.verdict.is_clean())
            || stored.versions.iter().all(|version| *version != subject.context.entry().name)
            || (is_pinned || subject.may_write_before_any_change())
                && stored
                    .versions
                    .iter()
                    .any(|stored_as| !upgrade.verdict_before(stored, stored_as).blocking.is_empty());
        if subject.edits().is_empty() || outcomes.is_empty() && !stored.versions.contains(&upgrade.entry) {
            self.keep(subject, object, &pruned_fields, rules);
            return needs_proof;
        }
        let mut transformed = object.clone();
        match subject.transform().contract(&mut transformed) {
            Ok(matched) => {
                // Removing a value that its default then puts back is no change.
                let mut read_back = transformed.clone();
                upgrade.installed.defaults(subject.context.entry()).apply(&mut read_back);
                if !matched.is_empty() && read_back != *object {
                    self.matched_rules.extend(matched);
                    needs_proof = true;
                }
            }
            Err(error) => {
                self.matched_rules.insert(error.rule);
                return true;
            }
        }
        self.keep(subject, &transformed, &upgrade.pruned_by_version(stored, &transformed), rules);
        needs_proof
    }

    fn keep(&mut self, subject: &CrdUpgrade, content: &Value, pruned_fields: &[PrunedByVersion<'_>], rules: &Rules) {
        let (crd, context) = (&subject.installed().name, &subject.context);
        for by in pruned_fields {
            let schema = &by.version.schema;
            let is_accepted = |path: &FieldPath| {
                !by.on_storage_path && rules.accepts(crd, &served_version_narrower::CHECK, Some(path))
            };
            let wanted = by.pruned_fields.iter().filter(|pruned| {
                context.loses(pruned, content, context.target(), by.version)
                    && !gives_up(subject.edits(), &pruned.path, content)
                    && !is_accepted(&pruned.path)
            });
            wanted.for_each(|pruned| self.keeps.add(&by.version.name, schema, pruned));
        }
    }

    fn observe_copy(&mut self, subject: &CrdUpgrade, original: &Value) {
        let Some(target) = subject.copy.as_ref().filter(|_| !object::is_being_deleted(original)) else { return };
        self.originals.insert(ObjectName::of(original));
        let mut copy = original.clone();
        match subject.transform().contract(&mut copy) {
            Ok(matched) => self.matched_rules.extend(matched),
            Err(error) => return self.matched_rules.extend([error.rule]),
        }
        let crd = &target.server.crd;
        let holders = crd.versions.iter().filter(|v| {
            v.name == crd.request_version().name || !crd.conversion.is_webhook() && (v.served || v.storage)
        });
        for version in holders {
            for pruned in target.server.pruned_fields(version, &copy) {
                if subject.context.loses(&pruned, &copy, crd, version) && !gives_up(&subject.rules, &pruned.path, &copy)
                {
                    self.copy_keeps.add(&version.name, &version.schema, &pruned);
                }
            }
        }
    }

    fn add_sample(&mut self, name: ObjectName, sample: impl FnOnce() -> Sample) {
        if self.samples.len() < MAX_SAMPLES || self.samples.last_key_value().is_some_and(|(last, _)| name < *last) {
            self.samples.insert(name, sample());
        }
        if self.samples.len() > MAX_SAMPLES {
            self.samples.pop_last();
        }
    }
}

fn sample(object: &Value, outcome: &Outcome<'_>, show_values: bool) -> Sample {
    let pruned =
        outcome.view.pruned_fields.iter().map(|pruned| (&pruned.path, Effect::Pruned, pruned.path.get(object)));
    let defaulted = outcome.view.defaulted.iter().map(|path| (path, Effect::Defaulted, path.get(&outcome.view.object)));
    let change = |(path, effect, value): (&FieldPath, Effect, Option<&Value>)| SampleChange {
        path: if show_values { path.clone() } else { outcome.through.schema.generalise(path) },
        effect,
        kind: value.and_then(Type::of).map_or("null", Type::name).to_owned(),
        value: value.filter(|_| show_values).and_then(quotable),
    };
    let mut changes: Vec<_> = pruned.chain(defaulted).map(change).collect();
    let mut seen = BTreeSet::new();
    changes.retain(|change| seen.insert(change.path.clone()));
    changes.truncate(MAX_SAMPLE_CHANGES);
    Sample { object: ObjectName::of(object), changes }
}
