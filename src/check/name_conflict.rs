use super::{Check, Finding, Harm, Hook, Severity, StepKind, WrittenCrd, suggest};
use crate::crd::{Crd, names};
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "name-conflict",
    harm: Some(Harm::Refused),
    title: "A name is taken by another CRD of the group",
    what: "The server accepts the CRD, even in a dry run, but a new one is never established and its objects cannot be created.",
    why: "Kinds, plurals, singulars and short names must be unique within a group, and the CRD that came first keeps them.",
    example: "`PaddockLease` replaces `Paddock` and claims the same short name, `pdk`.",
    way_out: "With a `copy` rule from the old CRD to the new, the plan takes the short name from the old one first. Any other name has to be changed in the manifest.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportWritten(report)];

/// The name of the CRD that has the contested names.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Holder(String);

fn report(crd: &WrittenCrd<'_>) -> Vec<Finding> {
    let release = crd.release;
    let holders = release.resulting_names.rivals_of(crd.result);
    let mut findings: Vec<_> =
        holders.iter().filter(|holder| is_to_blame(crd, holder)).map(|holder| unresolved(crd, holder)).collect();
    for former_holder in release.installed_names.rivals_of(crd.result) {
        let still_holds = holders.iter().any(|holder| holder.name == former_holder.name);
        if !still_holds && !release.targets.contains_key(&former_holder.name) {
            let step = release.steps.find(&former_holder.name, &[StepKind::Install]);
            let remedy = format!("The plan takes it from {} first.", former_holder.name);
            findings.push(finding(crd.result, former_holder).remedied_by(step, remedy));
        }
    }
    findings
}

/// The API server leaves a name with the CRD that had it first. Of two new CRDs, the second by name is blamed.
fn is_to_blame(crd: &WrittenCrd<'_>, holder: &Crd) -> bool {
    let contested = |claimant: &Crd| names::shared(claimant, holder).len();
    let claims_more_than_before = crd.installed.is_none_or(|installed| contested(installed) < contested(crd.result));
    let holder_comes_first = crd.release.installed.contains_key(holder.name.as_str()) || holder.name < crd.result.name;
    claims_more_than_before && holder_comes_first
}

fn unresolved(crd: &WrittenCrd<'_>, holder: &Crd) -> Finding {
    let mut finding = finding(crd.result, holder);
    // A new CRD whose names are refused is never established, so the run could not finish.
    if crd.installed.is_none() {
        finding = finding.not_acceptable();
    }
    let only_plural_changes = holder.kind == crd.result.kind && !crd.release.targets.contains_key(&holder.name);
    if only_plural_changes {
        finding.remedy = format!(
            "Keep the plural {}. Or save the objects, delete the old CRD, and create them again. The two CRDs are never served together, so no rule can copy between them.",
            holder.plural
        );
    } else if names::can_be_served_together(holder, crd.result) {
        finding.suggestions.push(suggest::copy_rule(&holder.name, &crd.result.name));
        finding.remedy =
            "If the new CRD replaces that one, a copy rule frees the name. If not, remove the short name from either."
                .to_owned();
    }
    finding
}

fn finding(claimant: &Crd, holder: &Crd) -> Finding {
    Finding::new(&CHECK, Severity::Error, &claimant.name).because(Holder(holder.name.clone())).saying(
        "The CRD would be accepted but its names would not, so it could not be used.",
        format!("{} already uses {}.", holder.name, listed(names::shared(claimant, holder))),
        "Change the name in the manifest.",
    )
}
