//! The tools that install CRDs: how each is recognised, and how it is kept from writing during a run.

use super::field_manager;
use super::helm::{MANAGED_BY, RELEASE_NAME};
use crate::crd::Crd;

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
            Self::Kubectl => "kubectl",
        }
    }

    /// What keeps it from writing the CRDs during a run. None if it writes them only when a person runs it.
    pub fn how_to_pause(&self) -> Option<String> {
        const UNNAMED: &str = "that holds it";
        const UNTIL_MERGED: &str = "until the run is over and its source holds the new CRDs";
        Some(match self {
            Self::ArgoCd { application } => format!(
                "Switch off automated sync for the application {} {UNTIL_MERGED}.",
                application.as_deref().unwrap_or(UNNAMED)
            ),
            Self::Flux(FluxOwner { kind, name }) => format!("Suspend the {kind:?} {name} {UNTIL_MERGED}."),
            Self::Helm { release } => format!(
                "Hold back helm upgrade and rollback of the release {} until the run is over. Or plan with --helm-release and --chart, and the run includes the upgrade.",
                release.as_deref().unwrap_or(UNNAMED)
            ),
            Self::Olm => "Set the Subscription's installPlanApproval to Manual, and approve the InstallPlan only once the run is over.".into(),
            Self::Kubectl => return None,
        })
    }
}

fn has_marks_of_olm(crd: &Crd) -> bool {
    let has_key = |field: &str, prefix: &str| {
        crd.metadata[field].as_object().is_some_and(|entries| entries.keys().any(|key| key.starts_with(prefix)))
    };
    has_key("labels", "operators.coreos.com/")
        || has_key("annotations", "operatorframework.io/installed-alongside")
        || crd.label("olm.managed").is_some()
}
