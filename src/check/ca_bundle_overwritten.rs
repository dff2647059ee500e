use super::context::Evidence;
use super::{Check, Finding, Severity};
use crate::simulate::crd_validation::is_valid_ca_bundle;

pub const CHECK: Check = Check {
    id: "ca-bundle-overwritten",
    title: "The webhook's `caBundle` would be overwritten",
    what: "The API server stops trusting the conversion webhook, and every read that needs a conversion fails. From Kubernetes 1.31 a placeholder is refused instead.",
    why: "The live bundle is usually injected after installation, while the manifest carries a placeholder such as `Cg==`, or nothing.",
    example: "`kubectl replace` with a manifest that has no `caBundle` makes lists fail with `x509: certificate signed by unknown authority`.",
    way_out: "The plan keeps the live `caBundle` in every CRD that it writes. Remove the placeholder from the manifest in Git.",
};

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let (live, target) = (
        context.old().conversion.ca_bundle().filter(|bundle| is_valid_ca_bundle(bundle)),
        &context.target().conversion,
    );
    let (severity, consequence, cause) = match (live, target.ca_bundle()) {
        (live, Some(new)) if live == Some(new) || context.old().conversion.ca_bundle() == Some(new) => {
            return Vec::new();
        }
        (_, Some(new)) if !is_valid_ca_bundle(new) => (
            Severity::Error,
            "The server would refuse the CRD, or before 1.31 stop trusting the conversion webhook.",
            "The manifest's caBundle is not a certificate.",
        ),
        (Some(_), Some(_)) => (
            Severity::Warning,
            "Conversions would fail until the webhook serves a certificate of the new authority.",
            "The manifest's caBundle differs from the live one.",
        ),
        (Some(_), None) if target.is_webhook() && context.changed => (
            Severity::Note,
            "kubectl replace would remove the caBundle and break conversions. Apply keeps it.",
            "The manifest has no caBundle.",
        ),
        _ => return Vec::new(),
    };
    let remedy = match target.ca_bundle().is_some_and(is_valid_ca_bundle)
        && !target.has_endpoint_of(&context.old().conversion)
    {
        true => "The webhook's address changes too, so the plan writes the manifest's caBundle.",
        false => "The plan leaves the live caBundle as it is.",
    };
    vec![context.finding(&CHECK, severity).saying(consequence, cause, remedy)]
}
