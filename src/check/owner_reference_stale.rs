use super::context::{Context, Evidence};
use super::tally::{FindingKey, ObjectMatches};
use super::{Check, Finding, Severity};
use crate::crd::{FieldPath, object};
use crate::json::Value;

pub const CHECK: Check = Check {
    id: "owner-reference-stale",
    title: "`ownerReferences` names a version that is no longer served",
    what: "The garbage collector cannot find the owner, so the dependent is not deleted with it. The API server reports nothing.",
    why: "An owner reference holds the owner's `apiVersion` as it was when the reference was made.",
    example: "A Secret is owned by a `v1alpha1` Certificate. The version goes, the Certificate is deleted, and the Secret stays for ever.",
    way_out: "The plan changes those references to a served version, in dependents of every kind.",
};

/// `reference` is one of `dependent`'s, and names this CRD's kind.
pub fn observe(context: &Context, dependent: &Value, reference: &Value, hits: &mut ObjectMatches) {
    let version = object::group_version(reference).1;
    if !context.target().serves(version) {
        hits.add(FindingKey::new(&CHECK, version, FieldPath::root(), object::kind(dependent)), None);
    }
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let changed = evidence.context.changed;
    evidence.each(&CHECK, if changed { Severity::Warning } else { Severity::Note }, |finding, cause| {
        finding.saying(
            format!("These {} objects would not be deleted with their owner.", cause.detail),
            format!("Their ownerReferences name {}, which the new CRD does not serve.", cause.version),
            if changed {
                "The plan changes the references to a served version."
            } else {
                "This is so today. Patch the references to a served version."
            },
        )
    })
}
