use super::{Affected, Check, Finding, Harm, Hook, Severity};
use crate::crd::FieldPath;
use crate::crd::wording::named;
use crate::words::{counted, shell_word};

pub const CHECK: Check = Check {
    id: "objects-deleted",
    harm: Some(Harm::Deleted),
    title: "A backup has a CRD, or all the objects of one, that the cluster lacks",
    what: "The objects are gone. Installing the CRD again brings none of them back.",
    why: "Deleting a CRD deletes all its objects, and an installer that prunes deletes a CRD that has left its source.",
    example: "A CRD's file was moved in Git, and the next sync deleted the CRD with its 200 objects.",
    way_out: "Stop whatever deleted it, and run `crdplan recover --backup PATH --recreate CRD`. If the deletion was meant, accept it. With a path, an `accept` rule leaves out the objects that the schema refuses there.",
};

/// `recover` reports it.
pub const HOOKS: &[Hook] = &[];

/// `step` is the plan's `recreate` step, if it has this CRD.
pub fn report(crd: &str, is_installed: bool, objects: &Affected, step: Option<&str>) -> Finding {
    let count = counted(objects.count, "object");
    let (consequence, cause) = match is_installed {
        true => (format!("The backup has {count} that the cluster lacks."), "The CRD is installed without them."),
        false => (format!("The backup has this CRD and {count}, and the cluster lacks them."), "It is not installed."),
    };
    let remedy = format!(
        "Stop whatever deleted them, and run the same command with --recreate {}. If the deletion was meant, accept this.",
        shell_word(crd)
    );
    let mut finding =
        Finding::new(&CHECK, Severity::Error, crd).affecting(objects).saying(consequence, cause, remedy).remedied_by(
            step,
            "The plan creates them again. The operator will see new objects, with new uids, and may set up again \
             what it manages for them. To keep it away until all are back with their status, give apply \
             --stop-operator NAMESPACE/DEPLOYMENT.",
        );
    if step.is_none() {
        finding.offer_acceptance(&FieldPath::root());
    }
    finding
}

/// The schema refuses the objects, and a rule has accepted that they stay deleted.
pub fn report_left_out(crd: &str, path: &FieldPath, objects: &Affected, cause: &str) -> Finding {
    Finding::new(&CHECK, Severity::Warning, crd).at(path).affecting(objects).saying(
        format!("These objects are not created again, because of {}.", named(path)),
        format!("In a simulation of the create: {cause}."),
        "Add a rule that makes them valid, if they are wanted after all.",
    )
}

/// No rule could name a CRD that nothing defines, so this is a task and not a decision.
pub fn report_without_crd(group: &str, kind: &str) -> Finding {
    Finding::new(&CHECK, Severity::Error, "").left_to_user().saying(
        format!("The backup has objects of the kind {kind}.{group}, which the cluster does not serve."),
        "The backup lacks their CRD too.",
        "If they are wanted, add the CRD's manifest to --backup, and recover again.",
    )
}
