use super::{
    Check, Context, Evidence, Finding, FindingKey, Harm, Hook, ObjectMatches, Seen, Severity, StepKind,
    conversion_verified,
};
use crate::crd::FieldPath;

pub const CHECK: Check = Check {
    id: "conversion-webhook-unverified",
    harm: Some(Harm::Unknown),
    title: "A conversion webhook's results are unknown until it runs",
    what: "Objects pass through a conversion webhook on their way to the new storage version. Whether they arrive whole and valid cannot be simulated, and a renamed field is not a loss.",
    why: "The webhook is a program. The server accepts the CRD even if nothing answers, and lists the new version as stored at once, which rules out going back.",
    example: "`v1beta2` renames `spec.topology.class`. Only the new operator's webhook knows to what.",
    way_out: "The plan leaves storage where it is until `check-conversion` has sent every object through the live webhook and back. `plan --conversion-webhook URL` does that while planning.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveObject(observe), Hook::ReportUpgraded(report)];

/// The objects were read as the installed webhook converts them, so what it drops on the way is not in the input.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ByInstalledWebhook;

fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let (installed, handoff) = (seen.context.installed(), &seen.context.handoff_version().name);
    if installed.conversion.is_webhook()
        && *handoff != installed.storage().name
        && seen.stored.versions.contains(handoff)
    {
        matches.add(FindingKey::new(&CHECK, handoff, FieldPath::root()).because(ByInstalledWebhook), None);
    }
    let target = seen.context.target();
    let needs_new_webhook = target.conversion.is_webhook() && !seen.stored.versions.contains(&target.storage().name);
    if seen.outcomes.is_empty() || needs_new_webhook {
        count_unknown_content(seen.context, matches);
    }
}

/// Counts an object whose content in the new storage version is unknown. The planner calls it too, for an object that
/// the webhook of an earlier release on the route has converted.
pub fn count_unknown_content(context: &Context, matches: &mut ObjectMatches) {
    matches.add(FindingKey::new(&CHECK, &context.target().storage().name, FieldPath::root()), None);
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let storage = &context.target().storage().name;
    let count_under = |counts: &super::FindingCounts, key| counts.get(&key).map_or(0, |affected| affected.count);
    let unknown = count_under(evidence.counts, FindingKey::new(&CHECK, storage, FieldPath::root()));
    let is_verified = count_under(evidence.after_plan, conversion_verified::key(storage)) >= unknown;
    let severity = if context.changed { Severity::Warning } else { Severity::Note };
    let step = evidence.step(&[StepKind::CheckConversion]);
    let by_installed = evidence.each_with_reason(&CHECK, severity, |finding, _, ByInstalledWebhook| {
        let handoff = &context.handoff_version().name;
        finding
            .saying(
                format!("Whether these objects lose a value when they are stored as {handoff} is unknown."),
                format!(
                    "They are stored as {}, and were read as the installed webhook converts them.",
                    context.installed().storage().name
                ),
                "Compare some of them in both versions.",
            )
            .remedied_by(step, "The plan sends every object through that webhook and back before storage moves.")
    });
    let key = FindingKey::new(&CHECK, storage, FieldPath::root());
    let of_new = evidence.counts.get(&key).filter(|_| !is_verified).map(|affected| {
        context
            .finding_for(&CHECK, severity, &key, affected)
            .saying(
                format!("What these objects hold as {storage} is unknown, so they were not checked against its schema."),
                "A conversion webhook lies between the version that was read and that one.",
                format!("Plan from the cluster or a snapshot, which reads them as {}.", context.handoff_version().name),
            )
            .remedied_by(
                step,
                "The plan checks every object against the live webhook before storage depends on it, and simulates each again before the CRD is installed. To know beforehand, plan with --conversion-webhook.",
            )
    });
    by_installed.into_iter().chain(of_new).collect()
}
