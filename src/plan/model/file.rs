//! The plan file.

use std::collections::BTreeSet;
use std::num::NonZeroU64;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use crate::additions::{Addition, AdditionKind};
use crate::check::{Finding, Verdict};
use crate::crd::{Crd, FieldPath, KubeVersion, ObjectName, digest};
use crate::installer::CrdSource;
use crate::json::Value;
use crate::plan::model::bodies::Bodies;
use crate::plan::model::helm::HelmUpgrade;
use crate::plan::model::identity::Identity;
use crate::plan::model::step::{Action, Step};
use crate::plan::purpose::Purpose;
pub use crate::plan::releases::ReleaseChoice;
use crate::words::listed;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Plan {
    /// `crdplan/v3`.
    pub api_version: String,
    /// `Plan`.
    pub kind: String,
    /// SHA-256 of everything else in the file. Its start names the journal and the backup.
    pub checksum: String,
    pub verdict: Verdict,
    #[schemars(with = "String")]
    pub kubernetes_version: KubeVersion,
    /// The uid of the cluster's `kube-system` namespace. Null for a plan made from files.
    pub cluster: Option<String>,
    /// Whether findings and samples hold stored values.
    pub shows_values: bool,
    #[serde(flatten)]
    pub purpose: Purpose,
    /// The Helm release that the plan upgrades, if it was made with `--helm-release`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub helm: Option<HelmUpgrade>,
    /// Whether `--to` had objects of Flux or Argo CD. They then do the upgrade, and the merge is the gate.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_git: bool,
    /// Which upgrade this is.
    pub identity: Identity,
    pub steps: Vec<Step>,
    /// Decisions first, then by severity.
    pub findings: Vec<Finding>,
    /// Empty unless several releases were given.
    pub releases: Vec<ReleaseChoice>,
    pub crds: Vec<CrdSummary>,
    #[serde(flatten)]
    pub bodies: Bodies,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CrdSummary {
    pub name: String,
    pub change: CrdChange,
    /// The installed CRD's uid, in a plan made from a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// Its generation, which tells this plan from an earlier run of the same upgrade.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// Null where the input did not say.
    pub stored_versions: Option<Vec<String>>,
    /// How many objects were simulated.
    pub objects: u64,
    /// About how much a run saves of them in Secrets, before compression. Hidden values come on top.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_bytes: Option<NonZeroU64>,
    pub graph: VersionGraph,
    /// What the plan adds to the target CRD for good.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub additions: Vec<Addition>,
    /// What installs it, if `--to` led to an object of Flux or Argo CD. `fix` puts the additions there.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<CrdSource>,
    /// What a plain apply and the plan would do to a few objects.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CrdChange {
    Added,
    Changed,
    #[default]
    Unchanged,
    /// Installed, but not in the new release.
    Missing,
}

/// Each version of a CRD in each release, and where stored data can pass.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionGraph {
    /// By release, then from the oldest version to the newest.
    pub nodes: Vec<VersionNode>,
    pub edges: Vec<VersionEdge>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct VersionNode {
    /// `installed`, `target`, or a release's name.
    pub release: String,
    pub version: String,
    pub served: bool,
    pub storage: bool,
    /// Whether etcd may hold objects in it now.
    pub stored: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VersionEdge {
    /// Indexes into `nodes`.
    pub from: usize,
    pub to: usize,
    pub by: Passage,
    pub on_route: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Passage {
    /// The same version in the next release.
    Unchanged,
    /// Conversion strategy None, within a release.
    None,
    /// A release's conversion webhook.
    Webhook,
    /// Strategy None in a bridge CRD, between releases that share no version.
    Bridge,
    /// The same, vouched for by the user's rules.
    Rule,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    #[serde(flatten)]
    pub object: ObjectName,
    /// Each field that a plain apply or the plan changes.
    pub fields: Vec<SampleField>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SampleField {
    pub path: FieldPath,
    pub before: FieldState,
    pub after_plain_apply: FieldState,
    pub after_plan: FieldState,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum FieldState {
    Absent,
    Holds {
        /// The value's JSON type.
        #[serde(rename = "type")]
        kind: String,
        /// Only for a schema's default, or with `--show-values`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        value: Option<Value>,
    },
    /// The value is the same as before.
    Unchanged,
    /// A rule has moved the value.
    Moved {
        to: FieldPath,
    },
    /// A conversion webhook converts the object, or a rule fails on it.
    Unknown,
}

impl Plan {
    /// Orders the findings, draws the verdict from them, and sets the checksum.
    pub fn sealed(mut self) -> Self {
        self.findings.sort_by_cached_key(Finding::rank);
        self.verdict = Verdict::of(&self.findings, self.departs_from_release());
        self.checksum.clear();
        self.checksum = digest(&crate::json::json!(self));
        self
    }

    /// Whether it leaves other objects or CRDs than the release alone would.
    pub fn departs_from_release(&self) -> bool {
        let changes_objects = |step: &Step| match &step.action {
            Action::Transform { rules, .. } => !rules.is_empty(),
            action => matches!(action, Action::Copy { .. }),
        };
        self.steps.iter().any(changes_objects) || self.crds.iter().any(|crd| !crd.additions.is_empty())
    }

    /// What the upgrade would be without the plan.
    pub fn usual_way(&self) -> &'static str {
        if self.helm.is_some() { "plain helm upgrade" } else { "plain apply" }
    }

    /// The short name of this plan.
    pub fn id(&self) -> &str {
        &self.checksum[..self.checksum.len().min(12)]
    }

    pub fn decisions(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.decision)
    }

    /// An audit's plan runs in spite of open decisions, since it writes no object of a CRD that has one.
    pub fn check_may_run(&self) -> anyhow::Result<()> {
        let open: BTreeSet<_> =
            self.decisions().map(|finding| format!("{} in {}", finding.check, finding.crd)).collect();
        anyhow::ensure!(
            open.is_empty() || self.purpose == Purpose::Audit,
            "the plan needs a decision first: {}; see `crdplan report`, add rules, and plan again",
            listed(open)
        );
        Ok(())
    }

    pub fn installed_key(crd: &str) -> String {
        format!("installed/{crd}")
    }

    /// The CRD as it was at planning. The plan holds it only if it has steps or additions for it.
    pub fn installed(&self, crd: &str) -> Option<Crd> {
        self.body(&Self::installed_key(crd))
    }

    /// The CRD as the plan leaves it, if the plan writes it.
    pub fn result(&self, crd: &str) -> Option<Crd> {
        self.steps.iter().rev().filter(|step| step.concerns(crd)).find_map(|step| self.body(&step.id))
    }

    pub fn body(&self, key: &str) -> Option<Crd> {
        Crd::from_json(&self.bodies.manifest(key).ok()?).ok()
    }
}
