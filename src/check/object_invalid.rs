use super::{Affected, Check, Constraint, Context, Finding, FindingKey, Harm, Hook, Severity, Validity, violation};
use crate::crd::wording::named;

pub const CHECK: Check = Check {
    id: "object-invalid",
    harm: Some(Harm::Frozen),
    title: "Objects fail the validation of the new schema",
    what: "The objects can still be read, labelled and deleted. But a change to the invalid part is refused until it is corrected, and so is creating the object again from Git or a backup.",
    why: "From Kubernetes 1.30 the server ignores an error in a part that a write leaves unchanged (validation ratcheting). An object that the same error already freezes today is reported here too.",
    example: "`spec.quay` becomes required. An object without it takes a new label, but no other change to `spec`.",
    way_out: "Correct the objects with a `set` or `map` rule, or by hand when they are next edited.",
};

pub const HOOKS: &[Hook] = &[
    Hook::CountViolations(Validity::Invalid),
    Hook::ReportInstalled(|evidence| violation::report(evidence, &CHECK, describe)),
];

fn describe(context: &Context, key: &FindingKey, constraint: &Constraint, affected: &Affected) -> Finding {
    let severity = if context.changed { Severity::Warning } else { context.severity_of_existing_problem() };
    let finding = context.finding_for(&CHECK, severity, key, affected).saying(
        format!(
            "These objects {} invalid at {}: changing that part, or creating them again, would be refused.",
            context.tense("would be", "are"),
            named(&key.path)
        ),
        constraint.sentence(&key.path),
        context.tense("The upgrade blocks no other write. ", "").to_owned()
            + "Correct them with a rule, or when they are next edited.",
    );
    Finding { suggestions: constraint.repairs(context, key), ..finding.harmless() }
}
