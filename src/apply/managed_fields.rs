//! Edits `managedFields`, so that a migration leaves every field with its owner.

use std::collections::BTreeSet;

use crate::cluster::FIELD_MANAGER;
use crate::crd::{FieldPath, Segment, object};
use crate::json::{Value, json};
use crate::plan::rules::Verb;

/// The members of a `fieldsV1` tree, each as its keys from the root.
type FieldSet = BTreeSet<Vec<String>>;

fn field_set(entry: &Value) -> FieldSet {
    fn collect(tree: &Value, path: &mut Vec<String>, set: &mut FieldSet) {
        let children = tree.as_object().into_iter().flatten();
        if !path.is_empty() && (tree.get(".").is_some() || children.clone().next().is_none()) {
            set.insert(path.clone());
        }
        for (key, child) in children.filter(|(key, _)| *key != ".") {
            path.push(key.to_string());
            collect(child, path, set);
            path.pop();
        }
    }
    let mut set = FieldSet::new();
    collect(&entry["fieldsV1"], &mut Vec::new(), &mut set);
    set
}

fn add_fields(entry: &mut Value, more: FieldSet) {
    let mut tree = json!({});
    // Children come first in this order, so that a member can tell whether it has any.
    for path in field_set(entry).union(&more).collect::<Vec<_>>().into_iter().rev() {
        let node = path.iter().fold(&mut tree, |node, key| &mut node[key]);
        *(if node.is_null() { node } else { &mut node["."] }) = json!({});
    }
    entry["fieldsV1"] = tree;
}

fn is_same_manager(a: &Value, b: &Value) -> bool {
    ["manager", "operation", "subresource", "apiVersion"].iter().all(|key| a[key] == b[key])
}

pub fn entries(object: &Value) -> &[Value] {
    object::meta_list(object, "managedFields")
}

/// The entries with every version outside `kept` changed to `api_version`; nothing if there is none to change.
/// Entries that then coincide are merged, as the server would keep only the last.
pub fn relabelled(entries: &[Value], kept: &[String], api_version: &str) -> Option<Vec<Value>> {
    let is_stale = |entry: &Value| {
        entry["apiVersion"] != api_version && !kept.iter().any(|version| version == object::group_version(entry).1)
    };
    entries.iter().find(|entry| is_stale(entry))?;
    let mut result: Vec<Value> = Vec::new();
    for mut entry in entries.iter().cloned() {
        if is_stale(&entry) {
            entry["apiVersion"] = api_version.into();
        }
        match result.iter_mut().find(|earlier| is_same_manager(earlier, &entry)) {
            Some(earlier) => add_fields(earlier, field_set(&entry)),
            None => result.push(entry),
        }
    }
    Some(result)
}

/// A write makes crdplan the owner of what it changes. This gives those fields back to whoever owned them, or
/// the fields that they were moved from, `before` it. Nothing if crdplan owns nothing.
pub fn given_back(before: &[Value], now: &[Value], rules: &[Verb]) -> Option<Vec<Value>> {
    let is_ours = |entry: &&Value| entry["manager"] == FIELD_MANAGER;
    let taken: FieldSet = now.iter().filter(is_ours).flat_map(field_set).collect();
    let mut result: Vec<_> = now.iter().filter(|entry| !is_ours(entry)).cloned().collect();
    for owner in before.iter().filter(|entry| !is_ours(entry)) {
        let (had, moved) = (field_set(owner), moved_fields(field_set(owner), rules));
        let is_its = |path: &&Vec<String>| {
            had.iter().any(|own| own.starts_with(path))
                || moved.iter().any(|own| own.starts_with(path) || path.starts_with(own) && is_leaf(own, &moved))
        };
        let returned: FieldSet = taken.iter().filter(is_its).cloned().collect();
        if !returned.is_empty() {
            let position = result.iter().position(|entry| is_same_manager(entry, owner)).unwrap_or_else(|| {
                result.push(owner.clone());
                result.last_mut().into_iter().for_each(|entry| entry["fieldsV1"] = json!({}));
                result.len() - 1
            });
            add_fields(&mut result[position], returned);
        }
    }
    (!taken.is_empty() && !result.is_empty()).then_some(result)
}

fn is_leaf(path: &[String], set: &FieldSet) -> bool {
    !set.iter().any(|other| other.len() > path.len() && other.starts_with(path))
}

/// Where the rules take these fields.
fn moved_fields(mut fields: FieldSet, rules: &[Verb]) -> FieldSet {
    let mut moved = FieldSet::new();
    for rule in rules {
        if let Verb::Move { from, to } = rule {
            let arrived: FieldSet = fields.iter().filter_map(|path| follow(path, from, to)).collect();
            fields.extend(arrived.clone());
            moved.extend(arrived);
        }
    }
    moved
}

fn follow(path: &[String], from: &FieldPath, to: &FieldPath) -> Option<Vec<String>> {
    let mut bound = Vec::new();
    for (position, segment) in from.0.iter().enumerate() {
        match (segment, path.get(position)) {
            (Segment::Field(name), Some(key)) if key.strip_prefix("f:") == Some(name) => {}
            (Segment::EachItem | Segment::EachValue, Some(key)) => bound.push(key.clone()),
            // An atomic list is owned whole.
            (Segment::EachItem | Segment::Index(_), None) => break,
            _ => return None,
        }
    }
    let (mut bound, mut arrived) = (bound.into_iter(), Vec::new());
    for segment in &to.0 {
        match segment {
            Segment::Field(name) => arrived.push(format!("f:{name}")),
            wildcard if let Some(key) = wildcard.is_wildcard().then(|| bound.next()).flatten() => arrived.push(key),
            _ => return Some(arrived),
        }
    }
    Some([&arrived, path.get(from.0.len()..).unwrap_or_default()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, version: &str, spec: Value) -> Value {
        json!({"manager": manager, "operation": "Update", "apiVersion": format!("a.b/{version}"), "fieldsV1": {"f:spec": spec}})
    }

    #[test]
    fn entries_that_coincide_are_merged() {
        let entries = [
            entry("m", "v1", json!({"f:a": {}})),
            entry("m", "v0", json!({".": {}, "f:b": {}})),
            entry("n", "v2", json!({})),
        ];
        let expected = vec![entry("m", "v1", json!({".": {}, "f:a": {}, "f:b": {}})), entries[2].clone()];
        assert_eq!(relabelled(&entries, &["v2".into()], "a.b/v1"), Some(expected.clone()));
        assert_eq!(relabelled(&expected, &["v2".into()], "a.b/v1"), None);
    }

    #[test]
    fn ownership_follows_a_moved_field_and_a_set_one_has_no_owner() {
        let rules = [Verb::Move { from: "spec.a".parse().unwrap(), to: "spec.x.a".parse().unwrap() }];
        let before = [entry("gitops", "v1", json!({"f:a": {}})), entry("other", "v1", json!({"f:b": {}}))];
        let now = [before[1].clone(), entry(FIELD_MANAGER, "v1", json!({"f:x": {".": {}, "f:a": {}}, "f:set": {}}))];
        let expected = vec![before[1].clone(), entry("gitops", "v1", json!({"f:x": {".": {}, "f:a": {}}}))];
        assert_eq!(given_back(&before, &now, &rules), Some(expected));
    }
}
