use super::{Check, Evidence, Finding, Hook, Severity, StepKind};
use crate::crd::Version;

pub const CHECK: Check = Check {
    id: "stored-version-dropped",
    title: "A version that etcd may still hold is removed",
    what: "The new CRD lacks a version that `status.storedVersions` lists. The server refuses it. Forcing it by editing that list makes every object still stored in the version unreadable.",
    why: "Objects stay in the version that they were last written in, and nothing ever shortens the list.",
    example: "`v1alpha1` was the storage version two releases ago, and the new release removes it.",
    way_out: "The plan runs a storage version migration to a version that stays, and only then trims the list.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let installed = context.installed();
    let finding = |version: &Version| {
        let name = &version.name;
        let (severity, verb, cause) = if installed.stored_versions.is_some() {
            (Severity::Error, "would", format!("status.storedVersions lists {name}, and the new CRD lacks it."))
        } else if version.storage {
            (Severity::Error, "would", format!("{name} is the storage version, and the new CRD lacks it."))
        } else {
            let cause = format!("The new CRD lacks {name}, and the input does not say whether it was ever stored.");
            (Severity::Warning, "may", cause)
        };
        context
            .finding(&CHECK, severity)
            .in_version(name)
            .affecting(evidence.objects)
            .saying(
                format!("The server {verb} refuse the new CRD, because objects may still be stored as {name}."),
                cause,
                "Run a storage version migration, and then remove the version from status.storedVersions.",
            )
            .remedied_by(
                evidence.step(&[StepKind::RewriteObjects]),
                "The plan runs a storage version migration, then trims status.storedVersions.",
            )
    };
    installed
        .possibly_stored()
        .filter(|version| context.target().version(&version.name).is_none())
        .map(finding)
        .collect()
}
