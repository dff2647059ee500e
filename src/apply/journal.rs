//! The journal: which steps of a plan are done. It is kept in a ConfigMap, so that any machine can resume a run.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use futures::lock::Mutex;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::ConfigMap;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::backup::BackupNote;
use crate::cluster::{Cluster, Resource, Revision, WriteMode};
use crate::crd::ObjectName;
use crate::json::Value;
use crate::plan::{API_VERSION, Action, Plan, Step};

const KEY: &str = "journal.json";
const NAME_PREFIX: &str = "crdplan-";
const MANAGED_BY: &str = "app.kubernetes.io/managed-by";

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
    /// The CRD's generation when the step ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// The revision of the list of objects that the step worked through, where a later step depends on it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<Revision>,
    /// Whether this is a storage version migration in which every write was proved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_migration_proved: bool,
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

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entries {
    api_version: String,
    kind: String,
    /// The plan's checksum.
    plan: String,
    /// How many steps the plan has, so that the journal can be read without it. Earlier releases did not record this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step_count: Option<usize>,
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
}

/// How far a run, and then its rollback, has seen what other clients do to one CRD and its objects.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct CrdProgress {
    /// The CRD's generation when it was last written, or seen to be as expected.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
    /// Whether another client has replaced the CRD, and the values erased meanwhile have yet to be put back.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub was_overwritten: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub moves: Option<MovesSeen>,
    /// The revision up to which no value is missing that the rules do not concern.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub values_seen_to: Option<Revision>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct MovesSeen {
    /// The objects' annotations account for every write of a moved field up to this revision.
    pub revision: Revision,
    /// Whether the objects had both fields of each move then.
    pub is_expanded: bool,
}

/// A Deployment that `--stop-operator` has scaled to zero.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoppedOperator {
    pub deployment: ObjectName,
    pub replicas: i64,
    /// The digest of its pod template, which shows whether it has been upgraded since.
    pub template: String,
}

/// A rollback has steps of its own, whose ids can equal those of the plan.
#[derive(Clone, Copy)]
pub enum Section {
    Apply,
    Rollback,
}

impl Entries {
    fn read(config_map: &ConfigMap, place: &str) -> Result<Self> {
        let text = config_map.data.as_ref().and_then(|data| data.get(KEY)).map_or("", String::as_str);
        let json: Value = serde_json::from_str(text).with_context(|| format!("the journal is damaged: {place}"))?;
        let version = &json["apiVersion"];
        ensure!(*version == API_VERSION, "the journal is {version}, and needs a newer crdplan: {place}");
        json.decode().with_context(|| format!("the journal is damaged: {place}"))
    }

    /// Whether the plan has run to its end, or has been rolled back whole.
    pub fn is_finished(&self) -> bool {
        if let Some(rollback) = &self.rollback {
            return rollback.is_finished;
        }
        // A plan backs up each CRD that it changes before anything else, and verifies each at its end.
        let is_verified = |crd: &String| self.steps.contains_key(&format!("{}/{crd}", Action::Verify));
        let has_begun_every_step = match self.step_count {
            Some(count) => self.steps.len() >= count,
            None => !self.backups.is_empty() && self.backups.keys().all(is_verified),
        };
        has_begun_every_step && self.steps.values().all(|record| record.state == State::Done)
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

pub struct Journal {
    entries: RefCell<Entries>,
    cluster: Cluster,
    namespace: String,
    name: String,
    /// None until the ConfigMap exists. The lock is held during a write, so that writes go one at a time.
    resource_version: Mutex<Option<String>>,
}

pub fn name(plan: &Plan) -> String {
    format!("{NAME_PREFIX}{}", plan.id())
}

fn place(namespace: &str, name: &str) -> String {
    format!("ConfigMap {namespace}/{name}")
}

/// A journal that was found without its plan.
pub struct Listed {
    pub plan_id: String,
    pub place: String,
    pub entries: Result<Entries>,
}

pub async fn list(cluster: &Cluster, namespace: &str) -> Result<Vec<Listed>> {
    let found = cluster.list_built_in::<ConfigMap>(namespace, &format!("{MANAGED_BY}=crdplan")).await;
    let mut journals = Vec::new();
    for config_map in found.with_context(|| format!("cannot list the journals in {namespace}"))? {
        let name = config_map.metadata.name.as_deref().unwrap_or_default();
        let holds_a_journal = config_map.data.as_ref().is_some_and(|data| data.contains_key(KEY));
        if holds_a_journal && let Some(plan_id) = name.strip_prefix(NAME_PREFIX) {
            let place = place(namespace, name);
            journals.push(Listed { plan_id: plan_id.to_owned(), entries: Entries::read(&config_map, &place), place });
        }
    }
    Ok(journals)
}

pub async fn delete(cluster: &Cluster, namespace: &str, plan_id: &str) -> Result<()> {
    let name = ObjectName { namespace: Some(namespace.to_owned()), name: format!("{NAME_PREFIX}{plan_id}") };
    let deleted = cluster.delete_object(&Resource::built_in::<ConfigMap>(), &name).await;
    deleted.with_context(|| format!("cannot remove the journal, {}", place(namespace, &name.name)))
}

pub fn is_done(records: &Records, step: &Step) -> bool {
    records.get(&step.id).is_some_and(|record| record.state == State::Done)
}

impl Journal {
    /// Gives an empty journal if the plan was never begun, and writes nothing.
    pub async fn load(cluster: &Cluster, namespace: &str, plan: &Plan) -> Result<Self> {
        let entries = Entries {
            api_version: API_VERSION.into(),
            kind: "Journal".into(),
            plan: plan.checksum.clone(),
            step_count: Some(plan.steps.len()),
            steps: Records::new(),
            backups: BTreeMap::new(),
            rollback: None,
            crds: BTreeMap::new(),
            stopped_operator: None,
        };
        let mut journal = Self {
            entries: RefCell::new(entries),
            cluster: cluster.clone(),
            namespace: namespace.to_owned(),
            name: name(plan),
            resource_version: Mutex::default(),
        };
        let place = journal.place();
        let Some(config_map) = journal.read().await? else { return Ok(journal) };
        let entries = Entries { step_count: Some(plan.steps.len()), ..Entries::read(&config_map, &place)? };
        ensure!(entries.plan == plan.checksum, "the journal is another plan's: {place}");
        journal.entries = RefCell::new(entries);
        journal.resource_version = Mutex::new(config_map.metadata.resource_version);
        Ok(journal)
    }

    pub fn place(&self) -> String {
        place(&self.namespace, &self.name)
    }

    /// The borrow must end before the next `await`.
    pub fn entries(&self) -> Ref<'_, Entries> {
        self.entries.borrow()
    }

    /// Changes the entries in memory. The change is written with the next `save`.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> T {
        change(&mut self.entries.borrow_mut())
    }

    pub async fn update(&self, change: impl FnOnce(&mut Entries)) -> Result<()> {
        self.edit(change);
        self.save().await
    }

    /// Fails if another run has written the ConfigMap, so that a run which has lost the Lease cannot record anything.
    pub async fn save(&self) -> Result<()> {
        let mut resource_version = self.resource_version.lock().await;
        let text = serde_json::to_string_pretty(&*self.entries())?;
        let config_map = ConfigMap {
            metadata: ObjectMeta {
                name: Some(self.name.clone()),
                namespace: Some(self.namespace.clone()),
                resource_version: resource_version.clone(),
                labels: Some([(MANAGED_BY.into(), "crdplan".into())].into()),
                ..ObjectMeta::default()
            },
            data: Some([(KEY.to_owned(), text)].into()),
            ..ConfigMap::default()
        };
        let saved = match self.cluster.save_built_in(&config_map, WriteMode::Persist).await {
            // The write may have been sent twice, with the first answer lost.
            Err(error) if error.is_conflict() => match self.read().await? {
                Some(current) if current.data == config_map.data => current,
                _ => bail!("another run has written the journal, {}", self.place()),
            },
            answer => answer.with_context(|| format!("cannot write the journal, {}", self.place()))?,
        };
        *resource_version = saved.metadata.resource_version;
        Ok(())
    }

    async fn read(&self) -> Result<Option<ConfigMap>> {
        let found = self.cluster.get_built_in(&self.namespace, &self.name).await;
        found.with_context(|| format!("cannot read the journal, {}", self.place()))
    }
}
