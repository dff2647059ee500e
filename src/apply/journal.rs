//! The journal: what has been done of a plan, kept in a ConfigMap so that any machine can go on.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::apply::backup::BackupNote;
use crate::cluster::{Cluster, Request, escaped};
use crate::json::{Value, json};
use crate::plan::{API_VERSION, Plan, Step};

const KEY: &str = "journal.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// Begun, and running or cut off.
    Started,
    Failed,
    /// At the gate, for the operator to be upgraded.
    Waiting,
    Done,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    pub state: State,
    pub by: String,
    /// When the step was first begun.
    pub started_at: Timestamp,
    /// When it reached this state.
    pub at: Timestamp,
    /// What came of it, or why it failed.
    pub detail: String,
    /// The CRD's generation when the step ended. For a rewrite it was the same throughout, which is its proof.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub generation: Option<i64>,
}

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
    pub steps: Records,
    /// By CRD.
    pub backups: BTreeMap<String, BackupNote>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
}

pub struct Journal {
    pub entries: Entries,
    cluster: Cluster,
    namespace: String,
    name: String,
    /// Null until the ConfigMap exists.
    resource_version: Value,
}

pub fn name(plan: &Plan) -> String {
    format!("crdplan-{}", plan.id())
}

pub fn is_done(records: &Records, step: &Step) -> bool {
    records.get(&step.id).is_some_and(|record| record.state == State::Done)
}

impl Journal {
    /// An empty journal if the plan was never begun. Nothing is written.
    pub async fn load(cluster: &Cluster, namespace: &str, plan: &Plan) -> Result<Self> {
        let entries = Entries {
            api_version: API_VERSION.into(),
            kind: "Journal".into(),
            plan: plan.checksum.clone(),
            steps: Records::new(),
            backups: BTreeMap::new(),
            rollback: None,
        };
        let mut journal = Self {
            entries,
            cluster: cluster.clone(),
            namespace: namespace.to_owned(),
            name: name(plan),
            resource_version: Value::Null,
        };
        let place = journal.place();
        let found = cluster
            .find(Request::get(journal.path()))
            .await
            .with_context(|| format!("cannot read the journal, {place}"))?;
        if let Some(mut config_map) = found {
            let json: Value = serde_json::from_str(config_map["data"][KEY].as_str().unwrap_or_default())
                .with_context(|| format!("the journal is damaged: {place}"))?;
            ensure!(
                json["apiVersion"] == API_VERSION,
                "the journal is {}, and needs a newer crdplan: {place}",
                json["apiVersion"]
            );
            journal.entries = json.decode().with_context(|| format!("the journal is damaged: {place}"))?;
            ensure!(journal.entries.plan == plan.checksum, "the journal is another plan's: {place}");
            journal.resource_version = config_map["metadata"]["resourceVersion"].take();
        }
        Ok(journal)
    }

    pub fn place(&self) -> String {
        format!("ConfigMap {}/{}", self.namespace, self.name)
    }

    fn collection(&self) -> String {
        format!("/api/v1/namespaces/{}/configmaps", escaped(&self.namespace))
    }

    fn path(&self) -> String {
        format!("{}/{}", self.collection(), self.name)
    }

    /// Fails if someone else has written it, so that a run that lost its Lease cannot record anything.
    pub async fn save(&mut self) -> Result<()> {
        let metadata = json!({"name": self.name, "resourceVersion": self.resource_version, "labels": {"app.kubernetes.io/managed-by": "crdplan"}});
        let body = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {KEY: serde_json::to_string_pretty(&self.entries)?}});
        let request = if self.resource_version.is_null() {
            Request::post(self.collection(), &body)
        } else {
            Request::put(self.path(), &body)
        };
        let mut saved = match self.cluster.call(request).await {
            // The write may have been sent twice, with the first answer lost.
            Err(error) if error.is_conflict() => match self.cluster.call(Request::get(self.path())).await? {
                current if current["data"] == body["data"] => current,
                _ => bail!("another run has written the journal, {}", self.place()),
            },
            answer => answer.with_context(|| format!("cannot write the journal, {}", self.place()))?,
        };
        self.resource_version = saved["metadata"]["resourceVersion"].take();
        Ok(())
    }
}
