use super::{Check, Finding, Hook, ReleaseEvidence, Severity};
use crate::crd::KubeVersion;

pub const CHECK: Check = Check {
    id: "kubernetes-version-untested",
    harm: None,
    title: "The server is newer than any that crdplan was tested against",
    what: "The server may prune, default or validate differently from the simulation.",
    why: "The simulator is compared with real API servers up to 1.34. What changes from 1.35 to 1.37 is taken from the source of Kubernetes, and nothing is known of later releases.",
    example: "Kubernetes 1.36 began to check `format: int32`, which made valid objects invalid.",
    way_out: "Use a newer crdplan if there is one. `crdplan apply --dry-run` puts the plan's CRDs to the real server.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportRelease(report)];

fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let server = release.facts.provenance.kube_version;
    if server <= KubeVersion::NEWEST {
        return Vec::new();
    }
    let modelled = KubeVersion::NEWEST_MODELLED;
    let (severity, cause) = if server <= modelled {
        (Severity::Note, format!("The changes up to {modelled} are simulated from the source of Kubernetes."))
    } else {
        (Severity::Warning, format!("It was simulated as {modelled}, the newest release that crdplan knows."))
    };
    vec![Finding::new(&CHECK, severity, "").saying(
        format!(
            "Kubernetes {server} may behave differently: crdplan is tested against releases up to {}.",
            KubeVersion::NEWEST
        ),
        cause,
        "Use a newer crdplan if there is one, and run apply with --dry-run first.",
    )]
}
