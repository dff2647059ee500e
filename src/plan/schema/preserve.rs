//! What has to be added to a CRD so that it keeps the values in use: markers, or old fields declared again.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::crd::schema::PRESERVE_UNKNOWN;
use crate::crd::{Additional, Crd, FieldPath, Schema, Segment, digest};
use crate::json::{Value, json};
use crate::plan::model::file::{Addition, AdditionKind};
use crate::plan::schema::merge::shape_of;
use crate::simulate::prune::{PruneCause, PrunedField};

/// Marks a CRD that has additions, and remembers those that no object can show the need for.
pub const ADDITIONS_ANNOTATION: &str = "crdplan.io/additions-v1";
/// More keys than this under one node are a user's map, which only a marker can keep.
const MAX_DECLARED_KEYS: usize = 200;

#[derive(Serialize, Deserialize)]
struct Remembered {
    /// The start of the digest of the spec that the additions were made to.
    target: String,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    unseen: BTreeSet<(String, FieldPath)>,
}

#[derive(Clone, Default)]
pub struct FieldsToPreserve {
    /// By version and schema node, the undeclared keys in use there.
    keys: BTreeMap<(String, FieldPath), BTreeSet<String>>,
    nulls: BTreeSet<(String, FieldPath)>,
    unseen: BTreeSet<(String, FieldPath)>,
    /// The nodes at which a marker would freeze an object.
    declared: BTreeSet<FieldPath>,
}

impl FieldsToPreserve {
    pub fn add(&mut self, version: &str, schema: &Schema, pruned: &PrunedField) {
        match pruned.cause {
            PruneCause::Undeclared => {
                self.add_key(version, schema.generalise(&pruned.path.parent().unwrap_or_default()), pruned.path.name())
            }
            PruneCause::Null => drop(self.nulls.insert((version.to_owned(), schema.generalise(&pruned.path)))),
            PruneCause::ObjectMeta => {}
        }
    }

    fn add_key(&mut self, version: &str, node: FieldPath, key: Option<&str>) {
        let keys = self.keys.entry((version.to_owned(), node)).or_default();
        keys.extend(key.map(str::to_owned));
        if keys.len() > MAX_DECLARED_KEYS {
            keys.pop_last();
        }
    }

    /// Keeps a field that may be in use.
    pub fn add_unseen(&mut self, version: &str, path: &FieldPath) {
        self.unseen.insert((version.to_owned(), path.clone()));
        self.add_key(version, path.parent().unwrap_or_default(), path.name());
    }

    /// Goes on keeping what an earlier plan for the same target kept unseen.
    pub fn recall(&mut self, installed: &Crd, target: &Crd) {
        let remembered =
            installed.annotation(ADDITIONS_ANNOTATION).and_then(|text| serde_json::from_str::<Remembered>(text).ok());
        for (version, path) in remembered
            .iter()
            .filter(|earlier| earlier.target == short_digest(target))
            .flat_map(|earlier| &earlier.unseen)
        {
            self.add_unseen(version, path);
        }
    }

    pub fn merge(&mut self, other: Self) {
        for ((version, node), keys) in other.keys {
            self.add_key(&version, node.clone(), None);
            keys.iter().for_each(|key| self.add_key(&version, node.clone(), Some(key)));
        }
        self.nulls.extend(other.nulls);
    }

    /// Declares the fields at these nodes instead of marking them. Says whether that changes anything.
    pub fn declare_at(&mut self, nodes: BTreeSet<FieldPath>) -> bool {
        let before = self.declared.len();
        self.declared.extend(nodes);
        self.declared.len() > before
    }

    /// The target with its additions. Declarations take their shape from the first of `sources` that has the field.
    pub fn apply(&self, target: &Crd, sources: &[&Schema]) -> (Crd, Vec<Addition>) {
        let (mut result, mut additions) = (target.clone(), Vec::new());
        for (version_index, version) in result.versions.iter_mut().enumerate() {
            let mut edit = Editor { root: &mut version.schema, edits: Vec::new() };
            for ((_, node), keys) in self.keys.iter().filter(|((name, _), _)| *name == version.name) {
                if self.declared.contains(node) && !keys.is_empty() && edit.root.at(node).is_some() {
                    keys.iter().for_each(|key| edit.declare(node, key, sources));
                } else {
                    edit.mark(node);
                }
            }
            self.nulls.iter().filter(|(name, _)| *name == version.name).for_each(|(_, path)| edit.allow_null(path));
            additions.extend(edit.edits.into_iter().map(|(path, kind, pointer, value)| {
                let pointer = format!("/spec/versions/{version_index}/schema/openAPIV3Schema{pointer}");
                Addition {
                    version: version.name.clone(),
                    version_index,
                    path,
                    kind,
                    patch: vec![json!({"op": "add", "path": pointer, "value": value})],
                }
            }));
        }
        if !additions.is_empty() {
            let remembered =
                json!(Remembered { target: short_digest(target), unseen: self.unseen.clone() }).to_string();
            result.metadata.get_or_insert_with("annotations", Value::default)[ADDITIONS_ANNOTATION] = remembered.into();
        }
        (result, additions)
    }
}

fn short_digest(crd: &Crd) -> String {
    digest(&crd.spec()["versions"])[..12].to_owned()
}

/// Edits a schema, and notes each edit with the JSON pointer and value that repeat it.
struct Editor<'a> {
    root: &'a mut Arc<Schema>,
    edits: Vec<(FieldPath, AdditionKind, String, Value)>,
}

impl Editor<'_> {
    fn edit(
        &mut self,
        at: &FieldPath,
        shown_at: FieldPath,
        kind: AdditionKind,
        change: impl FnOnce(&mut Schema) -> Option<(String, Value)>,
    ) {
        if let Some((keyword, value)) = Arc::make_mut(self.root).at_mut(at).and_then(change) {
            let pointer = |segment: &Segment| match segment {
                Segment::Field(name) => format!("/properties/{}", escaped(name)),
                Segment::EachValue => "/additionalProperties".to_owned(),
                Segment::EachItem | Segment::Index(_) => "/items".to_owned(),
            };
            self.edits.push((
                shown_at,
                kind,
                format!("{}/{keyword}", at.0.iter().map(pointer).collect::<String>()),
                value,
            ));
        }
    }

    fn mark(&mut self, path: &FieldPath) {
        let mut node = path.clone();
        while self.root.at(&node).is_none() {
            node.0.pop();
        }
        // `additionalProperties: true` empties the objects below it whatever marker stands beside it.
        let below_open_map = node != *path;
        self.edit(&node, node.clone(), AdditionKind::Marker, |schema| match schema.additional {
            Additional::Allowed(true) if below_open_map && schema.properties.is_empty() => {
                let values = Schema { nullable: true, ..Schema::anything() };
                let json = values.to_json();
                schema.additional = Additional::Schema(Box::new(values));
                Some(("additionalProperties".into(), json))
            }
            _ if below_open_map || schema.preserve_unknown => None,
            _ => {
                schema.preserve_unknown = true;
                Some((PRESERVE_UNKNOWN.into(), true.into()))
            }
        });
    }

    fn declare(&mut self, node: &FieldPath, key: &str, sources: &[&Schema]) {
        let path = node.field(key);
        let shape = sources.iter().find_map(|source| source.at(&path)).map_or_else(Schema::anything, shape_of);
        self.edit(node, path, AdditionKind::Declaration, |schema| {
            let json = shape.to_json();
            schema.properties.insert(key, shape);
            Some(if schema.properties.len() == 1 {
                ("properties".into(), json!({key: json}))
            } else {
                (format!("properties/{}", escaped(key)), json)
            })
        });
    }

    fn allow_null(&mut self, path: &FieldPath) {
        self.edit(path, path.clone(), AdditionKind::Nullable, |schema| {
            schema.nullable = true;
            Some(("nullable".into(), true.into()))
        });
    }
}

fn escaped(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
