//! Asks the simulator whether the old CRD accepts an object, and whether the new CRD harms it as a risk predicts.

use crate::crd::{FieldPath, Version, object};
use crate::diff::risk::{Cause, Risk};
use crate::diff::version_pair::{Relation, VersionPair};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::rules::{RuleError, Transform, Verb, removed_paths};
use crate::simulate::prune::{PruneCause, PrunedField};
use crate::simulate::{ApplyError, Server, Violation, ViolationKind, names, set_status};

pub enum Harm {
    Lost,
    Invalid {
        violation: Violation,
        /// Whether every write is refused, which ratcheting would otherwise prevent.
        is_frozen: bool,
    },
    ApplyFails(ApplyError),
    /// The same manifest gets another value from defaulting.
    DefaultDiffers,
    RuleFails(RuleError),
}

/// The manifest with its defaults, if the server would create it through this version with nothing pruned.
pub fn created(server: &Server, version: &Version, manifest: &Value) -> Option<Value> {
    let view = server.read(manifest, &version.name, version);
    if !view.pruned_fields.is_empty() || !names::is_subdomain(object::name(manifest)) {
        return None;
    }
    let verdict = server.validate_noop_update(&view.object, version);
    if !verdict.invalid.is_empty() || !verdict.not_evaluated.is_empty() {
        return None;
    }
    if version.has_status_subresource() && manifest.get("status").is_some() {
        // A create discards the status, which then shows its default. A second write has to add it.
        let mut without_status = view.object.clone().into_owned();
        set_status(&mut without_status, None);
        let after_create = server.read(&without_status, &version.name, version).object;
        if !server.write(&after_create, &view.object, version).refusals.is_empty() {
            return None;
        }
    }
    Some(view.object.into_owned())
}

/// One risk, and the user's rules that run before the new CRD goes in.
pub struct Trial<'a> {
    pub pair: &'a VersionPair<'a>,
    pub risk: &'a Risk<'a>,
    pub rules: &'a [Verb],
}

impl Trial<'_> {
    /// `unmet` holds the demands that the value fails on its own. They tell this risk's violation from others.
    pub fn harm(&self, manifest: &Value, unmet: &[String]) -> Option<Harm> {
        let before = created(self.pair.old, self.pair.from, manifest)?;
        let is_about_defaults = matches!(self.risk.cause, Cause::DefaultChanged { .. } | Cause::DefaultAdded { .. });
        let mut content = if is_about_defaults { manifest.clone() } else { before.clone() };
        for rule in self.rules {
            let transform = Transform { rules: std::slice::from_ref(rule), schema: &self.pair.from.schema };
            let concerns_risk = rule.subject().is_some_and(|path| path.touches(&self.risk.path));
            if let Err(error) = transform.contract(&mut content)
                && concerns_risk
            {
                return Some(Harm::RuleFails(error));
            }
        }

        let place = &self.risk.new_path;
        let is_here =
            |violation: &Violation| place.contains(&violation.path) && place.0.len() == violation.path.0.len();
        let violation = |is_wanted: &dyn Fn(&Violation) -> bool| self.violation(&before, &content, is_wanted);
        match &self.risk.cause {
            Cause::FieldRemoved(_) | Cause::UnknownFieldsPruned => self.loss(&content),
            Cause::NullRefused => self.loss(&content).or_else(|| violation(&is_here)),
            Cause::KeyForbidden(_) => violation(&is_here),
            Cause::TypeChanged { .. } => violation(&|found| found.kind == ViolationKind::WrongType && is_here(found)),
            Cause::Required => violation(&|found| found.kind == ViolationKind::Required && is_here(found)),
            Cause::Tightened { .. } | Cause::Rule { .. } => {
                violation(&|found| place.contains(&found.path) && unmet.contains(&found.rule))
            }
            Cause::ListTypeChanged { .. } => self.apply_failure(&before, &content),
            Cause::DefaultChanged { .. } | Cause::DefaultAdded { .. } => self.other_default(&before, &content),
            Cause::MergeChanged => None,
        }
    }

    /// The fields that the new CRD requires and the manifest lacks.
    pub fn missing_fields(&self, manifest: &Value) -> Vec<FieldPath> {
        let violations = self.pair.new.validate_noop_update(&self.read_back(manifest), self.pair.to).invalid;
        violations.into_iter().filter(|it| it.kind == ViolationKind::Required).map(|violation| violation.path).collect()
    }

    fn loss(&self, content: &Value) -> Option<Harm> {
        let VersionPair { new, from, to, .. } = self.pair;
        let mut pruned = new.pruned_fields(to, content);
        // A default takes the place of a null that is not allowed.
        let replaced = new.defaults(to).missing(content).into_iter().filter(|path| path.get(content).is_some());
        pruned.extend(replaced.map(|path| PrunedField { path, cause: PruneCause::Null }));
        let policy = LossPolicy::for_objects_of(&from.schema).with_removed_by_rules(removed_paths(self.rules));
        let is_lost = |field: &PrunedField| self.risk.new_path.contains(&field.path) && policy.is_loss(field, content);
        pruned.iter().any(is_lost).then_some(Harm::Lost)
    }

    fn read_back(&self, content: &Value) -> Value {
        self.pair.new.read(content, &self.pair.from.name, self.pair.to).object.into_owned()
    }

    fn violation(&self, before: &Value, content: &Value, is_wanted: &dyn Fn(&Violation) -> bool) -> Option<Harm> {
        let VersionPair { old, new, from, to, .. } = self.pair;
        let verdict = new.validate_noop_update(&self.read_back(content), to);
        if let Some(violation) = verdict.blocking.iter().find(|violation| is_wanted(violation))
            && old.validate_noop_update(before, from).blocking.is_empty()
        {
            return Some(Harm::Invalid { violation: violation.clone(), is_frozen: true });
        }
        let violation = verdict.invalid.into_iter().find(|violation| is_wanted(violation))?;
        Some(Harm::Invalid { violation, is_frozen: false })
    }

    fn apply_failure(&self, before: &Value, content: &Value) -> Option<Harm> {
        let VersionPair { old, new, from, to, .. } = self.pair;
        let place = &self.risk.new_path;
        let could_be_applied = old.apply_errors(before, from).is_empty();
        let is_here = |error: &ApplyError| place.contains(&error.path) && place.0.len() == error.path.0.len();
        if could_be_applied
            && let Some(error) = new.apply_errors(&self.read_back(content), to).into_iter().find(is_here)
        {
            return Some(Harm::ApplyFails(error));
        }
        let is_repeated_item = |violation: &Violation| {
            violation.kind == ViolationKind::Other
                && place.contains(&violation.path)
                && place.0.len() + 1 == violation.path.0.len()
        };
        self.violation(before, content, &is_repeated_item)
    }

    fn other_default(&self, before: &Value, manifest: &Value) -> Option<Harm> {
        let VersionPair { new, to, relation, .. } = self.pair;
        let place = &self.risk.new_path;
        if matches!(self.risk.cause, Cause::DefaultAdded { .. }) {
            // Under another version, only the write gets the default. A rule such as `self == oldSelf` then fails.
            let fails_by_default = |violation: &Violation| {
                violation.kind == ViolationKind::Cel
                    && violation.path.contains(place)
                    && *relation != Relation::SameVersion
            };
            if let Some(frozen @ Harm::Invalid { is_frozen: true, .. }) =
                self.violation(before, before, &fails_by_default)
                && new.validate_noop_update(&new.read(before, &to.name, to).object, to).blocking.is_empty()
            {
                return Some(frozen);
            }
        }
        let after = new.read(manifest, &to.name, to).object;
        let values = |object: &Value| -> Vec<Value> {
            place.expand(object).iter().filter_map(|path| path.get(object).cloned()).collect()
        };
        let is_set_by_rule = !values(manifest).is_empty();
        (values(before) != values(&after) && !is_set_by_rule).then_some(Harm::DefaultDiffers)
    }
}
