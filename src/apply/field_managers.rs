//! Edits `managedFields`, so that a migration leaves every field with its field manager.

use crate::cluster::FIELD_MANAGER;
use crate::crd::object::managed_fields::{FieldSet, add_fields, field_key, field_set, is_same_manager, set_fields};
use crate::crd::{FieldPath, Segment, object};
use crate::json::{Value, json};
use crate::rules::Verb;

/// The entries with every version outside `kept_versions` changed to `api_version`. None if there is none to change.
/// Entries that then belong to the same manager are merged, as the server would keep only the last.
pub fn with_api_version(entries: &[Value], kept_versions: &[String], api_version: &str) -> Option<Vec<Value>> {
    let is_stale = |entry: &Value| {
        let version = object::group_version(entry).1;
        entry["apiVersion"] != api_version && !kept_versions.iter().any(|kept| kept == version)
    };
    if !entries.iter().any(is_stale) {
        return None;
    }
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

/// The entries of `now` without crdplan's own. Each field that crdplan took goes to the managers that owned it
/// `before` the write, or that owned the field from which a rule moved it. None if there is nothing to change.
pub fn restored(before: &[Value], now: &[Value], rules: &[Verb]) -> Option<Vec<Value>> {
    let is_ours = |entry: &&Value| entry["manager"] == FIELD_MANAGER;
    let taken: FieldSet = now.iter().filter(is_ours).flat_map(field_set).collect();
    let mut result: Vec<_> = now.iter().filter(|entry| !is_ours(entry)).cloned().collect();
    for owner in before.iter().filter(|entry| !is_ours(entry)) {
        let owned = field_set(owner);
        let moved = moved_fields(owned.clone(), rules);
        let belongs_to_owner = |path: &&Vec<String>| {
            let leads_to_own_field = owned.iter().chain(&moved).any(|own| own.starts_with(path));
            let is_inside_moved_value = moved.iter().any(|own| path.starts_with(own) && is_leaf(own, &moved));
            leads_to_own_field || is_inside_moved_value
        };
        let returned: FieldSet = taken.iter().filter(belongs_to_owner).cloned().collect();
        if returned.is_empty() {
            continue;
        }
        match result.iter_mut().find(|entry| is_same_manager(entry, owner)) {
            Some(entry) => add_fields(entry, returned),
            None => {
                let mut entry = owner.clone();
                set_fields(&mut entry, &returned);
                result.push(entry);
            }
        }
    }
    // The server ignores an empty list, so crdplan's entry stays if it is the only one.
    if taken.is_empty() || result.is_empty() { None } else { Some(result) }
}

/// `managedFields` know an owner reference by its uid. `old` and `new` are the same references, before and after a change.
pub fn follow_owner_uids(entries: &mut [Value], old: &[Value], new: &[Value]) {
    let key = |reference: &Value| format!("k:{}", json!({"uid": reference["uid"]}));
    for entry in entries {
        let Some(Value::Object(owned)) = entry.at_mut(&["fieldsV1", "f:metadata", "f:ownerReferences"]) else {
            continue;
        };
        for (old, new) in old.iter().zip(new).filter(|(old, new)| old["name"] == new["name"]) {
            if let Some(fields) = owned.remove(&key(old)) {
                owned.insert(&key(new), fields);
            }
        }
    }
}

fn is_leaf(path: &[String], set: &FieldSet) -> bool {
    !set.iter().any(|other| other.len() > path.len() && other.starts_with(path))
}

/// Where the rules move these fields to.
fn moved_fields(mut fields: FieldSet, rules: &[Verb]) -> FieldSet {
    let mut moved = FieldSet::new();
    for rule in rules {
        if let Verb::Move { from, to, .. } = rule {
            let arrived: FieldSet = fields.iter().filter_map(|path| follow_move(path, from, to)).collect();
            fields.extend(arrived.clone());
            moved.extend(arrived);
        }
    }
    moved
}

/// Where one move takes the field with these `fieldsV1` keys. None if it does not move it.
fn follow_move(path: &[String], from: &FieldPath, to: &FieldPath) -> Option<Vec<String>> {
    let mut wildcard_keys = Vec::new();
    for (position, segment) in from.0.iter().enumerate() {
        match (segment, path.get(position)) {
            (Segment::Field(name), Some(key)) if *key == field_key(name) => {}
            (Segment::EachItem | Segment::EachValue, Some(key)) => wildcard_keys.push(key.clone()),
            // An atomic list is owned whole.
            (Segment::EachItem | Segment::Index(_), None) => break,
            _ => return None,
        }
    }
    let mut wildcard_keys = wildcard_keys.into_iter();
    let mut arrived = Vec::new();
    for segment in &to.0 {
        let key = match segment {
            Segment::Field(name) => Some(field_key(name)),
            Segment::EachItem | Segment::EachValue => wildcard_keys.next(),
            Segment::Index(_) => None,
        };
        match key {
            Some(key) => arrived.push(key),
            None => return Some(arrived),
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
        assert_eq!(with_api_version(&entries, &["v2".into()], "a.b/v1"), Some(expected.clone()));
        assert_eq!(with_api_version(&expected, &["v2".into()], "a.b/v1"), None);
    }

    #[test]
    fn ownership_follows_a_moved_field_and_a_set_one_has_no_owner() {
        let rules = [Verb::Move { from: "spec.a".parse().unwrap(), to: "spec.x.a".parse().unwrap(), when: None }];
        let before = [entry("gitops", "v1", json!({"f:a": {}})), entry("other", "v1", json!({"f:b": {}}))];
        let now = [before[1].clone(), entry(FIELD_MANAGER, "v1", json!({"f:x": {".": {}, "f:a": {}}, "f:set": {}}))];
        let expected = vec![before[1].clone(), entry("gitops", "v1", json!({"f:x": {".": {}, "f:a": {}}}))];
        assert_eq!(restored(&before, &now, &rules), Some(expected));
    }
}
