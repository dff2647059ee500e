use super::{Check, Evidence, Finding, Harm, Hook, Severity, StepKind};

pub const CHECK: Check = Check {
    id: "legacy-preserve-unknown-fields",
    harm: Some(Harm::Lost),
    title: "The CRD still has `spec.preserveUnknownFields: true`",
    what: "The installed CRD prunes nothing. Depending on how the new one is applied, the flag stays on and blocks defaults and webhooks, or goes off and hides every undeclared field at once.",
    why: "`apiextensions.k8s.io/v1beta1` set the flag by default, and it survives cluster upgrades. Apply leaves it on when the manifest omits it; replace switches it off. It can never be switched on again.",
    example: "A CRD first installed on Kubernetes 1.21 gains a default. `kubectl apply` is refused, and `kubectl replace` loses fields.",
    way_out: "The plan switches the flag off in the same update that adds markers for the values in use.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let target = context.target();
    if !context.installed().legacy_preserve {
        return Vec::new();
    }
    let finding = |severity| context.finding(&CHECK, severity).affecting(evidence.objects);
    let cause = "The installed CRD has spec.preserveUnknownFields: true, a default of v1beta1.";
    if target.legacy_preserve {
        let consequence =
            "Nothing is pruned today, and the first manifest that switches pruning on will hide undeclared fields.";
        let severity = context.severity_of_existing_problem();
        return vec![finding(severity).harmless().saying(consequence, cause, "Plan that upgrade too when it comes.")];
    }
    let (severity, consequence) = if target.needs_pruning() && !target.states_legacy_preserve {
        (
            Severity::Error,
            "kubectl apply would be refused: it leaves the flag on, which rules out defaults and webhooks. kubectl replace would switch pruning on at once.",
        )
    } else {
        (
            Severity::Warning,
            "Whether pruning starts would depend on how the CRD is applied, and it cannot be switched off again.",
        )
    };
    let finding = finding(severity)
        .saying(consequence, cause, "Switch the flag off in an update that also adds markers for the values in use.")
        .remedied_by(
            evidence.step(&[StepKind::Bridge]),
            "The plan switches the flag off, with markers in the same update.",
        );
    vec![finding]
}
