use super::{Affected, Check, Finding, Harm, Hook, Severity};
use crate::crd::FieldPath;
use crate::crd::wording::named;

pub const CHECK: Check = Check {
    id: "values-lost",
    harm: Some(Harm::Lost),
    title: "A backup has values that the live object lacks, because a schema pruned them",
    what: "The objects no longer show the values. Where one was written after the CRD changed, etcd no longer has them either.",
    why: "The API server prunes what the schema does not declare on every read, and a write stores the pruned object.",
    example: "New CRDs went in last night, and the operator has updated each object since. Yesterday's etcd snapshot has `spec.glaze`.",
    way_out: "Apply the plan of `crdplan recover --backup`. A `move` rule carries a value to its new field, and a `drop` rule leaves it out.",
};

/// `recover` reports it.
pub const HOOKS: &[Hook] = &[];

/// `moved_to` is where a rule carries the values, and `step` the plan's `restore` step.
pub fn report(
    crd: &str,
    path: &FieldPath,
    objects: &Affected,
    moved_to: Option<&FieldPath>,
    step: Option<&str>,
) -> Finding {
    let place = moved_to.map_or_else(|| "where they were".to_owned(), |to| format!("at {to}"));
    Finding::new(&CHECK, Severity::Error, crd)
        .at(path)
        .affecting(objects)
        .saying(
            format!("Values at {} are gone from these objects.", named(path)),
            "The backup has them under the same uid, and a schema pruned them.",
            "Restore them from the backup.",
        )
        .remedied_by(step, format!("The plan puts them back {place}, unless an object has a value there by then."))
}

/// The objects cannot be written with their values. `cause` is a rule's failure, or a constraint of the schema.
pub fn report_refused(crd: &str, path: &FieldPath, objects: &Affected, cause: &str) -> Finding {
    Finding::new(&CHECK, Severity::Error, crd).at(path).affecting(objects).not_acceptable().saying(
        format!("These objects cannot be written with their values back, because of {}.", named(path)),
        format!("In a simulation of the write: {cause}."),
        "Add a rule that makes the value fit (map, convert, move or set), or a drop rule that leaves it out.",
    )
}
