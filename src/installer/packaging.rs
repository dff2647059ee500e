//! How a release is packaged, which decides what its installer will do to the CRDs.

use std::collections::{BTreeMap, BTreeSet};

use super::field_manager;
use super::helm::HelmRelease;
use super::model::Installer;
use super::source::CrdSource;
use crate::crd::Crd;

#[derive(Clone, Debug, Default)]
pub struct Packaging {
    pub helm: Option<HelmChart>,
    pub olm: Option<OlmBundle>,
    /// CRDs that the release holds more than once, with different specs.
    pub duplicates: Vec<Duplicate>,
    pub not_rendered: Vec<NotRendered>,
    /// By the name of each CRD that an object of Flux or Argo CD has rendered.
    pub sources: BTreeMap<String, CrdSource>,
}

/// An object of Flux or Argo CD whose result is unknown, in whole or in part.
#[derive(Clone, Debug)]
pub struct NotRendered {
    /// Such as `HelmRelease apps/buses`.
    pub object: String,
    /// It quotes no other program.
    pub cause: String,
    /// Whether the object differs from the base, and nothing is known of the difference.
    pub is_changed: bool,
}

/// A chart that crdplan rendered for a release, or a render that it was given.
#[derive(Clone, Debug, Default)]
pub struct HelmChart {
    /// As the `# Source:` comments of a render give it.
    pub name_in_render: Option<String>,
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
    pub record_size: RecordSize,
}

/// The size that Helm's record of the next revision would have in its Secret or ConfigMap.
#[derive(Clone, Copy, Debug, Default)]
pub struct RecordSize {
    pub bytes: usize,
    /// The part that the CRDs in its manifest take. The chart's own files, which it also holds, have them once more.
    pub of_rendered_crds: usize,
}

impl RecordSize {
    pub const REMEDY: &str = "Keep the CRDs out of the release: switch them off in the chart's values or move them to crds/, \
                              and plan again. If they were switched off, upgrade them first with `crdplan plan --to`.";
    const LIMIT: usize = 1 << 20;

    pub fn fits(self) -> bool {
        self.bytes <= Self::LIMIT
    }
}

impl std::fmt::Display for RecordSize {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { bytes, of_rendered_crds } = self;
        write!(
            f,
            "its record would take about {bytes} bytes, {of_rendered_crds} of them for rendered CRDs, and the limit is {}",
            Self::LIMIT
        )
    }
}

#[derive(Clone, Debug, Default)]
pub struct OlmBundle {
    /// That of its ClusterServiceVersion.
    pub name: String,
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
    /// Who will install this release over a CRD: the one that the packaging is made for, or else today's.
    pub fn installer_of(&self, installed: &Crd) -> Installer {
        match (Installer::of(installed), self.helm.as_ref().and_then(|chart| chart.release.clone())) {
            (Installer::Kubectl | Installer::Helm { .. }, Some(release)) => {
                Installer::Helm { release: Some(release.name) }
            }
            (today @ Installer::OlmV1 { .. }, _) => today,
            _ if self.olm.is_some() => Installer::Olm,
            (today, _) => today,
        }
    }

    /// Whether the installer refuses the upgrade if an object fails the new schema. OLM only warns where the CRD's own
    /// manifest has a conversion webhook.
    pub fn validates_objects(&self, installer: &Installer, target: &Crd) -> bool {
        let gets_webhook_later = self.olm.as_ref().is_some_and(|bundle| bundle.converted_crds.contains(&target.name));
        *installer == Installer::Olm && (!target.conversion.is_webhook() || gets_webhook_later)
    }

    /// Whether the plan runs Helm itself.
    pub fn runs_helm(&self) -> bool {
        self.helm.as_ref().is_some_and(|chart| chart.run.is_some())
    }
}

impl HelmChart {
    /// Whether Helm itself installs this CRD. Argo CD and many pipelines only render the chart, and apply the result.
    pub fn is_installed_by_helm(&self, installed: &Crd) -> bool {
        self.release.is_some() || field_manager::names(installed).any(field_manager::keeps_releases)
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
