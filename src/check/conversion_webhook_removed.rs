use super::{Check, Evidence, Finding, Harm, Hook, Severity, StepKind};

pub const CHECK: Check = Check {
    id: "conversion-webhook-removed",
    harm: Some(Harm::Lost),
    title: "The conversion webhook is removed",
    what: "Objects still stored in another version are then read with only their `apiVersion` changed. Server-side apply of the CRD is refused if an injector owns its `caBundle`.",
    why: "Conversion strategy None changes nothing but `apiVersion`. Apply removes only the fields that the same field manager set, and a `caBundle` left behind is not allowed without a webhook.",
    example: "A release keeps only `v1` and drops its webhook, while some objects were last written as `v1alpha2`.",
    way_out: "The plan runs a storage version migration while the old webhook still runs, and replaces all of `spec.conversion`.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let installed = context.installed();
    // `kind-unreadable` says what becomes of objects whose webhook has gone already.
    let has_gone = evidence.step(&[StepKind::MakeReadable]).is_some();
    if !installed.conversion.is_webhook() || context.target().conversion.is_webhook() || has_gone {
        return Vec::new();
    }
    let handoff = context.handoff_version();
    let unconverted =
        installed.possibly_stored().find(|version| version.name != handoff.name && version.schema != handoff.schema);
    if let Some(version) = unconverted {
        let finding = context
            .finding(&CHECK, evidence.if_in_use(Severity::Error))
            .in_version(&version.name)
            .affecting(evidence.objects)
            .saying(
                format!(
                    "Objects that may be stored as {} would be read without conversion, and lose what was renamed.",
                    version.name
                ),
                "The new CRD has strategy None, and the versions' schemas differ.",
                "Run a storage version migration while the old webhook still runs.",
            )
            .remedied_by(
                evidence.step(&[StepKind::RewriteObjects]),
                "The plan migrates them to the storage version while the old webhook still runs.",
            );
        return vec![finding];
    }
    let severity = if installed.conversion.ca_bundle().is_some() { Severity::Warning } else { Severity::Note };
    let finding = context
        .finding(&CHECK, severity)
        .saying(
            "Server-side apply of the CRD is refused if another manager owns the caBundle, which would stay behind.",
            "The new CRD has strategy None. No stored object needs the webhook.",
            "Write the CRD with kubectl replace.",
        )
        .remedied_by(
            evidence.step(&[StepKind::Install, StepKind::Bridge]),
            "The plan replaces all of spec.conversion.",
        );
    vec![finding]
}
