//! Sorts the violations of one object among the checks that report them, so that one cause gives one finding.

use super::context::Context;
use super::tally::{Affected, FindingKey, ObjectMatches};
use super::{Check, Finding, field_type_changed, object_frozen, object_invalid, suggest, validation_not_evaluated};
use crate::crd::{FieldPath, Subtrees, Version};
use crate::json::Value;
use crate::simulate::{Verdict, Violation, ViolationKind};

type Describe = fn(&Context, &FindingKey, &Affected) -> Finding;

pub const CHECKS: [(&Check, Describe); 4] = [
    (&field_type_changed::CHECK, field_type_changed::describe),
    (&object_frozen::CHECK, object_frozen::describe),
    (&object_invalid::CHECK, object_invalid::describe),
    (&validation_not_evaluated::CHECK, validation_not_evaluated::describe),
];

pub fn cause_of(check: &Check, version: &Version, violation: &Violation) -> FindingKey {
    FindingKey {
        violation: Some(violation.kind),
        ..FindingKey::new(check, &version.name, version.schema.generalise(&violation.path), &*violation.rule)
    }
}

/// `before` is the verdict under the installed CRD. What is wrong already needs no decision now.
pub fn observe(
    verdict: &Verdict,
    before: impl FnOnce() -> Verdict,
    version: &Version,
    object: &Value,
    hits: &mut ObjectMatches,
) {
    if verdict.is_clean() {
        return;
    }
    let before = before();
    let (was_invalid, was_blocking, is_blocking) =
        (index(&before.invalid), index(&before.blocking), index(&verdict.blocking));
    let wrong_types: Vec<_> =
        verdict.invalid.iter().filter(|v| v.kind == ViolationKind::WrongType && !was_invalid(v)).collect();
    let retyped: Subtrees = wrong_types.iter().map(|wrong| &wrong.path).collect();
    let mut add = |check, violation: &Violation| {
        hits.add(cause_of(check, version, violation), violation.path.get(object).filter(|_| !violation.path.is_root()))
    };
    wrong_types.iter().for_each(|violation| add(&field_type_changed::CHECK, violation));
    for violation in
        verdict.blocking.iter().chain(&verdict.invalid).filter(|violation| !retyped.contain(&violation.path))
    {
        let freezes = is_blocking(violation) && !was_blocking(violation);
        add(if freezes { &object_frozen::CHECK } else { &object_invalid::CHECK }, violation);
    }
    verdict.not_evaluated.iter().for_each(|violation| add(&validation_not_evaluated::CHECK, violation));
}

/// A test for whether the same rule is broken at the same place in `violations`.
fn index(violations: &[Violation]) -> impl Fn(&Violation) -> bool {
    let known: foldhash::HashSet<_> = violations.iter().map(|known| (&known.path, &known.rule)).collect();
    move |violation| known.contains(&(&violation.path, &violation.rule))
}

/// The broken rule, as a sentence.
pub fn evidence(cause: &FindingKey) -> String {
    let rule = cause.detail.trim_end_matches('.');
    match cause.violation {
        Some(ViolationKind::Cel) => format!("A CEL rule fails: {rule}."),
        _ if cause.path.is_root() => format!("The object {rule}."),
        _ => format!("The field {rule}."),
    }
}

/// The rules that could make the objects valid, the likeliest first.
pub fn repairs(context: &Context, cause: &FindingKey) -> Vec<String> {
    let (crd, path, old) = (&context.old().name, &cause.path, &context.entry().schema);
    let new = &context.target().version(&cause.version).unwrap_or(context.target().storage()).schema;
    match cause.violation {
        Some(ViolationKind::Required) => {
            let rename = suggest::origin_of(old, new, path).map(|(from, to)| suggest::move_rule(crd, &from, &to));
            rename.into_iter().chain([suggest::set_rule(crd, path)]).collect()
        }
        Some(ViolationKind::Cel) => missing_key(cause)
            .filter(|key| new.at(key).is_some())
            .map(|key| suggest::set_rule(crd, &key))
            .into_iter()
            .collect(),
        _ if new.at(path).is_some_and(|node| node.children().next().is_none()) && !path.begins_with("metadata") => {
            vec![suggest::map_rule(crd, path)]
        }
        _ => Vec::new(),
    }
}

fn missing_key(cause: &FindingKey) -> Option<FieldPath> {
    let key = cause.detail.split_once("no such key: ")?.1.split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
    Some(cause.path.field(key))
}
