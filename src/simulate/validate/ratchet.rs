//! Ratcheting: an update may keep an invalid value that it does not change (`common.CorrelatedObject`).

use foldhash::HashMap;

use super::lists::Lookup;
use super::node::{ListType, SchemaNode};
use crate::crd::Segment;
use crate::json::Value;

/// A new value and the old one that the server pairs it with.
#[derive(Clone, Copy)]
struct Pair<'a> {
    node: &'a SchemaNode,
    old: &'a Value,
    new: &'a Value,
}

/// Compares the old and new values of one update. Results are cached, since a long list can have an error in each item.
pub struct Ratchet<'a> {
    root: Pair<'a>,
    lookups: HashMap<*const Value, Lookup<'a>>,
    unchanged: HashMap<*const Value, bool>,
}

impl<'a> Ratchet<'a> {
    pub fn new(node: &'a SchemaNode, old: &'a Value, new: &'a Value) -> Self {
        Self { root: Pair { node, old, new }, lookups: HashMap::default(), unchanged: HashMap::default() }
    }

    /// Whether the value at `path`, or else its nearest ancestor that has an old partner, equals that partner.
    pub fn is_unchanged(&mut self, path: &[Segment]) -> bool {
        let (mut pair, mut depth) = (self.root, 0);
        while let Some(child) = path.get(depth).and_then(|segment| self.child(pair, segment)) {
            (pair, depth) = (child, depth + 1);
        }
        // On a server, `metadata` always has keys without a schema, even where a manifest shows none.
        if depth == 0 || matches!(&path[..depth], [Segment::Field(name)] if name == "metadata") {
            return false;
        }
        let key = std::ptr::from_ref(pair.new);
        let unchanged = self.unchanged.get(&key).copied().unwrap_or_else(|| self.is_equal(pair));
        self.unchanged.insert(key, unchanged);
        unchanged
    }

    fn child(&mut self, pair: Pair<'a>, segment: &Segment) -> Option<Pair<'a>> {
        match segment {
            Segment::Field(name) => field(pair, name),
            Segment::Index(index) => self.item(pair, pair.new.as_array()?.get(*index)?),
            Segment::EachItem | Segment::EachValue => None,
        }
    }

    fn item(&mut self, list: Pair<'a>, new: &'a Value) -> Option<Pair<'a>> {
        let (ListType::Map(keys), Value::Array(old)) = (&list.node.list_type, list.old) else { return None };
        let lookup = self.lookups.entry(list.old).or_insert_with(|| Lookup::new(old, keys));
        Some(Pair { node: list.node.items.as_deref()?, old: lookup.partner(new)?, new })
    }

    /// A child that cannot be paired, such as a key without a schema, makes a value differ even from itself.
    fn is_equal(&mut self, pair: Pair<'a>) -> bool {
        match (pair.old, pair.new) {
            (Value::Object(old), Value::Object(new)) => {
                old.len() == new.len() && new.keys().all(|key| field(pair, key).is_some_and(|p| self.is_equal(p)))
            }
            (Value::Array(old), Value::Array(new)) if matches!(pair.node.list_type, ListType::Map(_)) => {
                old.len() == new.len() && new.iter().all(|item| self.item(pair, item).is_some_and(|p| self.is_equal(p)))
            }
            (old, new) => std::ptr::eq(old, new) || old == new,
        }
    }
}

fn field<'a>(object: Pair<'a>, name: &str) -> Option<Pair<'a>> {
    Some(Pair { node: object.node.field(name)?, old: object.old.get(name)?, new: object.new.get(name)? })
}
