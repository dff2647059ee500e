use super::{Check, Context, Finding, Harm, Hook, InputEvidence, Severity};
use crate::crd::diff::{self, Change, Difference};
use crate::crd::{Additional, FieldPath, Unsimulated, Version};
use crate::words::counted;

pub const CHECK: Check = Check {
    id: "objects-absent",
    harm: Some(Harm::Unknown),
    title: "There is no object to simulate",
    what: "The input holds no object of a CRD that changes, so nothing could be found to be lost.",
    why: "An empty dump, a dump of one kind or namespace, and the wrong cluster all look like a safe upgrade.",
    example: "`kubectl get tunnels -o json` was run without `-A`.",
    way_out: "Check the input. If there really are no such objects, add `--complete-dump`, or accept the finding for that CRD. `crdplan diff` says which changes could harm any valid object, and needs none.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportInput(report)];

const GIVE_A_DUMP: &str = "Give a dump of all namespaces with --objects, or add --complete-dump if there are none.";

fn report(input: &InputEvidence<'_>) -> Vec<Finding> {
    let at_risk = input.without_objects.iter().filter(|context| !input.has_every_object && may_do_harm(context));
    let mut names: Vec<_> = at_risk.map(|context| &context.installed().name).collect();
    names.sort();
    names.dedup();
    if input.objects == 0 {
        return Vec::from_iter(report_no_object(input, !names.is_empty()));
    }
    let finding = |crd: &String| {
        let mut finding = Finding::new(&CHECK, Severity::Warning, crd).harming(Harm::Unchecked).saying(
            "No object of this CRD was checked, and its change can harm one.",
            "The input has objects of other CRDs only.",
            GIVE_A_DUMP,
        );
        finding.offer_acceptance(&FieldPath::root());
        finding
    };
    names.into_iter().map(finding).collect()
}

fn report_no_object(input: &InputEvidence<'_>, is_any_at_risk: bool) -> Option<Finding> {
    let finding = |severity, cause: &str, remedy: &str| {
        let consequence = "No object of these CRDs was found, so this plan says nothing about stored data.";
        Some(Finding::new(&CHECK, severity, "").saying(consequence, cause, remedy))
    };
    let has_unreadable_ones = input.unsimulated.iter().any(|gap| matches!(gap, Unsimulated::Unreadable { .. }));
    // An audit covers the whole cluster, and says how many objects it saw. Most charts have no CRD.
    if (input.is_audit && input.has_every_object) || has_unreadable_ones || !input.concerns_any_crd {
        return None;
    } else if input.installed_crds == 0 {
        let remedy = "If this is not a first installation, check the context or --from.";
        return finding(Severity::Warning, "None of them is installed.", remedy);
    } else if input.has_every_object {
        return finding(Severity::Note, "The cluster holds none.", "Nothing, if this is the right cluster.");
    }
    let cause = match input.other_objects {
        0 => "The input is empty of objects.".into(),
        count => format!("The input holds {} of other kinds only.", counted(count, "object")),
    };
    let remedy = format!("{GIVE_A_DUMP} To check a change of the CRDs alone, run `crdplan diff`.");
    let harm = if is_any_at_risk || input.is_audit { Harm::Unchecked } else { Harm::Unknown };
    Some(finding(Severity::Warning, &cause, &remedy)?.harming(harm).not_acceptable())
}

/// False only if the CRD gains optional fields or documentation, and nothing else that an object could notice.
fn may_do_harm(context: &Context) -> bool {
    let (old, new) = (context.installed(), context.target());
    let is_harmless = |before: &Version, after: &Version| {
        let is_new_optional_field = |change: &Change| {
            let parent = change.path.parent().and_then(|parent| before.schema.at(&parent));
            let was_pruned = parent.is_some_and(|it| !it.preserve_unknown && it.additional == Additional::Absent);
            let has_default = after.schema.at(&change.path).is_none_or(|it| it.any(&|node| node.default.is_some()));
            change.difference == Difference::Added && was_pruned && !old.legacy_preserve && !has_default
        };
        (before.served, before.storage) == (after.served, after.storage)
            && before.settings.get("subresources") == after.settings.get("subresources")
            && diff::changes(&before.schema, &after.schema).iter().all(is_new_optional_field)
    };
    let keeps_the_rest = (&old.scope, &old.kind, old.legacy_preserve) == (&new.scope, &new.kind, new.legacy_preserve)
        && old.conversion.with_ca_bundle(None) == new.conversion.with_ca_bundle(None);
    let keeps_each_version = old.versions.len() == new.versions.len()
        && old.versions.iter().all(|before| new.version(&before.name).is_some_and(|after| is_harmless(before, after)));
    context.changed && !(keeps_the_rest && keeps_each_version)
}
