//! `x-kubernetes-list-type`: duplicates (`listtype.ValidateListSetsAndMaps`), and finding an element by its keys.

use std::hash::{Hash, Hasher};

use foldhash::{HashMap, HashSet};

use super::field_error::{FieldError, Ratcheting};
use super::node::ListType;
use crate::crd::Trail;
use crate::json::Value;
use crate::simulate::ViolationKind;

/// Up to here, comparing every pair is quicker than hashing, and allocates nothing.
const SHORT_LIST: usize = 16;

/// An element that equals another if their keys do. Without keys, the whole element counts.
#[derive(Clone, Copy)]
struct Identity<'a> {
    item: &'a Value,
    keys: &'a [String],
}

impl PartialEq for Identity<'_> {
    fn eq(&self, other: &Self) -> bool {
        match self.keys {
            [] => self.item == other.item,
            keys => keys.iter().all(|key| self.item.get(key) == other.item.get(key)),
        }
    }
}

impl Eq for Identity<'_> {}

impl Hash for Identity<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match self.keys {
            [] => self.item.hash(state),
            keys => keys.iter().for_each(|key| self.item.get(key).hash(state)),
        }
    }
}

/// Finds the first element of a list that has the identity of another element.
pub struct Lookup<'a> {
    items: &'a [Value],
    keys: &'a [String],
    positions: Option<HashMap<Identity<'a>, usize>>,
}

impl<'a> Lookup<'a> {
    pub fn new(items: &'a [Value], keys: &'a [String]) -> Self {
        let numbered = items.iter().enumerate().rev().map(|(index, item)| (Identity { item, keys }, index));
        Self { items, keys, positions: (items.len() > SHORT_LIST).then(|| numbered.collect()) }
    }

    fn position(&self, item: &'a Value) -> Option<usize> {
        let wanted = Identity { item, keys: self.keys };
        match &self.positions {
            Some(positions) => positions.get(&wanted).copied(),
            None => self.items.iter().position(|item| Identity { item, keys: self.keys } == wanted),
        }
    }

    /// The element that an update pairs with `item`, all of whose keys must be present and scalar.
    pub fn partner(&self, item: &'a Value) -> Option<&'a Value> {
        let is_scalar = |key: &String| matches!(item[key], Value::Bool(_) | Value::Number(_) | Value::String(_));
        self.keys.iter().all(is_scalar).then(|| self.position(item)).flatten().map(|index| &self.items[index])
    }
}

pub fn check(list_type: &ListType, items: &[Value], trail: Trail<'_>, errors: &mut Vec<FieldError>) {
    let keys = match list_type {
        ListType::Atomic => return,
        ListType::Set => &[],
        ListType::Map(keys) => keys.as_slice(),
    };
    let mut fail = |index: usize, kind: ViolationKind, rule: String| {
        let error = FieldError::new(Trail::Index(&trail, index).to_path(), kind, rule, items.get(index));
        errors.push(FieldError { ratcheting: Ratcheting::IfOldObjectBreaksListTypes, ..error });
    };
    if let Some(index) = items.iter().position(|item| !keys.is_empty() && !item.is_object() && !item.is_null()) {
        return fail(index, ViolationKind::Other, "must be an object, in a list of type map".into());
    }
    let (lookup, mut reported) = (Lookup::new(items, keys), HashSet::default());
    for (index, item) in items.iter().enumerate().skip(1) {
        let Some(first) = lookup.position(item).filter(|first| *first < index) else { continue };
        if reported.insert(first) {
            let what = if keys.is_empty() { "value".into() } else { keys.join(" and ") };
            fail(index, ViolationKind::Duplicate, format!("must not repeat the {what} of an earlier item"));
        }
    }
}
