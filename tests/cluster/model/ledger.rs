//! The writes that the API server acknowledged, and their comparison with what it holds.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::scenario::{Change, Field, Parent, Side};
use crate::harness::crd;

/// One JSON object within a custom resource: its spec, its status, a stop or a route.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub parent: Parent,
    /// The name of a stop or route. Names are never used twice.
    pub name: Option<String>,
}

impl Node {
    pub const SPEC: Self = Self { parent: Parent::Spec, name: None };
    pub const STATUS: Self = Self { parent: Parent::Status, name: None };

    /// The spec, the status, and each stop and route that the object has.
    pub fn all_in(object: &Value) -> BTreeSet<Self> {
        let mut nodes = BTreeSet::from([Self::SPEC, Self::STATUS]);
        for stop in object["spec"]["stops"].as_array().into_iter().flatten() {
            nodes.insert(Self { parent: Parent::Stop, name: stop["name"].as_str().map(str::to_owned) });
        }
        for name in object["spec"]["routes"].as_object().into_iter().flat_map(|routes| routes.keys()) {
            nodes.insert(Self { parent: Parent::Route, name: Some(name.clone()) });
        }
        nodes
    }

    pub fn pointer(&self, object: &Value) -> Option<String> {
        let name = self.name.as_deref().unwrap_or_default();
        match self.parent {
            Parent::Spec => Some("/spec".into()),
            Parent::Status => Some("/status".into()),
            Parent::Route => Some(format!("/spec/routes/{name}")),
            Parent::Stop => {
                let index = object["spec"]["stops"].as_array()?.iter().position(|stop| stop["name"] == name)?;
                Some(format!("/spec/stops/{index}"))
            }
        }
    }

    pub fn get<'a>(&self, object: &'a Value, key: &str) -> Option<&'a Value> {
        object.pointer(&self.pointer(object)?)?.get(key)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub serial: u32,
    /// Whether the value was written before the plan began, so that the backup has it.
    pub is_backed_up: bool,
    /// It was written after a run's last pass, or a client's write converted it, so crdplan may never have seen it.
    pub is_unseen: bool,
    /// The serial of the first update in which a typed client dropped it, where crdplan need not put it back.
    pub erased_at: Option<u32>,
    /// The serial of the latest update in which a typed client dropped this field, or would have.
    pub last_erased_at: u32,
}

/// How a finished run has left the objects.
#[derive(Clone, Copy)]
pub struct End<'a> {
    pub side: Side,
    /// What `crdplan saved` prints.
    pub saved: &'a str,
    /// The writes up to this serial were acknowledged before `verify`, the run's last pass over the objects, began.
    pub last_serial_before_verify: u32,
}

#[derive(Debug, Default)]
pub struct Record {
    pub nodes: BTreeSet<Node>,
    pub values: BTreeMap<(Node, Field), Entry>,
    /// Any write erases them, so no client writes an object that has some.
    pub hidden_values: Vec<String>,
}

impl Record {
    pub fn remove_node(&mut self, node: &Node) {
        self.nodes.remove(node);
        self.values.retain(|(holder, _), _| holder != node);
    }
}

/// The objects that exist, by name.
#[derive(Default)]
pub struct Ledger(pub BTreeMap<String, Record>);

/// Something that an object should hold and does not, or holds and should not.
#[derive(Debug)]
pub struct Mismatch {
    pub object: String,
    pub description: String,
}

impl Ledger {
    /// The objects that clients write.
    pub fn in_use(&self) -> Vec<String> {
        self.0.iter().filter(|(_, record)| record.hidden_values.is_empty()).map(|(name, _)| name.clone()).collect()
    }

    pub fn note_last_pass(&mut self, last_serial_before_it: u32) {
        for entry in self.0.values_mut().flat_map(|record| record.values.values_mut()) {
            entry.is_unseen |= entry.serial > last_serial_before_it;
        }
    }

    /// The hidden values that neither etcd nor the saved values have.
    pub fn lost_hidden_values(&self, stored: &[Value], saved: &str) -> Vec<Mismatch> {
        let everything = format!("{}{saved}", Value::from(stored));
        let lost = |(name, record): (&String, &Record)| {
            let value = record.hidden_values.iter().find(|value| !everything.contains(&format!("\"{value}\"")))?;
            Some(Mismatch { object: name.clone(), description: format!("has lost the hidden value {value}") })
        };
        self.0.iter().filter_map(lost).collect()
    }

    pub fn compare(&self, objects: &[Value], end: End<'_>) -> Vec<Mismatch> {
        self.mismatches(objects, |object, node, field, entry| {
            let is_given_up = is_dropped(field) || entry.erased_at.is_some();
            if is_given_up && entry.is_unseen {
                return true;
            }
            let Some(found) = node.get(object, field.key(end.side)) else {
                let is_saved = end.saved.contains(&field.value(entry.serial, Side::Old).to_string());
                // Without a gate, the new operator still runs after a rollback has made its last pass.
                let was_erased_after_the_last_pass = entry.last_erased_at > end.last_serial_before_verify;
                let must_be_back =
                    end.side == Side::Old && field.is_declared(Side::Old) && !was_erased_after_the_last_pass;
                let was_never_erased_in_the_run = entry.erased_at > Some(end.last_serial_before_verify);
                return is_given_up && !must_be_back && (is_saved || was_never_erased_in_the_run);
            };
            let may_have_either_spelling = field.change == Change::Mapped
                && match end.side {
                    // Both schemas admit both spellings, so users can write the old one after the last pass.
                    Side::New => entry.serial > end.last_serial_before_verify,
                    // A rollback cannot tell a mapped value from one that a user wrote in the new spelling.
                    Side::Old => !entry.is_backed_up,
                };
            let is_spelled_as = |side| *found == field.value(entry.serial, side);
            is_spelled_as(end.side)
                || (may_have_either_spelling && [Side::Old, Side::New].into_iter().any(is_spelled_as))
        })
    }

    /// For a run that stopped halfway: each value is there, in the place and spelling of either release.
    pub fn compare_with_either_side(&self, objects: &[Value]) -> Vec<Mismatch> {
        self.mismatches(objects, |object, node, field, entry| {
            let holds = |side| node.get(object, field.key(side)) == Some(&field.value(entry.serial, side));
            holds(Side::Old) || holds(Side::New) || is_dropped(field) || entry.erased_at.is_some()
        })
    }

    fn mismatches(&self, objects: &[Value], is_right: impl Fn(&Value, &Node, &Field, &Entry) -> bool) -> Vec<Mismatch> {
        let mut mismatches = Vec::new();
        let mut note = |object: &str, description| mismatches.push(Mismatch { object: object.into(), description });
        for object in objects.iter().filter(|object| !self.0.contains_key(crd::name(object))) {
            note(crd::name(object), "was deleted, and is back".to_owned());
        }
        for (name, record) in &self.0 {
            let Some(object) = objects.iter().find(|object| crd::name(object) == name) else {
                note(name, "is gone".to_owned());
                continue;
            };
            let content = format!("spec {}, status {}", object["spec"], object["status"]);
            if Node::all_in(object) != record.nodes {
                note(name, format!("should have {:?}, and has {content}", record.nodes));
            }
            for ((node, field), entry) in &record.values {
                if !is_right(object, node, field, entry) {
                    note(name, format!("should hold {entry:?} in {field:?} of {:?}, and has {content}", node.name));
                }
            }
        }
        mismatches
    }
}

fn is_dropped(field: &Field) -> bool {
    matches!(field.change, Change::Dropped | Change::DroppedByWebhook)
}
