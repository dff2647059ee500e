//! What a `recreate` step brings back.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::{FieldPath, ObjectName, object};
use crate::json::Value;
use crate::rules::Verb;

/// The objects can hold secrets, so the plan only says where they are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Recreation {
    pub backups: Vec<PathBuf>,
    pub kinds: Vec<RecreatedKind>,
    #[serde(flatten)]
    pub filter: ObjectFilter,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RecreatedKind {
    pub crd: String,
    pub group: String,
    pub kind: String,
    /// A digest of its objects in the backups. Null if they have none.
    pub digest: Option<String>,
    /// How many the cluster lacked at planning.
    pub objects: u64,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rules: Vec<Verb>,
    /// An object that the schema refuses at or below one of these paths stays deleted, as a rule has accepted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub leave_out: Vec<FieldPath>,
}

/// An empty list admits all.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ObjectFilter {
    /// They do not concern cluster-scoped objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub namespaces: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

impl ObjectFilter {
    pub fn admits(&self, object: &ObjectName) -> bool {
        let is_among = |list: &[String], name: &String| list.is_empty() || list.contains(name);
        is_among(&self.names, &object.name) && object.namespace.iter().all(|own| is_among(&self.namespaces, own))
    }

    /// Whether it admits the owner that a reference names, if that is in the dependent's namespace.
    pub fn admits_owner(&self, dependent: &Value, reference: &Value) -> bool {
        let name = reference["name"].as_str().unwrap_or_default().to_owned();
        self.admits(&ObjectName { name, ..ObjectName::of(dependent) })
    }
}

impl Recreation {
    /// The id of its step, of which a plan has one.
    pub const STEP: &str = "recreate";

    /// `holder` is an object or an owner reference.
    pub fn kind_of(&self, holder: &Value) -> Option<&RecreatedKind> {
        self.kinds.iter().find(|it| it.kind == object::kind(holder) && it.group == object::group_version(holder).0)
    }

    pub fn objects(&self) -> u64 {
        self.kinds.iter().map(|kind| kind.objects).sum()
    }
}
