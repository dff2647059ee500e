//! Tells a value that a typed client dropped from one that somebody removed. It takes revisions as data, and does no I/O.

use crate::crd::object::managed_fields::{self, field_set, is_same_manager};
use crate::crd::object::shortfall::shortfalls;
use crate::crd::{FieldPath, Schema, diff};
use crate::installer::field_manager;
use crate::json::Value;
use crate::rules::{ErasableFields, Verb, slot};
use crate::simulate::prune::{PruneCause, pruned_fields};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// The write left out all that one release does not declare, and was made for another reason.
    TypedClient,
    /// The write did nothing else. Putting the value back could undo a user's removal, so it is only saved.
    Unclear,
    OnPurpose,
}

/// The values that an object has lost.
pub struct Missing {
    /// The object with each of them as it last was.
    pub whole: Value,
    pub paths: Vec<(FieldPath, Cause)>,
}

impl Missing {
    pub fn none(object: &Value) -> Self {
        Self { whole: object.clone(), paths: Vec::new() }
    }

    /// Adds the values that `earlier` has, and no later revision has. `cause` is asked for each.
    pub fn add(&mut self, fields: &ErasableFields<'_>, earlier: &Value, cause: impl Fn(&FieldPath) -> Cause) {
        let found = fields.restore(earlier, &mut self.whole);
        self.paths.extend(found.into_iter().map(|path| (path.clone(), cause(&path))));
    }

    /// `object` with the values at these paths put back.
    pub fn put_into<'p>(&self, object: &Value, paths: impl IntoIterator<Item = &'p FieldPath>) -> Value {
        let mut restored = object.clone();
        for path in paths {
            if let (Some(value), Some(_)) = (path.get(&self.whole), path.parent().and_then(|it| it.get(&restored)))
                && let Some(slot) = slot(path, &mut restored)
            {
                *slot = value.clone();
            }
        }
        restored
    }
}

/// Why the write that made `after` of `before` removed the value at `path`.
pub fn cause_of(fields: &ErasableFields<'_>, before: &Value, after: &Value, path: &FieldPath) -> Cause {
    if was_written_by_hand_or_installer(before, after) {
        return Cause::OnPurpose;
    }
    let unknown_in =
        |schema: &Schema, object: &Value| unknown_fields(fields, schema, object, path.begins_with("status"));
    let knows_not = |schema: &&&Schema| diff::first_undeclared(schema, path).is_some();
    let Some(schema) = fields.narrower.iter().filter(knows_not).find(|schema| unknown_in(schema, after).is_empty())
    else {
        return Cause::OnPurpose;
    };
    let dropped = unknown_in(schema, before);
    let is_moved =
        |path: &FieldPath| fields.rules.iter().any(|rule| matches!(rule, Verb::Move { .. }) && rule.changes(path));
    let changed_more = !shortfalls(after, before).is_empty()
        || shortfalls(before, after).iter().any(|gone| !dropped.iter().any(|path| path.contains(&gone.path)));
    if changed_more || dropped.iter().any(is_moved) { Cause::TypedClient } else { Cause::Unclear }
}

/// The fields that a client has set and `schema` does not declare, in the status or in the rest.
fn unknown_fields(fields: &ErasableFields<'_>, schema: &Schema, object: &Value, in_status: bool) -> Vec<FieldPath> {
    let is_filled_in = |path: &FieldPath| {
        fields.schema.at(path).is_some_and(|node| node.default.is_some() && node.default.as_ref() == path.get(object))
            || managed_fields::is_unmanaged(object, fields.schema, path)
    };
    let undeclared = pruned_fields(schema, object).into_iter().filter(|field| field.cause == PruneCause::Undeclared);
    undeclared
        .map(|field| field.path)
        .filter(|path| path.begins_with("status") == in_status && !is_filled_in(path))
        .collect()
}

/// A server-side apply, kubectl and an installer remove only what they are told to.
fn was_written_by_hand_or_installer(before: &Value, after: &Value) -> bool {
    let is_new = |entry: &&Value| {
        let earlier = managed_fields::entries(before).iter().find(|earlier| is_same_manager(earlier, entry));
        earlier
            .is_none_or(|earlier| earlier["time"] != entry["time"] || !field_set(entry).is_subset(&field_set(earlier)))
    };
    managed_fields::entries(after).iter().filter(is_new).any(|entry| {
        let manager = entry["manager"].as_str().unwrap_or_default();
        entry["operation"] == "Apply" || manager.starts_with("kubectl") || field_manager::keeps_releases(manager)
    })
}

#[test]
fn only_a_write_that_drops_all_unknown_fields_for_another_reason_is_a_typed_client() {
    use crate::json::json;
    let schema = |spec: Value| Schema::from_json(&json!({"properties": {"spec": {"properties": spec}}}));
    let (bridge, released) = (schema(json!({"seats": {}, "bell": {}, "horn": {}})), schema(json!({"seats": {}})));
    let fields = ErasableFields { schema: &bridge, narrower: vec![&released], rules: &[] };
    let before = json!({"spec": {"seats": 1, "bell": true, "horn": true}});
    let cause = |after: Value| cause_of(&fields, &before, &after, &"spec.bell".parse().unwrap());

    assert_eq!(cause(json!({"metadata": {"finalizers": ["a"]}, "spec": {"seats": 1}})), Cause::TypedClient);
    assert_eq!(cause(json!({"spec": {"seats": 2, "horn": true}})), Cause::OnPurpose);
    assert_eq!(cause(json!({"spec": {"seats": 1}})), Cause::Unclear);
    let by_kubectl = json!([{"manager": "kubectl-edit", "fieldsV1": {"f:spec": {"f:seats": {}}}}]);
    assert_eq!(cause(json!({"metadata": {"managedFields": by_kubectl}, "spec": {"seats": 2}})), Cause::OnPurpose);
}
