//! The journal: which steps of a plan are done. It is kept in a ConfigMap, so that any machine can resume a run.

use std::cell::{Cell, Ref, RefCell};
use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::ConfigMap;
use tokio::sync::Mutex;

use super::run_id::{DEFAULT_NAMESPACE, MANAGED_BY, NAME_PREFIX, RunId, namespaces_with_runs};
use super::saved::secret_log;
use crate::cluster::{self, Cluster, Resource, WriteMode};
use crate::crd::ObjectName;
use crate::plan::Plan;
use crate::stored::journal::{Entries, format};

pub struct Journal {
    cluster: Cluster,
    pub place: String,
    /// Whether the cluster had it when it was loaded.
    pub exists: bool,
    entries: RefCell<Entries>,
    /// Edits are numbered from 1.
    last_edit: Cell<u64>,
    /// The ConfigMap as it is stored, and the last edit in it. The lock is held during a write. It has to be fair, as
    /// Tokio's is: steps keep arriving in a run of many CRDs, and would pass one that waits.
    stored: Mutex<(ConfigMap, u64)>,
}

fn place(namespace: &str, name: &str) -> String {
    format!("ConfigMap {namespace}/{name}")
}

impl Journal {
    /// Gives an empty journal if the plan was never begun, and writes nothing.
    pub async fn load(cluster: &Cluster, run: &RunId, plan: &Plan) -> Result<Self> {
        let namespace = &run.namespace;
        let limit = format::MAX_STEPS;
        ensure!(plan.steps.len() <= limit, "a journal holds {limit} steps; plan for fewer CRDs at a time");
        let place = place(namespace, &run.name());
        let read = async |name: &str| {
            cluster
                .get_built_in::<ConfigMap>(namespace, name)
                .await
                .with_context(|| format!("cannot read the journal, {place}"))
        };
        let mut entries = Entries::before_the_run(plan);
        let mut config_map = read(&run.name()).await?.unwrap_or_default();
        let exists = config_map.metadata.name.is_some();
        if exists {
            let mut parts = BTreeMap::new();
            for name in format::part_names(&config_map) {
                parts.extend(read(&name).await?.map(|part| (name, part)));
            }
            entries = format::read(&config_map, &parts, Some(plan)).with_context(|| place.clone())?;
            ensure!(entries.plan == plan.checksum, "the journal is another plan's: {place}");
        }
        (config_map.metadata.name, config_map.metadata.namespace) = (Some(run.name()), Some(namespace.to_owned()));
        config_map.metadata.labels.get_or_insert_default().extend(run.labels());
        let (entries, stored) = (RefCell::new(entries), Mutex::new((config_map, 0)));
        Ok(Self { cluster: cluster.clone(), place, exists, entries, last_edit: Cell::new(0), stored })
    }

    /// The borrow must end before the next `await`.
    pub fn entries(&self) -> Ref<'_, Entries> {
        self.entries.borrow()
    }

    /// Changes the entries in memory. The change is written with the next `save`.
    pub fn edit<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> T {
        self.last_edit.update(|edit| edit + 1);
        change(&mut self.entries.borrow_mut())
    }

    pub async fn update(&self, change: impl FnOnce(&mut Entries)) -> Result<()> {
        self.edit(change);
        self.save().await
    }

    /// Returns once every edit so far is stored. Steps that wait for the same write share the next one. Fails if another
    /// run has written the ConfigMap, so that a run which has lost the Lease cannot record anything.
    pub async fn save(&self) -> Result<()> {
        let wanted_edit = self.last_edit.get();
        let (stored, last_saved_edit) = &mut *self.stored.lock().await;
        if *last_saved_edit >= wanted_edit {
            return Ok(());
        }
        let (last_edit, entries, mut next) = (self.last_edit.get(), self.entries().clone(), stored.clone());
        // Compressing a long journal would hold up every step.
        let next = tokio::task::spawn_blocking(move || format::write(&entries, &mut next).map(|()| next)).await??;
        let cannot = || format!("cannot write the journal, {}", self.place);
        *stored = match self.cluster.save_built_in(&next, WriteMode::Persist).await {
            // The write may have been sent twice, with the first answer lost.
            Err(error) if error.is_conflict() => {
                let (namespace, name) = (next.metadata.namespace.as_deref(), next.metadata.name.as_deref());
                match self
                    .cluster
                    .get_built_in::<ConfigMap>(namespace.unwrap_or_default(), name.unwrap_or_default())
                    .await
                    .with_context(cannot)?
                {
                    Some(current) if current.data == next.data && current.binary_data == next.binary_data => current,
                    _ => bail!("another run has written the journal, {}", self.place),
                }
            }
            answer => answer.with_context(cannot)?,
        };
        *last_saved_edit = last_edit;
        Ok(())
    }
}

/// A journal that was found without its plan.
pub struct Listed {
    pub run: RunId,
    pub place: String,
    pub entries: Result<Entries>,
    config_maps: Vec<ObjectName>,
}

/// The journals of one namespace. With the default one, those of every namespace that the user may read.
pub async fn list(cluster: &Cluster, namespace: &str) -> Result<Vec<Listed>> {
    if namespace != DEFAULT_NAMESPACE {
        return list_in(cluster, namespace).await;
    }
    let mut journals = Vec::new();
    for namespace in namespaces_with_runs(cluster).await? {
        match list_in(cluster, &namespace).await {
            Err(error)
                if namespace != DEFAULT_NAMESPACE
                    && error.downcast_ref().is_some_and(cluster::Error::is_unauthorised) => {}
            found => journals.extend(found?),
        }
    }
    Ok(journals)
}

pub async fn list_in(cluster: &Cluster, namespace: &str) -> Result<Vec<Listed>> {
    let found = cluster.list_built_in::<ConfigMap>(namespace, &format!("{MANAGED_BY}=crdplan")).await;
    let found = found.with_context(|| format!("cannot list the journals in {namespace}"))?;
    let by_name: BTreeMap<_, _> =
        found.into_iter().map(|it| (it.metadata.name.clone().unwrap_or_default(), it)).collect();
    let listed = by_name.iter().filter(|(_, it)| format::is_journal(it)).filter_map(|(name, journal)| {
        let own = by_name.keys().filter(|other| *other == name || other.starts_with(&format!("{name}-")));
        Some(Listed {
            run: RunId { namespace: namespace.to_owned(), id: name.strip_prefix(NAME_PREFIX)?.to_owned() },
            place: place(namespace, name),
            entries: format::read(journal, &by_name, None).with_context(|| place(namespace, name)),
            config_maps: own
                .map(|name| ObjectName { namespace: Some(namespace.to_owned()), name: name.clone() })
                .collect(),
        })
    });
    Ok(listed.collect())
}

/// The journal goes last, so that a `forget` that is interrupted can be run again.
pub async fn delete(cluster: &Cluster, journal: &Listed) -> Result<()> {
    secret_log::delete_all(cluster, &journal.run).await?;
    for name in journal.config_maps.iter().rev() {
        let deleted = cluster.delete_object(&Resource::built_in::<ConfigMap>(), name).await;
        deleted.with_context(|| format!("cannot remove the ConfigMap {name}"))?;
    }
    Ok(())
}
