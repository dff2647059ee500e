//! The `helm upgrade` that a plan runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::ObjectName;
use crate::installer::helm::HelmRelease;

/// Values can be secrets, so this holds only their digest.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HelmUpgrade {
    pub release: HelmRelease,
    /// The revision that was deployed at planning. Its values are reused, and a rollback returns to it.
    /// 0 if the plan installs the release.
    pub deployed_revision: u64,
    /// The highest revision at planning. It is above the deployed one after a failed upgrade.
    pub latest_revision: u64,
    /// Null if the plan installs the release.
    pub from: Option<ChartAndValues>,
    pub to: ChartAndValues,
    /// `--chart`, without the credentials of a URL.
    pub chart: String,
    /// Each `--values`, likewise.
    pub values_files: Vec<String>,
    /// The working folder at planning, which relative paths start from.
    pub folder: PathBuf,
    /// SHA-256 of a local chart's archive, or of its folder's subcharts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub package_digest: Option<String>,
    /// Whether `--set`, `--helm-arg` or a URL with credentials was given. They are kept in a file beside the plan.
    pub has_private_arguments: bool,
    /// Whether the plan relies on `--no-hooks`.
    pub skips_hooks: bool,
    /// Whether the values given are the whole of the values, as with `--reset-values`.
    pub resets_values: bool,
    /// Whether the deployed revision has objects of the chart's CRDs, which a rollback has Helm write in their old form.
    pub has_own_objects: bool,
    /// For each CRD of the chart, the objects of it that the chart makes. No `copy` step creates these.
    pub objects: BTreeMap<String, BTreeSet<ObjectName>>,
    /// For each CRD that the chart renders as a template, the SHA-256 of its spec without the `caBundle`.
    pub templates: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ChartAndValues {
    /// The chart's name.
    pub name: String,
    /// The chart's version.
    pub version: String,
    pub digests: Digests,
}

/// SHA-256 sums that tell whether a revision was made from the same input.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Digests {
    pub chart: String,
    pub values: String,
}
