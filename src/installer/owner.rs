//! The objects through which Flux and Argo CD apply resources, and the resources that each has applied.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::CrdSource;
use crate::crd::{CRD_KIND, ObjectName, object};
use crate::json::Value;

pub const ARGO_CD_GROUP: &str = "argoproj.io";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Kind {
    Application,
    HelmRelease,
    Kustomization,
}

impl Kind {
    pub const OF_FLUX: [Self; 2] = [Self::HelmRelease, Self::Kustomization];

    pub fn name(self) -> &'static str {
        match self {
            Self::Application => "Application",
            Self::HelmRelease => "HelmRelease",
            Self::Kustomization => "Kustomization",
        }
    }

    pub fn group(self) -> &'static str {
        match self {
            Self::Application => ARGO_CD_GROUP,
            Self::HelmRelease => "helm.toolkit.fluxcd.io",
            Self::Kustomization => "kustomize.toolkit.fluxcd.io",
        }
    }

    /// The label in which Flux names the owner of a resource.
    pub fn name_label(self) -> String {
        format!("{}/name", self.group())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct OwnerId {
    pub kind: Kind,
    pub namespace: String,
    pub name: String,
}

impl OwnerId {
    pub fn new(kind: Kind, owner: &Value) -> Self {
        Self { kind, namespace: object::meta(owner, "namespace").into(), name: object::name(owner).into() }
    }

    pub fn of_source(source: &CrdSource) -> Option<Self> {
        let kind = Kind::OF_FLUX.into_iter().chain([Kind::Application]).find(|kind| kind.name() == source.kind)?;
        Some(Self { kind, namespace: source.namespace.clone(), name: source.name.clone() })
    }

    /// The Flux objects that a resource's labels name.
    pub fn in_labels_of(resource: &Value) -> impl Iterator<Item = Self> {
        Kind::OF_FLUX.into_iter().filter_map(|kind| {
            let label = |key: &str| resource["metadata"]["labels"][&format!("{}/{key}", kind.group())].as_str();
            Some(Self { kind, namespace: label("namespace")?.into(), name: label("name")?.into() })
        })
    }

    pub fn as_resource(&self) -> ResourceId {
        ResourceId::new(self.kind.group(), self.kind.name(), &self.namespace, &self.name)
    }
}

impl fmt::Display for OwnerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_resource().fmt(f)
    }
}

/// An object of any kind, as an inventory names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ResourceId {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped one.
    pub namespace: String,
    pub name: String,
}

impl ResourceId {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of(resource: &Value) -> Self {
        let group = object::group_version(resource).0;
        Self::new(group, object::kind(resource), object::meta(resource, "namespace"), object::name(resource))
    }

    /// From an entry of an Application's `status.resources`.
    pub fn of_entry(entry: &Value) -> Self {
        let text = |key: &str| entry[key].as_str().unwrap_or_default();
        Self::new(text("group"), text("kind"), text("namespace"), text("name"))
    }

    /// From `NAMESPACE_NAME_GROUP_KIND`. A colon in the name of a role is written as two underscores.
    fn of_flux_entry(entry: &Value) -> Option<Self> {
        let (namespace, rest) = entry["id"].as_str()?.split_once('_')?;
        let (rest, kind) = rest.rsplit_once('_')?;
        let (name, group) = rest.rsplit_once('_')?;
        Some(Self::new(group, kind, namespace, &name.replace("__", ":")))
    }

    pub fn object_name(&self) -> ObjectName {
        ObjectName { namespace: Some(self.namespace.clone()).filter(|it| !it.is_empty()), name: self.name.clone() }
    }

    pub fn is_crd(&self) -> bool {
        self.kind == CRD_KIND && self.group == "apiextensions.k8s.io"
    }

    pub fn is_workload(&self) -> bool {
        self.group == "apps" && ["Deployment", "StatefulSet", "DaemonSet"].contains(&self.kind.as_str())
    }

    pub fn is_of_flux_or_argo_cd(&self) -> bool {
        self.group.ends_with(".toolkit.fluxcd.io") || (self.group == ARGO_CD_GROUP && self.kind.starts_with("App"))
    }
}

impl fmt::Display for ResourceId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.object_name())
    }
}

/// What an owner's status lists as its resources. A HelmRelease lists none before Flux 2.8.
pub fn inventory(owner: &Value) -> Vec<ResourceId> {
    let status = &owner["status"];
    let of_flux = items(&status["inventory"]["entries"]).filter_map(ResourceId::of_flux_entry);
    items(&status["resources"]).map(ResourceId::of_entry).chain(of_flux).collect()
}

pub fn items(list: &Value) -> impl DoubleEndedIterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

#[test]
fn an_entry_of_flux_is_split_into_its_parts() {
    let ids = ["_system__buses_rbac.authorization.k8s.io_ClusterRole", "depot_operator__ConfigMap"];
    let entries = ids.map(|id| serde_json::json!({"id": id}));
    let expected = [
        ResourceId::new("rbac.authorization.k8s.io", "ClusterRole", "", "system:buses"),
        ResourceId::new("", "ConfigMap", "depot", "operator"),
    ];
    assert_eq!(inventory(&crate::json::json!({"status": {"inventory": {"entries": entries}}})), expected);
}
