//! The first and the last line of a snapshot. Between them are the CRDs and the objects, one on each line.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::crd::{KubeVersion, object};
use crate::json::{Value, json};
use crate::plan::OwnerKind;

const API_VERSION: &str = "crdplan/v2";
/// It differs only in having no `scope`.
const FIRST_VERSION: &str = "crdplan/v1";

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all_fields = "camelCase")]
pub enum Frame {
    Snapshot {
        kubernetes_version: KubeVersion,
        cluster: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        context: Option<String>,
    },
    SnapshotEnd {
        /// How many lie between the two lines.
        documents: u64,
        /// The resources that could not be listed in the search for dependents.
        unlisted: Vec<String>,
        /// None if the snapshot does not say.
        scope: Option<SnapshotScope>,
    },
}

/// A snapshot holds what one upgrade concerns. This says what it leaves out, for the sake of any other upgrade.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct SnapshotScope {
    /// The cluster's other CRDs, each with as much of its metadata as tells which operator it belongs to.
    pub other_crds: Vec<Value>,
    /// Dependents are saved if they name one of these kinds, in a version other than those given.
    pub dependents_of: Vec<OwnerKind>,
}

impl Frame {
    pub fn is_one(document: &Value) -> bool {
        object::kind(document).starts_with("Snapshot") && object::group_version(document).0 == "crdplan"
    }

    pub fn from_json(json: &Value) -> Result<Self> {
        let version = &json["apiVersion"];
        ensure!(
            version == API_VERSION || version == FIRST_VERSION,
            "this snapshot is {version}, and needs a newer crdplan"
        );
        json.decode().context("the snapshot is damaged")
    }

    pub fn to_json(&self) -> Value {
        let mut json = json!(self);
        json["apiVersion"] = API_VERSION.into();
        json
    }
}
