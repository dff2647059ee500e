//! The tools that install CRDs: how each is recognised, what it deletes, and how it is kept from writing during a run.

use super::field_manager;
use super::helm::{MANAGED_BY, RELEASE_NAME, RESOURCE_POLICY};
use crate::crd::Crd;

const FLUX_PRUNE: &str = "kustomize.toolkit.fluxcd.io/prune";
const FLUX_FORCE: &str = "kustomize.toolkit.fluxcd.io/force";
const ARGO_CD_SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Installer {
    /// It marks no CRD itself, so the Application is known only if the source has put its name there.
    ArgoCd {
        application: Option<String>,
    },
    Flux(FluxOwner),
    /// The release is unknown for a CRD that has only the `managed-by` label.
    Helm {
        release: Option<String>,
    },
    Olm,
    OlmV1 {
        extension: String,
    },
    /// A person or a pipeline that runs `kubectl`, and any installer that leaves no trace.
    Kubectl,
}

/// The Flux object that applies a resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FluxOwner {
    pub kind: FluxKind,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum FluxKind {
    HelmRelease,
    Kustomization,
}

/// What an installer does with a CRD that is no longer in its source.
#[derive(Debug, PartialEq, Eq)]
pub enum Pruning {
    Never,
    /// It deletes the CRD, and the objects with it. The annotation, as `KEY=VALUE`, prevents that.
    Unless {
        annotation: String,
    },
    /// The CRD does not show it.
    Unknown,
}

impl Installer {
    /// Flux and Argo CD come before Helm, since they leave Helm's labels on what they install from a chart.
    pub fn of(crd: &Crd) -> Self {
        for (group, kind) in [("helm", FluxKind::HelmRelease), ("kustomize", FluxKind::Kustomization)] {
            if let Some(name) = crd.label(&format!("{group}.toolkit.fluxcd.io/name")) {
                return Self::Flux(FluxOwner { kind, name: name.to_owned() });
            }
        }
        let tracked_by = crd.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let application = tracked_by.or(crd.label("argocd.argoproj.io/instance"));
        let release = crd.annotation(RELEASE_NAME).map(str::to_owned);
        if application.is_some() || field_manager::names(crd).any(field_manager::is_argo_cd) {
            Self::ArgoCd { application: application.map(str::to_owned) }
        } else if let Some(extension) = crd.label("olm.operatorframework.io/owner-name") {
            Self::OlmV1 { extension: extension.to_owned() }
        } else if has_marks_of_olm(crd) {
            Self::Olm
        } else if release.is_some() || crd.label(MANAGED_BY) == Some("Helm") {
            Self::Helm { release }
        } else {
            Self::Kubectl
        }
    }

    pub fn name(&self) -> &'static str {
        match self {
            Self::ArgoCd { .. } => "Argo CD",
            Self::Flux(_) => "Flux",
            Self::Helm { .. } => "Helm",
            Self::Olm => "OLM",
            Self::OlmV1 { .. } => "OLM v1",
            Self::Kubectl => "kubectl",
        }
    }

    /// Whether it writes each CRD whole from a bundle, which no patch or post-renderer reaches.
    pub fn replaces_crds(&self) -> bool {
        matches!(self, Self::Olm | Self::OlmV1 { .. })
    }

    /// Flux and Argo CD prune only if their own object says so, which most do.
    pub fn pruning(&self, crd: &Crd) -> Pruning {
        let unless = |is_exempt: bool, key: &str, value: &str| {
            if is_exempt { Pruning::Never } else { Pruning::Unless { annotation: format!("{key}={value}") } }
        };
        match self {
            Self::Flux(FluxOwner { kind: FluxKind::Kustomization, .. }) => {
                unless(has_setting(crd, FLUX_PRUNE, "disabled"), FLUX_PRUNE, "disabled")
            }
            // A CRD of crds/ belongs to no release.
            Self::Flux(_) | Self::Helm { .. } => {
                unless(crd.annotation(RELEASE_NAME).is_none() || crd.has_helm_keep_policy(), RESOURCE_POLICY, "keep")
            }
            // Argo CD tracks no CRD by itself, but under label tracking it honours the label that a chart renders.
            Self::ArgoCd { application } => {
                let is_tracked = application.is_some() || crd.label("app.kubernetes.io/instance").is_some();
                unless(!is_tracked || has_sync_option(crd, "Prune=false"), ARGO_CD_SYNC_OPTIONS, "Prune=false")
            }
            Self::Olm => Pruning::Never,
            Self::OlmV1 { .. } | Self::Kubectl => Pruning::Unknown,
        }
    }

    /// The setting of the installer's own object under which it deletes a CRD whose update the server refuses.
    pub fn force_setting(&self) -> Option<String> {
        match self {
            Self::Flux(FluxOwner { kind: FluxKind::Kustomization, name }) => {
                Some(format!("the Kustomization {name} has spec.force: true"))
            }
            Self::ArgoCd { .. } => Some("the Application syncs with Force=true".into()),
            _ => None,
        }
    }

    /// What keeps it from writing the CRDs during a run. None if it writes them only when a person runs it.
    pub fn how_to_pause(&self) -> Option<String> {
        const UNNAMED: &str = "that holds it";
        let paused_by_run = |owner: String| {
            format!("Put the new CRDs in Git, and run `crdplan fix`. `apply` pauses the {owner} until that is merged.")
        };
        Some(match self {
            Self::ArgoCd { application } => {
                paused_by_run(format!("Application {}", application.as_deref().unwrap_or(UNNAMED)))
            }
            Self::Flux(FluxOwner { kind: FluxKind::HelmRelease, name }) => paused_by_run(format!("HelmRelease {name}")),
            Self::Flux(FluxOwner { name, .. }) => paused_by_run(format!("Kustomization {name}")),
            Self::OlmV1 { extension } => {
                format!("Pin the ClusterExtension {extension} to its installed version until the run is over.")
            }
            Self::Helm { release } => format!(
                "Hold back helm upgrade and rollback of the release {} until the run is over. Or plan with --helm-release and --chart, and the run includes the upgrade.",
                release.as_deref().unwrap_or(UNNAMED)
            ),
            Self::Olm => "Set the Subscription's installPlanApproval to Manual, and approve the InstallPlan only when the run asks for that, or is over.".into(),
            Self::Kubectl => return None,
        })
    }
}

/// The installer and the annotation, if a manifest asks that a refused update be met by deleting the CRD.
pub fn forced_by(crd: &Crd) -> Option<(&'static str, String)> {
    if has_setting(crd, FLUX_FORCE, "enabled") {
        Some(("Flux", format!("{FLUX_FORCE}: enabled")))
    } else {
        has_sync_option(crd, "Force=true").then(|| ("Argo CD", format!("Force=true in {ARGO_CD_SYNC_OPTIONS}")))
    }
}

/// Flux reads its settings from labels and annotations alike, in any letter case.
fn has_setting(crd: &Crd, key: &str, value: &str) -> bool {
    [crd.label(key), crd.annotation(key)].into_iter().flatten().any(|set| set.eq_ignore_ascii_case(value))
}

fn has_sync_option(crd: &Crd, option: &str) -> bool {
    crd.annotation(ARGO_CD_SYNC_OPTIONS).is_some_and(|options| options.split(',').any(|set| set.trim() == option))
}

fn has_marks_of_olm(crd: &Crd) -> bool {
    let has_key = |field: &str, prefix: &str| {
        crd.metadata[field].as_object().is_some_and(|entries| entries.keys().any(|key| key.starts_with(prefix)))
    };
    has_key("labels", "operators.coreos.com/")
        || has_key("annotations", "operatorframework.io/installed-alongside")
        || crd.label("olm.managed").is_some()
}
