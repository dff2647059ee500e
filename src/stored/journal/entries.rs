//! What a journal says.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::owners::Owner;
use crate::cluster::Revision;
use crate::crd::{FieldPath, ObjectName};
use crate::plan::{Plan, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// The step is running, or its run was killed.
    Started,
    Failed,
    /// The run stopped at the gate, for the user to upgrade the operator.
    Waiting,
    Done,
}

/// The times are those of the machine that ran the step. They are for people, and no decision rests on them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub state: State,
    pub by: String,
    /// When the step was first begun.
    pub started_at: Timestamp,
    /// When the step reached this state.
    pub at: Timestamp,
    /// What the step did, or why it failed.
    pub detail: String,
    /// The revision of the list of objects that the step worked through, where a later step depends on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// For a storage version migration in which every write was proved, the generation that it left the CRD with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub migration_proved_at: Option<i64>,
}

/// By step id.
pub type Records = BTreeMap<String, Record>;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollback {
    pub by: String,
    pub at: Timestamp,
    pub is_finished: bool,
    pub steps: Records,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entries {
    /// The plan's checksum.
    pub plan: String,
    /// How many steps the plan has, so that the journal can be read without it. Not every release recorded this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_count: Option<usize>,
    #[serde(default)]
    pub has_begun_last_step: bool,
    pub steps: Records,
    /// By CRD.
    pub backups: BTreeMap<String, BackupNote>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
    /// By CRD.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub crds: BTreeMap<String, CrdProgress>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped_operator: Option<StoppedOperator>,
    /// The objects of Flux and Argo CD that the run has yet to resume, or to see synced. Parents come first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub owners: Vec<Owner>,
    /// By CRD, the digest of the spec that its owner rendered before the run.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub crds_in_git: BTreeMap<String, String>,
    /// Whether the operator command has been started, and has not succeeded.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_operator_command_due: bool,
    /// How often the plan has been rolled back and begun again.
    #[serde(default)]
    pub attempt: u32,
    /// How many Secrets hold saved values, at least.
    #[serde(default)]
    pub saved_parts: usize,
    /// The paths that `--allow-conversion-loss` has named, for a rollback to put back.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub conversion_losses: BTreeSet<FieldPath>,
}

/// How far a run, and then its rollback, has seen what other clients do to one CRD and its objects.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CrdProgress {
    /// Tells the CRD that was backed up from one that is created later under its name.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uid: Option<String>,
    /// The CRD's generation when it was last written, or seen to be as expected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// Whether another client has replaced the CRD, and the values erased meanwhile have yet to be put back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_overwritten: bool,
    /// Whether the objects were last given both fields of each move.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_expanded: bool,
    /// The objects' annotations account for every write of a moved field up to this revision.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moves_seen_to: Option<Revision>,
    /// The revision up to which no value is missing that the rules do not concern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_seen_to: Option<Revision>,
    /// Whether the values at risk of every object in the backup are among the saved values.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_saved_originals: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_saved_hidden_values: bool,
    /// Whether the run may have left the CRD as it was while its hidden values were read.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_preserving_everything: bool,
    /// While a CRD that prunes goes in, the revision up to which no object has a value that it prunes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub revalidated_to: Option<Revision>,
    /// How many of the saved records of values that the server dropped have been dealt with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dropped_put_back: Option<usize>,
    /// The paths whose values the conversion webhook has dropped from other clients' writes.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub dropped_by_webhook: BTreeSet<FieldPath>,
    /// The folder of a backup that has values which the objects were last seen to lack. No other machine can tell
    /// whether they are back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lost_values_are_in: Option<PathBuf>,
    /// By step, a digest of each spec that it set out to write in place of the plan's, which could not see the objects.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub amendments: BTreeMap<String, BTreeSet<String>>,
}

/// What the journal, and the folder itself, say of a backup.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct BackupNote {
    pub folder: PathBuf,
    pub taken_by: String,
    /// The version that the objects were read through.
    pub version: String,
    pub objects: u64,
    pub crd_sha256: String,
    pub objects_sha256: String,
}

/// A Deployment that `--stop-operator` has scaled to zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoppedOperator {
    pub deployment: ObjectName,
    pub replicas: i64,
    /// The digest of its pod template, which shows whether it has been upgraded since.
    pub template: String,
    /// Whether it ran the new release.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub by_rollback: bool,
}

/// A rollback has steps of its own, whose ids can equal those of the plan.
#[derive(Clone, Copy)]
pub enum Section {
    Apply,
    Rollback,
}

impl Entries {
    pub fn before_the_run(plan: &Plan) -> Self {
        Self { plan: plan.checksum.clone(), step_count: Some(plan.steps.len()), ..Self::default() }
    }

    /// Whether the plan has run to its end, or has been rolled back whole.
    pub fn is_finished(&self) -> bool {
        if !self.owners.is_empty() {
            return false;
        }
        if let Some(rollback) = &self.rollback {
            return rollback.is_finished;
        }
        self.has_begun_last_step && self.steps.values().all(|record| record.state == State::Done)
    }

    /// The owners that the run keeps from syncing, each as its kind and name.
    pub fn paused(&self) -> Vec<String> {
        self.owners.iter().filter(|owner| owner.is_paused_by_run()).map(|owner| owner.id.to_string()).collect()
    }

    pub fn records(&self, section: Section) -> &Records {
        match (section, &self.rollback) {
            (Section::Rollback, Some(rollback)) => &rollback.steps,
            _ => &self.steps,
        }
    }

    pub fn records_mut(&mut self, section: Section) -> &mut Records {
        match (section, &mut self.rollback) {
            (Section::Rollback, Some(rollback)) => &mut rollback.steps,
            _ => &mut self.steps,
        }
    }
}

pub fn is_done(records: &Records, step: &Step) -> bool {
    records.get(&step.id).is_some_and(|record| record.state == State::Done)
}
