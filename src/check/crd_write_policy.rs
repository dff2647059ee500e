use super::{Check, Contexts, Finding, Hook, MatchesByCrd, Need, ReleaseEvidence, Severity, StepKind};
use crate::additions::guard::is_guard;
use crate::crd::{Crd, admission, object};
use crate::json::Value;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "crd-write-policy",
    harm: None,
    title: "The release has an admission policy on writes of CRDs",
    what: "Once the policy is installed, it may refuse the plan's bridge CRD, and the old CRD in a rollback.",
    why: "Such a policy usually guards against downgrades, by a version in the CRD's labels or annotations.",
    example: "The policy denies any CRD of the group whose bundle annotation is below `v2`.",
    way_out: "The bridge carries the release's labels and annotations. Install the policy after the run if it looks at anything else, and remove it before a rollback.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveAnyObject(observe), Hook::ReportRelease(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Policy(String);

/// Whether `policy` is a ValidatingAdmissionPolicy that is asked about updates of this CRD.
pub fn guards(policy: &Value, crd: &Crd) -> bool {
    object::kind(policy) == admission::VALIDATING_POLICY
        && !is_guard(policy)
        && admission::matchers(policy).iter().any(|matcher| matcher.matches_update_of(crd))
}

/// A policy that is in the cluster already gets no finding, since the dry run of each step's CRD asks it.
fn observe(policy: &Value, contexts: &Contexts, matches: &mut MatchesByCrd) {
    if object::kind(policy) != admission::VALIDATING_POLICY {
        return;
    }
    for context in contexts.iter().filter(|context| guards(policy, context.installed())) {
        matches.of(context.installed()).need(Need::BridgeWithReleaseMetadata);
    }
}

fn report(release: &ReleaseEvidence<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for policy in &release.admission_objects {
        let installed = release.installed.values();
        let bridged = installed.filter(|crd| release.steps.find(&crd.name, &[StepKind::Bridge]).is_some());
        let guarded: Vec<_> = bridged.filter(|crd| guards(policy, crd)).map(|crd| &crd.name).collect();
        let Some(first) = guarded.first() else { continue };
        let name = object::name(policy);
        findings.push(Finding::new(&CHECK, Severity::Warning, first).also_about(&guarded).because(Policy(name.to_owned())).saying(
            format!("The release's ValidatingAdmissionPolicy {name} may refuse the plan's bridge CRDs, or a rollback."),
            format!("It matches writes of CRDs, and the plan installs a bridge for {}. Its expressions were not evaluated.", listed(&guarded)),
            "Each bridge carries the release's labels and annotations. To be sure, install the policy after the run. Remove it before a rollback.",
        ));
    }
    findings
}
