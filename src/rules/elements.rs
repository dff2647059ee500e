//! Recognises the elements of a list in another revision of the same object.
//!
//! A list with `x-kubernetes-list-map-keys` names its elements. In any other list an element is recognised by the
//! fields that neither a rule nor a typed client changes. A value that goes into the wrong element is worse than one that
//! is left out, so a doubtful match is no match.

use std::collections::{HashMap, HashSet};

use serde::{Deserialize, Serialize};

use crate::crd::{FieldPath, Schema, Segment, digest};
use crate::json::{Map, Value};

/// By convention, `name` identifies an element of a list that declares no keys, as far as these other fields agree: the
/// User `ann` is not the Group `ann`.
const CONVENTIONAL_KEYS: [&str; 6] = ["name", "namespace", "kind", "group", "apiGroup", "type"];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum ElementId {
    /// A map key, or a hash of a list element's keys. If no element has it, the element was removed.
    #[serde(rename = "k")]
    Key(String),
    /// A hash of a list element's stable fields, and its place among the elements that share them. If no element has
    /// it, the element was removed or edited.
    #[serde(rename = "c")]
    Content(String),
}

pub fn short_hash(value: &Value) -> String {
    digest(value)[..10].to_owned()
}

pub struct Elements<'a> {
    /// The schema of the whole object.
    pub schema: &'a Schema,
    /// Whether a field may change without its element becoming another one.
    pub is_unstable: &'a dyn Fn(&FieldPath) -> bool,
}

/// For each element of a later list, the position of the same element in an earlier one.
pub struct Pairing {
    pub earlier_of: Vec<Option<usize>>,
    /// The earlier elements that have no partner, but may be among the later ones in an edited form.
    pub uncertain: Vec<usize>,
}

impl Elements<'_> {
    /// `list` is the path of `items` in the object.
    pub fn identify(&self, list: &FieldPath, items: &[Value]) -> Vec<ElementId> {
        if let Some(keys) = self.keys(list, items) {
            return keys.into_iter().map(ElementId::Key).collect();
        }
        let element = list.join(Segment::EachItem);
        let hashes: Vec<_> = items.iter().map(|item| short_hash(&self.stable_part(&element, item))).collect();
        let groups = positions_by_value(&hashes);
        let mut ids = vec![ElementId::Content(String::new()); items.len()];
        for (hash, positions) in groups {
            for (nth, &position) in positions.iter().enumerate() {
                ids[position] = ElementId::Content(format!("{hash}:{nth}/{}", positions.len()));
            }
        }
        ids
    }

    /// Pairs only elements that are certainly the same: by their keys, by their whole content, or by a name or stable
    /// fields that no other element shares.
    pub fn pair(&self, list: &FieldPath, earlier: &[Value], later: &[Value]) -> Pairing {
        if let (Some(earlier_keys), Some(later_keys)) = (self.keys(list, earlier), self.keys(list, later)) {
            let positions = positions_by_value(&earlier_keys);
            let earlier_of = later_keys.iter().map(|key| positions.get(key).map(|found| found[0])).collect();
            return Pairing { earlier_of, uncertain: Vec::new() };
        }
        let element = list.join(Segment::EachItem);
        let stable_parts = |items: &[Value]| items.iter().map(|item| self.stable_part(&element, item)).collect();
        let parts: [Vec<_>; 2] = [earlier, later].map(stable_parts);
        let name_of = |part: &Value| match part["name"] {
            Value::String(_) => CONVENTIONAL_KEYS.iter().map(|key| part[*key].clone()).collect(),
            _ => Value::Null,
        };
        let names: [Vec<_>; 2] = parts.each_ref().map(|parts| parts.iter().map(name_of).collect());

        let mut earlier_of = vec![None; later.len()];
        // If one of several equal elements has gone, nothing shows which.
        for (_, partners, positions) in equally_often(earlier, later) {
            for (position, partner) in positions.into_iter().zip(partners) {
                earlier_of[position] = Some(partner);
            }
        }
        for [earlier, later] in [&parts, &names] {
            for (identity, partners, positions) in equally_often(earlier, later) {
                if partners.len() == 1 && !identity.is_null() {
                    earlier_of[positions[0]] = Some(partners[0]);
                }
            }
        }
        let paired: HashSet<_> = earlier_of.iter().flatten().copied().collect();
        let mut uncertain = Vec::new();
        if earlier_of.contains(&None) {
            uncertain.extend((0..earlier.len()).filter(|position| !paired.contains(position)));
        }
        Pairing { earlier_of, uncertain }
    }

    /// None unless the schema declares keys, they are stable, and they tell these elements apart.
    fn keys(&self, list: &FieldPath, items: &[Value]) -> Option<Vec<String>> {
        let names: Vec<_> = self.schema.at(list)?.list_map_keys().collect();
        let element = list.join(Segment::EachItem);
        if names.is_empty() || names.iter().any(|name| (self.is_unstable)(&element.field(name))) {
            return None;
        }
        let key_of = |item: &Value| short_hash(&names.iter().map(|name| item[*name].clone()).collect());
        let keys: Vec<_> = items.iter().map(key_of).collect();
        let are_unique = keys.iter().collect::<HashSet<_>>().len() == keys.len();
        are_unique.then_some(keys)
    }

    /// The value without its unstable fields, and null if nothing else is in it.
    fn stable_part(&self, path: &FieldPath, value: &Value) -> Value {
        if (self.is_unstable)(path) {
            return Value::Null;
        }
        match value {
            Value::Object(fields) => {
                let parts = fields.iter().map(|(key, child)| (key.clone(), self.stable_part(&path.field(key), child)));
                let kept: Map = parts.filter(|(_, part)| !part.is_null()).collect();
                if kept.is_empty() { Value::Null } else { kept.into() }
            }
            Value::Array(items) => {
                let element = path.join(Segment::EachItem);
                items.iter().map(|item| self.stable_part(&element, item)).collect()
            }
            scalar => scalar.clone(),
        }
    }
}

/// Each value that both lists have the same number of times, with its positions in them.
fn equally_often<'a>(
    earlier: &'a [Value],
    later: &'a [Value],
) -> impl Iterator<Item = (&'a Value, Vec<usize>, Vec<usize>)> {
    let mut in_earlier = positions_by_value(earlier);
    positions_by_value(later).into_iter().filter_map(move |(value, positions)| {
        let partners = in_earlier.remove(value).filter(|partners| partners.len() == positions.len())?;
        Some((value, partners, positions))
    })
}

fn positions_by_value<T: std::hash::Hash + Eq>(items: &[T]) -> HashMap<&T, Vec<usize>> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for (position, item) in items.iter().enumerate() {
        groups.entry(item).or_default().push(position);
    }
    groups
}
