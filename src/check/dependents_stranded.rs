use super::{Check, Contexts, Evidence, Finding, FindingKey, Harm, Hook, MatchesByCrd, Severity};
use crate::crd::{FieldPath, object};
use crate::json::Value;
use crate::words::shell_word;

pub const CHECK: Check = Check {
    id: "dependents-stranded",
    harm: Some(Harm::Deleted),
    title: "Dependents cannot be owned by the copies",
    what: "These dependents keep the originals as their owners. When the old CRD is deleted, the garbage collector deletes them too.",
    why: "A namespaced object can own only objects of its own namespace. A `copy` from a cluster-scoped CRD into one namespace therefore cannot take over dependents elsewhere, or cluster-scoped ones.",
    example: "A cluster-scoped Kiln owns a ClusterRole, and is copied into the namespace `kilns`.",
    way_out: "Remove the references to the originals from those dependents, and plan again. Or accept the finding, and delete the originals with `--cascade=orphan` before their CRD.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveAnyObject(observe), Hook::ReportInstalled(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct DependentKind(String);

fn observe(dependent: &Value, contexts: &Contexts, matches: &mut MatchesByCrd) {
    for owner in object::meta_list(dependent, "ownerReferences").iter().filter_map(|it| contexts.of(it)) {
        let Some(namespace) = owner.namespace_of_copies() else { continue };
        // A dependent that is copied itself gives way to its copy.
        let is_copied = contexts.of(dependent).is_some_and(|own| own.namespace_of_copies() == Some(namespace));
        if object::namespace(dependent) != Some(namespace) && !is_copied {
            let kind = DependentKind(object::kind(dependent).to_owned());
            matches.of(owner.installed()).add(FindingKey::for_crd(&CHECK).because(kind), None);
        }
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let namespace = evidence.context.namespace_of_copies().unwrap_or_default();
    evidence.each_with_reason(&CHECK, Severity::Error, |mut finding, _, DependentKind(kind)| {
        finding.offer_acceptance(&FieldPath::root());
        let remedy = format!(
            "Remove their ownerReferences, and plan again. Or accept this, and before you delete the old CRD run: kubectl delete {} --all --cascade=orphan",
            shell_word(&finding.crd)
        );
        finding.saying(
            format!("These {kind} objects would be deleted together with the originals."),
            format!("The originals own them, and a copy in {namespace} can own only objects of that namespace."),
            remedy,
        )
    })
}
