//! The one answer to "does pruning this field lose data?", for planning, for the run and for `drift`.
//!
//! The simulator says what the API server prunes. A [`LossPolicy`] says which of those fields matter. Every intended
//! difference between its users is one of its named arguments.

use std::sync::Arc;

use crate::crd::object::managed_fields::{self, Ownership};
use crate::crd::{FieldPath, Schema, object};
use crate::json::Value;
use crate::simulate::Defaults;
use crate::simulate::prune::{PruneCause, PrunedField};

/// What it means that a field is pruned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pruning {
    /// Data would be gone.
    Lost,
    /// The field holds no data: it is absent, or a null that means the same as absent.
    Empty,
    /// A rule removes the field, or has left this parent of it with nothing inside.
    RemovedByRule,
    /// The value equals a schema default, so no client need have set it.
    OnlyADefault,
    /// The value equals the default that the object was read with, and `managedFields` shows that no client set it.
    UnsetDefault,
}

/// The default policy counts no null as data, and excuses nothing else.
#[derive(Clone, Default)]
pub struct LossPolicy {
    source_schema: Arc<Schema>,
    removed_by_rules: Vec<FieldPath>,
    awaiting_move: Vec<FieldPath>,
    schemas_with_defaults: Vec<Arc<Schema>>,
}

impl LossPolicy {
    /// For objects that were read through `schema`. A null is data where that schema has `nullable: true` and the field
    /// goes on existing, as its readers can then tell null from absent. In a field that is removed, a null is not data.
    pub fn for_objects_of(schema: &Arc<Schema>) -> Self {
        Self { source_schema: Arc::clone(schema), ..Self::default() }
    }

    /// Excuses the paths that the user's rules drop, or move elsewhere.
    pub fn with_removed_by_rules(mut self, paths: impl IntoIterator<Item = FieldPath>) -> Self {
        self.removed_by_rules.extend(paths);
        self
    }

    /// Withdraws that excuse from the sources of moves. It is for objects to which the rules are not being applied:
    /// a value that is still at a move's source has not been moved, so pruning it would lose it.
    pub fn with_awaiting_move(mut self, sources: impl IntoIterator<Item = FieldPath>) -> Self {
        self.awaiting_move.extend(sources);
        self
    }

    /// Excuses a value that equals its default in one of these schemas. It is for objects that were read under a CRD
    /// whose defaults the plan brought in, such as the bridge.
    pub fn with_defaults_of<'a>(mut self, schemas: impl IntoIterator<Item = &'a Arc<Schema>>) -> Self {
        self.schemas_with_defaults.extend(schemas.into_iter().cloned());
        self
    }

    /// `object` is the object before pruning.
    pub fn classify(&self, field: &PrunedField, object: &Value) -> Pruning {
        if !self.holds_data(field, object) {
            Pruning::Empty
        } else if self.is_removed_by_rule(&field.path, object) {
            Pruning::RemovedByRule
        } else if self.is_only_a_default(&field.path, object) {
            Pruning::OnlyADefault
        } else if self.is_unset_default(&field.path, object) {
            Pruning::UnsetDefault
        } else {
            Pruning::Lost
        }
    }

    pub fn is_loss(&self, field: &PrunedField, object: &Value) -> bool {
        self.classify(field, object) == Pruning::Lost
    }

    fn holds_data(&self, field: &PrunedField, object: &Value) -> bool {
        match field.cause {
            PruneCause::Null => self.source_schema.at(&field.path).is_some_and(|node| node.nullable),
            PruneCause::Undeclared | PruneCause::ObjectMeta => {
                field.path.get(object).is_some_and(|value| !value.is_null())
            }
        }
    }

    pub fn is_removed_by_rule(&self, path: &FieldPath, object: &Value) -> bool {
        if self.awaiting_move.iter().any(|source| source.contains(path)) {
            return false;
        }
        self.removed_by_rules.iter().any(|removed| {
            let is_emptied_parent = path.contains(removed) && path.get(object).is_some_and(has_no_scalar);
            removed.contains(path) || is_emptied_parent
        })
    }

    fn is_only_a_default(&self, path: &FieldPath, object: &Value) -> bool {
        self.schemas_with_defaults.iter().any(|schema| equals_default(schema, path, object))
    }

    pub fn is_unset_default(&self, path: &FieldPath, object: &Value) -> bool {
        let entries = managed_fields::entries(object);
        let may_have_set_it = |entry: &Value| {
            managed_fields::ownership(entry, object, &self.source_schema, path) != Ownership::None
                && !is_left_out_by_client_side_apply(entry, path, object)
        };
        equals_default(&self.source_schema, path, object) && !entries.is_empty() && !entries.iter().any(may_have_set_it)
    }
}

fn equals_default(schema: &Schema, path: &FieldPath, object: &Value) -> bool {
    let Some(node) = schema.at(path) else { return false };
    let Some(mut default) = node.default.clone() else { return false };
    Defaults::of(node).apply(&mut default);
    path.get(object) == Some(&default)
}

/// A create credits the defaults to its field manager. For client-side apply, the last applied manifest tells them apart.
fn is_left_out_by_client_side_apply(entry: &Value, path: &FieldPath, object: &Value) -> bool {
    let manifest = || serde_json::from_str::<Value>(object::annotation(object, object::LAST_APPLIED)?).ok();
    entry["manager"] == "kubectl-client-side-apply" && manifest().is_some_and(|manifest| path.get(&manifest).is_none())
}

/// Whether a value is only maps and lists, with nothing in them.
pub fn has_no_scalar(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(has_no_scalar),
        Value::Array(items) => items.iter().all(has_no_scalar),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::json;
    use crate::simulate::prune::pruned_fields;

    fn schema(spec: Value) -> Arc<Schema> {
        Arc::new(Schema::from_json(&json!({"properties": {"spec": {"properties": spec}}})))
    }

    fn classify(policy: &LossPolicy, new_spec: Value, spec: Value) -> Pruning {
        let object = json!({"spec": spec});
        let [field] = &pruned_fields(&schema(new_spec), &object)[..] else { panic!("one field should be pruned") };
        policy.classify(field, &object)
    }

    fn path(text: &str) -> FieldPath {
        text.parse().unwrap()
    }

    #[test]
    fn a_null_is_data_only_in_a_nullable_field_that_goes_on_existing() {
        let nullable = LossPolicy::for_objects_of(&schema(json!({"b": {"nullable": true}})));
        assert_eq!(classify(&nullable, json!({"b": {}}), json!({"b": null})), Pruning::Lost);
        assert_eq!(classify(&nullable, json!({}), json!({"b": null})), Pruning::Empty);
        assert_eq!(classify(&LossPolicy::default(), json!({"b": {}}), json!({"b": null})), Pruning::Empty);
        assert_eq!(classify(&nullable, json!({}), json!({"b": false})), Pruning::Lost);
    }

    #[test]
    fn a_rule_excuses_its_field_and_a_parent_that_it_emptied() {
        let policy = LossPolicy::default().with_removed_by_rules([path("spec.a.b")]);
        assert_eq!(classify(&policy, json!({"a": {}}), json!({"a": {"b": 1}})), Pruning::RemovedByRule);
        assert_eq!(classify(&policy, json!({}), json!({"a": {}})), Pruning::RemovedByRule);
        assert_eq!(classify(&policy, json!({}), json!({"a": {"c": 1}})), Pruning::Lost);
        let not_yet_moved = policy.with_awaiting_move([path("spec.a.b")]);
        assert_eq!(classify(&not_yet_moved, json!({"a": {}}), json!({"a": {"b": 1}})), Pruning::Lost);
    }

    #[test]
    fn a_default_is_excused_together_with_the_defaults_below_it() {
        let bridge = schema(json!({"a": {"default": {}, "properties": {"b": {"default": 1}}}}));
        let policy = LossPolicy::default().with_defaults_of([&bridge]);
        assert_eq!(classify(&policy, json!({}), json!({"a": {"b": 1}})), Pruning::OnlyADefault);
        assert_eq!(classify(&policy, json!({}), json!({"a": {"b": 2}})), Pruning::Lost);
    }
}
