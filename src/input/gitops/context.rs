//! What the rendering of an object is given, and what it returns.

use std::collections::HashMap;

use super::objects::{Id, Objects};
use super::tree::{Checkout, Trees};
use crate::cluster::Cluster;
use crate::crd::KubeVersion;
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
    pub trees: Trees,
}

#[derive(Default)]
pub struct Output {
    pub documents: Vec<Document>,
    /// What the rendering had to do without, where that may change its CRDs.
    pub missing: Vec<String>,
    /// The same for single documents, where it may change what is rendered from them.
    pub missing_in: HashMap<Id, Vec<String>>,
}

/// What the making of a job can consult.
pub struct Lookup<'a> {
    pub objects: &'a Objects,
    pub checkout: &'a Checkout,
    pub cluster: Option<&'a Cluster>,
    pub missing: Vec<String>,
}

impl Lookup<'_> {
    pub async fn get(&mut self, group: &str, id: &Id) -> Option<Value> {
        self.missing.extend_from_slice(self.objects.missing_in(id));
        self.objects.get(group, id, self.cluster).await
    }
}
