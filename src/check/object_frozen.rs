use super::context::Context;
use super::tally::{Affected, FindingKey};
use super::{Check, Finding, Severity, suggest, validity};
use crate::words::named;

pub const CHECK: Check = Check {
    id: "object-frozen",
    title: "Objects could no longer be written",
    what: "Every write that does not correct the object is refused: a label, a storage migration, the removal of a finalizer. Under a rule that uses `oldSelf`, even the correction may be.",
    why: "Ratcheting does not exist before Kubernetes 1.30, and never forgives root-level rules, rules with `oldSelf`, evaluation errors, or objects that hold unknown fields.",
    example: "The new rule `self.zone == oldSelf.zone` fails with `no such key` on an object without `zone`, which can then never be deleted.",
    way_out: "Correct the objects before the new CRD goes in, with a `set`, `map`, `move` or `drop` rule or by hand.",
};

pub fn describe(context: &Context, cause: &FindingKey, affected: &Affected) -> Finding {
    let mut finding = context.finding_for(&CHECK, Severity::Error, cause, affected).saying(
        format!("These objects would be frozen by an error at {}: every write would be refused, even to remove a finalizer.", named(&cause.path)),
        format!("{} Kubernetes {} does not forgive this.", validity::evidence(cause), context.upgrade.target.kube_version),
        "Correct them with a rule, or by hand, and plan again.",
    );
    finding.suggestions = validity::repairs(context, cause);
    finding.suggestions.push(suggest::accept_rule(&finding.crd, &CHECK, &cause.path));
    finding
}
