use super::{Check, Finding, Harm, Hook, Severity};
use crate::crd::Unreadable;
use crate::words::{listed, shell_word};

pub const CHECK: Check = Check {
    id: "kind-unreadable",
    harm: Some(Harm::CutOff),
    title: "The API server cannot read what etcd holds of a kind",
    what: "Every list of the kind fails. Its operator cannot start, and the garbage collector and namespace deletion stall. etcd still holds the objects.",
    why: "An object stays in the version that it was last written in. The server cannot read it once the CRD lacks that version, or once the webhook that converts it has gone.",
    example: "The server refused a release that removes `v1beta1`, so `status.storedVersions` was trimmed by hand. No object had been rewritten.",
    way_out: "`crdplan recover` plans to put the version back with nothing pruned, rewrite the objects, and remove it again. A webhook is best brought back. If it is gone for good, add `--remove-webhook CRD`. `plan --to` a release that has the version, or another conversion, cures it on the way.",
};

/// The planner reports it, since it comes from a list that failed and not from an object.
pub const HOOKS: &[Hook] = &[];

/// What to do about a webhook that does not work.
pub fn webhook_remedy(crd: &str) -> String {
    format!(
        "Bring the webhook back. If it is gone for good, run `crdplan recover --remove-webhook {}`, which keeps the \
         objects as they are stored.",
        shell_word(crd)
    )
}

/// `objects` is how many are known to be unreadable. Only an etcd snapshot tells.
pub fn report(crd: &str, cause: &Unreadable, objects: u64) -> Finding {
    let finding = Finding { count: objects, ..Finding::new(&CHECK, Severity::Error, crd) }.not_acceptable();
    let consequence = "Every list of this kind fails, so its objects could not be checked. etcd still holds them.";
    match cause {
        Unreadable::Versions(versions) => finding.in_version(&versions[0]).saying(
            consequence,
            format!("Objects are stored as {}, which the CRD no longer has.", listed(versions)),
            "Run `crdplan recover` and its plan first, which make them readable.",
        ),
        Unreadable::Webhook(failure) => {
            finding.saying(consequence, format!("The list needs a conversion: {failure}."), webhook_remedy(crd))
        }
    }
}
