use super::{Check, Evidence, Finding, FindingKey, Harm, Hook, ObjectMatches, Seen, Severity, StepKind};
use crate::crd::{Crd, object};
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "version-unserved",
    harm: Some(Harm::CutOff),
    title: "A version is no longer served",
    what: "Every client that uses the version gets 404: the running operator, scripts, and manifests in Git.",
    why: "The new CRD removes the version, or sets `served: false`.",
    example: "`v1beta1` stops being served while the old operator still watches it, so it stops reconciling.",
    way_out: "The plan serves both versions until the operator is upgraded. `crdplan drift --to` names the manifests that still use the old one.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveObject(observe), Hook::ReportUpgraded(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Unserved(Vec<String>);

/// The versions that `old` serves and `new` does not.
pub fn departing<'a>(old: &'a Crd, new: &'a Crd) -> impl Iterator<Item = &'a str> {
    old.served().map(|version| version.name.as_str()).filter(|name| !new.serves(name))
}

/// Counts the objects whose writers are unknown. `version-in-use` names those that `managedFields` shows.
fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let writers_are_unknown = object::meta_list(&seen.stored.object, "managedFields").is_empty();
    if writers_are_unknown && departing(seen.context.installed(), seen.context.target()).next().is_some() {
        matches.add(FindingKey::for_crd(&CHECK), None);
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let versions: Vec<_> = departing(context.installed(), context.target()).map(str::to_owned).collect();
    let mut finding = context.finding(&CHECK, Severity::Note);
    match &versions[..] {
        [] => return Vec::new(),
        [only] => finding = finding.in_version(only),
        _ => {}
    }
    let mut cause = "The new CRD does not serve it. Readers leave no trace, and version-in-use names any writer.";
    if let Some(without_managed_fields) = evidence.counts.get(&FindingKey::for_crd(&CHECK)) {
        finding = Finding { severity: Severity::Warning, ..finding.affecting(without_managed_fields).left_to_user() };
        cause = "The new CRD does not serve it. These objects have no managedFields, so their clients are unknown.";
    }
    let finding = finding
        .saying(
            format!("Clients that use {} would get 404.", listed(&versions)),
            cause,
            "Update the operator, manifests and scripts before the CRD is installed.",
        )
        .remedied_by(
            evidence.step(&[StepKind::UpgradeOperator]),
            format!(
                "Update any manifests and scripts that use {}, which the plan serves until the operator is upgraded.",
                listed(&versions)
            ),
        );
    vec![finding.because(Unserved(versions))]
}
