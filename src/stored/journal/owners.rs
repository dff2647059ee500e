//! What a journal says of the objects of Flux and Argo CD that its run deals with.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::installer::owner::{OwnerId, ResourceId};
use crate::json::Value;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    #[serde(flatten)]
    pub id: OwnerId,
    /// Whether it lies in the cluster of `--installer-context`.
    pub is_in_other_cluster: bool,
    /// Those of the plan's CRDs that it applies.
    pub crds: BTreeSet<String>,
    pub roles: BTreeSet<Role>,
    /// The other owners that it applies, or their ApplicationSets.
    pub children: BTreeSet<ResourceId>,
    /// None for a parent that can go on.
    pub pause: Option<Pause>,
    /// For an Application, each project in which the run may have put a sync window. A merge can move it to another.
    pub projects: BTreeSet<ResourceId>,
    /// Whether its last sync before the run had failed.
    pub was_failing: bool,
    /// Whether the run has had it sync a part of its resources.
    pub is_partly_synced: bool,
    /// Set while a suspended object of Flux may be running for one sync.
    pub hold: Option<Hold>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// It applies the operator.
    Operator,
    /// It applies objects whose manifests the plan changes.
    Objects,
    /// It would undo what the run does to another owner.
    UndoesPause,
    /// Another owner gets its spec from it, or waits for it.
    Prerequisite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Pause {
    /// Recorded before the pause is made.
    ByRun,
    /// It did not sync by itself when the run came, and is left so.
    ByOthers,
    /// The run has resumed it, and has yet to see its sync.
    Lifted,
}

/// What keeps Flux from writing CRDs in one sync, with what that has replaced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Hold {
    /// The owner's settings, each with its path and the value that it had.
    pub replaced: Vec<(Vec<String>, Value)>,
}

impl Owner {
    pub fn has(&self, role: Role) -> bool {
        self.roles.contains(&role)
    }

    pub fn is_paused_by_run(&self) -> bool {
        self.pause == Some(Pause::ByRun)
    }

    /// Whether its sync is a part of the operator's upgrade.
    pub fn installs_release(&self) -> bool {
        !self.crds.is_empty() || self.has(Role::Operator)
    }
}
