//! What the rendering of an object is given, and what it returns.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use anyhow::Result;

use super::fetch::Sources;
use super::objects::{Id, Objects, from_cluster};
use super::secrets::{self, SecretValues};
use super::tree::{Checkout, Tree};
use crate::cluster::Cluster;
use crate::crd::{Crd, KubeVersion, object};
use crate::json::Value;
use crate::manifest::Document;

/// The documents at the paths of `--to` in one commit, and the files of that commit.
#[derive(Clone)]
pub struct Root {
    pub documents: Vec<Document>,
    pub checkout: Checkout,
}

/// What the rendering of both sides shares.
pub struct Tools<'a> {
    pub cluster: Option<&'a Cluster>,
    pub kube_version: KubeVersion,
    pub sources: Sources,
    pub secret_values: SecretValues,
    /// Whether any Secret has come from the cluster.
    pub has_read_secret: bool,
}

impl<'a> Tools<'a> {
    pub fn new(cluster: Option<&'a Cluster>, kube_version: KubeVersion) -> Self {
        let (sources, secret_values) = (Sources::default(), SecretValues::Masked);
        Self { cluster, kube_version, sources, secret_values, has_read_secret: false }
    }
}

#[derive(Clone, Default)]
pub struct Output {
    /// The CRDs that the object's own patches do not reach, by name.
    pub unpatched: BTreeSet<String>,
    pub documents: Vec<Document>,
    /// What the rendering had to do without, where that may change its CRDs.
    pub missing: Vec<String>,
    /// The same for single documents, where it may change what is rendered from them.
    pub missing_in: HashMap<Id, Vec<String>>,
}

/// What the making of a job can consult.
pub struct Lookup<'a, 'c> {
    pub objects: &'a Objects,
    pub checkout: &'a Checkout,
    pub tools: &'a mut Tools<'c>,
    pub missing: Vec<String>,
}

impl Lookup<'_, '_> {
    /// As `find`, and notes what could not be substituted in it.
    pub async fn get(&mut self, group: &str, id: &Id) -> Option<Value> {
        self.missing.extend_from_slice(self.objects.missing_in(id));
        self.find(group, id).await
    }

    /// Git comes before the cluster.
    pub async fn find(&mut self, group: &str, id: &Id) -> Option<Value> {
        if let Some(found) = self.objects.get(id) {
            return Some(found.clone());
        }
        let found = from_cluster(self.tools.cluster?, group, id).await?;
        let is_secret = id.kind == "Secret";
        self.tools.has_read_secret |= is_secret;
        Some(if is_secret && self.tools.secret_values == SecretValues::Masked {
            secrets::masked(&found)
        } else {
            found
        })
    }

    pub fn open_local(&mut self, tree: &Tree) -> Result<Option<PathBuf>> {
        self.tools.sources.open_local(tree, self.checkout)
    }
}

impl Output {
    /// For a source to which the object can add no patch.
    pub fn unpatched(documents: Vec<Document>) -> Self {
        let crds = documents.iter().filter(|document| Crd::is_crd(&document.value));
        let unpatched = crds.map(|crd| object::name(&crd.value).to_owned()).collect();
        Self { documents, unpatched, ..Self::default() }
    }
}
