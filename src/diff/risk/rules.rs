//! Which CEL rules of a node may reject an object, or an update, that the old CRD accepts.
//!
//! Most new rules only constrain new fields. To rule those out, a rule is evaluated on every combination of the fields
//! that it uses. A field with too many values gets an unreadable one, which CEL turns into an error unless the result
//! does not depend on it.

use std::collections::BTreeMap;

use super::keywords::AlteredFields;
use crate::crd::schema::VALIDATIONS;
use crate::crd::{KubeVersion, Type};
use crate::diff::isolated::IsolatedRule;
use crate::diff::node::Node;
use crate::diff::scalars::likely_values;
use crate::json::{Map, Value};
use crate::simulate::Defaults;
use crate::simulate::cel::Mentions;

const MAX_COMBINATIONS: usize = 1024;
/// A transition rule is evaluated on every pair of combinations.
const MAX_COMBINATIONS_FOR_TRANSITIONS: usize = 32;

/// What decides the type that a value has in a rule.
pub fn cel_type<'a>(node: Node<'a>) -> (&'static str, Option<&'a str>) {
    let has_own_type = |format: &&str| ["date", "date-time", "duration", "byte"].contains(format);
    (node.schema.type_name(), node.schema.text("format").filter(has_own_type))
}

pub fn that_may_fail<'a>(
    old: Node<'a>,
    new: Node<'a>,
    altered: &AlteredFields,
    is_retyped: bool,
    kube_version: KubeVersion,
) -> Vec<&'a Value> {
    let mut rules = Vec::new();
    for rule in new.schema.list(VALIDATIONS) {
        // A rule that does not parse is reported as a refusal of the CRD, or as a refusal that could not be checked.
        let Some(mentions) = rule["rule"].as_str().and_then(Mentions::of) else { continue };
        let is_new = !old.schema.list(VALIDATIONS).iter().any(|had| is_same_rule(had, rule));
        let reads_altered_field = is_retyped || !mentions.properties.is_disjoint(altered);
        if (is_new || reads_altered_field) && !always_passes(rule, &mentions, old, new, kube_version) {
            rules.push(rule);
        }
    }
    rules
}

/// A rule may be wrapped differently, or get another message, and stay the same rule.
fn is_same_rule(a: &Value, b: &Value) -> bool {
    let words = |rule: &Value| -> Vec<String> {
        let text = rule["rule"].as_str().unwrap_or_default();
        text.split_whitespace().map(str::to_owned).collect()
    };
    let literals = |rule: &Value| Mentions::of(rule["rule"].as_str()?).map(|found| (found.texts, found.patterns));
    a["optionalOldSelf"] == b["optionalOldSelf"]
        && (a["rule"] == b["rule"] || words(a) == words(b) && literals(a) == literals(b))
}

fn always_passes(rule: &Value, mentions: &Mentions, old: Node<'_>, new: Node<'_>, kube_version: KubeVersion) -> bool {
    let uses: Vec<_> = mentions.uses.iter().map(|it| (it.keys.as_slice(), it.tests_presence)).collect();
    let Some(mut values) = combinations(old, &uses) else { return false };
    let rule = IsolatedRule::new(new, rule, kube_version);
    // Defaults are not filled in for `old`: a field that has one is among the combinations with each of its values.
    let defaults = Defaults::of(new.schema);
    for value in &mut values {
        defaults.apply(value);
    }
    if !values.iter().all(|value| rule.passes(value, None)) {
        return false;
    }
    if !mentions.uses_old_self {
        return true;
    }
    values.len() <= MAX_COMBINATIONS_FOR_TRANSITIONS
        && values.iter().all(|value| values.iter().all(|previous| rule.passes(value, Some(previous))))
}

/// Values that stand for all that `node` can hold, as far as these uses can tell. None if there are too many.
fn combinations(node: Node<'_>, uses: &[(&[String], bool)]) -> Option<Vec<Value>> {
    let is_read_whole = uses.iter().any(|(keys, tests_presence)| keys.is_empty() && !tests_presence);
    let has_fixed_fields = node.types() == [Type::Object] && node.schema.values().is_none();
    if is_read_whole || !has_fixed_fields {
        // No CEL type of a field with many values can read a boolean.
        let unreadable = Value::Bool(true);
        let could_be_boolean = node.admits(Type::Boolean);
        return node.finite_values().or((!could_be_boolean).then(|| vec![unreadable]));
    }
    let mut uses_by_field: BTreeMap<&str, Vec<(&[String], bool)>> = BTreeMap::new();
    for (keys, tests_presence) in uses {
        if let Some((name, rest)) = keys.split_first() {
            uses_by_field.entry(name).or_default().push((rest, *tests_presence));
        }
    }
    let mut objects = vec![Map::new()];
    for (name, uses) in uses_by_field {
        let Some(field) = node.field(name) else { continue };
        let only_presence_matters = uses.iter().all(|(keys, tests_presence)| keys.is_empty() && *tests_presence);
        let mut values =
            if only_presence_matters { vec![any_readable_value(field)] } else { combinations(field, &uses)? };
        if field.admits_null() {
            values.push(Value::Null);
        }
        // A create discards `status` where it is a subresource.
        let may_be_absent = !node.always_has(name) || node.is_root && name == "status";
        let mut extended = if may_be_absent { objects.clone() } else { Vec::new() };
        if extended.len() + objects.len() * values.len() > MAX_COMBINATIONS {
            return None;
        }
        for object in &objects {
            for value in &values {
                let mut object = object.clone();
                object.insert(name, value.clone());
                extended.push(object);
            }
        }
        objects = extended;
    }
    Some(objects.into_iter().map(Value::Object).collect())
}

/// `has` fails on a value that it cannot read.
fn any_readable_value(node: Node<'_>) -> Value {
    match node.types().first() {
        Some(Type::Object) => Map::new().into(),
        Some(Type::Array) => Vec::new().into(),
        _ => likely_values(node).into_iter().next().unwrap_or_default(),
    }
}
