//! The object of Flux or Argo CD that installs a CRD.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The Kustomization, HelmRelease or Application whose result has the CRD.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrdSource {
    pub kind: String,
    pub namespace: String,
    pub name: String,
    /// Which of an Application's several sources, counted from 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position: Option<usize>,
    /// The folder of the object's own manifest, from the top of the repository.
    pub folder: String,
    /// Whether it reads a folder of that repository, which may hold the CRD as a file.
    pub is_in_checkout: bool,
    /// Whether the object's patches or post-renderers reach the CRD.
    pub takes_patches: bool,
}

impl fmt::Display for CrdSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}
