use super::{Check, Evidence, Finding, Harm, Hook, Severity, StepKind};
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "stored-version-dropped",
    harm: Some(Harm::Refused),
    title: "A version that etcd may still hold is removed",
    what: "The new CRD lacks a version that `status.storedVersions` lists. The server refuses it. Forcing it by editing that list makes every object still stored in the version unreadable.",
    why: "Objects stay in the version that they were last written in, and nothing ever shortens the list.",
    example: "`v1alpha1` was the storage version two releases ago, and the new release removes it.",
    way_out: "The plan runs a storage version migration to a version that stays, and only then trims the list.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let installed = evidence.context.installed();
    let mut findings = Vec::new();
    let mut perhaps_stored = Vec::new();
    for version in installed.possibly_stored().filter(|old| evidence.context.target().version(&old.name).is_none()) {
        let name = version.name.as_str();
        if installed.stored_versions.is_some() {
            let cause = format!("status.storedVersions lists {name}, and the new CRD lacks it.");
            findings.push(describe(evidence, Severity::Error, &[name], cause));
        } else if version.storage {
            let cause = format!("{name} is the storage version, and the new CRD lacks it.");
            findings.push(describe(evidence, Severity::Error, &[name], cause));
        } else {
            perhaps_stored.push(name);
        }
    }
    // Beside a certain refusal, a possible one adds nothing.
    if findings.is_empty() && !perhaps_stored.is_empty() {
        let cause =
            format!("The new CRD lacks {}, and the input has no status.storedVersions.", listed(&perhaps_stored));
        findings.push(describe(evidence, Severity::Warning, &perhaps_stored, cause));
    }
    findings
}

fn describe(evidence: &Evidence<'_>, severity: Severity, versions: &[&str], cause: String) -> Finding {
    let verb = if severity == Severity::Error { "would" } else { "may" };
    let mut finding = evidence.context.finding(&CHECK, severity).affecting(evidence.objects);
    if let [only] = versions {
        finding = finding.in_version(only);
    }
    finding
        .saying(
            format!(
                "The server {verb} refuse the new CRD, because objects may still be stored as {}.",
                listed(versions)
            ),
            cause,
            "Run a storage version migration, and then remove the version from status.storedVersions.",
        )
        .remedied_by(
            evidence.step(&[StepKind::RewriteObjects]),
            "The plan runs a storage version migration, then trims status.storedVersions.",
        )
}
