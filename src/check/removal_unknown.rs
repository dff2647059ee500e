use super::{Affected, Check, Finding, Harm, Hook, Severity, suggest, values_not_restored};
use crate::crd::FieldPath;
use crate::crd::wording::named;

pub const CHECK: Check = Check {
    id: "removal-unknown",
    harm: Some(Harm::Lost),
    title: "A value in a backup was either pruned or removed on purpose",
    what: "The backup has a value that the schema prunes, and the object has been edited since. Nothing shows whether an edit had removed the value first.",
    why: "`managedFields` show a removal only for a field that they track on its own, and only until that field's manager next applies the object.",
    example: "Monday's backup has `spec.insecure: true`. The object was applied without it, either before or after the upgrade that pruned it.",
    way_out: "Look at the objects' history, such as in Git. Accept this check to put the values back, or `values-not-restored` to leave them out. A later backup from before the upgrade may settle it.",
};

/// `recover` reports it.
pub const HOOKS: &[Hook] = &[];

pub fn report(crd: &str, path: &FieldPath, objects: &Affected) -> Finding {
    let mut finding = Finding::new(&CHECK, Severity::Error, crd).at(path).affecting(objects).saying(
        format!("Values at {} are gone from these objects, and may have been removed on purpose.", named(path)),
        "The backup has them and the schema prunes them, but the objects were edited since.",
        "Accept removal-unknown to put them back, or values-not-restored to leave them out.",
    );
    finding.offer_acceptance(path);
    finding.suggestions.push(suggest::accept_rule(crd, values_not_restored::CHECK.id, path));
    finding
}
