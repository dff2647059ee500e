use super::{Affected, Check, Constraint, Context, Finding, FindingKey, Harm, Hook, Severity, Validity, violation};
use crate::crd::wording::named;

pub const CHECK: Check = Check {
    id: "object-frozen",
    harm: Some(Harm::Frozen),
    title: "Objects could no longer be written",
    what: "Every write that does not correct the object is refused: a label, a storage migration, the removal of a finalizer. Under a rule that uses `oldSelf`, even the correction may be.",
    why: "Ratcheting does not exist before Kubernetes 1.30, and never covers root-level rules, rules with `oldSelf`, evaluation errors, or objects that hold unknown fields.",
    example: "The new rule `self.zone == oldSelf.zone` fails with `no such key` on an object without `zone`, which can then never be deleted.",
    way_out: "Correct the objects before the new CRD goes in, with a `set`, `map`, `move` or `drop` rule or by hand.",
};

pub const HOOKS: &[Hook] = &[
    Hook::CountViolations(Validity::Frozen),
    Hook::ReportInstalled(|evidence| violation::report(evidence, &CHECK, describe)),
];

fn describe(context: &Context, key: &FindingKey, constraint: &Constraint, affected: &Affected) -> Finding {
    let server = context.upgrade.target.kube_version;
    let mut finding = context.finding_for(&CHECK, Severity::Error, key, affected).saying(
        format!(
            "These objects {} frozen by an error at {}: every write {} refused, even to remove a finalizer.",
            context.tense("would be", "are"),
            named(&key.path),
            context.tense("would be", "is")
        ),
        format!("{} Kubernetes {server} does not ratchet this error.", constraint.sentence(&key.path)),
        "Correct them with a rule, or by hand, and plan again.",
    );
    finding.suggestions = constraint.repairs(context, key);
    finding.offer_acceptance(&key.path);
    finding
}
