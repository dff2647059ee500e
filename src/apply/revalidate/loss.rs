//! Simulates the objects as they are now against the CRD that is about to be written.

use std::collections::BTreeSet;

use crate::apply::context::StepContext;
use crate::check::field_pruned::is_loss;
use crate::check::tally::{FindingKey, ObjectMatches};
use crate::check::{field_type_changed, object_frozen, validity};
use crate::crd::{Crd, FieldPath, Version, diff};
use crate::json::Value;
use crate::plan::Plan;
use crate::plan::rules::{Verb, gives_up};
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::simulate::prune::PrunedField;
use crate::simulate::{Defaults, Stored, Upgrade, Verdict};
use crate::words::named;

pub struct LossCheck<'a> {
    upgrade: Upgrade,
    /// From the CRD as installed at planning. Validation errors that already existed under it are not new, even if the
    /// looser bridge CRD accepts them.
    from_the_start: Option<Upgrade>,
    plan: &'a Plan,
    /// Every rule that has been applied to the CRD's objects.
    rules: Vec<Verb>,
    /// A value that is only one of these CRDs' defaults is nobody's data.
    default_sources: Vec<Crd>,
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
        let mut from_the_start = None;
        if let Some(original) = cx.plan.installed(&live.name)
            && !original.conversion.is_webhook()
            && !live.conversion.is_webhook()
        {
            from_the_start = Some(Upgrade::new(original, next.clone(), String::new(), kube_version));
        }
        Self {
            upgrade: Upgrade::new(live.clone(), next.clone(), live.request_version().name.clone(), kube_version),
            from_the_start,
            plan: cx.plan,
            rules: cx.plan.rules_before(cx.index, &live.name).concat(),
            default_sources: vec![live.clone()],
        }
    }

    pub fn ignoring_defaults_of(mut self, crd: Crd) -> Self {
        self.default_sources.push(crd);
        self
    }

    /// Whether the schemas alone show that no value can be pruned.
    pub fn is_lossless(&self) -> bool {
        let (old, new) = (self.upgrade.old(), self.upgrade.new_crd());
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

    pub fn examine(&self, object: Value) -> Harm {
        let (stored, mut found) = (Stored::infer(&self.upgrade.installed, object), Harm::default());
        let (object, old) = (&stored.object, &self.upgrade.old().request_version().schema);
        for by in self.upgrade.pruned_by_version(&stored, object).iter().filter(|by| by.on_storage_path) {
            for pruned in by
                .pruned_fields
                .iter()
                .filter(|pruned| is_loss(pruned, object, old) && !self.is_given_up(pruned, object))
            {
                found.to_preserve.add(&by.version.name, &by.version.schema, pruned);
                found.lost.insert(pruned.path.clone());
            }
        }
        let mut hits = ObjectMatches::new(false);
        for outcome in self.upgrade.outcomes(&stored) {
            validity::observe(
                &outcome.verdict,
                || self.verdict_before(&stored, outcome.stored_as),
                outcome.through,
                object,
                &mut hits,
            );
        }
        let is_accepted = |cause: &FindingKey| {
            let mut accepted = self
                .plan
                .findings
                .iter()
                .filter(|finding| finding.accepted.is_some() && finding.crd == self.upgrade.old().name);
            accepted
                .any(|finding| finding.check == cause.check && finding.path.clone().unwrap_or_default() == cause.path)
        };
        let mut grave = hits.causes().filter(|cause| {
            [object_frozen::CHECK.id, field_type_changed::CHECK.id].contains(&cause.check) && !is_accepted(cause)
        });
        found.breakage =
            grave.next().map(|cause| format!("{} at {}: {}", cause.check, named(&cause.path), cause.detail));
        found
    }

    fn verdict_before(&self, stored: &Stored, stored_as: &str) -> Verdict {
        let mut verdict = self.upgrade.verdict_before(stored, stored_as);
        if let Some(earlier) = self.from_the_start.as_ref().map(|upgrade| upgrade.verdict_before(stored, stored_as)) {
            verdict.invalid.extend(earlier.invalid);
            verdict.blocking.extend(earlier.blocking);
        }
        verdict
    }

    /// A value at the source of a move has not been moved yet, so only a drop gives it up.
    fn is_given_up(&self, pruned: &PrunedField, object: &Value) -> bool {
        let still_to_move = |rule: &Verb| matches!(rule, Verb::Move { from, .. } if from.contains(&pruned.path));
        let versions = self.default_sources.iter().flat_map(|crd| &crd.versions);
        let mut defaults = versions.filter_map(|version| version.schema.at(&pruned.path)).filter_map(|node| {
            let mut default = node.default.clone()?;
            Defaults::of(node).apply(&mut default);
            Some(default)
        });
        gives_up(&self.rules, &pruned.path, object) && !self.rules.iter().any(still_to_move)
            || defaults.any(|default| pruned.path.get(object) == Some(&default))
    }
}
