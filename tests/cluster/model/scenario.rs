//! What one round draws from its seed: the two CRDs, the rules, and how the clients behave.

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::http::{Server, conversion_webhook, with_webhook};

/// Every string that a client stores begins with this, so that a search finds any that crdplan writes elsewhere.
/// Base64 has no hyphen, so the encrypted annotation cannot hold it by chance.
pub const SECRET: &str = "hush-hush";
/// A field of `spec`, and of each stop, that only a release before the old one declared.
pub const HIDDEN_FIELD: &str = "relic";

/// The release whose operator runs. Users write the fields and the API version of that release too.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

/// The schema node that a field is a property of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Parent {
    Spec,
    Status,
    /// Each element of `spec.stops`, a list that is keyed by `name`.
    Stop,
    /// Each value of the map `spec.routes`.
    Route,
}

/// What the new release, and the rules, do with a field.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    Unchanged,
    MovedTo(&'static str),
    ConvertedToInteger,
    Mapped,
    Dropped,
    /// Gone from the new schema with no rule, so the plan preserves it.
    Undeclared,
    /// Only the new schema has it, so a rollback preserves it.
    Added,
    RenamedByWebhook(&'static str),
    /// The conversion webhook has no place for it in the new version, and the SRE allows that.
    DroppedByWebhook,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Field {
    pub parent: Parent,
    pub name: &'static str,
    pub change: Change,
}

const FIELDS: [Field; 11] = [
    Field { parent: Parent::Spec, name: "seats", change: Change::Unchanged },
    Field { parent: Parent::Spec, name: "depot", change: Change::MovedTo("garage") },
    Field { parent: Parent::Status, name: "cloudId", change: Change::MovedTo("providerId") },
    Field { parent: Parent::Stop, name: "wait", change: Change::MovedTo("dwell") },
    Field { parent: Parent::Route, name: "fare", change: Change::MovedTo("price") },
    Field { parent: Parent::Spec, name: "axles", change: Change::ConvertedToInteger },
    Field { parent: Parent::Spec, name: "livery", change: Change::Mapped },
    Field { parent: Parent::Spec, name: "conductor", change: Change::Dropped },
    Field { parent: Parent::Stop, name: "shelter", change: Change::Dropped },
    Field { parent: Parent::Spec, name: "bell", change: Change::Undeclared },
    Field { parent: Parent::Spec, name: "charger", change: Change::Added },
];

const WEBHOOK_FIELDS: [Field; 3] = [
    FIELDS[0],
    Field { parent: Parent::Spec, name: "depot", change: Change::RenamedByWebhook("garage") },
    Field { parent: Parent::Spec, name: "conductor", change: Change::DroppedByWebhook },
];

const LIVERIES: [(&str, &str); 3] = [("red", "crimson"), ("blue", "navy"), ("green", "olive")];

impl Field {
    /// The field's key in an object of this side, whether or not that side's schema declares it.
    pub fn key(&self, side: Side) -> &'static str {
        match (self.change, side) {
            (Change::MovedTo(new_name) | Change::RenamedByWebhook(new_name), Side::New) => new_name,
            _ => self.name,
        }
    }

    pub fn is_declared(&self, side: Side) -> bool {
        match self.change {
            Change::Dropped | Change::DroppedByWebhook | Change::Undeclared => side == Side::Old,
            Change::Added => side == Side::New,
            _ => true,
        }
    }

    /// How this side spells the value with this serial number.
    pub fn value(&self, serial: u32, side: Side) -> Value {
        let (old_livery, new_livery) = LIVERIES[serial as usize % LIVERIES.len()];
        match (self.change, side) {
            (Change::ConvertedToInteger, Side::New) => json!(serial),
            (Change::Mapped, Side::Old) => json!(old_livery),
            (Change::Mapped, Side::New) => json!(new_livery),
            (Change::ConvertedToInteger, Side::Old) => json!(serial.to_string()),
            _ => json!(format!("{SECRET}-{serial}")),
        }
    }

    fn rule(&self, crd: &str) -> Option<Value> {
        let parent = match self.parent {
            Parent::Spec => "spec",
            Parent::Status => "status",
            Parent::Stop => "spec.stops[]",
            Parent::Route => "spec.routes.*",
        };
        let path = format!("{parent}.{}", self.name);
        let liveries: Value = LIVERIES.into_iter().collect();
        match self.change {
            Change::MovedTo(name) => {
                Some(json!({"crd": crd, "move": {"from": path, "to": format!("{parent}.{name}")}}))
            }
            Change::ConvertedToInteger => Some(json!({"crd": crd, "convert": {"path": path, "to": "integer"}})),
            Change::Mapped => Some(json!({"crd": crd, "map": {"path": path, "values": liveries}})),
            Change::Dropped => Some(json!({"crd": crd, "drop": {"path": path}})),
            Change::Unchanged
            | Change::Undeclared
            | Change::Added
            | Change::RenamedByWebhook(_)
            | Change::DroppedByWebhook => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Versions {
    Same,
    NewOneAdded,
    OldOneReplaced,
    /// A new one is added, with a conversion webhook that loses a field.
    Converted,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    /// Decodes into a Go struct and sends an update, which drops every field that its release does not declare.
    Typed,
    /// Sends patches, which leave other fields alone.
    Patching,
}

#[derive(Debug)]
pub struct Scenario {
    pub group: String,
    pub fields: Vec<Field>,
    pub versions: Versions,
    pub old_operator: Client,
    pub new_operator: Client,
    /// Without the command, the run exits at the operator upgrade and is started again afterwards.
    pub has_operator_command: bool,
    /// Whether the clients fall silent once the operator has been changed.
    pub is_quiet_after_the_gate: bool,
    pub hidden_values: HiddenValues,
}

/// Whether some objects, which no client writes, hold values that the old CRD prunes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HiddenValues {
    None,
    NamedInManagedFields,
    WithoutSign,
}

pub fn lossy_webhook() -> Server {
    conversion_webhook(|mut object, version| {
        let (from, to) = if version == "v1" { (Side::Old, Side::New) } else { (Side::New, Side::Old) };
        let spec = object["spec"].as_object_mut().unwrap();
        for field in WEBHOOK_FIELDS {
            if let Some(value) = spec.remove(field.key(from)).filter(|_| field.is_declared(to)) {
                spec.insert(field.key(to).to_owned(), value);
            }
        }
        Some(object)
    })
}

impl Scenario {
    pub fn draw(seed: u64, random: &mut Rng) -> Self {
        let mut operator = || if random.u8(..4) == 0 { Client::Patching } else { Client::Typed };
        let old_operator = operator();
        let new_operator = operator();
        let mut fields: Vec<_> =
            FIELDS.into_iter().filter(|field| field.change == Change::Unchanged || random.bool()).collect();
        if fields.len() == 1 {
            fields.push(FIELDS[1]);
        }
        let versions = [Versions::Same, Versions::NewOneAdded, Versions::OldOneReplaced][random.usize(..3)];
        let (versions, fields) =
            if random.u8(..6) == 0 { (Versions::Converted, WEBHOOK_FIELDS.to_vec()) } else { (versions, fields) };
        Self {
            group: format!("seed-{seed}.model.test"),
            fields,
            versions,
            old_operator,
            new_operator,
            has_operator_command: random.bool(),
            is_quiet_after_the_gate: random.u8(..3) == 0,
            hidden_values: match random.u8(..3) {
                0 => HiddenValues::None,
                // With a webhook, a plan that sees the sign asks for a decision.
                1 if versions != Versions::Converted => HiddenValues::NamedInManagedFields,
                _ => HiddenValues::WithoutSign,
            },
        }
    }

    pub fn operator(&self, side: Side) -> Client {
        match side {
            Side::Old => self.old_operator,
            Side::New => self.new_operator,
        }
    }

    pub fn version(&self, side: Side) -> &'static str {
        if side == Side::New && self.versions != Versions::Same { "v1" } else { "v1alpha1" }
    }

    pub fn fields_of(&self, parent: Parent) -> impl Iterator<Item = Field> {
        self.fields.iter().copied().filter(move |field| field.parent == parent)
    }

    pub fn rules(&self) -> Value {
        self.fields.iter().filter_map(|field| field.rule(&format!("buses.{}", self.group))).collect()
    }

    /// The CRD that was installed before the old one.
    pub fn crd_with_hidden_fields(&self) -> Value {
        let mut crd = self.crd_without_conversion(Side::Old);
        let spec = &mut crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"];
        spec[HIDDEN_FIELD] = json!({"type": "string"});
        spec["stops"]["items"]["properties"][HIDDEN_FIELD] = json!({"type": "string"});
        crd
    }

    pub fn crd(&self, side: Side, webhook: &Server) -> Value {
        let crd = self.crd_without_conversion(side);
        if (self.versions, side) == (Versions::Converted, Side::New) { with_webhook(crd, webhook) } else { crd }
    }

    fn crd_without_conversion(&self, side: Side) -> Value {
        let version = |name: &str, fields_of: Side| {
            json!({
                "name": name, "served": true, "storage": name == self.version(side),
                "subresources": {"status": {}}, "schema": {"openAPIV3Schema": self.schema(fields_of)},
            })
        };
        let mut versions = vec![version(self.version(side), side)];
        match (side, self.versions) {
            (Side::New, Versions::NewOneAdded) => versions.insert(0, version(self.version(Side::Old), Side::New)),
            (Side::New, Versions::Converted) => versions.insert(0, version(self.version(Side::Old), Side::Old)),
            _ => {}
        }
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("buses.{}", self.group)},
            "spec": {
                "group": self.group, "scope": "Namespaced", "names": {"kind": "Bus", "plural": "buses"},
                "versions": versions,
            },
        })
    }

    pub fn schema(&self, side: Side) -> Value {
        let node = |parent: Parent, mut properties: Value| {
            for field in self.fields_of(parent).filter(|field| field.is_declared(side)) {
                let type_name = if field.value(0, side).is_number() { "integer" } else { "string" };
                properties[field.key(side)] = json!({"type": type_name});
            }
            json!({"type": "object", "properties": properties})
        };
        let mut stop = node(Parent::Stop, json!({"name": {"type": "string"}}));
        stop["required"] = json!(["name"]);
        let collections = json!({
            "stops": {"type": "array", "items": stop, "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["name"]},
            "routes": {"type": "object", "additionalProperties": node(Parent::Route, json!({"name": {"type": "string"}}))},
        });
        let status = node(Parent::Status, json!({"phase": {"type": "string"}}));
        json!({"type": "object", "properties": {"spec": node(Parent::Spec, collections), "status": status}})
    }
}
