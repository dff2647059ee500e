use jiff::SignedDuration;

use super::{Check, Evidence, Finding, Harm, Hook, Severity};
use crate::simulate::crd_validation::ca_bundle_expiry;

pub const CHECK: Check = Check {
    id: "ca-bundle-expiring",
    harm: Some(Harm::CutOff),
    title: "The conversion webhook's `caBundle` expires",
    what: "Once every certificate in it has expired, the API server stops trusting the webhook, and every request that needs a conversion fails. `audit` reports it from 28 days before.",
    why: "Nothing in Kubernetes renews a `caBundle`. An injector does, such as cert-manager's, but only while it runs and the CRD has its annotation.",
    example: "A chart generated a certificate for one year at its first installation, and has not been upgraded since.",
    way_out: "Renew the webhook's certificate, and put its authority in the CRD's `caBundle`.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

/// cert-manager renews a certificate of 90 days when 30 are left, so one that is looked after never gets this close.
const NOTICE: SignedDuration = SignedDuration::from_hours(28 * 24);

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let Some(audit) = &context.facts.audit else { return Vec::new() };
    let Some(expiry) = context.installed().conversion.ca_bundle().and_then(ca_bundle_expiry) else { return Vec::new() };
    let day = expiry.strftime("%Y-%m-%d");
    let (severity, consequence, cause) = if expiry <= audit.now {
        (Severity::Error, "Every request that needs a conversion fails.", format!("The caBundle expired on {day}."))
    } else if expiry.duration_since(audit.now) <= NOTICE {
        (
            Severity::Warning,
            "Every request that needs a conversion will fail.",
            format!("The caBundle expires on {day}."),
        )
    } else {
        return Vec::new();
    };
    let remedy = "Renew the webhook's certificate, and check that its authority reaches the CRD's caBundle.";
    vec![context.finding(&CHECK, severity).harmless_if(expiry > audit.now).saying(consequence, cause, remedy)]
}
