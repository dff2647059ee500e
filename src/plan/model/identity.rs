//! Which upgrade a plan is for, as far as its inputs say. There is no date, so the same inputs give the same plan.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Identity {
    /// The operator, if the labels of the new CRDs name it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// The installed release, from the labels or annotations of its CRDs, or else from their file's path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// The new release, found in the same way.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    /// The kubeconfig context through which the cluster was read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub context: Option<String>,
    /// The first file of new CRDs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
}
