use std::collections::BTreeMap;

use super::{Check, Context, Finding, Hook, ReleaseEvidence, Severity, StepKind};
use crate::crd::Crd;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "crd-managed",
    title: "Another tool manages the CRD",
    what: "A sync during the run puts the old CRD back, which stops the run. A sync after it removes the markers, and the values that they keep are lost.",
    why: "Argo CD, Flux, Helm and OLM each write the CRD as their own source has it.",
    example: "Argo CD heals the storage version back to `v1beta1` in the middle of the rewrite.",
    way_out: "Pause that tool for the run. Before resuming it, put the new CRDs in its source, with the patch from `crdplan report PLAN --format kustomize`, `flux` or `argocd`. For Helm, plan with `--helm-release`, and crdplan runs the upgrade itself.",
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
        if application.is_some() || crd.field_managers().any(|manager| manager.starts_with("argocd")) {
            return Some(Self::ArgoCd { application: application.map(str::to_owned) });
        }
        if crd.is_managed_by_olm() {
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

    fn remedy(&self) -> String {
        let pause = self.how_to_pause();
        match self {
            Self::Helm { .. } => format!(
                "{pause} until the run is over. Or plan with --helm-release and --chart, and the run includes the upgrade."
            ),
            Self::Olm => format!("{pause}, and approve the InstallPlan only once the run is over."),
            Self::ArgoCd { .. } | Self::Flux { .. } => {
                format!("{pause} until the run is over and its source holds the new CRDs.")
            }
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

/// One finding for each installer of the CRDs that the plan has steps for.
fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let mut by_installer = BTreeMap::<_, Vec<&str>>::new();
    for crd in release.contexts.iter().map(Context::installed).filter(|crd| release.steps.concern(&crd.name)) {
        match Installer::of(crd) {
            Some(Installer::Helm { .. }) if release.packaging.runs_helm() => {}
            Some(installer) => by_installer.entry(installer).or_default().push(&crd.name),
            None => {}
        }
    }
    let finding = |(installer, crds): (Installer, Vec<&str>)| {
        // Where the plan only installs the release's own CRD, a sync does the same.
        let could_undo = |crd: &&str| {
            release.with_additions.contains(crd)
                || release.steps.find(crd, &[StepKind::Bridge, StepKind::SwitchStorage]).is_some()
        };
        let severity = if crds.iter().any(could_undo) { Severity::Warning } else { Severity::Note };
        Finding::new(&CHECK, severity, crds[0]).because(installer.clone()).saying(
            format!("{} could put the old CRD back during the run, or remove markers after it.", installer.name()),
            format!("Labels, annotations or field managers show that it owns {}.", listed(crds)),
            installer.remedy(),
        )
    };
    by_installer.into_iter().map(finding).collect()
}
