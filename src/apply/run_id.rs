//! Where the cluster holds a run, and finding that place.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::ConfigMap;

use crate::cluster::{self, Cluster, Resource};
use crate::crd::object;
use crate::stored::journal::EARLIER_NAMESPACE;
use crate::words::listed;

pub const DEFAULT_NAMESPACE: &str = "crdplan";
pub const NAME_PREFIX: &str = "crdplan-";
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RUN_LABEL: &str = "crdplan.io/run";

#[derive(Clone)]
pub struct RunId {
    pub namespace: String,
    /// That of the plan.
    pub id: String,
}

impl RunId {
    /// The journal's name, which those of the run's Secrets begin with.
    pub fn name(&self) -> String {
        format!("{NAME_PREFIX}{}", self.id)
    }

    pub fn labels(&self) -> BTreeMap<String, String> {
        [(MANAGED_BY.into(), "crdplan".into()), (RUN_LABEL.into(), self.id.clone())].into()
    }

    pub fn selector(&self) -> String {
        format!("{RUN_LABEL}={}", self.id)
    }

    /// A run stays in the namespace in which it began. One that is found nowhere belongs in the `given` one.
    pub async fn find(cluster: &Cluster, given: &str, id: &str) -> Result<Self> {
        let within = |namespace: &str| Self { namespace: namespace.to_owned(), id: id.to_owned() };
        let preferred = within(given);
        let name = preferred.name();
        let has_journal = async |namespace: &str| match cluster.get_built_in::<ConfigMap>(namespace, &name).await {
            Err(error) if error.is_unauthorised() => Ok(false),
            found => found.map(|journal| journal.is_some()).context("cannot look for the journal"),
        };
        if has_journal(&preferred.namespace).await? {
            return Ok(preferred);
        }
        let mut found = Vec::new();
        for namespace in namespaces_with_runs(cluster).await? {
            if has_journal(&namespace).await? {
                found.push(namespace);
            }
        }
        match found.as_slice() {
            [] => Ok(preferred),
            [only] => Ok(within(only)),
            several => bail!("{} each have a journal of {id}; choose with --journal-namespace", listed(several)),
        }
    }
}

/// A role that may not list ConfigMaps in all namespaces gets those in which a run is by default.
pub async fn namespaces_with_runs(cluster: &Cluster) -> Result<Vec<String>> {
    let selector = format!("{MANAGED_BY}=crdplan");
    let mut pages = cluster.labelled_metadata_pages(&Resource::built_in::<ConfigMap>(), None, &selector);
    let mut namespaces = Vec::new();
    loop {
        match pages.next().await {
            Ok(Some(page)) => namespaces.extend(page.items.iter().filter_map(object::namespace).map(str::to_owned)),
            Ok(None) => break,
            Err(error) if error.downcast_ref().is_some_and(cluster::Error::is_unauthorised) => {
                return Ok(vec![DEFAULT_NAMESPACE.into(), EARLIER_NAMESPACE.into()]);
            }
            Err(error) => return Err(error.context("cannot look for journals")),
        }
    }
    namespaces.dedup();
    Ok(namespaces)
}
