use super::{Check, Finding, Harm, Hook, Severity, WrittenCrd};
use crate::simulate::crd_validation::CrdValidationError;

pub const CHECK: Check = Check {
    id: "crd-refused",
    harm: Some(Harm::Refused),
    title: "The server would refuse the CRD",
    what: "The CRD cannot be written. A plain apply goes on with the others and leaves the bundle half upgraded.",
    why: "The schema is not structural, a default is invalid, a CEL rule does not compile or costs too much, or something immutable such as the scope changes.",
    example: "`scope` changes from `Namespaced` to `Cluster`. Deleting the CRD to get past the refusal deletes every object.",
    way_out: "Correct the CRD. A new scope or kind needs a CRD of another name, and a `copy` rule.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportWritten(report)];

const CORRECT_THE_CRD: &str = "No change to the objects helps. Correct the CRD, and plan again.";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Refused {
    Target(CrdValidationError),
    Bridge(CrdValidationError),
}

fn report(crd: &WrittenCrd<'_>) -> Vec<Finding> {
    let name = &crd.target.name;
    let mut findings = Vec::new();
    for refusal in &crd.validation.errors {
        let remedy = if refusal.changes_immutable_field {
            "Do not delete the CRD: that deletes its objects. Give the new one another name or group, and add a copy rule."
        } else {
            CORRECT_THE_CRD
        };
        findings.push(finding_at(name, refusal).because(Refused::Target(refusal.clone())).saying(
            "The server would refuse the new CRD.",
            &refusal.reason,
            remedy,
        ));
    }
    for refusal in crd.bridge_validations.iter().flat_map(|validation| &validation.errors) {
        findings.push(finding_at(name, refusal).because(Refused::Bridge(refusal.clone())).saying(
            "The server would refuse the bridge CRD that this upgrade needs.",
            &refusal.reason,
            "No valid schema holds both the old and the new fields here. Upgrade through a release in between.",
        ));
    }
    findings
}

/// No rule can accept a refusal: the server would stop the plan all the same.
fn finding(crd: &str) -> Finding {
    Finding::new(&CHECK, Severity::Error, crd).not_acceptable()
}

fn finding_at(crd: &str, refusal: &CrdValidationError) -> Finding {
    Finding { version: refusal.version.clone(), ..finding(crd) }.at(&refusal.path.clone().unwrap_or_default())
}

/// A refusal in the server's own words, from a dry run of a step's CRD.
pub fn report_dry_run(crd: &str, step: &str, answer: &str) -> Finding {
    finding(crd).saying(
        "The server refuses this CRD.",
        format!("A dry run of {step} was answered: {answer}"),
        CORRECT_THE_CRD,
    )
}

/// The same for a bridge, where the server has accepted the release's own CRD.
pub fn report_dry_run_of_bridge(crd: &str, step: &str, answer: &str) -> Finding {
    finding(crd).saying(
        "The server accepts the new CRD, but refuses the plan's own bridge CRD.",
        format!("A dry run of {step} was answered: {answer}"),
        "If an admission policy refuses it, suspend that policy for the run, and plan again.",
    )
}

/// Puts the server's own words in a refusal that the simulator foresaw.
pub fn confirm(finding: &mut Finding, answer: &str) {
    finding.evidence = format!("The server answered a dry run: {answer}");
}
