//! What has to be added to a CRD so that it does not prune the values in use: markers, or old fields declared again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::merge::shape_of;
use crate::additions::{ADDITIONS_ANNOTATION, Addition, AdditionKind, AdditionsRecord};
use crate::crd::schema::PRESERVE_UNKNOWN;
use crate::crd::{Additional, Crd, FieldPath, Schema};
use crate::json::{Value, json, json_pointer_escape};
use crate::simulate::prune::{PruneCause, PrunedField};

/// More keys than this under one node are a user's map, which only a marker can preserve.
const MAX_DECLARED_KEYS: usize = 200;

#[derive(Clone, Default)]
pub struct FieldsToPreserve {
    /// By version and schema node, the undeclared keys in use there.
    keys: BTreeMap<(String, FieldPath), BTreeSet<String>>,
    nulls: BTreeSet<(String, FieldPath)>,
    /// The fields that are preserved although the input cannot show whether they are in use.
    unseen: BTreeSet<(String, FieldPath)>,
    /// The nodes at which a marker would freeze an object.
    declared: BTreeSet<FieldPath>,
}

impl FieldsToPreserve {
    pub fn add(&mut self, version: &str, schema: &Schema, field: &PrunedField) {
        match field.cause {
            PruneCause::Undeclared => {
                let node = schema.generalise(&field.path.parent().unwrap_or_default());
                self.add_keys(version, node, field.path.name().map(str::to_owned));
            }
            PruneCause::Null => self.add_null(version, &schema.generalise(&field.path)),
            // No schema can preserve what ObjectMeta does not have.
            PruneCause::ObjectMeta => {}
        }
    }

    fn add_keys(&mut self, version: &str, node: FieldPath, new: impl IntoIterator<Item = String>) {
        let keys = self.keys.entry((version.to_owned(), node)).or_default();
        keys.extend(new);
        while keys.len() > MAX_DECLARED_KEYS {
            keys.pop_last();
        }
    }

    /// Preserves a field that may be in use.
    pub fn add_unseen(&mut self, version: &str, path: &FieldPath) {
        self.unseen.insert((version.to_owned(), path.clone()));
        self.add_field(version, path);
    }

    /// `path` is a path in the version's schema, with wildcards for list elements and map values.
    pub fn add_field(&mut self, version: &str, path: &FieldPath) {
        self.add_keys(version, path.parent().unwrap_or_default(), path.name().map(str::to_owned));
    }

    pub fn add_null(&mut self, version: &str, path: &FieldPath) {
        self.nulls.insert((version.to_owned(), path.clone()));
    }

    /// Adds the fields that an earlier plan for the same target recorded in the CRD's annotation, because its input
    /// could not show whether they were in use.
    pub fn add_recorded_unseen(&mut self, installed: &Crd, target: &Crd) {
        let Some(record) = AdditionsRecord::of(installed) else { return };
        if record.target == AdditionsRecord::digest_of(target) {
            for (version, path) in &record.unseen {
                self.add_unseen(version, path);
            }
        }
    }

    /// Adds all that an earlier plan for the same target preserved, except the fields that `is_removed` by a rule.
    pub fn add_recorded(&mut self, installed: &Crd, target: &Crd, is_removed: impl Fn(&FieldPath) -> bool) {
        let Some(record) =
            AdditionsRecord::of(installed).filter(|record| record.target == AdditionsRecord::digest_of(target))
        else {
            return;
        };
        for kept in record.kept.into_iter().filter(|kept| !is_removed(&kept.path)) {
            match kept.kind {
                AdditionKind::Marker => {
                    for field in kept.fields.into_iter().filter(|field| !is_removed(&kept.path.field(field))) {
                        self.add_keys(&kept.version, kept.path.clone(), [field]);
                    }
                }
                AdditionKind::Declaration => {
                    let node = kept.path.parent().unwrap_or_default();
                    self.add_keys(&kept.version, node.clone(), kept.path.name().map(str::to_owned));
                    self.declared.insert(node);
                }
                AdditionKind::Nullable => {
                    self.nulls.insert((kept.version, kept.path));
                }
            }
        }
    }

    pub fn merge(&mut self, other: Self) {
        for ((version, node), keys) in other.keys {
            self.add_keys(&version, node, keys);
        }
        self.nulls.extend(other.nulls);
    }

    /// Declares the fields at these nodes instead of marking the nodes.
    pub fn declare_at(&mut self, nodes: BTreeSet<FieldPath>) {
        self.declared.extend(nodes);
    }

    /// The target with its additions. Declarations take their shape from the first of `sources` that has the field.
    pub fn apply(&self, target: &Crd, sources: &[&Schema]) -> (Crd, Vec<Addition>) {
        let mut result = target.clone();
        let mut additions = Vec::new();
        for (version_index, version) in result.versions.iter_mut().enumerate() {
            let mut editor =
                Editor { version: &version.name, version_index, root: &mut version.schema, additions: &mut additions };
            for ((_, node), keys) in self.keys.iter().filter(|((name, _), _)| *name == version.name) {
                let can_declare = !keys.is_empty() && editor.root.at(node).is_some();
                if can_declare && self.declared.contains(node) {
                    for key in keys {
                        editor.declare(node, key, sources);
                    }
                } else {
                    editor.mark(node);
                }
            }
            for (_, path) in self.nulls.iter().filter(|(name, _)| *name == version.name) {
                editor.allow_null(path);
            }
        }
        if !additions.is_empty() {
            for addition in &mut additions {
                addition.fields = self.fields_under(addition);
            }
            // In an audit, and when hidden values are uncovered, the target is the installed CRD with its own additions.
            let mut record = AdditionsRecord::of(target).unwrap_or_else(|| AdditionsRecord {
                target: AdditionsRecord::digest_of(target),
                unseen: BTreeSet::new(),
                kept: Vec::new(),
            });
            record.kept.retain(|kept| !kept.is_missing_from(target));
            record.kept.extend(additions.iter().map(Addition::kept_field));
            record.unseen.extend(self.unseen.iter().cloned());
            let annotations = result.metadata.get_or_insert_with("annotations", Value::default);
            annotations[ADDITIONS_ANNOTATION] = json!(record).to_string().into();
        }
        (result, additions)
    }

    fn fields_under(&self, addition: &Addition) -> BTreeSet<String> {
        let keys = self.keys.get(&(addition.version.clone(), addition.path.clone()));
        match keys {
            Some(keys) if addition.kind == AdditionKind::Marker && keys.len() < MAX_DECLARED_KEYS => keys.clone(),
            _ => BTreeSet::new(),
        }
    }
}

/// Edits one version's schema, and notes each edit with the JSON Patch that repeats it.
struct Editor<'a> {
    version: &'a str,
    version_index: usize,
    root: &'a mut Arc<Schema>,
    additions: &'a mut Vec<Addition>,
}

impl Editor<'_> {
    fn node(&mut self, path: &FieldPath) -> Option<&mut Schema> {
        Arc::make_mut(self.root).at_mut(path)
    }

    /// Notes that `value` was added under `keys`, which start at the root of the schema.
    fn note<'k>(&mut self, path: &FieldPath, kind: AdditionKind, keys: impl Iterator<Item = &'k str>, value: Value) {
        let version_index = self.version_index;
        let mut pointer = format!("/spec/versions/{version_index}/schema/openAPIV3Schema");
        for key in keys {
            pointer += &format!("/{}", json_pointer_escape(key));
        }
        let patch = vec![json!({"op": "add", "path": pointer, "value": value})];
        self.additions.push(Addition {
            version: self.version.to_owned(),
            version_index,
            path: path.clone(),
            kind,
            fields: BTreeSet::new(),
            patch,
        });
    }

    fn mark(&mut self, wanted: &FieldPath) {
        let mut path = wanted.clone();
        while self.root.at(&path).is_none() {
            path.0.pop();
        }
        let Some(node) = self.node(&path) else { return };
        if path == *wanted {
            if !node.preserve_unknown {
                node.preserve_unknown = true;
                self.note(&path, AdditionKind::Marker, path.schema_keys().chain([PRESERVE_UNKNOWN]), true.into());
            }
        } else if node.additional == Additional::Allowed(true) && node.properties.is_empty() {
            // `additionalProperties: true` empties the objects below it whatever marker stands beside it.
            let values = Schema { nullable: true, ..Schema::anything() };
            let json = values.to_json();
            node.additional = Additional::Schema(Box::new(values));
            self.note(&path, AdditionKind::Marker, path.schema_keys().chain(["additionalProperties"]), json);
        }
    }

    fn declare(&mut self, parent: &FieldPath, key: &str, sources: &[&Schema]) {
        let path = parent.field(key);
        let shape = sources.iter().find_map(|source| source.at(&path)).map_or_else(Schema::anything, shape_of);
        let json = shape.to_json();
        let Some(node) = self.node(parent) else { return };
        let had_properties = !node.properties.is_empty();
        node.properties.insert(key, shape);
        if had_properties {
            self.note(&path, AdditionKind::Declaration, path.schema_keys(), json);
        } else {
            self.note(&path, AdditionKind::Declaration, parent.schema_keys().chain(["properties"]), json!({key: json}));
        }
    }

    fn allow_null(&mut self, path: &FieldPath) {
        let Some(node) = self.node(path) else { return };
        node.nullable = true;
        self.note(path, AdditionKind::Nullable, path.schema_keys().chain(["nullable"]), true.into());
    }
}
