//! The operator and the users. They write one after another, so the ledger's order is the server's.

use std::collections::{BTreeMap, VecDeque};

use fastrand::Rng;
use serde_json::{Value, json};

use super::ledger::{Entry, Ledger, Node, Record};
use super::scenario::{Change, Client, Field, HIDDEN_FIELD, HiddenValues, Parent, SECRET, Scenario, Side};
use crate::harness::{ControlPlane, Response};

/// Both releases of an operator have the same program name, so field managers do not tell them apart.
const AS_OPERATOR: &str = "?fieldManager=manager";
const MAX_OBJECTS: usize = 9;
/// How many of the latest writes a failure prints.
const HISTORY_LENGTH: usize = 400;

pub struct Clients<'a> {
    plane: &'a ControlPlane,
    scenario: &'a Scenario,
    random: Rng,
    pub last_serial: u32,
    pub side: Side,
    pub has_plan_begun: bool,
    /// Whether crdplan still has a pass to make in which it can put back a preserved field that a typed operator erases.
    pub is_at_the_gate: bool,
    pub ledger: Ledger,
    pub history: VecDeque<String>,
    /// By object, what the server answered to each write at the gate.
    pub revisions_at_the_gate: BTreeMap<String, Vec<Value>>,
}

/// A value that a client is about to write on purpose.
struct Intent {
    node: Node,
    field: Field,
    serial: u32,
}

impl<'a> Clients<'a> {
    pub fn new(plane: &'a ControlPlane, scenario: &'a Scenario, random: Rng) -> Self {
        Self {
            plane,
            scenario,
            random,
            last_serial: 0,
            side: Side::Old,
            has_plan_begun: false,
            is_at_the_gate: false,
            ledger: Ledger::default(),
            history: VecDeque::new(),
            revisions_at_the_gate: BTreeMap::new(),
        }
    }

    pub fn note(&mut self, event: String) {
        if self.history.len() == HISTORY_LENGTH {
            self.history.pop_front();
        }
        self.history.push_back(event);
    }

    /// One write, by the operator or a user.
    pub fn act(&mut self) {
        let Some(name) = self.random.choice(self.ledger.in_use()) else { return self.create() };
        match self.random.u8(..20) {
            0 if self.ledger.in_use().len() < MAX_OBJECTS => self.create(),
            1 if self.ledger.in_use().len() > 4 => self.delete(&name),
            2..=6 => self.edit_field(&name),
            7..=8 => self.add_or_remove_element(&name),
            _ => self.reconcile(&name),
        }
    }

    /// What an operator does when it starts.
    pub fn reconcile_all(&mut self) {
        for name in self.ledger.in_use() {
            self.reconcile(&name);
        }
    }

    pub fn create(&mut self) {
        let name = format!("bus-{:05}", self.next_serial());
        let api_version = format!("{}/{}", self.scenario.group, self.scenario.version(self.side));
        let mut object = json!({
            "apiVersion": api_version, "kind": "Bus", "metadata": {"name": name}, "spec": {"stops": [], "routes": {}},
        });
        let mut intents = self.fill(&mut object, &Node::SPEC);
        for parent in [Parent::Stop, Parent::Stop, Parent::Stop, Parent::Route, Parent::Route] {
            intents.extend(self.add_element(&mut object, parent));
        }
        let response = self.plane.post(&self.collection_path(), &object);
        if self.is_acknowledged("create", &name, &response) {
            self.ledger.0.insert(name.clone(), Record { nodes: Node::all_in(&object), ..Record::default() });
            self.record(&name, intents, &response.body);
            self.write_status(&name, response.body, true);
        }
    }

    /// Under the CRD that declares the fields that the old one hides.
    pub fn create_with_hidden_values(&mut self) {
        self.create();
        let name = self.ledger.in_use().pop().unwrap();
        let mut object = self.read(&name).unwrap();
        let values = [(); 2].map(|()| format!("{SECRET}-{}", self.next_serial()));
        object["spec"][HIDDEN_FIELD] = values[0].clone().into();
        object["spec"]["stops"][1][HIDDEN_FIELD] = values[1].clone().into();
        if self.scenario.hidden_values == HiddenValues::WithoutSign {
            object["metadata"]["managedFields"] = json!([{}]);
        }
        self.write_as_user("hide values in", &name, object).unwrap();
        self.ledger.0.get_mut(&name).unwrap().hidden_values = values.into();
    }

    fn delete(&mut self, name: &str) {
        let response = self.plane.delete(&self.object_path(name));
        if self.is_acknowledged("delete", name, &response) {
            self.ledger.0.remove(name);
        }
    }

    fn edit_field(&mut self, name: &str) {
        let Some(mut object) = self.read(name) else { return };
        let mut editable = Vec::new();
        for node in Node::all_in(&object).into_iter().filter(|node| *node != Node::STATUS) {
            let is_editable = |field: &Field| field.is_declared(self.side);
            editable
                .extend(self.scenario.fields_of(node.parent).filter(is_editable).map(|field| (node.clone(), field)));
        }
        let (node, field) = self.random.choice(editable).expect("spec.seats is always there");
        let intent = self.set(&mut object, &node, field);
        if let Some(written) = self.write_as_user("edit", name, object) {
            self.record(name, vec![intent], &written);
        }
    }

    fn add_or_remove_element(&mut self, name: &str) {
        let Some(mut object) = self.read(name) else { return };
        let elements: Vec<_> = Node::all_in(&object).into_iter().filter(|node| node.name.is_some()).collect();
        if elements.len() > 3 && self.random.bool() {
            let removed = &elements[self.random.usize(..elements.len())];
            let element = removed.name.as_deref().unwrap();
            object["spec"]["stops"].as_array_mut().unwrap().retain(|stop| stop["name"] != element);
            object["spec"]["routes"].as_object_mut().unwrap().remove(element);
            if self.write_as_user("remove an element of", name, object).is_some() {
                self.ledger.0.get_mut(name).unwrap().remove_node(removed);
            }
            return;
        }
        let parent = if self.random.bool() { Parent::Stop } else { Parent::Route };
        let before = Node::all_in(&object);
        let intents = self.add_element(&mut object, parent);
        let added = &Node::all_in(&object) - &before;
        if let Some(written) = self.write_as_user("add an element to", name, object) {
            self.ledger.0.get_mut(name).unwrap().nodes.extend(added);
            self.record(name, intents, &written);
        }
    }

    /// The operator updates the object, as for a finalizer or a label, or else its status.
    fn reconcile(&mut self, name: &str) {
        let Some(mut object) = self.read(name) else { return };
        if self.random.bool() {
            let changes_fields = self.random.u8(..4) == 0;
            return self.write_status(name, object, changes_fields);
        }
        let labels = json!({"pass": self.next_serial().to_string()});
        let path = self.object_path(name) + AS_OPERATOR;
        let response = match self.scenario.operator(self.side) {
            Client::Patching => self.plane.patch(&path, &json!({"metadata": {"labels": labels}})),
            Client::Typed => {
                object["metadata"]["labels"] = labels;
                self.drop_undeclared_fields(&mut object);
                self.plane.put(&path, &object)
            }
        };
        if self.is_acknowledged("reconcile", name, &response) && self.scenario.operator(self.side) == Client::Typed {
            self.note_erased_fields(name);
        }
    }

    fn write_status(&mut self, name: &str, mut object: Value, changes_fields: bool) {
        object["status"]["phase"] = self.next_serial().to_string().into();
        let intents = if changes_fields { self.fill(&mut object, &Node::STATUS) } else { Vec::new() };
        let path = format!("{}/status{AS_OPERATOR}", self.object_path(name));
        self.drop_undeclared_fields(&mut object);
        let response = match self.scenario.operator(self.side) {
            Client::Typed => self.plane.put(&path, &object),
            Client::Patching => {
                let metadata = json!({"resourceVersion": object["metadata"]["resourceVersion"]});
                self.plane.patch(&path, &json!({"metadata": metadata, "status": object["status"]}))
            }
        };
        if self.is_acknowledged("write the status of", name, &response) {
            self.record(name, intents, &response.body);
        }
    }

    /// As `kubectl edit` does: every field that the user does not touch is sent back as it was read.
    fn write_as_user(&mut self, action: &str, name: &str, object: Value) -> Option<Value> {
        let response = self.plane.put(&format!("{}?fieldManager=kubectl-edit", self.object_path(name)), &object);
        self.is_acknowledged(action, name, &response).then_some(response.body)
    }

    fn drop_undeclared_fields(&self, object: &mut Value) {
        for node in Node::all_in(object) {
            let declared = self.scenario.fields_of(node.parent).filter(|field| field.is_declared(self.side));
            let known: Vec<_> =
                declared.map(|field| field.key(self.side)).chain(["name", "phase", "stops", "routes"]).collect();
            let pointer = node.pointer(object).unwrap();
            if let Some(Value::Object(fields)) = object.pointer_mut(&pointer) {
                fields.retain(|key, _| known.contains(&key.as_str()));
            }
        }
    }

    /// A typed operator goes on erasing the fields of the other release after the run too, which no tool can prevent.
    fn note_erased_fields(&mut self, name: &str) {
        let side = self.side;
        for ((_, field), entry) in &mut self.ledger.0.get_mut(name).unwrap().values {
            let must_be_put_back = self.is_at_the_gate && field.change == Change::Undeclared;
            if !field.is_declared(side) && !must_be_put_back {
                entry.erased_at.get_or_insert(self.last_serial);
                entry.last_erased_at = self.last_serial;
            }
        }
    }

    /// Adds a stop at any position, or a route.
    fn add_element(&mut self, object: &mut Value, parent: Parent) -> Vec<Intent> {
        let name = format!("e{}", self.next_serial());
        if parent == Parent::Stop {
            let stops = object["spec"]["stops"].as_array_mut().unwrap();
            stops.insert(self.random.usize(..=stops.len()), json!({"name": name}));
        } else {
            object["spec"]["routes"][&name] = json!({"name": name});
        }
        self.fill(object, &Node { parent, name: Some(name) })
    }

    /// Gives a new value to each field that the running release declares in this node.
    fn fill(&mut self, object: &mut Value, node: &Node) -> Vec<Intent> {
        let side = self.side;
        let declared = self.scenario.fields_of(node.parent).filter(|field| field.is_declared(side));
        declared.map(|field| self.set(object, node, field)).collect()
    }

    fn set(&mut self, object: &mut Value, node: &Node, field: Field) -> Intent {
        let serial = self.next_serial();
        let pointer = node.pointer(object).unwrap();
        object.pointer_mut(&pointer).unwrap()[field.key(self.side)] = field.value(serial, self.side);
        Intent { node: node.clone(), field, serial }
    }

    fn record(&mut self, name: &str, intents: Vec<Intent>, written: &Value) {
        let values = &mut self.ledger.0.get_mut(name).unwrap().values;
        for Intent { node, field, serial } in intents {
            if node.get(written, field.key(self.side)) == Some(&field.value(serial, self.side)) {
                let entry = Entry {
                    serial,
                    is_backed_up: !self.has_plan_begun,
                    is_unseen: false,
                    erased_at: None,
                    last_erased_at: 0,
                };
                values.insert((node, field), entry);
            } else {
                // The installed CRD pruned the field. The client gave up the earlier value, and the new one was never stored.
                values.remove(&(node, field));
            }
        }
    }

    fn is_acknowledged(&mut self, action: &str, name: &str, response: &Response) -> bool {
        assert!(response.status < 500, "the outcome of a write to {name} is unknown: {}", response.body);
        if response.is_ok() {
            let body = &response.body;
            let revision = &body["metadata"]["resourceVersion"];
            self.note(format!(
                "{:?} side: {action} {name} at {revision}: {} {}",
                self.side, body["spec"], body["status"]
            ));
            if self.is_at_the_gate {
                self.revisions_at_the_gate.entry(name.to_owned()).or_default().push(body.clone());
            }
            // Once a conversion webhook is in place, any client's write may convert the object.
            for ((_, field), entry) in self.ledger.0.get_mut(name).into_iter().flat_map(|record| &mut record.values) {
                if field.change == Change::DroppedByWebhook && self.has_plan_begun {
                    entry.is_unseen |= !entry.is_backed_up;
                }
            }
        }
        response.is_ok()
    }

    fn read(&self, name: &str) -> Option<Value> {
        let response = self.plane.get(&self.object_path(name));
        response.is_ok().then_some(response.body)
    }

    fn next_serial(&mut self) -> u32 {
        self.last_serial += 1;
        self.last_serial
    }

    fn collection_path(&self) -> String {
        format!("/apis/{}/{}/namespaces/default/buses", self.scenario.group, self.scenario.version(self.side))
    }

    fn object_path(&self, name: &str) -> String {
        format!("{}/{name}", self.collection_path())
    }
}
