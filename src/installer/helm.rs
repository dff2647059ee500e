//! The labels and annotations by which Helm marks what it has installed.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::object;
use crate::crd::{Crd, ObjectName};
use crate::json::Value;

pub(super) const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
pub(super) const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// With the value `keep` on the live resource, Helm does not delete it when its template has gone.
pub const RESOURCE_POLICY: &str = "helm.sh/resource-policy";
/// By convention it is `NAME-VERSION`.
pub const CHART_LABEL: &str = "helm.sh/chart";
/// Lists the events at which Helm creates a resource, which then belongs to no release.
pub const HOOK_ANNOTATION: &str = "helm.sh/hook";
/// The field manager of Helm 3 and 4.
pub const HELM_FIELD_MANAGER: &str = "helm";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct HelmRelease {
    pub namespace: String,
    pub name: String,
}

impl HelmRelease {
    /// The release that a resource's annotations name as its owner.
    pub fn owning(resource: &Value) -> Option<Self> {
        Self::from_annotations(|key| object::annotation(resource, key))
    }

    pub fn owning_crd(crd: &Crd) -> Option<Self> {
        Self::from_annotations(|key| crd.annotation(key))
    }

    fn from_annotations<'a>(annotation: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(Self { namespace: annotation(RELEASE_NAMESPACE)?.to_owned(), name: annotation(RELEASE_NAME)?.to_owned() })
    }

    /// Whether Helm's ownership check lets this release write the CRD.
    pub fn owns(&self, crd: &Crd) -> bool {
        Self::owning_crd(crd).as_ref() == Some(self) && crd.label(MANAGED_BY) == Some("Helm")
    }

    /// The objects of a CRD among the resources of this release.
    pub fn objects_of<'a>(&self, crd: &Crd, resources: impl Iterator<Item = &'a Value>) -> BTreeSet<ObjectName> {
        let is_of_crd =
            |resource: &&Value| object::kind(resource) == crd.kind && object::group_version(resource).0 == crd.group;
        let name = |resource: &Value| {
            let namespace = object::namespace(resource).unwrap_or(&self.namespace);
            ObjectName {
                namespace: crd.is_namespaced().then(|| namespace.to_owned()),
                name: object::name(resource).to_owned(),
            }
        };
        resources.filter(is_of_crd).map(name).collect()
    }

    /// Adds the label and annotations that Helm's ownership check asks for.
    pub fn claim(&self, metadata: &mut Value) {
        metadata["labels"][MANAGED_BY] = "Helm".into();
        metadata["annotations"][RELEASE_NAME] = self.name.as_str().into();
        metadata["annotations"][RELEASE_NAMESPACE] = self.namespace.as_str().into();
    }
}

impl fmt::Display for HelmRelease {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

pub fn is_label_of_chart(label: &str, chart: &str) -> bool {
    let version = label.strip_prefix(chart).and_then(|rest| rest.strip_prefix('-'));
    version.is_some_and(|version| version.trim_start_matches('v').starts_with(|c: char| c.is_ascii_digit()))
}

/// A version of a CRD, as a manifest names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct NamedVersion {
    pub api_version: String,
    pub kind: String,
}

/// For each version, the releases whose stored manifests name it.
pub type ReleasesByVersion = BTreeMap<NamedVersion, BTreeSet<HelmRelease>>;

impl NamedVersion {
    pub fn of(crd: &Crd, version: &str) -> Self {
        Self { api_version: crd.api_version(version), kind: crd.kind.clone() }
    }

    pub fn is_named_by(&self, manifest: &Value) -> bool {
        manifest["apiVersion"] == self.api_version && manifest["kind"] == self.kind
    }
}

/// Where in a chart a manifest comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChartFolder {
    /// Helm writes it at every upgrade, and deletes it once it is no longer rendered.
    Templates,
    /// Helm creates it at the first install, and never touches it again.
    Crds,
}

impl ChartFolder {
    /// Reads the path in a `# Source:` comment. A chart, a subchart or a folder of templates may itself be named `crds`.
    pub fn of_source(path: &str) -> Option<Self> {
        let parts: Vec<_> = path.split('/').collect();
        let mut below_chart = parts.get(1..)?;
        while let ["charts", _subchart, rest @ ..] = below_chart {
            below_chart = rest;
        }
        match below_chart {
            ["templates", _, ..] => Some(Self::Templates),
            ["crds", _, ..] => Some(Self::Crds),
            // Older releases of Helm 3 leave out the chart's name for files of crds/.
            _ if parts[0] == "crds" => Some(Self::Crds),
            _ => None,
        }
    }
}

impl Crd {
    pub fn has_helm_keep_policy(&self) -> bool {
        self.annotation(RESOURCE_POLICY) == Some("keep")
    }

    pub fn is_helm_hook(&self) -> bool {
        self.annotation(HOOK_ANNOTATION).is_some()
    }
}

#[test]
fn only_the_folder_directly_below_a_chart_says_where_a_manifest_is_from() {
    let cases = [
        ("demo/crds/a.yaml", Some(ChartFolder::Crds)),
        ("demo/templates/crds/a.yaml", Some(ChartFolder::Templates)),
        ("demo/charts/crds/templates/group/a.yaml", Some(ChartFolder::Templates)),
        ("demo/charts/crds/crds/a.yaml", Some(ChartFolder::Crds)),
        ("demo/charts/a/charts/templates/crds/a.yaml", Some(ChartFolder::Crds)),
        ("crds/templates/a.yaml", Some(ChartFolder::Templates)),
        ("crds/a.yaml", Some(ChartFolder::Crds)),
        ("https://example.com/a.yaml", None),
    ];
    for (source, folder) in cases {
        assert_eq!(ChartFolder::of_source(source), folder, "{source}");
    }
}
