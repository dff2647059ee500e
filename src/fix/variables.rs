//! Values that Flux or `envsubst` fills in later, and that no rule can therefore judge.

use crate::crd::{FieldPath, Segment, Trail, object};
use crate::json::Value;
use crate::rules::{ManifestConversion, Verb};

pub fn is_variable(value: &Value) -> bool {
    value.as_str().is_some_and(|text| text.contains("${"))
}

/// One that a rule would look at.
pub fn read_by_rule(conversion: &ManifestConversion, manifest: &Value) -> Option<FieldPath> {
    let is_outdated = conversion.replacement_of(object::group_version(manifest).1).is_some();
    // A variable may give the new form already. That cannot be seen, but it is likely once the manifest has the new version.
    let version_changes = conversion.old.versions.iter().any(|old| conversion.replacement_of(&old.name).is_some());
    if version_changes && !is_outdated {
        return None;
    }
    let mut variables = Vec::new();
    collect(manifest, Trail::Root, &mut variables);
    variables.into_iter().find(|variable| conversion.rules.iter().any(|rule| reads(rule, variable, manifest)))
}

fn collect(value: &Value, trail: Trail<'_>, found: &mut Vec<FieldPath>) {
    found.extend(is_variable(value).then(|| trail.to_path()));
    for (key, child) in value.as_object().into_iter().flatten() {
        collect(child, Trail::Field(&trail, key), found);
    }
    for (index, item) in value.as_array().into_iter().flatten().enumerate() {
        collect(item, Trail::Index(&trail, index), found);
    }
}

fn reads(rule: &Verb, variable: &FieldPath, manifest: &Value) -> bool {
    let Some(subject) = rule.subject() else { return false };
    let places = subject.expand(manifest);
    let looks_at_own_value = matches!(rule, Verb::Map { .. } | Verb::Convert { .. }) || rule.mentions("self");
    if looks_at_own_value && places.contains(variable) {
        return true;
    }
    let parent = subject.parent().unwrap_or_default();
    let has_work = match rule {
        Verb::Set { .. } => places.len() < parent.expand(manifest).len().max(1),
        _ => !places.is_empty(),
    };
    let is_within_reach = rule.mentions("object") || parent.contains(variable);
    let name = variable.0.iter().rev().find_map(|it| if let Segment::Field(name) = it { Some(name) } else { None });
    has_work && is_within_reach && name.is_some_and(|name| rule.mentions(name))
}
