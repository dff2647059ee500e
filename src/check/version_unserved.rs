use super::context::{Evidence, Seen};
use super::tally::{FindingKey, ObjectMatches};
use super::{Check, Finding, Severity};
use crate::crd::{Crd, FieldPath, object};
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "version-unserved",
    title: "A version is no longer served",
    what: "Every client that uses the version gets 404: the running operator, scripts, and manifests in Git.",
    why: "The new CRD removes the version, or sets `served: false`.",
    example: "`v1beta1` stops being served while the old operator still watches it, so it stops reconciling.",
    way_out: "The plan serves both versions until the operator is upgraded. `crdplan drift --to` names the manifests that still use the old one.",
};

/// The versions that `old` serves and `new` does not.
pub fn departing<'a>(old: &'a Crd, new: &'a Crd) -> impl Iterator<Item = &'a str> {
    old.served().map(|version| version.name.as_str()).filter(|name| !new.serves(name))
}

pub fn observe(seen: &Seen<'_>, hits: &mut ObjectMatches) {
    let writers = object::meta_list(&seen.stored.object, "managedFields");
    if departing(seen.context.old(), seen.context.target())
        .any(|version| writers.iter().any(|entry| object::group_version(entry).1 == version))
    {
        hits.add(FindingKey::new(&CHECK, "", FieldPath::root(), ""), None);
    }
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let versions: Vec<_> = departing(context.old(), context.target()).collect();
    let Some(first) = versions.first() else { return Vec::new() };
    let finding = context.finding(&CHECK, evidence.if_in_use(Severity::Warning)).in_version(if versions.len() == 1 {
        first
    } else {
        ""
    });
    let (finding, cause) = match evidence.tally.of(&CHECK).next() {
        Some((_, written)) => (
            finding.affecting(written),
            "The new CRD does not serve it, and managedFields shows that objects were written through it.",
        ),
        None => (finding, "The new CRD does not serve it. Readers leave no trace, so its clients are unknown."),
    };
    vec![finding.saying(
        format!("Clients that use {} would get 404.", listed(versions)),
        cause,
        "The plan goes on serving it until the operator is upgraded. Update manifests and scripts at that point.",
    )]
}
