use std::collections::BTreeMap;

use super::{Check, Context, Finding, Hook, ReleaseEvidence, Severity};
use crate::crd::Crd;
use crate::json::Value;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "crd-managed",
    title: "Another tool manages the CRD",
    what: "A sync during the run puts the old CRD back, which stops the run. A sync after it removes the markers, and the values that they keep are lost.",
    why: "Argo CD, Flux, Helm and OLM each write the CRD as their own source has it.",
    example: "Argo CD heals the storage version back to `v1beta1` in the middle of the rewrite.",
    way_out: "Pause that tool for the run. Before resuming it, put the new CRDs in its source, with the patch from `crdplan report PLAN --format kustomize`.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportRelease(report)];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Installer {
    ArgoCd { application: Option<String> },
    Flux { kind: &'static str, name: String },
    Helm { release: Option<String> },
    Olm,
}

impl Installer {
    /// Flux and Argo CD come before Helm, since they leave Helm's labels on what they install from a chart.
    fn of(crd: &Crd) -> Option<Self> {
        for (group, kind) in [("helm", "HelmRelease"), ("kustomize", "Kustomization")] {
            if let Some(name) = crd.label(&format!("{group}.toolkit.fluxcd.io/name")) {
                return Some(Self::Flux { kind, name: name.to_owned() });
            }
        }
        let tracked_by = crd.annotation("argocd.argoproj.io/tracking-id").and_then(|id| id.split(':').next());
        let application = tracked_by.or(crd.label("argocd.argoproj.io/instance"));
        if application.is_some() || has_field_manager(crd, "argocd") {
            return Some(Self::ArgoCd { application: application.map(str::to_owned) });
        }
        if has_metadata_key(crd, "labels", "operators.coreos.com/")
            || has_metadata_key(crd, "annotations", "operatorframework.io/installed-alongside")
            || crd.label("olm.managed").is_some()
        {
            return Some(Self::Olm);
        }
        let release = crd.annotation("meta.helm.sh/release-name");
        if release.is_some() || crd.label("app.kubernetes.io/managed-by") == Some("Helm") {
            return Some(Self::Helm { release: release.map(str::to_owned) });
        }
        None
    }

    fn name(&self) -> &'static str {
        match self {
            Self::ArgoCd { .. } => "Argo CD",
            Self::Flux { .. } => "Flux",
            Self::Helm { .. } => "Helm",
            Self::Olm => "OLM",
        }
    }

    fn how_to_pause(&self) -> String {
        let or_unnamed = |name: &Option<String>| name.clone().unwrap_or_else(|| "that holds it".to_owned());
        match self {
            Self::ArgoCd { application } => {
                format!("Switch off automated sync for the application {}", or_unnamed(application))
            }
            Self::Flux { kind, name } => format!("Suspend the {kind} {name}"),
            Self::Helm { release } => {
                format!("Hold back helm upgrade and rollback of the release {}", or_unnamed(release))
            }
            Self::Olm => "Set the Subscription's installPlanApproval to Manual".to_owned(),
        }
    }
}

fn has_field_manager(crd: &Crd, prefix: &str) -> bool {
    let mut entries = crd.metadata.get("managedFields").and_then(Value::as_array).into_iter().flatten();
    entries.any(|entry| entry["manager"].as_str().is_some_and(|manager| manager.starts_with(prefix)))
}

fn has_metadata_key(crd: &Crd, field: &str, prefix: &str) -> bool {
    let map = crd.metadata.get(field).and_then(Value::as_object);
    map.is_some_and(|map| map.keys().any(|key| key.starts_with(prefix)))
}

/// One finding for each installer of the CRDs that the plan has steps for.
fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let mut by_installer = BTreeMap::<_, Vec<&str>>::new();
    for crd in release.contexts.iter().map(Context::installed).filter(|crd| release.steps.concern(&crd.name)) {
        if let Some(installer) = Installer::of(crd) {
            by_installer.entry(installer).or_default().push(&crd.name);
        }
    }
    let finding = |(installer, crds): (Installer, Vec<&str>)| {
        Finding::new(&CHECK, Severity::Warning, crds[0]).because(installer.clone()).saying(
            format!("{} could put the old CRD back during the run, or remove markers after it.", installer.name()),
            format!("Labels, annotations or field managers show that it owns {}.", listed(crds)),
            format!("{} until the run is over and its source holds the new CRDs.", installer.how_to_pause()),
        )
    };
    by_installer.into_iter().map(finding).collect()
}
