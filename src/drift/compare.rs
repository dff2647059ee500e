//! Walks a manifest and its object side by side.

use std::collections::{HashMap, VecDeque};

use super::field_managers::{FieldManagers, item_key};
use super::{Note, Problem, builtin, scalar};
use crate::check::manifest_drift::Drift;
use crate::check::zero_value_defaulted::is_zero;
use crate::crd::schema::{LIST_TYPE, MAP_TYPE};
use crate::crd::{Additional, CRD_KIND, FieldPath, Schema, Segment, object};
use crate::json::{Map, Value};

/// Where the knowledge of a value's type comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Typing {
    BuiltIn,
    Schema,
    /// A custom resource whose CRD was not given.
    Unknown,
}

/// One value in each of its forms. An absent one is null.
#[derive(Clone)]
pub struct Node<'a> {
    pub path: FieldPath,
    pub typing: Typing,
    pub schema: Option<&'a Schema>,
    /// The value in the manifest, after pruning.
    pub desired: &'a Value,
    /// The same after defaulting.
    pub defaulted: &'a Value,
    pub stored: &'a Value,
    /// The value in the manifest at the last client-side apply, if there was one.
    pub last_applied: Option<&'a Value>,
    pub managers: FieldManagers<'a>,
    /// Whether the node lies in a value that an apply replaces whole, and whose defaults are known.
    pub is_atomic: bool,
}

impl<'a> Node<'a> {
    fn name(&self) -> &str {
        self.path.name().unwrap_or_default()
    }

    fn field(&self, key: &str) -> Self {
        let is_metadata = key == "metadata" && self.path.is_root();
        Self {
            path: self.path.field(key),
            typing: if is_metadata { Typing::BuiltIn } else { self.typing },
            schema: if is_metadata { None } else { self.schema.and_then(|schema| schema.field(key)) },
            desired: &self.desired[key],
            defaulted: &self.defaulted[key],
            stored: &self.stored[key],
            last_applied: self.last_applied.map(|last| &last[key]),
            managers: self.managers.field(key),
            is_atomic: self.is_atomic,
        }
    }

    fn is_map(&self) -> bool {
        match self.schema {
            Some(schema) => schema.additional != Additional::Absent,
            None => self.typing != Typing::Schema && builtin::is_text_map(self.name()),
        }
    }
}

pub struct Walk<'a> {
    kind: &'a str,
    show_values: bool,
    notes: Vec<Note>,
}

pub fn differences(root: &Node<'_>, show_values: bool) -> Vec<Note> {
    let mut walk = Walk { kind: object::kind(root.desired), show_values, notes: Vec::new() };
    walk.value(root, None);
    walk.notes
}

impl Walk<'_> {
    fn note(&mut self, at: &Node<'_>, problem: Problem) {
        let value = (self.show_values && !at.stored.is_null()).then(|| at.stored.clone());
        self.notes.push(Note { value, ..Note::at(at.path.clone(), problem) });
    }

    fn changed(&mut self, at: &Node<'_>) {
        self.note(at, Problem::Drift(Drift::Changed { by: at.managers.other_than_applier().map(str::to_owned) }));
    }

    /// Replaces the notes since `start` by one about their common parent: one cause gives one finding.
    fn collapse(&mut self, start: usize, at: &Node<'_>, drift: Drift) {
        let is_drift = self.notes[start..].iter().any(|note| matches!(note.problem, Problem::Drift(_)));
        if is_drift && !at.path.begins_with("metadata") {
            self.notes.truncate(start);
            self.note(at, Problem::Drift(drift));
        }
    }

    /// `parent` is the object that holds the value; none for the root and for list items.
    fn value(&mut self, at: &Node<'_>, parent: Option<&Node<'_>>) {
        let is_field = parent.is_some_and(|parent| !parent.is_map());
        let is_built_in = at.typing == Typing::BuiltIn;
        match (at.desired, at.stored) {
            (Value::Null, Value::Null) => {}
            (Value::Null, _) => {
                let states_null = parent.is_none_or(|parent| parent.desired.get(at.name()).is_some());
                if states_null && at.schema.is_some_and(|schema| schema.nullable) {
                    self.changed(at);
                } else {
                    self.only_in_object(at, is_field);
                }
            }
            (desired, _) if is_built_in && is_field && is_left_to_the_server(at.name(), desired) => {}
            (Value::Object(fields), Value::Object(_)) => self.fields(at, fields),
            (Value::Object(fields), Value::Null) => {
                let start = self.notes.len();
                self.fields(at, fields);
                self.collapse(start, at, Drift::Lacking);
                // An empty struct often chooses between alternatives, and Go keeps it. An empty map it omits.
                let is_struct = at.schema.is_some_and(|schema| !schema.preserve_unknown) && !at.is_map();
                let is_pointer = is_built_in && builtin::KEEP_ZERO.contains(&at.name());
                if fields.is_empty() && (is_struct || is_pointer) {
                    self.note(at, Problem::Drift(Drift::Lacking));
                }
            }
            (Value::Array(desired), Value::Array(stored)) => self.list(at, desired, stored),
            (Value::Array(desired), Value::Null) if desired.is_empty() => {}
            (desired, Value::Null)
                if is_field && is_zero(desired) && is_built_in && !builtin::KEEP_ZERO.contains(&at.name()) => {}
            (desired, stored) if is_same(at, parent.map_or("", Node::name), desired, stored) => {}
            (desired, _) if is_field && is_zero(desired) && !is_built_in && was_dropped(at) => {
                self.note(at, Problem::ZeroDropped((!at.stored.is_null()).then(|| at.stored.to_string())));
            }
            (_, Value::Null) => self.note(at, Problem::Drift(Drift::Lacking)),
            _ => self.changed(at),
        }
    }

    fn fields(&mut self, at: &Node<'_>, desired: &Map) {
        let is_atomic_map = match at.typing {
            Typing::BuiltIn => builtin::is_replaced_whole(at.name()),
            _ => at.schema.is_some_and(|schema| schema.text(MAP_TYPE) == Some("atomic")),
        };
        let at = &Node { is_atomic: at.is_atomic || (is_atomic_map && at.managers.is_leaf()), ..at.clone() };
        let only_stored =
            at.stored.as_object().into_iter().flat_map(Map::keys).filter(|key| !desired.contains_key(key));
        for key in desired.keys().chain(only_stored) {
            self.value(&at.field(key), Some(at));
        }
    }

    /// A value that only the object has is someone else's, unless there is proof that a sync would remove it.
    fn only_in_object(&mut self, at: &Node<'_>, is_field: bool) {
        let is_go_zero_value = is_field && scalar::is_blank(at.stored) && self.kind != CRD_KIND;
        if at.stored == at.defaulted || is_go_zero_value {
            return;
        }
        if at.is_atomic {
            return self.note(at, Problem::Drift(Drift::ExtraField));
        }
        let was_in_an_earlier_manifest =
            at.managers.was_applied() || at.last_applied.is_some_and(|last| !last.is_null());
        if !was_in_an_earlier_manifest {
            return;
        }
        let start = self.notes.len();
        match at.stored {
            Value::Object(_) if !at.managers.is_leaf() => {
                self.fields(at, &Map::new());
                if at.managers.other_than_applier().is_none() {
                    self.collapse(start, at, Drift::LeftOver);
                }
            }
            Value::Array(stored) if at.managers.other_than_applier().is_some() && !at.managers.is_leaf() => {
                self.list(at, &[], stored)
            }
            _ if at.managers.other_than_applier().is_none() => self.note(at, Problem::Drift(Drift::LeftOver)),
            _ => {}
        }
    }

    fn list(&mut self, at: &Node<'_>, desired: &[Value], stored: &[Value]) {
        let keys = self.list_keys(at, stored);
        let is_atomic_list = keys.is_none() && at.typing == Typing::Schema && !at.managers.is_empty();
        // A sync replaces a CRD's versions whole, and so takes out what a plan has added to their schemas.
        let is_crd_versions = self.kind == CRD_KIND && at.name() == "versions";
        let is_atomic = at.is_atomic || is_atomic_list || is_crd_versions;
        let managers = at.managers.items(stored);
        let item = |index: usize, stored_index: usize, last_applied| Node {
            path: at.path.join(Segment::Index(index)),
            typing: at.typing,
            schema: at.schema.and_then(|schema| schema.items.as_deref()),
            desired: &at.desired[index],
            defaulted: &at.defaulted[index],
            stored: &at.stored[stored_index],
            last_applied,
            managers: managers[stored_index].clone(),
            is_atomic,
        };
        let Some(keys) = keys else {
            if desired.len() != stored.len() {
                return self.changed(at);
            }
            for index in 0..desired.len() {
                self.value(&item(index, index, at.last_applied.map(|last| &last[index])), None);
            }
            return;
        };

        let last_items = at.last_applied.and_then(Value::as_array).into_iter().flatten();
        let last_items: HashMap<_, _> = last_items.map(|item| (item_key(item, &keys), item)).collect();
        let mut unmatched = HashMap::<_, VecDeque<_>>::new();
        for (index, item) in stored.iter().enumerate() {
            unmatched.entry(item_key(item, &keys)).or_default().push_back(index);
        }
        for index in 0..desired.len() {
            let key = item_key(&at.defaulted[index], &keys);
            let last_applied = at.last_applied.map(|_| last_items.get(&key).copied().unwrap_or(&Value::Null));
            match unmatched.get_mut(&key).and_then(VecDeque::pop_front) {
                Some(stored_index) => self.value(&item(index, stored_index, last_applied), None),
                None => self.notes.push(Note::at(at.path.join(Segment::Index(index)), Problem::Drift(Drift::Lacking))),
            }
        }
        let sync_would_remove = |key: &String, managers: &FieldManagers<'_>| {
            let was_in_an_earlier_manifest = managers.was_applied() || last_items.contains_key(key);
            at.is_atomic || (was_in_an_earlier_manifest && managers.other_than_applier().is_none())
        };
        if unmatched.iter().any(|(key, extra)| extra.iter().any(|index| sync_would_remove(key, &managers[*index]))) {
            self.note(at, Problem::Drift(Drift::ExtraItems));
        }
    }

    /// None for a list that is compared by position.
    fn list_keys<'a>(&self, at: &Node<'a>, stored: &[Value]) -> Option<Vec<&'a str>> {
        match at.typing {
            Typing::Schema => {
                let is_keyed = |schema: &&Schema| matches!(schema.text(LIST_TYPE), Some("map" | "set"));
                Some(at.schema.filter(is_keyed)?.list_map_keys().collect())
            }
            Typing::BuiltIn => builtin::list_keys(self.kind, at.name()).map(<[_]>::to_vec),
            Typing::Unknown => {
                let are_named = !stored.is_empty() && stored.iter().all(|item| item["name"].is_string());
                (are_named && !at.managers.is_leaf()).then(|| vec!["name"])
            }
        }
    }
}

/// Whether the manifest leaves it to the server or a controller to fill in the field.
fn is_left_to_the_server(field: &str, desired: &Value) -> bool {
    // An encoded newline is the customary placeholder for a CA injector to replace.
    let is_ca_placeholder = field == "caBundle" && desired == "Cg==";
    is_ca_placeholder || (builtin::FILLED_IN.contains(&field) && scalar::is_blank(desired))
}

fn is_same(at: &Node<'_>, parent: &str, desired: &Value, stored: &Value) -> bool {
    let is_quantity = match at.schema {
        Some(schema) => schema.int_or_string && schema.text("pattern").is_some(),
        None => builtin::is_quantity(parent, at.name()),
    };
    scalar::is_same(desired, stored)
        || (is_quantity && scalar::is_same_quantity(desired, stored))
        || (at.typing != Typing::BuiltIn && scalar::is_rewritten_duration(desired, stored))
}

/// Whether a client that omits zero values explains the stored value better than a change in Git or by a person.
fn was_dropped(at: &Node<'_>) -> bool {
    let holds_default = at.schema.and_then(|schema| schema.default.as_ref()) == Some(at.stored);
    let is_new_in_git = at.last_applied.is_some_and(|last| last != at.desired) || at.managers.was_applied();
    let was_edited = at.managers.other_than_applier().is_some_and(|manager| manager.starts_with("kubectl"));
    (at.stored.is_null() || holds_default) && !is_new_in_git && !was_edited
}
