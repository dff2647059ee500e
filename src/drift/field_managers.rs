//! Which field managers own each part of an object, by its `managedFields`.

use std::collections::{BTreeSet, HashMap};

use crate::crd::object::managed_fields::{self, Fields};
use crate::installer::field_manager;
use crate::json::{Map, Text, Value};

#[derive(Clone, Copy)]
struct Ownership<'a> {
    entry: &'a Value,
    /// Whether this manager is the one that applies the manifest.
    is_applier: bool,
    /// The part of its `fieldsV1` that describes this value.
    fields: Fields<'a>,
}

/// The managers that own one value, or something in it.
#[derive(Clone, Default)]
pub struct FieldManagers<'a>(Vec<Ownership<'a>>);

impl<'a> FieldManagers<'a> {
    /// The applier is the manager that owns most of the manifest.
    pub fn of(stored: &'a Value, manifest: &Value) -> Self {
        let entries = managed_fields::entries(stored).iter();
        let ownership = |entry: &'a Value| Some(Ownership { entry, is_applier: false, fields: Fields::of(entry)? });
        let mut entries: Vec<_> = entries.filter_map(ownership).collect();
        let rank = |ownership: &Ownership<'a>| {
            let is_known = ownership.entry["manager"].as_str().is_some_and(field_manager::applies_manifests);
            let owned = Self(vec![*ownership]).count_in(manifest);
            let is_candidate = (owned > 0 || is_known) && ownership.entry["subresource"].is_null();
            let size = ownership.entry["fieldsV1"].to_string().len();
            is_candidate.then_some((owned, is_known, std::cmp::Reverse(size)))
        };
        let best = entries.iter().enumerate().filter_map(|(index, ownership)| Some((rank(ownership)?, index))).max();
        if let Some((_, index)) = best {
            entries[index].is_applier = true;
        }
        Self(entries)
    }

    /// How many of the value's leaves are owned.
    fn count_in(&self, value: &Value) -> usize {
        match value {
            _ if self.is_empty() => 0,
            _ if self.is_leaf() => 1,
            Value::Object(fields) => fields.iter().map(|(key, child)| self.field(key).count_in(child)).sum(),
            Value::Array(items) => self.items(items).iter().zip(items).map(|(own, item)| own.count_in(item)).sum(),
            _ => 0,
        }
    }

    pub fn field(&self, name: &str) -> Self {
        let below = |ownership: &Ownership<'a>| Some(Ownership { fields: ownership.fields.field(name)?, ..*ownership });
        Self(self.0.iter().filter_map(below).collect())
    }

    /// The owners of each item.
    pub fn items(&self, items: &[Value]) -> Vec<Self> {
        let mut owners = vec![Self::default(); items.len()];
        for ownership in &self.0 {
            let owned: Vec<_> = ownership.fields.elements().collect();
            let names: BTreeSet<_> = owned.iter().filter_map(|(key, _)| key.as_object()).flat_map(Map::keys).collect();
            let names: Vec<_> = names.into_iter().map(Text::as_str).collect();
            let by_key: HashMap<_, _> = owned.iter().map(|(key, fields)| (item_key(key, &names), *fields)).collect();
            for (item, owners) in items.iter().zip(&mut owners) {
                owners.0.extend(
                    by_key.get(&item_key(item, &names)).map(|fields| Ownership { fields: *fields, ..*ownership }),
                );
            }
        }
        owners
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the value is owned as one piece.
    pub fn is_leaf(&self) -> bool {
        !self.is_empty() && self.0.iter().all(|ownership| ownership.fields.is_leaf())
    }

    /// Whether the manifest's server-side apply set it. Any other write also owns the defaults that it was given.
    pub fn was_applied(&self) -> bool {
        self.0.iter().any(|ownership| ownership.is_applier && ownership.entry["operation"] == "Apply")
    }

    /// A manager that is not the applier.
    pub fn other_than_applier(&self) -> Option<&'a str> {
        self.0
            .iter()
            .find(|ownership| !ownership.is_applier)
            .map(|ownership| ownership.entry["manager"].as_str().unwrap_or_default())
    }
}

/// What identifies a list item: the named fields, or with none the whole item.
pub fn item_key(item: &Value, names: &[&str]) -> String {
    // Ports are keyed by their protocol, which manifests leave to the server.
    let part = |name: &&str| match &item[*name] {
        Value::String(text) if text.is_empty() || (*name, text.as_str()) == ("protocol", "TCP") => Value::Null,
        other => other.clone(),
    };
    if names.is_empty() { item.to_string() } else { names.iter().map(part).collect::<Value>().to_string() }
}
