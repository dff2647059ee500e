use super::{Check, Contexts, Evidence, Finding, FindingKey, Harm, Hook, MatchesByCrd, Need, Severity, StepKind};
use crate::crd::{FieldPath, object};
use crate::json::Value;

pub const CHECK: Check = Check {
    id: "owner-reference-stale",
    harm: Some(Harm::CutOff),
    title: "`ownerReferences` names a version that is no longer served",
    what: "The garbage collector cannot find the owner, so the dependent is not deleted with it. The API server reports nothing.",
    why: "An owner reference holds the owner's `apiVersion` as it was when the reference was made.",
    example: "A Secret is owned by a `v1alpha1` Certificate. The version goes, the Certificate is deleted, and the Secret stays for ever.",
    way_out: "The plan changes those references to a served version, in dependents of every kind.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveAnyObject(observe), Hook::ReportUpgraded(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct DependentKind(String);

fn observe(dependent: &Value, contexts: &Contexts, matches: &mut MatchesByCrd) {
    for reference in object::meta_list(dependent, "ownerReferences") {
        let Some(owner) = contexts.of(reference) else { continue };
        let version = object::group_version(reference).1;
        if !owner.target().serves(version) && !object::owners::awaits_owner(reference) {
            let kind = DependentKind(object::kind(dependent).to_owned());
            let matches = matches.of(owner.installed());
            matches.add(FindingKey::new(&CHECK, version, FieldPath::root()).because(kind), None);
            matches.need(Need::RepairOwnerReferences);
        }
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let step = evidence.step(&[StepKind::RepairOwnerReferences]);
    let severity = if evidence.context.changed || step.is_some() { Severity::Warning } else { Severity::Note };
    evidence.each_with_reason(&CHECK, severity, |finding, key, DependentKind(kind)| {
        finding
            .saying(
                format!("These {kind} objects would not be deleted with their owner."),
                format!(
                    "Their ownerReferences name {}, which {} does not serve.",
                    key.version,
                    evidence.context.tense("the new CRD", "the CRD")
                ),
                "This is so today. Patch the references to a served version.",
            )
            .harmless_if(step.is_none())
            .remedied_by(step, "The plan changes the references to a served version.")
    })
}
