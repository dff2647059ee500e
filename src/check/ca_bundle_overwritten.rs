use super::{Check, Evidence, Finding, Harm, Hook, Severity, StepKind};
use crate::simulate::crd_validation::is_valid_ca_bundle;

pub const CHECK: Check = Check {
    id: "ca-bundle-overwritten",
    harm: Some(Harm::CutOff),
    title: "The webhook's `caBundle` would be overwritten",
    what: "The API server stops trusting the conversion webhook, and every read that needs a conversion fails. From Kubernetes 1.31 a placeholder is refused instead.",
    why: "The live bundle is usually injected after installation, while the manifest carries a placeholder such as `Cg==`, or nothing.",
    example: "`kubectl replace` with a manifest that has no `caBundle` makes lists fail with `x509: certificate signed by unknown authority`.",
    way_out: "The plan keeps the live `caBundle` in every CRD that it writes. Remove the placeholder from the manifest in Git.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let live = &context.installed().conversion;
    let target = &context.target().conversion;
    let has_live_bundle = live.ca_bundle().is_some_and(is_valid_ca_bundle);
    let (severity, consequence, cause) = match target.ca_bundle() {
        Some(new) if live.ca_bundle() == Some(new) => return Vec::new(),
        Some(new) if !is_valid_ca_bundle(new) => (
            Severity::Error,
            "The server would refuse the CRD, or before 1.31 stop trusting the conversion webhook.",
            "The manifest's caBundle is not a certificate.",
        ),
        Some(_) if has_live_bundle => (
            Severity::Warning,
            "Conversions would fail until the webhook serves a certificate of the new authority.",
            "The manifest's caBundle differs from the live one.",
        ),
        None if has_live_bundle && target.is_webhook() && context.changed => (
            Severity::Note,
            "kubectl replace would remove the caBundle and break conversions. Apply keeps it.",
            "The manifest has no caBundle.",
        ),
        _ => return Vec::new(),
    };
    let writes_new_bundle = target.ca_bundle().is_some_and(is_valid_ca_bundle) && !target.has_endpoint_of(live);
    let planned_remedy = if writes_new_bundle {
        "The webhook's address changes too, so the plan writes the manifest's caBundle."
    } else {
        "The plan leaves the live caBundle as it is."
    };
    let finding = context
        .finding(&CHECK, severity)
        .saying(consequence, cause, "Leave the live caBundle as it is: remove it from the manifest, and use apply.")
        .remedied_by(evidence.step(&[StepKind::Bridge, StepKind::Install]), planned_remedy);
    vec![if finding.step.is_none() && severity > Severity::Note { finding.left_to_user() } else { finding }]
}
