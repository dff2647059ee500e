//! Reads and edits objects of any kind by their id, in the run's cluster or in the one that holds its owners.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};

use crate::apply::for_each_object::Failure;
use crate::apply::object_client::ObjectClient;
use crate::cluster::{self, Cluster, Resource, Tried, WriteMode};
use crate::installer::owner::ResourceId;
use crate::json::Value;

pub struct Api {
    pub cluster: Cluster,
    /// By group and kind.
    resources: RefCell<BTreeMap<(String, String), Resource>>,
}

impl Api {
    pub fn new(cluster: Cluster) -> Self {
        Self { cluster, resources: RefCell::default() }
    }

    /// None if the cluster does not serve the kind.
    pub async fn resource(&self, group: &str, kind: &str) -> Result<Option<Resource>> {
        let key = (group.to_owned(), kind.to_owned());
        if let Some(known) = self.resources.borrow().get(&key) {
            return Ok(Some(known.clone()));
        }
        let found = self.cluster.resources_of_group(group).await?.into_iter().find(|resource| resource.kind == kind);
        self.resources.borrow_mut().extend(found.clone().map(|resource| (key, resource)));
        Ok(found)
    }

    /// By group and kind, those of the kinds of `resources` that a CRD defines, apart from Flux's and Argo CD's own.
    pub async fn custom_kinds(&self, resources: &[ResourceId]) -> Result<BTreeMap<(String, String), Resource>> {
        let candidates = resources.iter().filter(|it| it.group.contains('.') && !it.is_of_flux_or_argo_cd());
        let mut kinds = BTreeMap::new();
        for (group, kind) in candidates.map(|it| (it.group.clone(), it.kind.clone())).collect::<BTreeSet<_>>() {
            if let Some(resource) = self.resource(&group, &kind).await?
                && self.cluster.crd(&resource.to_string()).await?.is_some()
            {
                kinds.insert((group, kind), resource);
            }
        }
        Ok(kinds)
    }

    pub async fn find(&self, id: &ResourceId) -> Result<Option<Value>> {
        let mut is_first_attempt = true;
        loop {
            let Some(resource) = self.resource(&id.group, &id.kind).await? else { return Ok(None) };
            match self.cluster.get_object(&resource, &id.object_name()).await {
                // The run itself may have removed that version.
                Err(error) if error.code() == Some(404) && std::mem::take(&mut is_first_attempt) => {
                    self.resources.borrow_mut().clear();
                }
                found => return found.with_context(|| format!("cannot read the {id}")),
            }
        }
    }

    pub async fn get(&self, id: &ResourceId) -> Result<Value> {
        self.find(id).await?.with_context(|| format!("there is no {id}"))
    }

    /// Writes the object if it exists and `change` changes it. Each field stays with its field manager, so that the
    /// object's own installer can go on changing and removing it.
    pub async fn edit(&self, id: &ResourceId, change: impl Fn(&mut Value)) -> Result<()> {
        let Some(object) = self.find(id).await? else { return Ok(()) };
        let Some(resource) = self.resource(&id.group, &id.kind).await? else { return Ok(()) };
        let client = ObjectClient::built_in(&self.cluster, resource, WriteMode::Persist);
        let attempt = async |object: &Value| {
            let mut changed = object.clone();
            change(&mut changed);
            if changed == *object {
                return Ok(Tried::Done(()));
            }
            let Tried::Done(written) = client.replace(object, &changed).await? else { return Ok(Tried::Conflict) };
            client.restore_field_managers(object, written, &[]).await.map(Tried::Done)
        };
        let written = client.until_written(object, attempt).await.map_err(|failure| match failure {
            Failure::Object(refusal) => anyhow!(refusal),
            Failure::Fatal(error) => error,
        });
        written.map(drop).with_context(|| format!("cannot write the {id}"))
    }
}

pub fn is_forbidden(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(cluster::Error::code) == Some(403)
}

/// Tells the answer to one request to a controller from the answers to earlier ones.
pub fn new_token() -> String {
    jiff::Timestamp::now().to_string()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
