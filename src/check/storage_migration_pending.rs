use super::{Check, Evidence, Finding, Hook, Severity, StepKind};
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "storage-migration-pending",
    harm: None,
    title: "Objects stay in a version that is no longer the storage version",
    what: "Nothing breaks today, but the old version must stay in the CRD, and the release that removes it will be refused.",
    why: "Changing the storage version affects only later writes.",
    example: "The storage version moves from `v1beta1` to `v1`. An object that nobody writes is still `v1beta1` in etcd a year later.",
    way_out: "The plan runs a storage version migration, which rewrites every object, and trims `status.storedVersions`.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report), Hook::ReportUpgraded(report_running_migration)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct MigrationIsRunning;

fn report_running_migration(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    if !context.installed().is_migrating_storage {
        return Vec::new();
    }
    let severity = if context.changed { Severity::Warning } else { Severity::Note };
    vec![context.finding(&CHECK, severity).left_to_user().because(MigrationIsRunning).saying(
        "A storage version migration is writing every object now, so whatever a new schema prunes is erased at once.",
        "The installed CRD has the condition StorageMigrating.",
        "Wait until its StorageVersionMigration has finished, and plan again.",
    )]
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let installed = context.installed();
    let target = context.target();
    let known_to_be_stored =
        installed.possibly_stored().filter(|version| version.storage || installed.stored_versions.is_some());
    let behind: Vec<_> = known_to_be_stored
        .map(|version| &version.name)
        .filter(|name| target.version(name).is_some_and(|version| !version.storage))
        .collect();
    if behind.is_empty() {
        return Vec::new();
    }
    let storage = &target.storage().name;
    let severity = context.severity_of_existing_problem();
    let (consequence, cause) = if context.changed {
        (
            format!("Objects may stay stored as {} until each is written again.", listed(&behind)),
            format!("The storage version of the new CRD is {storage}."),
        )
    } else {
        (
            format!("The server would refuse a release that removes {}.", listed(&behind)),
            format!("status.storedVersions lists it, and the storage version is {storage}."),
        )
    };
    let finding = context
        .finding(&CHECK, severity)
        .in_version(storage)
        .affecting(evidence.objects)
        .saying(consequence, cause, format!("Run a storage version migration to {storage}."))
        .remedied_by(evidence.step(&[StepKind::RewriteObjects]), format!("The plan migrates them all to {storage}."));
    vec![finding]
}
