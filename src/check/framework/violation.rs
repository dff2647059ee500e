//! What the checks that report validation errors share: their reason, its wording, and the rules that could mend it.

use std::collections::BTreeSet;

use super::affected::Affected;
use super::context::Context;
use super::counts::FindingKey;
use super::evidence::Evidence;
use super::finding::{Finding, Severity};
use super::metadata::Check;
use super::steps::StepKind;
use super::{renames, suggest};
use crate::crd::{FieldPath, Schema, Segment, Version};
use crate::json::Value;
use crate::simulate::{ValidationResult, Violation, ViolationKind};

/// A constraint of a schema that objects violate.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Constraint {
    /// What the schema demands.
    pub text: String,
    pub kind: ViolationKind,
    /// The field that a CEL rule reads and the objects lack.
    pub missing_key: Option<String>,
}

impl Constraint {
    pub fn of(violation: &Violation) -> Self {
        Self { text: violation.rule.clone(), kind: violation.kind, missing_key: violation.missing_key.clone() }
    }

    pub fn sentence(&self, path: &FieldPath) -> String {
        let text = self.text.trim_end_matches('.');
        if self.kind == ViolationKind::Cel {
            format!("A CEL rule fails: {text}.")
        } else if path.is_root() {
            format!("The object {text}.")
        } else {
            format!("The field {text}.")
        }
    }

    /// The rules that could make the objects under `key` valid, the likeliest first.
    pub fn repairs(&self, context: &Context, key: &FindingKey) -> Vec<String> {
        let crd = &context.installed().name;
        let path = &key.path;
        let new = &context.target().version(&key.version).unwrap_or(context.target().storage()).schema;
        match self.kind {
            ViolationKind::Required => {
                let rename = renames::origin_of(&context.handoff_version().schema, new, path);
                let move_rule = rename.map(|(from, to)| suggest::move_rule(crd, &from, &to));
                move_rule.into_iter().chain([suggest::set_rule(crd, path)]).collect()
            }
            ViolationKind::Cel => match self.missing_key.as_ref().map(|name| path.field(name)) {
                Some(missing) if new.at(&missing).is_some() => vec![suggest::set_rule(crd, &missing)],
                _ => Vec::new(),
            },
            _ => {
                let is_scalar = new.at(path).is_some_and(|node| node.children().next().is_none());
                if is_scalar && !path.begins_with("metadata") { vec![suggest::map_rule(crd, path)] } else { Vec::new() }
            }
        }
    }
}

/// Counts the objects in which a ratcheted error also refuses changes to other fields.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RefusesEdits {
    pub constraint: Constraint,
    /// The object, or the list of objects, that no update may change.
    pub under: FieldPath,
    /// Whether the installed CRD accepts the value.
    pub is_new: bool,
}

impl RefusesEdits {
    /// Ratcheting keeps an error only while the validated value stays as it is. An item of a list that has no keys
    /// cannot be paired with an old one, so then the whole list has to.
    pub fn of(violation: &Violation, before: &ValidationResult, version: &Version, object: &Value) -> Option<Self> {
        let segments = &violation.path.0[..violation.validated_depth];
        let prefix = |depth: usize| FieldPath(segments[..depth].to_vec());
        let is_item_without_keys = |depth: &usize| {
            let has_keys = |list: &Schema| list.list_map_keys().next().is_some();
            matches!(segments[*depth], Segment::Index(_)) && !version.schema.at(&prefix(*depth)).is_some_and(has_keys)
        };
        let unpaired = (0..segments.len()).find(is_item_without_keys);
        let has_other_fields = match unpaired {
            Some(depth) => prefix(depth + 1).get(object)?.is_object(),
            None => prefix(segments.len()).get(object)?.is_object(),
        };
        // An error of the root is never ratcheted.
        (has_other_fields && !segments.is_empty()).then(|| Self {
            constraint: Constraint::of(violation),
            under: version.schema.generalise(&prefix(unpaired.unwrap_or(segments.len()))),
            is_new: !before.invalid.iter().any(|old| old.path == violation.path && old.rule == violation.rule),
        })
    }
}

/// The key, as yet without a reason, for a violation that was found through `version`.
pub fn key_at(check: &Check, version: &Version, violation: &Violation) -> FindingKey {
    FindingKey::new(check, &version.name, version.schema.generalise(&violation.path))
}

/// The findings of a check that counts violations: first those that remain after the plan's steps, and then those that
/// only a plain apply would leave.
pub fn report(
    evidence: &Evidence<'_>,
    check: &Check,
    describe: fn(&Context, &FindingKey, &Constraint, &Affected) -> Finding,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    let rules_change_objects = !evidence.matched_rules.is_empty();
    for (key, constraint, affected) in evidence.after_plan.with_reason(check) {
        let mut finding = describe(evidence.context, key, constraint, affected);
        let is_caused_by_rules = rules_change_objects && evidence.counts.get(key).is_none();
        if is_caused_by_rules {
            finding.severity = finding.severity.max(Severity::Warning);
        }
        findings.push(finding);
    }
    // The violation may remain under another check, as when the plan makes a frozen object merely invalid.
    let remaining: BTreeSet<_> = evidence.after_plan.keys().map(|key| (&key.version, &key.path, &key.reason)).collect();
    for (key, constraint, affected) in evidence.counts.with_reason(check) {
        if !remaining.contains(&(&key.version, &key.path, &key.reason)) {
            findings.push(avoided_by_plan(evidence, describe(evidence.context, key, constraint, affected)));
        }
    }
    findings
}

fn avoided_by_plan(evidence: &Evidence<'_>, finding: Finding) -> Finding {
    let (step, remedy) = if !evidence.own_rules().is_empty() {
        (evidence.step(&[StepKind::ApplyRules]), "The rules correct the objects first.")
    } else if !evidence.additions.is_empty() {
        (evidence.step(&[StepKind::Install]), "The plan preserves the values whose pruning would cause this.")
    } else {
        let step = evidence.step(&[StepKind::RewriteObjects, StepKind::PersistSomeDefault]);
        (step, "The plan rewrites the objects first, which avoids this.")
    };
    let remedy_without_step = evidence.context.tense(
        "Nothing: this does not occur under the CRD as the plan leaves it.",
        "Make this CRD's open decisions first.",
    );
    Finding { remedy: remedy_without_step.to_owned(), suggestions: Vec::new(), ..finding }
        .averted()
        .remedied_by(step, remedy)
}
