use super::{Check, Context, Evidence, Finding, Hook, Severity};
use crate::crd::Version;
use crate::crd::diff::{self, Change};

pub const CHECK: Check = Check {
    id: "schema-changed",
    harm: None,
    title: "The schema changes",
    what: "Fields, constraints or defaults differ. Whatever affects a stored object has a finding of its own, so this is only a summary.",
    why: "A change that no stored object notices can still matter to manifests that are not applied yet.",
    example: "A field that no object uses is removed.",
    way_out: "Nothing. The HTML report shows the whole difference, and `crdplan drift --to` checks the manifests in Git.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

/// The counts of added fields, removed fields and changed keywords, in words.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Totals(String);

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    if let Some((old, new)) = context.compared_versions() {
        findings.extend(summarise(context, old, new, context.schema_changes()));
    }
    for name in context.other_changed_versions() {
        if let Some((old, new)) = context.installed().version(name).zip(context.target().version(name)) {
            findings.extend(summarise(context, old, new, &diff::changes(&old.schema, &new.schema)));
        }
    }
    findings
}

fn summarise(context: &Context, old: &Version, new: &Version, changes: &[Change]) -> Option<Finding> {
    let totals = diff::summary(changes);
    if totals.is_empty() {
        return None;
    }
    Some(context.finding(&CHECK, Severity::Note).in_version(&new.name).because(Totals(totals.clone())).saying(
        format!("The schema changes: {totals}."),
        format!("The installed {} was compared with the new {}.", old.name, new.name),
        "Nothing. A change that affects a stored object has a finding of its own.",
    ))
}
