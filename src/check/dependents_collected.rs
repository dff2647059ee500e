use super::{Affected, Check, Finding, Harm, Hook, Severity};
use crate::words::shell_word;

pub const CHECK: Check = Check {
    id: "dependents-collected",
    harm: Some(Harm::Deleted),
    title: "Dependents of deleted objects are gone too",
    what: "The backup has objects that the deleted ones owned, and the cluster does not. Whatever they owned in turn went with them.",
    why: "The garbage collector deletes an object once all its owners are gone.",
    example: "Each Database owned a Secret with a generated password. The operator would now generate another.",
    way_out: "An operator creates again what it manages. Bring back what holds data before the operator runs: `--recreate` for custom resources, and `--export` for any other kind.",
};

/// `recover` reports it.
pub const HOOKS: &[Hook] = &[];

/// Where a collected dependent can be had from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    /// It is an object of this CRD.
    Crd(String),
    WholeInBackup,
    /// Of a built-in kind in an etcd snapshot, only the name and the owners are decoded.
    NamedInBackup,
}

pub fn report(owner_crd: &str, kind: &str, origin: &Origin, objects: &Affected) -> Finding {
    let remedy = match origin {
        Origin::Crd(crd) => format!("To bring them back too, add --recreate {}.", shell_word(crd)),
        Origin::WholeInBackup => "The operator creates again what it manages. For those that hold data, add \
                                  --export FOLDER, and create them from dependents.yaml before the operator runs."
            .into(),
        Origin::NamedInBackup => "The operator creates again what it manages. For those that hold data, restore the \
                                  snapshot into a scratch cluster, and copy them from there before the operator runs."
            .into(),
    };
    let finding = Finding::new(&CHECK, Severity::Warning, owner_crd).because((kind.to_owned(), origin.clone()));
    finding.affecting(objects).left_to_user().saying(
        format!("These {kind} objects are gone too, and the plan does not create them."),
        "In the backup, objects of this CRD own them.",
        remedy,
    )
}
