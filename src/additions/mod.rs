//! The additions that keep stored values in a CRD, as an annotation on the live CRD records them.
//!
//! The annotation belongs to no installer, so it outlasts a sync that removes the additions themselves. That is how
//! their loss is noticed, and how `post-render` puts them into a later release without a plan file.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::{Crd, FieldPath, Schema};
use crate::json::Value;

/// The annotation that holds an [`AdditionsRecord`] as JSON.
pub const ADDITIONS_ANNOTATION: &str = "crdplan.io/additions-v1";

/// A marker or a declaration that must outlive the run.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Addition {
    pub version: String,
    /// That version's position in `spec.versions`.
    pub version_index: usize,
    /// The schema node; empty for the root.
    pub path: FieldPath,
    pub kind: AdditionKind,
    /// The JSON Patch operations that make this addition to the target CRD, in its v1 form.
    pub patch: Vec<Value>,
    /// The undeclared fields in use under a marker. Empty if they are too many to list.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub fields: BTreeSet<String>,
}

impl Addition {
    pub fn kept_field(&self) -> KeptField {
        KeptField {
            version: self.version.clone(),
            path: self.path.clone(),
            kind: self.kind,
            fields: self.fields.clone(),
        }
    }
}

/// The CRD as its release has it, given the CRD that a plan leaves.
pub fn without(mut crd: Crd, additions: &[Addition]) -> Crd {
    for addition in additions {
        let Some(version) = crd.versions.iter_mut().find(|version| version.name == addition.version) else { continue };
        let schema = std::sync::Arc::make_mut(&mut version.schema);
        let holder = if addition.kind == AdditionKind::Declaration {
            addition.path.parent()
        } else {
            Some(addition.path.clone())
        };
        let Some(node) = holder.and_then(|path| schema.at_mut(&path)) else { continue };
        match addition.kind {
            AdditionKind::Marker => node.preserve_unknown = false,
            AdditionKind::Nullable => node.nullable = false,
            AdditionKind::Declaration => drop(addition.path.name().and_then(|name| node.properties.remove(name))),
        }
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

#[derive(Debug, Serialize, Deserialize)]
pub struct AdditionsRecord {
    /// The start of the digest of the versions that the additions were made to.
    pub target: String,
    /// By version, the fields that are kept although the plan's input could not show whether they are in use.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unseen: BTreeSet<(String, FieldPath)>,
    /// Empty in an annotation that crdplan 0.1 wrote.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub kept: Vec<KeptField>,
}

/// One addition, without its position in any particular manifest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct KeptField {
    pub version: String,
    /// The schema node that has the marker, is declared again, or is nullable.
    pub path: FieldPath,
    pub kind: AdditionKind,
    /// The undeclared fields in use under a marker. Empty if they are too many to list.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub fields: BTreeSet<String>,
}

impl AdditionsRecord {
    /// What `target` is for additions to this CRD.
    pub fn digest_of(crd: &Crd) -> String {
        crate::crd::digest(&crd.spec()["versions"])[..12].to_owned()
    }

    pub fn of(crd: &Crd) -> Option<Self> {
        serde_json::from_str(crd.annotation(ADDITIONS_ANNOTATION)?).ok()
    }

    /// The additions without which `crd` prunes the values that they kept.
    pub fn missing_from(&self, crd: &Crd) -> Vec<&KeptField> {
        self.kept.iter().filter(|kept| kept.is_missing_from(crd)).collect()
    }
}

impl KeptField {
    pub fn is_missing_from(&self, crd: &Crd) -> bool {
        !crd.legacy_preserve && crd.version(&self.version).is_some_and(|version| !self.is_kept_by(&version.schema))
    }

    /// Whether a version's schema keeps these values, with the addition or because it declares the fields itself.
    pub fn is_kept_by(&self, root: &Schema) -> bool {
        let mut node = root;
        for segment in &self.path.0 {
            match node.child(segment) {
                Some(child) => node = child,
                None => return node.preserve_unknown,
            }
        }
        match self.kind {
            AdditionKind::Declaration => true,
            AdditionKind::Nullable => node.nullable,
            AdditionKind::Marker => {
                let keeps_any_map_value = node.values().is_some_and(|values| values.preserve_unknown);
                let declares_the_fields =
                    !self.fields.is_empty() && self.fields.iter().all(|field| node.field(field).is_some());
                node.preserve_unknown || keeps_any_map_value || declares_the_fields
            }
        }
    }
}

impl fmt::Display for KeptField {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{Value, json};

    fn is_kept(kind: AdditionKind, path: &str, spec: Value) -> bool {
        let fields = BTreeSet::from(["weave".to_owned()]);
        let kept = KeptField { version: "v1".into(), path: path.parse().unwrap(), kind, fields };
        kept.is_kept_by(&Schema::from_json(&json!({"type": "object", "properties": {"spec": spec}})))
    }

    #[test]
    fn a_schema_that_declares_the_fields_needs_no_marker() {
        assert!(is_kept(AdditionKind::Marker, "spec", json!({"x-kubernetes-preserve-unknown-fields": true})));
        assert!(is_kept(AdditionKind::Marker, "spec", json!({"properties": {"weave": {"type": "string"}}})));
        assert!(!is_kept(AdditionKind::Marker, "spec", json!({"properties": {"width": {"type": "string"}}})));
    }

    #[test]
    fn a_marker_further_up_keeps_an_undeclared_field() {
        assert!(is_kept(AdditionKind::Declaration, "spec.a.b", json!({"x-kubernetes-preserve-unknown-fields": true})));
        assert!(!is_kept(AdditionKind::Declaration, "spec.a.b", json!({"type": "object"})));
        assert!(!is_kept(AdditionKind::Nullable, "spec.a", json!({"properties": {"a": {"type": "string"}}})));
    }
}
