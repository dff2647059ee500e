//! How a release is packaged, which decides what its installer will do to the CRDs.

use std::collections::{BTreeMap, BTreeSet};

use super::helm::{HELM_FIELD_MANAGER, HelmRelease};
use crate::crd::Crd;

#[derive(Clone, Debug, Default)]
pub struct Packaging {
    pub helm: Option<HelmChart>,
    pub olm: Option<OlmBundle>,
    /// CRDs that the release holds more than once, with different specs.
    pub duplicates: Vec<Duplicate>,
}

/// A chart that crdplan rendered for a release, or a render that it was given.
#[derive(Clone, Debug, Default)]
pub struct HelmChart {
    /// None if a given render has no CRD that an installed release owns.
    pub release: Option<HelmRelease>,
    /// The CRDs that are templates. The chart's others are in crds/.
    pub templates: BTreeSet<String>,
    /// Only if the plan runs Helm itself.
    pub run: Option<HelmRunFacts>,
    /// The hooks of the upgrade that write CRDs, such as `Job upgrade-crds`.
    pub crd_writing_hooks: Vec<String>,
    /// The CRDs of crds/ that the plan leaves alone, because another release owns them.
    pub left_to_others: BTreeMap<String, HelmRelease>,
}

#[derive(Clone, Debug, Default)]
pub struct HelmRunFacts {
    /// The CRDs in the manifest of the deployed revision.
    pub recorded_crds: BTreeSet<String>,
    /// Whether `--take-ownership` lets the release take CRDs from other releases.
    pub takes_ownership: bool,
}

#[derive(Clone, Debug, Default)]
pub struct OlmBundle {
    /// The CRDs whose conversion webhook the ClusterServiceVersion declares.
    pub converted_crds: BTreeSet<String>,
}

/// A copy of a CRD that a later copy replaces.
#[derive(Clone, Debug)]
pub struct Duplicate {
    pub earlier: Crd,
    /// Where each copy is: a chart's file, or a file and line.
    pub earlier_place: String,
    pub later_place: String,
}

impl Packaging {
    /// Whether the plan runs Helm itself.
    pub fn runs_helm(&self) -> bool {
        self.helm.as_ref().is_some_and(|chart| chart.run.is_some())
    }
}

impl HelmChart {
    /// Whether Helm itself installs this CRD. Argo CD and many pipelines only render the chart, and apply the result.
    pub fn is_installed_by_helm(&self, installed: &Crd) -> bool {
        self.release.is_some() || installed.field_managers().any(|manager| manager.starts_with(HELM_FIELD_MANAGER))
    }

    /// Whether `helm upgrade` deletes this installed CRD, and its objects with it.
    pub fn deletes(&self, installed: &Crd) -> bool {
        let is_in_release = match &self.run {
            Some(run) => run.recorded_crds.contains(&installed.name),
            None => self.release.is_some() && HelmRelease::owning_crd(installed) == self.release,
        };
        is_in_release && !self.templates.contains(&installed.name) && !installed.has_helm_keep_policy()
    }
}
