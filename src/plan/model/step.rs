//! One step of a plan.

use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::{Crd, FieldPath, object};
use crate::json::Value;
use crate::plan::model::recreation::Recreation;
use crate::plan::removals::Removals;
use crate::rules::{Stage, Verb};
use crate::simulate::cel::Expression;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    /// Unique in the plan, such as `bridge/tunnels.example.com`.
    pub id: String,
    #[serde(flatten)]
    pub action: Action,
    /// Null for a step that concerns all CRDs.
    pub crd: Option<String>,
    /// The release that the step leads to, when the plan has several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    pub what: String,
    pub why: String,
    pub precondition: String,
    pub undo: String,
    /// A shell command that does the same, where there is one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub kubectl: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "action", rename_all = "kebab-case", rename_all_fields = "camelCase")]
pub enum Action {
    /// Writes the CRD that the plan's `bodies` hold under this step's id, under which the objects can be read again.
    MakeReadable {
        /// What `status.storedVersions` is set to.
        stored_versions: Vec<String>,
    },
    Backup,
    /// Writes the CRD that the plan's `bodies` hold under this step's id.
    Bridge,
    Transform {
        stage: Stage,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rules: Vec<Verb>,
        /// Objects with a value at one of these paths are rewritten, which persists the default that they show.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pin: Vec<FieldPath>,
    },
    Copy {
        to: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        /// Only the objects for which this is true are copied.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        when: Option<Expression>,
        /// Applied to the copies only.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rules: Vec<Verb>,
    },
    UpgradeOperator,
    /// Under OLM, scales the old operator to zero before the fields that it reads are moved away.
    StopOperator,
    /// The gate under OLM, which writes the new CRDs as it upgrades the operator.
    ApproveInstallPlan {
        /// Its success shows that the operator is upgraded. Absent if the new CRDs did not come as a bundle.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        cluster_service_version: Option<String>,
    },
    CheckConversion {
        version: String,
    },
    SwitchStorage {
        version: String,
    },
    Rewrite(Rewrite),
    TrimStoredVersions {
        version: String,
    },
    /// Writes the CRD that the plan's `bodies` hold under this step's id.
    Install,
    /// Writes back the values that a schema pruned, from the backups that `crdplan recover` was given.
    Restore {
        source: RestoreSource,
        /// Applied to an object in the write that restores it.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        rules: Vec<Verb>,
    },
    /// Keeps the garbage collector from deleting the dependents of what the plan's `recreate` step brings back.
    ProtectDependents,
    /// Creates the objects that the backups have and the cluster lacks, and points their dependents at them.
    Recreate(Recreation),
    Verify,
    /// Runs `helm upgrade` in a plan that has no gate. A gate does that itself.
    HelmUpgrade,
    /// Puts the final CRDs into the revision that Helm recorded.
    UpdateHelmRecord,
    /// Installs, for each of these CRDs, the admission policy that refuses a write which takes its additions away.
    Guard {
        crds: Vec<String>,
    },
    /// Deletes those policies.
    RemoveGuard {
        crds: Vec<String>,
    },
    /// Only a rollback has such a step, and a rollback's plan is never saved.
    #[serde(skip)]
    Undo(UndoAction),
}

/// What a rollback does in place of a step. Its other steps are those of any upgrade.
#[derive(Clone, Debug, PartialEq)]
pub enum UndoAction {
    UpgradeOperator,
    /// Writes the old CRD, with markers for whatever it would prune.
    Install,
    /// Points dependents back at the originals.
    Copy {
        to: String,
        namespace: Option<String>,
    },
    Verify,
    HelmUpgrade,
    UpdateHelmRecord,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CrdRole {
    /// A bridge CRD, or a change of the storage version.
    Intermediate,
    /// The CRD of the new release.
    Target,
    /// An earlier CRD, which a rollback or a cure puts back. It gets a marker for whatever it would prune.
    Restored,
}

/// Two kinds of step that share the action name `rewrite` in plans and reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Rewrite {
    /// Repairs the `ownerReferences` of dependents of any kind. The step has no `crd`.
    OwnerReferences { owners: Vec<OwnerKind> },
    /// A storage version migration of one CRD's objects, which also repairs their `managedFields`.
    Objects {
        /// The versions that `managedFields` may go on naming.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        keep_managers_of: Vec<String>,
    },
}

/// Where a `restore` step finds the values. They can be secrets, so the plan does not hold them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RestoreSource {
    pub backups: Vec<PathBuf>,
    /// A digest of the CRD's objects in those backups.
    pub digest: String,
    #[serde(default)]
    pub removals: Removals,
}

/// A kind that objects may name as their owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OwnerKind {
    pub group: String,
    pub kind: String,
    /// The versions that stay served. A reference to any other is changed to the first.
    pub versions: Vec<String>,
}

impl Action {
    pub fn make_readable(readable: &Crd) -> Self {
        Self::MakeReadable { stored_versions: readable.possibly_stored().map(|it| it.name.clone()).collect() }
    }

    pub fn makes_readable(&self) -> bool {
        matches!(self, Self::MakeReadable { .. })
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::MakeReadable { .. } => "make-readable",
            Self::Backup => "backup",
            Self::Bridge => "bridge",
            Self::Transform { .. } => "transform",
            Self::Copy { .. } | Self::Undo(UndoAction::Copy { .. }) => "copy",
            Self::UpgradeOperator | Self::Undo(UndoAction::UpgradeOperator) => "upgrade-operator",
            Self::StopOperator => "stop-operator",
            Self::ApproveInstallPlan { .. } => "approve-install-plan",
            Self::CheckConversion { .. } => "check-conversion",
            Self::SwitchStorage { .. } => "switch-storage",
            Self::Rewrite(_) => "rewrite",
            Self::TrimStoredVersions { .. } => "trim-stored-versions",
            Self::Install | Self::Undo(UndoAction::Install) => "install",
            Self::Restore { .. } => "restore",
            Self::ProtectDependents => "protect-dependents",
            Self::Recreate(_) => Recreation::STEP,
            Self::Verify | Self::Undo(UndoAction::Verify) => "verify",
            Self::Guard { .. } => "guard",
            Self::RemoveGuard { .. } => "remove-guard",
            Self::HelmUpgrade => "helm-upgrade",
            Self::Undo(UndoAction::HelmUpgrade) => "helm-rollback",
            Self::UpdateHelmRecord | Self::Undo(UndoAction::UpdateHelmRecord) => "update-helm-record",
        }
    }

    pub fn is_gate(&self) -> bool {
        matches!(
            self,
            Self::UpgradeOperator
                | Self::StopOperator
                | Self::ApproveInstallPlan { .. }
                | Self::Undo(UndoAction::UpgradeOperator)
        )
    }

    /// Whether the operator's version changes in this step, be it a gate or not.
    pub fn changes_operator(&self) -> bool {
        self.is_gate() || matches!(self, Self::HelmUpgrade | Self::Undo(UndoAction::HelmUpgrade))
    }

    /// Whether the step is the last for its CRD, which compares the objects with what they were.
    pub fn verifies(&self) -> bool {
        matches!(self, Self::Verify | Self::Undo(UndoAction::Verify))
    }

    /// Whether the step copies objects to another CRD, or undoes that.
    pub fn copies(&self) -> bool {
        matches!(self, Self::Copy { .. } | Self::Undo(UndoAction::Copy { .. }))
    }

    /// Whether the step gives dependents another owner, so that one which it misses would be deleted.
    pub fn changes_owners(&self) -> bool {
        self.copies() || matches!(self, Self::ProtectDependents | Self::Recreate(_))
    }

    /// Whether the step writes the CRD of a release.
    pub fn installs_crd(&self) -> bool {
        matches!(self.crd_role(), Some(CrdRole::Target | CrdRole::Restored))
    }

    /// None for a step that writes no CRD.
    pub fn crd_role(&self) -> Option<CrdRole> {
        match self {
            Self::MakeReadable { .. } | Self::Bridge | Self::SwitchStorage { .. } => Some(CrdRole::Intermediate),
            Self::Install => Some(CrdRole::Target),
            Self::Undo(UndoAction::Install) => Some(CrdRole::Restored),
            _ => None,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Step {
    /// The id of a CRD's first step with this action.
    pub fn first_id(action: &Action, crd: &str) -> String {
        format!("{action}/{crd}")
    }

    /// What an id names after its action. For a step that concerns one CRD, that is the CRD.
    pub fn crd_in_id(id: &str) -> Option<&str> {
        id.split_once('/').map(|(_, crd)| crd)
    }

    pub fn approves_install_plan(&self) -> bool {
        matches!(self.action, Action::ApproveInstallPlan { .. })
    }

    pub fn concerns(&self, crd: &str) -> bool {
        self.crd.as_deref() == Some(crd)
    }
}

impl OwnerKind {
    /// None for a CRD that serves no version.
    pub fn of(crd: &Crd) -> Option<Self> {
        let mut versions: Vec<_> = crd.served().map(|version| version.name.clone()).collect();
        versions.sort_by_key(|name| *name != crd.request_version().name);
        (!versions.is_empty()).then(|| Self { group: crd.group.clone(), kind: crd.kind.clone(), versions })
    }

    pub fn is_named_by(&self, reference: &Value) -> bool {
        object::kind(reference) == self.kind && object::group_version(reference).0 == self.group
    }

    /// Whether the reference names this kind through a version that goes.
    pub fn is_stale(&self, reference: &Value) -> bool {
        self.is_named_by(reference)
            && !self.versions.iter().any(|version| version == object::group_version(reference).1)
    }
}
