use super::{Check, Evidence, Finding, Harm, Hook, Severity};

pub const CHECK: Check = Check {
    id: "conversion-webhook-failing",
    harm: Some(Harm::CutOff),
    title: "The installed CRD's conversion webhook does not work",
    what: "Every request that needs a conversion fails. The garbage collector and namespace deletion can stall on that kind, and no storage version migration can run.",
    why: "The webhook belongs to the operator. A CRD outlives an operator that is removed, scaled to zero or moved to another namespace.",
    example: "The operator was uninstalled, its CRDs were kept, and lists of an older version fail with `service not found`.",
    way_out: "Bring the webhook back. If every object is stored in one version and only that one is needed, set `spec.conversion.strategy` to `None` and stop serving the others.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let failures = context.facts.audit.as_ref().map(|audit| &audit.webhook_failures);
    let Some(failure) = failures.and_then(|failures| failures.get(&context.installed().name)) else {
        return Vec::new();
    };
    let finding = context.finding(&CHECK, Severity::Error).not_acceptable().saying(
        "Every request that needs a conversion fails, and no storage version migration can run.",
        failure,
        "Bring the webhook back, and audit again.",
    );
    vec![finding]
}
