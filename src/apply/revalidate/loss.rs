//! Simulates the objects as they are now against the CRD that is about to be written.

use std::cell::OnceCell;
use std::collections::BTreeSet;

use anyhow::Result;

use crate::apply::context::StepContext;
use crate::apply::saved::originals::Originals;
use crate::check::{Validity, field_type_changed, object_frozen, validity};
use crate::crd::wording::named;
use crate::crd::{Crd, FieldPath, Version, diff};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::plan::timeline::CrdTimeline;
use crate::rules::moves::{MoveRecord, Moves};
use crate::rules::{RunKey, Verb, move_sources, removed_paths};
use crate::simulate::{Stored, Upgrade, ValidationResult};
use crate::stored::annotations::with_own_move_record;

pub struct LossCheck<'a> {
    cx: StepContext<'a>,
    /// None if the next CRD prunes nothing.
    originals: OnceCell<Option<Originals<'a>>>,
    upgrade: Upgrade,
    /// From the CRD as installed at planning. Validation errors that already existed under it are not new, even if the
    /// looser bridge CRD accepts them.
    from_the_start: Option<Upgrade>,
    timeline: &'a CrdTimeline<'a>,
    policy: LossPolicy,
    /// The rules whose move records the objects may have.
    rules: &'a [Verb],
    keys: &'a [RunKey],
}

#[derive(Default)]
pub struct Harm {
    pub lost: BTreeSet<FieldPath>,
    /// What would keep those values.
    pub to_preserve: FieldsToPreserve,
    /// Why the object could no longer be written or decoded.
    pub breakage: Option<String>,
}

impl<'a> LossCheck<'a> {
    pub fn new(cx: &StepContext<'a>, live: &Crd, next: &Crd) -> Self {
        let kube_version = cx.session.kube_version;
        let timeline = cx.run.timeline.crd(&live.name);
        let mut from_the_start = None;
        if let Some(original) = timeline.installed()
            && !original.conversion.is_webhook()
            && !live.conversion.is_webhook()
        {
            from_the_start = Some(Upgrade::new(original, next.clone(), String::new(), kube_version));
        }
        let applied_rules = timeline.rules_applied_before(cx.index);
        let policy = LossPolicy::for_objects_of(&live.request_version().schema)
            .with_removed_by_rules(removed_paths(&applied_rules))
            .with_awaiting_move(move_sources(&applied_rules))
            .with_defaults_of(live.versions.iter().map(|version| &version.schema));
        Self {
            cx: *cx,
            originals: OnceCell::new(),
            upgrade: Upgrade::new(live.clone(), next.clone(), live.request_version().name.clone(), kube_version),
            from_the_start,
            timeline,
            policy,
            rules: timeline.rules_in_force(cx.index).map_or(&[], |rules| rules.forward),
            keys: cx.run.keys(),
        }
    }

    pub fn ignoring_defaults_of(mut self, crd: Crd) -> Self {
        self.policy = self.policy.with_defaults_of(crd.versions.iter().map(|version| &version.schema));
        self
    }

    /// Whether the schemas alone show that no value can be pruned.
    pub fn is_lossless(&self) -> bool {
        let (old, new) = (self.upgrade.old(), self.upgrade.target_crd());
        let is_kept = |stored: &Version| {
            let relabelled =
                [new.request_version(), new.storage()].into_iter().filter(|_| !new.conversion.is_webhook());
            new.version(&stored.name)
                .into_iter()
                .chain(relabelled)
                .all(|keeper| diff::gaps(&stored.schema, &keeper.schema).is_empty())
        };
        old.legacy_preserve == new.legacy_preserve && old.possibly_stored().all(is_kept)
    }

    /// For a revision that a client has really written: the next CRD may prune a value that the user has given up.
    pub fn save_given_up_values(&self, object: &Value) -> Result<()> {
        let find = || (!self.is_lossless()).then(|| Originals::at(&self.cx, self.upgrade.old()));
        self.originals.get_or_init(find).as_ref().map_or(Ok(()), |originals| originals.update(object, None, &[]))
    }

    pub fn examine(&self, mut object: Value) -> Harm {
        if MoveRecord::is_on(&object) {
            let moves = Moves::new(self.rules, &self.upgrade.old().request_version().schema).with_keys(self.keys);
            let record = MoveRecord::stored_on(&with_own_move_record(&object, &moves, || None), &moves);
            record.remove_outdated_fields(&moves, &mut object);
        }
        let stored = Stored::infer(&self.upgrade.installed, object);
        let mut harm = Harm { breakage: self.breakage(&stored), ..Harm::default() };
        for by in self.upgrade.pruned_by_version(&stored, &stored.object).iter().filter(|by| by.on_storage_path) {
            for pruned in by.pruned_fields.iter().filter(|pruned| self.policy.is_loss(pruned, &stored.object)) {
                harm.to_preserve.add(&by.version.name, &by.version.schema, pruned);
                harm.lost.insert(pruned.path.clone());
            }
        }
        harm
    }

    /// The first error that would freeze the object or leave a value of the wrong type, unless the plan accepts it.
    fn breakage(&self, stored: &Stored) -> Option<String> {
        for outcome in self.upgrade.outcomes(stored) {
            let before = || self.verdict_before(stored, outcome.stored_as);
            for (class, violation) in validity::classify(&outcome.verdict, before) {
                let check = match class {
                    Validity::WrongType => &field_type_changed::CHECK,
                    Validity::Frozen => &object_frozen::CHECK,
                    Validity::Invalid | Validity::NotEvaluated => continue,
                };
                let path = outcome.through.schema.generalise(&violation.path);
                if !self.timeline.accepted(check).any(|accepted| accepted == path) {
                    return Some(format!("{} at {}: {}", check.id, named(&path), violation.rule));
                }
            }
        }
        None
    }

    fn verdict_before(&self, stored: &Stored, stored_as: &str) -> ValidationResult {
        let mut verdict = self.upgrade.verdict_before(stored, stored_as);
        if let Some(earlier) = self.from_the_start.as_ref().map(|upgrade| upgrade.verdict_before(stored, stored_as)) {
            verdict.invalid.extend(earlier.invalid);
            verdict.blocking.extend(earlier.blocking);
        }
        verdict
    }
}
