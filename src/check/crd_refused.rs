use super::{Check, Finding, Severity};
use crate::simulate::crd_validation::Refusal;

pub const CHECK: Check = Check {
    id: "crd-refused",
    title: "The server would refuse the CRD",
    what: "The CRD cannot be written. A plain apply goes on with the others and leaves the bundle half upgraded.",
    why: "The schema is not structural, a default is invalid, a CEL rule does not compile or costs too much, or something immutable such as the scope changes.",
    example: "`scope` changes from `Namespaced` to `Cluster`. Deleting the CRD to get past the refusal deletes every object.",
    way_out: "Correct the CRD. A new scope or kind needs a CRD of another name, and a `copy` rule.",
};

pub fn report(crd: &str, refusal: &Refusal) -> Finding {
    let remedy = match refusal.reason.contains("immutable") {
        true => {
            "Do not delete the CRD: that deletes its objects. Give the new one another name or group, and add a copy rule."
        }
        false => "No change to the objects helps. Correct the CRD, and plan again.",
    };
    let path = refusal.path.clone().unwrap_or_default();
    let finding =
        Finding::new(&CHECK, Severity::Error, crd).in_version(refusal.version.as_deref().unwrap_or_default()).at(&path);
    finding.needing_decision(true).saying("The server would refuse the new CRD.", refusal.reason.clone(), remedy)
}

/// A refusal in the server's own words, from a dry run of a step's CRD.
pub fn report_dry_run(crd: &str, step: &str, words: &str) -> Finding {
    let mut finding = report(
        crd,
        &Refusal { version: None, path: None, reason: format!("A dry run of {step} was answered: {words}") },
    );
    finding.consequence = "The server refuses this CRD.".into();
    finding
}

pub fn report_bridge(crd: &str, refusal: &Refusal) -> Finding {
    let mut finding = report(crd, refusal);
    finding.consequence = "The server would refuse the bridge CRD that this upgrade needs.".into();
    finding.remedy =
        "The old and new schemas cannot be held together here. Upgrade through a release in between.".into();
    finding
}

/// Adds the server's own words to a refusal that the simulator foresaw. No rule accepts it then.
pub fn confirm(finding: &mut Finding, words: &str) {
    finding.evidence = format!("The server answered a dry run: {words}");
    (finding.decision, finding.accepted) = (true, None);
}
