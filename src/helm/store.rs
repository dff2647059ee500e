//! Where Helm keeps its records: one Secret, or ConfigMap, for each revision of a release.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};

use super::flux;
use super::record::{Record, Status};
use crate::cluster::{Cluster, Permission, Resource, WriteMode};
use crate::crd::{ObjectName, object};
use crate::installer::helm::HelmRelease;
use crate::json::{Value, json};

const DATA_KEY: &str = "release";

pub struct Store {
    cluster: Cluster,
    resource: Resource,
}

#[derive(Clone, Copy)]
pub struct Revision {
    pub number: u64,
    pub status: Status,
}

/// The revisions of one release that Helm still has, oldest first.
#[derive(Default)]
pub struct History(pub Vec<Revision>);

impl History {
    pub fn latest(&self) -> Option<Revision> {
        self.0.last().copied()
    }

    /// The revision that Helm compares an upgrade with: the deployed one, or the latest if none ever was.
    /// None if the release is not installed.
    pub fn current(&self) -> Option<Revision> {
        self.latest().filter(|latest| latest.status != Status::Uninstalled)?;
        self.0.iter().rfind(|revision| revision.status == Status::Deployed).copied().or(self.latest())
    }
}

impl Store {
    pub fn new(cluster: &Cluster) -> Result<Self> {
        let resource = match std::env::var("HELM_DRIVER").unwrap_or_default().to_lowercase().as_str() {
            "" | "secret" | "secrets" => Resource::built_in::<Secret>(),
            "configmap" | "configmaps" => Resource::built_in::<ConfigMap>(),
            other => bail!("HELM_DRIVER is {other}, and crdplan can read only records in Secrets or ConfigMaps"),
        };
        Ok(Self { cluster: cluster.clone(), resource })
    }

    /// What a run needs in order to read and correct a release's records.
    pub fn permissions(&self, release: &HelmRelease) -> Vec<Permission> {
        let permission = |verb| Permission::new(verb, "", &self.resource.plural).within(&release.namespace);
        ["get", "list", "create", "update", "delete"].into_iter().map(permission).collect()
    }

    pub async fn history(&self, release: &HelmRelease) -> Result<History> {
        let selector = format!("owner=helm,name={}", release.name);
        Ok(self.histories(Some(&release.namespace), &selector).await?.remove(release).unwrap_or_default())
    }

    /// Every release of the cluster, without its superseded revisions.
    pub async fn all_histories(&self) -> Result<BTreeMap<HelmRelease, History>> {
        self.histories(None, "owner=helm,status!=superseded").await
    }

    async fn histories(&self, namespace: Option<&str>, selector: &str) -> Result<BTreeMap<HelmRelease, History>> {
        let mut histories = BTreeMap::<HelmRelease, History>::new();
        let mut pages = self.cluster.labelled_metadata_pages(&self.resource, namespace, selector);
        while let Some(page) = pages.next().await? {
            for item in &page.items {
                let label = |key: &str| item["metadata"]["labels"][key].as_str().unwrap_or_default();
                let Ok(number) = label("version").parse() else { continue };
                let release =
                    HelmRelease { namespace: object::meta(item, "namespace").into(), name: label("name").into() };
                histories
                    .entry(release)
                    .or_default()
                    .0
                    .push(Revision { number, status: Status::from_label(label("status")) });
            }
        }
        for history in histories.values_mut() {
            history.0.sort_by_key(|revision| revision.number);
        }
        Ok(histories)
    }

    pub async fn load(&self, release: &HelmRelease, revision: u64) -> Result<Record> {
        self.decode(&self.existing(release, revision).await?)
    }

    /// Fails if Flux made this revision.
    pub async fn check_is_not_of_flux(&self, release: &HelmRelease, revision: u64) -> Result<()> {
        let stored = self.existing(release, revision).await?;
        flux::refuse_its_release(release, &stored, &self.decode(&stored)?)
    }

    /// Fails if Flux made a release of this name and namespace, and keeps its record in another namespace.
    pub async fn check_is_not_stored_elsewhere(&self, release: &HelmRelease) -> Result<()> {
        // A role that may not look in other namespaces learns only that there is no such release.
        let histories = self.histories(None, &format!("owner=helm,name={}", release.name)).await.unwrap_or_default();
        for (stored_as, history) in histories {
            if let Some(current) = history.current()
                && self
                    .find_readable(&stored_as, current.number)
                    .await?
                    .is_some_and(|record| record.release() == *release)
            {
                self.check_is_not_of_flux(&stored_as, current.number).await?;
            }
        }
        Ok(())
    }

    /// None for a record that has gone since it was listed, or that is damaged, which Helm skips as well.
    pub async fn find_readable(&self, release: &HelmRelease, revision: u64) -> Result<Option<Record>> {
        let stored = self.cluster.get_object(&self.resource, &record_name(release, revision)).await?;
        Ok(stored.and_then(|stored| self.decode(&stored).ok()))
    }

    pub async fn set_manifest(&self, release: &HelmRelease, revision: u64, manifest: &str) -> Result<()> {
        let stored = self.existing(release, revision).await?;
        let mut record = self.decode(&stored)?;
        if record.manifest_text() == manifest {
            return Ok(());
        }
        record.set_manifest(manifest);
        self.replace(stored, &record).await
    }

    /// Helm refuses to upgrade a release whose latest revision is pending, as a killed Helm leaves it.
    pub async fn mark_failed(&self, release: &HelmRelease, revision: u64) -> Result<()> {
        let mut stored = self.existing(release, revision).await?;
        let mut record = self.decode(&stored)?;
        record.mark_failed("Interrupted during a run of crdplan");
        stored["metadata"]["labels"]["status"] = "failed".into();
        self.replace(stored, &record).await
    }

    /// Saves a revision's record under a name and labels that Helm ignores, before its manifest is changed.
    #[expect(clippy::disallowed_methods, reason = "Helm's records are not custom resources")]
    pub async fn save_original(&self, release: &HelmRelease, revision: u64) -> Result<()> {
        let name = original_name(release, revision);
        let mut stored = self.existing(release, revision).await?;
        // It holds the release's values, so it is to go when the record does.
        let owner = json!({"apiVersion": "v1", "kind": self.resource.kind, "name": object::name(&stored), "uid": stored["metadata"]["uid"]});
        let labels = json!({"app.kubernetes.io/managed-by": "crdplan"});
        let mut copy = json!({"apiVersion": "v1", "kind": self.resource.kind});
        copy["metadata"] =
            json!({"namespace": name.namespace, "name": name.name, "labels": labels, "ownerReferences": [owner]});
        copy["data"] = stored["data"].take();
        match self.cluster.create_object(&self.resource, &copy, WriteMode::Persist).await {
            // The request was sent twice. `restore_original` has removed any earlier copy.
            Err(error) if error.is_conflict() => Ok(()),
            created => created.map(drop).with_context(|| format!("cannot save a copy of Helm's record as {name}")),
        }
    }

    /// Puts back the manifest that `save_original` saved of this very release, if it saved one, and deletes the copy.
    pub async fn restore_original(&self, release: &HelmRelease, revision: u64) -> Result<()> {
        let name = original_name(release, revision);
        let Some(copy) = self.cluster.get_object(&self.resource, &name).await? else { return Ok(()) };
        let original = self.decode(&copy)?;
        if original.is_of_same_installation(&self.load(release, revision).await?) {
            self.set_manifest(release, revision, original.manifest_text()).await?;
        }
        self.cluster.delete_object(&self.resource, &name).await.with_context(|| format!("cannot delete {name}"))
    }

    async fn existing(&self, release: &HelmRelease, revision: u64) -> Result<Value> {
        let name = record_name(release, revision);
        let found = self.cluster.get_object(&self.resource, &name).await;
        found
            .with_context(|| format!("cannot read Helm's record {name}"))?
            .with_context(|| format!("Helm no longer has revision {revision} of the release {release}"))
    }

    fn decode(&self, stored: &Value) -> Result<Record> {
        let text = stored["data"][DATA_KEY].as_str().unwrap_or_default();
        let decode =
            || Record::decode(&if self.resource.kind == "Secret" { STANDARD.decode(text)? } else { text.into() });
        decode().with_context(|| format!("Helm's record {} is damaged", ObjectName::of(stored)))
    }

    /// Fails if Helm has written the record since it was read.
    #[expect(clippy::disallowed_methods, reason = "Helm's records are not custom resources")]
    async fn replace(&self, mut stored: Value, record: &Record) -> Result<()> {
        let text = record.encode()?;
        stored["data"][DATA_KEY] = if self.resource.kind == "Secret" { STANDARD.encode(text) } else { text }.into();
        let written = self.cluster.replace_object(&self.resource, &stored, WriteMode::Persist).await;
        written.map(drop).with_context(|| format!("cannot write Helm's record {}", ObjectName::of(&stored)))
    }
}

fn record_name(release: &HelmRelease, revision: u64) -> ObjectName {
    let name = format!("sh.helm.release.v1.{}.v{revision}", release.name);
    ObjectName { namespace: Some(release.namespace.clone()), name }
}

fn original_name(release: &HelmRelease, revision: u64) -> ObjectName {
    let name = format!("crdplan.original.{}.v{revision}", release.name);
    ObjectName { namespace: Some(release.namespace.clone()), name }
}
