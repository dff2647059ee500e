//! `metadata.managedFields`, and the `fieldsV1` format in which an entry lists the fields of its field manager.
//!
//! `fieldsV1` is a tree. The key `f:NAME` leads to a field, `k:{...}` to the element of a list with those key fields,
//! and `v:VALUE` to an element of a set. A node is owned if it is empty or has the key `.`. An atomic list or map is
//! an empty node.

use std::collections::BTreeSet;

use crate::crd::schema::{LIST_TYPE, MAP_TYPE};
use crate::crd::{FieldPath, Schema, Segment};
use crate::json::{Map, Value, json};

pub fn entries(object: &Value) -> &[Value] {
    object["metadata"]["managedFields"].as_array().map_or(&[], Vec::as_slice)
}

/// The key that leads to a field in a `fieldsV1` tree.
pub fn field_key(name: &str) -> String {
    format!("f:{name}")
}

/// One node of an entry's `fieldsV1`.
#[derive(Clone, Copy)]
pub struct Fields<'a>(&'a Map);

impl<'a> Fields<'a> {
    /// The root of an entry's tree.
    pub fn of(entry: &'a Value) -> Option<Self> {
        entry["fieldsV1"].as_object().map(Self)
    }

    pub fn field(self, name: &str) -> Option<Self> {
        self.0.get(&field_key(name))?.as_object().map(Self)
    }

    /// The list elements below this node, each with its key fields, or with its value if the list is a set.
    pub fn elements(self) -> impl Iterator<Item = (Value, Self)> {
        self.0.iter().filter_map(|(key, below)| {
            let identity = key.strip_prefix("k:").or(key.strip_prefix("v:"))?;
            Some((serde_json::from_str(identity).ok()?, Self(below.as_object()?)))
        })
    }

    /// Whether the value here is owned as one piece.
    pub fn is_leaf(self) -> bool {
        self.0.is_empty()
    }

    fn collect_members(self, path: &mut Vec<String>, members: &mut FieldSet) {
        if !path.is_empty() && (self.is_leaf() || self.0.contains_key(".")) {
            members.insert(path.clone());
        }
        for (key, below) in self.0.iter().filter(|(key, _)| *key != ".") {
            path.push(key.to_string());
            if let Some(below) = below.as_object() {
                Self(below).collect_members(path, members);
            }
            path.pop();
        }
    }
}

/// Whether an entry lists the field at this chain of names, or something below it.
pub fn lists_field(entry: &Value, names: &[&str]) -> bool {
    Fields::of(entry).and_then(|root| names.iter().try_fold(root, |node, name| node.field(name))).is_some()
}

/// What an entry says about one value of its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ownership {
    None,
    /// The entry owns an atomic list or map above the value, and so does not tell whether its manager set the value.
    OfAtomicAncestor,
    /// The entry lists the value, or something below it.
    Listed,
}

/// `path` is concrete, and `schema` is that of the whole object.
pub fn ownership(entry: &Value, object: &Value, schema: &Schema, path: &FieldPath) -> Ownership {
    let Some(mut fields) = Fields::of(entry) else { return Ownership::None };
    let (mut value, mut node) = (object, Some(schema));
    for segment in &path.0 {
        let is_atomic = match segment {
            Segment::Field(_) => node.is_some_and(|node| node.text(MAP_TYPE) == Some("atomic")),
            _ => node.is_none_or(|node| node.text(LIST_TYPE) != Some("map")),
        };
        if is_atomic {
            return Ownership::OfAtomicAncestor;
        }
        let below = match segment {
            Segment::Field(name) => {
                value = &value[name.as_str()];
                fields.field(name)
            }
            Segment::Index(index) => {
                value = &value[*index];
                let has_keys =
                    |keys: &Value| keys.as_object().into_iter().flatten().all(|(key, own)| value[key.as_str()] == *own);
                fields.elements().find(|(keys, _)| has_keys(keys)).map(|(_, below)| below)
            }
            Segment::EachItem | Segment::EachValue => None,
        };
        let Some(below) = below else { return Ownership::None };
        fields = below;
        node = node.and_then(|node| node.child(segment));
    }
    Ownership::Listed
}

/// The owned nodes of a `fieldsV1` tree, each as its keys from the root.
pub type FieldSet = BTreeSet<Vec<String>>;

pub fn field_set(entry: &Value) -> FieldSet {
    let mut members = FieldSet::new();
    if let Some(root) = Fields::of(entry) {
        root.collect_members(&mut Vec::new(), &mut members);
    }
    members
}

/// Makes an entry own exactly these fields.
pub fn set_fields(entry: &mut Value, fields: &FieldSet) {
    let mut tree = json!({});
    // In reverse order children come before their parent, which then knows that it needs the key `.`.
    for path in fields.iter().rev() {
        let node = path.iter().fold(&mut tree, |node, key| &mut node[key]);
        if node.is_null() {
            *node = json!({});
        } else {
            node["."] = json!({});
        }
    }
    entry["fieldsV1"] = tree;
}

pub fn add_fields(entry: &mut Value, mut fields: FieldSet) {
    fields.extend(field_set(entry));
    set_fields(entry, &fields);
}

/// Whether the server treats two entries as those of one field manager.
pub fn is_same_manager(a: &Value, b: &Value) -> bool {
    ["manager", "operation", "subresource", "apiVersion"].iter().all(|key| a[key] == b[key])
}

/// Whether the server tracks this object's field managers, and none of them owns the value at a concrete path.
pub fn is_unmanaged(object: &Value, schema: &Schema, path: &FieldPath) -> bool {
    let may_own = |entry: &Value| {
        // An entry of another version can name the field differently.
        entry["apiVersion"] != object["apiVersion"] || ownership(entry, object, schema, path) != Ownership::None
    };
    !entries(object).is_empty() && !entries(object).iter().any(may_own)
}
