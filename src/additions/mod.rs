//! What a plan adds to a release's CRD for good, so that values in use are not pruned.

pub mod guard;
mod record;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

pub use record::{ADDITIONS_ANNOTATION, AdditionsRecord, carry_over};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::schema::PRESERVE_UNKNOWN;
use crate::crd::{Additional, Crd, FieldPath, Schema};
use crate::json::{Value, json, json_pointer_escape};

/// A marker or a declaration that must outlive the run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Addition {
    pub version: String,
    /// That version's position in the target's `spec.versions`. Plans and reports always have it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub version_index: Option<usize>,
    /// The schema node that has the marker, is declared again, or is nullable; empty for the root.
    pub path: FieldPath,
    pub kind: AdditionKind,
    /// The JSON Patch operations that make this addition to the target, in its v1 form. Plans and reports always have them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub patch: Vec<Value>,
    /// The undeclared fields in use under a marker. Empty if they are too many to list.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub fields: BTreeSet<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum AdditionKind {
    /// `x-kubernetes-preserve-unknown-fields: true`.
    Marker,
    /// The old field, declared again.
    Declaration,
    /// `nullable: true`.
    Nullable,
}

impl Addition {
    pub fn new(version: &str, path: FieldPath, kind: AdditionKind) -> Self {
        Self { version: version.into(), version_index: None, path, kind, patch: Vec::new(), fields: BTreeSet::new() }
    }

    /// Makes the addition, and returns it with the patch that repeats it. None if the CRD does not need it, or lacks the
    /// node that it goes into. A declaration takes its shape from the first of `sources` that has the field.
    pub fn apply(&self, crd: &mut Crd, sources: &[&Schema]) -> Option<Self> {
        let index = crd.versions.iter().position(|version| version.name == self.version)?;
        if self.is_kept_by(&crd.versions[index].schema) {
            return None;
        }
        let holder = self.holder()?;
        let node = Arc::make_mut(&mut crd.versions[index].schema).at_mut(&holder)?;
        let (keys, value) = match self.kind {
            AdditionKind::Marker if is_untyped_map(node) => {
                node.additional = Additional::Schema(Box::new(any_map_value()));
                (vec!["additionalProperties"], any_map_value().to_json())
            }
            AdditionKind::Marker => {
                node.preserve_unknown = true;
                (vec![PRESERVE_UNKNOWN], true.into())
            }
            AdditionKind::Nullable => {
                node.nullable = true;
                (vec!["nullable"], true.into())
            }
            AdditionKind::Declaration => {
                let name = self.path.name()?;
                let shape =
                    sources.iter().find_map(|it| it.at(&self.path)).map_or_else(Schema::anything, Schema::shape);
                let json = shape.to_json();
                let is_first = node.properties.is_empty();
                node.properties.insert(name, shape);
                if is_first { (vec!["properties"], json!({name: json})) } else { (vec!["properties", name], json) }
            }
        };
        let below_root: String =
            holder.schema_keys().chain(keys).map(|key| format!("/{}", json_pointer_escape(key))).collect();
        let pointer = format!("/spec/versions/{index}/schema/openAPIV3Schema{below_root}");
        let patch = vec![json!({"op": "add", "path": pointer, "value": value})];
        Some(Self { version_index: Some(index), patch, ..self.clone() })
    }

    /// Undoes `apply`.
    fn remove(&self, crd: &mut Crd) -> Option<()> {
        let version = crd.versions.iter_mut().find(|version| version.name == self.version)?;
        let node = Arc::make_mut(&mut version.schema).at_mut(&self.holder()?)?;
        match self.kind {
            AdditionKind::Marker if node.values() == Some(&any_map_value()) => {
                node.additional = Additional::Allowed(true)
            }
            AdditionKind::Marker => node.preserve_unknown = false,
            AdditionKind::Nullable => node.nullable = false,
            AdditionKind::Declaration => drop(node.properties.remove(self.path.name()?)),
        }
        Some(())
    }

    /// The schema node that the addition changes.
    fn holder(&self) -> Option<FieldPath> {
        if self.kind == AdditionKind::Declaration { self.path.parent() } else { Some(self.path.clone()) }
    }

    pub fn is_missing_from(&self, crd: &Crd) -> bool {
        !crd.legacy_preserve && crd.version(&self.version).is_some_and(|version| !self.is_kept_by(&version.schema))
    }

    /// Whether a version's schema keeps these values, with the addition or because it declares the fields itself.
    pub fn is_kept_by(&self, root: &Schema) -> bool {
        let keeps_unknown_fields = |node: &Schema| node.preserve_unknown && !is_untyped_map(node);
        let mut node = root;
        for segment in &self.path.0 {
            match node.child(segment) {
                Some(child) => node = child,
                None => return keeps_unknown_fields(node),
            }
        }
        match self.kind {
            AdditionKind::Declaration => true,
            AdditionKind::Nullable => node.nullable,
            AdditionKind::Marker => {
                let keeps_any_map_value = node.values().is_some_and(|values| values.preserve_unknown);
                let declares_the_fields =
                    !self.fields.is_empty() && self.fields.iter().all(|field| node.field(field).is_some());
                keeps_unknown_fields(node) || keeps_any_map_value || declares_the_fields
            }
        }
    }
}

/// `additionalProperties: true` empties the objects below it, whatever marker stands beside it.
pub fn is_untyped_map(node: &Schema) -> bool {
    node.additional == Additional::Allowed(true) && node.properties.is_empty()
}

fn any_map_value() -> Schema {
    Schema { nullable: true, ..Schema::anything() }
}

impl fmt::Display for Addition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let addition = match self.kind {
            AdditionKind::Marker => "the preserve-unknown-fields marker on",
            AdditionKind::Declaration => "the declaration of",
            AdditionKind::Nullable => "nullable on",
        };
        let place = if self.path.is_root() { "the root".to_owned() } else { self.path.to_string() };
        write!(f, "{addition} {place} in {}", self.version)
    }
}

/// The CRD exactly as its release has it, given the CRD that a plan leaves. The record in its annotation stays.
pub fn without(mut crd: Crd, additions: &[Addition]) -> Crd {
    for addition in additions.iter().rev() {
        addition.remove(&mut crd);
    }
    crd
}

/// One CRD's additions, by version and path.
pub struct AdditionIndex<'a>(BTreeMap<(&'a str, FieldPath, AdditionKind), &'a Addition>);

impl<'a> AdditionIndex<'a> {
    pub fn new(additions: &'a [Addition]) -> Self {
        Self(additions.iter().map(|it| ((it.version.as_str(), it.path.clone(), it.kind), it)).collect())
    }

    /// The additions that preserve values at `path`: a marker on its parent, and any addition at or below it.
    pub fn that_preserve(&self, version: &'a str, path: &FieldPath) -> Vec<&'a Addition> {
        let on_parent = path.parent().and_then(|parent| self.0.get(&(version, parent, AdditionKind::Marker)));
        let from_path = self.0.range((version, path.clone(), AdditionKind::Marker)..).map(|(_, addition)| addition);
        let below = from_path.take_while(|it| it.version == version && it.path.0.starts_with(&path.0));
        on_parent.into_iter().chain(below).copied().collect()
    }
}
