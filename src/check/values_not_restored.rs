use super::{Affected, Check, Finding, Hook, Severity};
use crate::crd::FieldPath;
use crate::crd::wording::named;
use crate::words::shell_word;

pub const CHECK: Check = Check {
    id: "values-not-restored",
    harm: None,
    title: "Something in a backup is left out of the recovery",
    what: "The backup has an object or a value that the cluster lacks, and the plan does not put it back.",
    why: "`recover` restores only what a schema pruned, and only into the very object that had it. Anything else may have been deleted or replaced on purpose.",
    example: "An object was deleted and created again after the backup, so it has another uid.",
    way_out: "If the values are wanted, copy them from the backup by hand.",
};

/// `recover` reports it.
pub const HOOKS: &[Hook] = &[];

/// Why something that the backup has, and the cluster lacks, is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Deleted,
    /// It had a `deletionTimestamp` in the backup.
    BeingDeleted,
    /// The backup has an object of this name with another uid, or with none.
    OtherUid,
    /// The backup has the object only in a version that a conversion webhook would have to convert.
    OtherVersion,
    Encrypted,
    /// The value lies in a list element that cannot be told among those of the live list.
    ElementNotFound,
    /// Nothing shows that a schema took the value, so a client is taken to have removed it.
    RemovedByClient,
    /// The schema prunes the value, and `managedFields` show that a client had removed it first.
    RemovedOnPurpose,
    /// Nothing shows whether one had, and a rule leaves the value out.
    PerhapsRemoved,
}

pub fn report(crd: &str, obstacle: Obstacle, path: &FieldPath, objects: &Affected) -> Finding {
    const BY_HAND: &str = "If the values are wanted, copy them from the backup by hand.";
    let finding = |severity| Finding::new(&CHECK, severity, crd).at(path).because(obstacle).affecting(objects);
    match obstacle {
        Obstacle::Deleted => finding(Severity::Note).saying(
            "These objects are not created again.",
            "The backup has them, and the cluster does not. No schema deletes an object.",
            format!("To bring one back, add --recreate {} --name NAME.", shell_word(crd)),
        ),
        Obstacle::BeingDeleted => finding(Severity::Note).saying(
            "These objects are not created again.",
            "They were being deleted when the backup was taken.",
            "If one is wanted, use an earlier backup.",
        ),
        Obstacle::OtherUid => finding(Severity::Warning).saying(
            "These objects are not compared with the backup.",
            "It has their names with another uid or none: they were created again, or the backup is not of this cluster.",
            BY_HAND,
        ),
        Obstacle::OtherVersion => finding(Severity::Warning).saying(
            "These objects are not compared with the backup.",
            "It has them in another version than the storage version, and only the conversion webhook knows how their fields correspond.",
            BY_HAND,
        ),
        Obstacle::Encrypted => finding(Severity::Warning).saying(
            "Objects of this CRD are not compared with the backup.",
            "The etcd snapshot holds them encrypted at rest, or in another encoding than JSON.",
            "Restore the snapshot into a scratch cluster that has the encryption key, and give a dump of that cluster as --backup.",
        ),
        Obstacle::ElementNotFound => finding(Severity::Warning).saying(
            format!("Values at {} were pruned, and are not put back.", named(path)),
            "The list has changed since the backup, and no live element can be told to be the one that had them.",
            BY_HAND,
        ),
        Obstacle::RemovedOnPurpose => finding(Severity::Note).saying(
            format!("Values at {} are in the backup only, and are not put back.", named(path)),
            "The objects' managedFields show that a client removed them before the schema pruned the field.",
            BY_HAND,
        ),
        Obstacle::PerhapsRemoved => finding(Severity::Warning).saying(
            format!("Values at {} are in the backup only, and are not put back.", named(path)),
            "The objects were edited since the backup, and a client may have removed them on purpose.",
            BY_HAND,
        ),
        Obstacle::RemovedByClient => finding(Severity::Note).saying(
            format!("Values at {} are in the backup only, and are not put back.", named(path)),
            "Nothing shows that a schema pruned them, so a client is taken to have removed them.",
            BY_HAND,
        ),
    }
}
