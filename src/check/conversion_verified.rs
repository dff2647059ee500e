use super::{Check, Evidence, Finding, FindingKey, Hook, ObjectMatches, Severity, StepKind};
use crate::crd::FieldPath;

pub const CHECK: Check = Check {
    id: "conversion-verified",
    harm: None,
    title: "Which objects were sent through the conversion webhook",
    what: "Planning converted the objects at the address of `--conversion-webhook`, and compared the round trip. Whatever went wrong has a finding of its own, so this is only a summary. It is a warning if there was no object to send.",
    why: "The result holds for the webhook at that address. The one in the cluster may be another build, and objects may change before the run.",
    example: "412 Clusters went from `v1beta1` to `v1beta2` and back through a port-forward to staging.",
    way_out: "Nothing. Where storage comes to depend on the webhook, the run checks every object again.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

pub fn key(version: &str) -> FindingKey {
    FindingKey::new(&CHECK, version, FieldPath::root())
}

/// The proof calls this for each object that it has sent to `version`.
pub fn count_sent(version: &str, matches: &mut ObjectMatches) {
    matches.add(key(version), None);
}

/// For a release whose proof had a webhook to call, and no use for it.
pub fn report_nothing_sent() -> Finding {
    Finding::new(&CHECK, Severity::Warning, "").saying(
        "No object was sent to --conversion-webhook, so nothing is known of that webhook.",
        "No CRD of the new release has a conversion webhook, objects in the input, and a second version to convert them to.",
        "Plan with objects of those kinds. `crdplan diff --conversion-webhook` sends generated ones.",
    )
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let remedy = match evidence.step(&[StepKind::CheckConversion]) {
        Some(_) => "Nothing. The run checks every object again, against the cluster's own webhook.",
        None => "Nothing.",
    };
    let describe = |(key, affected): (&FindingKey, _)| {
        evidence.context.finding_for(&CHECK, Severity::Note, key, affected).saying(
            format!("These objects were converted to {} and back.", key.version),
            "The webhook at --conversion-webhook converted them. Any harm has a finding of its own.",
            remedy,
        )
    };
    evidence.after_plan.of(&CHECK).map(describe).collect()
}
