//! Mappings that name a kind: references between objects, and the targets of Kustomize's patches.

use regex::Regex;

use super::changes::Changes;
use crate::crd::{FieldPath, Segment, object};
use crate::json::Value;
use crate::rules::{ManifestConversion, Verb};

const GROUP_KEYS: [&str; 2] = ["apiGroup", "group"];

fn group_of(selector: &Value) -> Option<&str> {
    let in_api_version = selector["apiVersion"].as_str().map(|_| object::group_version(selector).0);
    in_api_version.or_else(|| GROUP_KEYS.iter().find_map(|key| selector[*key].as_str()))
}

pub fn version_of(selector: &Value) -> Option<&str> {
    selector["apiVersion"].as_str().map(|_| object::group_version(selector).1).or(selector["version"].as_str())
}

/// The conversion of the kind that a Kustomize target names. A target need not name the group.
pub fn of_target<'c>(changes: &'c Changes, target: &Value) -> Option<&'c ManifestConversion> {
    changes.find(group_of(target), target["kind"].as_str()?)
}

/// Outside Kustomize's targets, a mapping has to name the group too.
pub fn of_reference<'c>(changes: &'c Changes, selector: &Value, is_target: bool) -> Option<&'c ManifestConversion> {
    of_target(changes, selector).filter(|_| is_target || group_of(selector).is_some())
}

/// Makes a mapping name the version, group and kind that replace its own.
pub fn mend(conversion: &ManifestConversion, selector: &mut Value) {
    let new = &conversion.new;
    let version = version_of(selector).and_then(|version| conversion.replacement_of(version));
    let mut replace = |key: &str, text: &str| {
        if let Some(value) = selector.get_mut(key).filter(|value| value.is_string()) {
            *value = text.into();
        }
    };
    if let Some(version) = version {
        replace("apiVersion", &new.api_version(&version.name));
        replace("version", &version.name);
    }
    replace("kind", &new.kind);
    for key in GROUP_KEYS {
        replace(key, &new.group);
    }
}

/// The kinds that a target may select if it names no single one. Kustomize reads each field as a regular expression.
pub fn of_wide_target<'c>(changes: &'c Changes, target: &Value) -> Vec<&'c ManifestConversion> {
    let names_one_kind = target["kind"].as_str().is_some_and(|kind| kind.chars().all(char::is_alphanumeric));
    if names_one_kind || !target.is_object() {
        return Vec::new();
    }
    let matches = |pattern: Option<&str>, text: &str| {
        pattern.is_none_or(|pattern| Regex::new(&format!("^(?:{pattern})$")).is_ok_and(|it| it.is_match(text)))
    };
    let selects = |it: &&ManifestConversion| {
        matches(group_of(target), &it.old.group) && matches(target["kind"].as_str(), &it.old.kind)
    };
    changes.all().filter(selects).collect()
}

/// Whether a target has a version that goes, but names no single kind. It would quietly stop selecting objects.
pub fn is_outdated_for_some_kind(changes: &Changes, target: &Value) -> bool {
    let goes = |version: &str, it: &ManifestConversion| {
        let is_its_version = group_of(target).is_some() || it.old.version(version).is_some();
        is_its_version && it.replacement_of(version).is_some()
    };
    version_of(target).is_some_and(|version| of_wide_target(changes, target).into_iter().any(|it| goes(version, it)))
}

/// The field that a rule removes, if one of Kustomize's `replacements` or one of Argo CD's `ignoreDifferences` names it.
pub fn removed_field_in<'c>(changes: &'c Changes, holder: &Value) -> Option<&'c FieldPath> {
    let keys = ["fieldPaths", "jsonPointers", "jqPathExpressions"];
    let lists = keys.into_iter().flat_map(|key| holder[key].as_array().into_iter().flatten());
    let mut paths = lists.chain([&holder["fieldPath"]]).filter_map(Value::as_str).peekable();
    paths.peek()?;
    let conversion = of_target(changes, holder.get("select").unwrap_or(holder))?;
    paths.find_map(|text| {
        // A jq expression, such as `.spec.stops[]?.wait | length`, begins with a path.
        let of_jq = text
            .strip_prefix('.')
            .map(|jq| jq.split([' ', '|']).next().unwrap_or(jq).replace('?', "").replace('[', ".["));
        let text = of_jq.as_deref().unwrap_or(text);
        let parts: Vec<_> = text.strip_prefix('/').map_or(text.split('.'), |pointer| pointer.split('/')).collect();
        let matches = |(segment, part): (&Segment, &&str)| !matches!(segment, Segment::Field(key) if key != part);
        let mut removed = conversion.rules.iter().filter_map(Verb::may_remove);
        removed.find(|path| path.0.len() <= parts.len() && path.0.iter().zip(&parts).all(matches))
    })
}
