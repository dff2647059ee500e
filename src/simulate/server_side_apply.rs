//! Whether server-side apply can read an object (`typed.AsTyped` in structured-merge-diff).
//!
//! Before it merges, the server converts the manifest and the live object to typed values. That conversion has rules
//! of its own, apart from validation. Ratcheting does not apply to them, and `--force-conflicts` does not help.

use std::fmt;

use foldhash::HashSet;

use crate::crd::schema::LIST_TYPE;
use crate::crd::{Additional, FieldPath, KubeVersion, Schema, Trail, Type, Version, object};
use crate::json::Value;

/// From this release, a live object may hold duplicate list keys. A manifest never may.
const LIVE_DUPLICATES_SINCE: KubeVersion = KubeVersion(29);
/// Earlier servers derive the types from an OpenAPI v2 model, which cannot say all that a schema does.
const OPENAPI_V3_SINCE: KubeVersion = KubeVersion(27);
/// From this release, an item of a list of type `map` needs only one of its keys.
const PARTIAL_KEYS_SINCE: KubeVersion = KubeVersion(34);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ApplyErrorKind {
    /// Two items of a list of type `map` have the same keys, or two items of a `set` are equal.
    DuplicateItem,
    /// An item of a list of type `map` is not an object, or lacks its keys.
    ItemWithoutKeys,
    /// An item of a `set` is an object, a list or null. CRD validation allows such a set, and apply does not.
    SetItemNotScalar,
    UndeclaredField,
    WrongType,
    /// `managedFields` names a version that the CRD does not have.
    VersionRemoved,
}

impl ApplyErrorKind {
    pub fn is_about_list_items(self) -> bool {
        matches!(self, Self::DuplicateItem | Self::ItemWithoutKeys | Self::SetItemNotScalar)
    }

    /// Whether the error also keeps the server from reading the live object. Every manifest then fails, and any other
    /// write erases the object's `managedFields`.
    pub fn breaks_live_object(self, server: KubeVersion) -> bool {
        self != Self::DuplicateItem || server < LIVE_DUPLICATES_SINCE
    }
}

/// Completes a sentence whose subject is the field.
impl fmt::Display for ApplyErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DuplicateItem => "has two items with the same key or value, which its list type forbids",
            Self::ItemWithoutKeys => "is a list of type map, and has an item without its keys",
            Self::SetItemNotScalar => "is a list of type set, and server-side apply supports only sets of scalars",
            Self::UndeclaredField => "is not declared in the schema",
            Self::WrongType => "is not of the type that the schema declares",
            Self::VersionRemoved => "cannot be converted to a version that the CRD does not have",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ApplyError {
    /// The version whose schema has raised the error.
    pub version: String,
    /// Concrete. An error about the items of a list has the path of the list.
    pub path: FieldPath,
    pub kind: ApplyErrorKind,
}

/// Why a server-side apply of `manifest` fails before the merge. `legacy_preserve` is `spec.preserveUnknownFields`.
pub fn errors(version: &Version, manifest: &Value, legacy_preserve: bool, server: KubeVersion) -> Vec<ApplyError> {
    let mut walk = TypedWalk { version: &version.name, server, errors: Vec::new() };
    walk.value(&version.schema, manifest, Trail::Root, legacy_preserve);
    walk.errors
}

/// Whether the node is a `set` that can hold objects or lists. Without one, a valid and pruned object has no errors.
pub fn is_set_of_containers(schema: &Schema) -> bool {
    let can_hold_containers = |items: &Schema| matches!(items.kind, None | Some(Type::Object | Type::Array));
    schema.text(LIST_TYPE) == Some("set") && schema.items.as_deref().is_some_and(can_hold_containers)
}

struct TypedWalk<'a> {
    version: &'a str,
    server: KubeVersion,
    errors: Vec<ApplyError>,
}

impl TypedWalk<'_> {
    fn fail(&mut self, trail: Trail<'_>, kind: ApplyErrorKind) {
        self.errors.push(ApplyError { version: self.version.to_owned(), path: trail.to_path(), kind });
    }

    /// Unlike in pruning, `x-kubernetes-preserve-unknown-fields` holds for every node below the one that has it.
    fn value(&mut self, node: &Schema, value: &Value, trail: Trail<'_>, preserves_unknown: bool) {
        let preserves_unknown = preserves_unknown || node.preserve_unknown;
        let is_taken_for_object = self.server < OPENAPI_V3_SINCE && node.kind.is_none() && !node.properties.is_empty();
        let kind = if is_taken_for_object { Some(Type::Object) } else { node.kind };
        match (value, kind) {
            (Value::Object(_), None | Some(Type::Object)) => self.object(node, value, trail, preserves_unknown),
            (Value::Array(items), None | Some(Type::Array)) => self.list(node, items, trail, preserves_unknown),
            (Value::Null, _)
            | (_, None)
            | (Value::String(_), Some(Type::String))
            | (Value::Bool(_), Some(Type::Boolean))
            | (Value::Number(_), Some(Type::Integer | Type::Number)) => {}
            (Value::Number(_) | Value::Bool(_), Some(Type::String)) if accepts_any_scalar(node) => {}
            _ => self.fail(trail, ApplyErrorKind::WrongType),
        }
    }

    fn object(&mut self, node: &Schema, value: &Value, trail: Trail<'_>, preserves_unknown: bool) {
        let is_root = matches!(trail, Trail::Root);
        let accepts_other_keys = match node.additional {
            Additional::Absent => preserves_unknown || (node.properties.is_empty() && !node.embedded_resource),
            Additional::Allowed(allowed) => allowed || self.server < OPENAPI_V3_SINCE,
            Additional::Schema(_) => true,
        };
        for (key, child) in value.as_object().into_iter().flatten() {
            let here = Trail::Field(&trail, key);
            if (is_root || node.embedded_resource) && object::is_resource_field(key) {
                if !is_root && key == "metadata" {
                    self.embedded_metadata(child, here);
                }
            } else if let Some(child_node) = node.field(key) {
                self.value(child_node, child, here, preserves_unknown);
            } else if !accepts_other_keys {
                self.fail(here, ApplyErrorKind::UndeclaredField);
            }
        }
    }

    /// The server types this `metadata` as ObjectMeta, whatever the schema says.
    fn embedded_metadata(&mut self, metadata: &Value, trail: Trail<'_>) {
        if !metadata.is_object() && !metadata.is_null() {
            return self.fail(trail, ApplyErrorKind::WrongType);
        }
        let entries = |key: &str| metadata[key].as_array().into_iter().flatten();
        if has_duplicates(entries("finalizers")) {
            self.fail(Trail::Field(&trail, "finalizers"), ApplyErrorKind::DuplicateItem);
        }
        if has_duplicates(entries("ownerReferences").map(|owner| &owner["uid"])) {
            self.fail(Trail::Field(&trail, "ownerReferences"), ApplyErrorKind::DuplicateItem);
        }
    }

    fn list(&mut self, node: &Schema, items: &[Value], trail: Trail<'_>, preserves_unknown: bool) {
        let Some(item_node) = node.items.as_deref() else { return };
        let error = match node.text(LIST_TYPE) {
            Some("set") => set_error(items),
            Some("map") => self.map_error(node, item_node, items),
            _ => None,
        };
        if let Some(kind) = error {
            self.fail(trail, kind);
        }
        for (index, item) in items.iter().enumerate() {
            self.value(item_node, item, Trail::Index(&trail, index), preserves_unknown);
        }
    }

    fn map_error(&self, list: &Schema, item_node: &Schema, items: &[Value]) -> Option<ApplyErrorKind> {
        let mut identities = Vec::with_capacity(items.len());
        for item in items {
            let default = |key| item_node.properties.get(key)?.default.as_ref();
            let keys: Vec<_> = list.list_map_keys().map(|key| item.get(key).or_else(|| default(key))).collect();
            let has_keys = if self.server >= PARTIAL_KEYS_SINCE {
                keys.iter().any(Option::is_some)
            } else {
                keys.iter().all(Option::is_some)
            };
            if !item.is_object() || !has_keys {
                return Some(ApplyErrorKind::ItemWithoutKeys);
            }
            identities.push(keys);
        }
        (items.len() > 1 && has_duplicates(identities)).then_some(ApplyErrorKind::DuplicateItem)
    }
}

fn set_error(items: &[Value]) -> Option<ApplyErrorKind> {
    if items.iter().any(|item| item.is_object() || item.is_array() || item.is_null()) {
        return Some(ApplyErrorKind::SetItemNotScalar);
    }
    (items.len() > 1 && has_duplicates(items)).then_some(ApplyErrorKind::DuplicateItem)
}

fn has_duplicates<T: Eq + std::hash::Hash>(entries: impl IntoIterator<Item = T>) -> bool {
    let mut seen = HashSet::default();
    !entries.into_iter().all(|entry| seen.insert(entry))
}

/// A string with any format but `byte` is untyped to server-side apply.
fn accepts_any_scalar(string: &Schema) -> bool {
    string.text("format").is_some_and(|format| format != "byte")
}
