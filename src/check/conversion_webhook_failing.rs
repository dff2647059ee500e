use super::{Check, Evidence, Finding, Harm, Hook, Severity, StepKind, kind_unreadable};

pub const CHECK: Check = Check {
    id: "conversion-webhook-failing",
    harm: Some(Harm::CutOff),
    title: "The installed CRD's conversion webhook does not work",
    what: "Every request that needs a conversion fails. The garbage collector and namespace deletion can stall on that kind, and no storage version migration can run.",
    why: "The webhook belongs to the operator. A CRD outlives an operator that is removed, scaled to zero or moved to another namespace.",
    example: "The operator was uninstalled, its CRDs were kept, and lists of an older version fail with `service not found`.",
    way_out: "Bring the webhook back. If it is gone for good, `crdplan recover --remove-webhook CRD` plans to do without it.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let name = &context.installed().name;
    let Some(failure) = context.facts.webhook_failures.get(name) else { return Vec::new() };
    let mut finding = context.finding(&CHECK, Severity::Error).not_acceptable().saying(
        "Every request that needs a conversion fails, and no storage version migration can run.",
        failure,
        kind_unreadable::webhook_remedy(name),
    );
    // An object is stored in one version, so only a read through another one fails.
    if context.installed().served().count() > 1 {
        finding = finding.affecting(evidence.objects);
    }
    let step = evidence.step(&[StepKind::MakeReadable]).filter(|_| !context.target().conversion.is_webhook());
    vec![finding.remedied_by(step, "The plan removes the webhook, and stops serving the versions that need it.")]
}
