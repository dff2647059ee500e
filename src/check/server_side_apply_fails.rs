use super::{
    Check, Context, EndState, Evidence, Finding, FindingKey, Harm, Hook, Need, ObjectMatches, Seen, Severity, StepKind,
};
use crate::crd::Version;
use crate::json::Value;
use crate::simulate::{ApplyErrorKind, Server, Stored};

pub const CHECK: Check = Check {
    id: "server-side-apply-fails",
    harm: Some(Harm::Frozen),
    title: "Server-side apply of the unchanged object would fail",
    what: "Flux, Helm 4 and many controllers could no longer write these objects, even with force. Where the server cannot read the live object either, any other write erases its `managedFields`.",
    why: "Before it merges, server-side apply indexes each list of type `map` or `set`. That fails on duplicates, on an item without its keys, and on a set of objects or lists. Validation ratcheting does not apply.",
    example: "`spec.ports` becomes a list of type `map` with the key `port`, and an object has port 53 once for TCP and once for UDP.",
    way_out: "Correct the lists in the objects and their manifests, or keep the list `atomic` in the CRD.",
};

pub const HOOKS: &[Hook] =
    &[Hook::ObserveObject(observe), Hook::ObserveEndState(observe_end_state), Hook::ReportUpgraded(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct ListError {
    kind: ApplyErrorKind,
    fails_today: bool,
}

fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let target = &seen.context.upgrade.target;
    for outcome in seen.outcomes {
        // Every other list error is a validation error too.
        if !outcome.verdict.is_clean() || target.has_set_of_containers(outcome.through) {
            count(seen.context, seen.stored, target, outcome.through, &outcome.view.object, matches);
        }
    }
}

fn observe_end_state(end: &EndState<'_>, matches: &mut ObjectMatches) {
    count(end.context, end.stored, end.server, end.through, end.view, matches);
}

/// Wrong types and undeclared fields have checks of their own.
fn count(
    context: &Context,
    stored: &Stored,
    server: &Server,
    through: &Version,
    view: &Value,
    matches: &mut ObjectMatches,
) {
    let mut errors = server.apply_errors(view, through);
    errors.retain(|error| error.kind.is_about_list_items());
    if errors.is_empty() {
        return;
    }
    let errors_today = context.upgrade.installed.apply_errors(&stored.object, context.handoff_version());
    for error in errors {
        let fails_today = errors_today.iter().any(|today| today.path == error.path && today.kind == error.kind);
        let key = FindingKey::new(&CHECK, &through.name, through.schema.generalise(&error.path));
        matches.add(key.because(ListError { kind: error.kind, fails_today }), error.path.get(view));
    }
    matches.need(Need::ProveObject);
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    for (key, error, affected) in evidence.after_plan.with_reason::<ListError>(&CHECK) {
        let mut finding = describe(context.finding_for(&CHECK, Severity::Error, key, affected), key, error, context);
        if !error.fails_today {
            finding.offer_acceptance(&key.path);
        }
        findings.push(finding);
    }
    for (key, error, affected) in evidence.counts.with_reason::<ListError>(&CHECK) {
        if evidence.after_plan.get(key).is_none() {
            let finding = describe(context.finding_for(&CHECK, Severity::Error, key, affected), key, error, context);
            let remedy = "The rules correct the objects first. Correct their manifests too.";
            findings.push(finding.averted().remedied_by(evidence.step(&[StepKind::ApplyRules]), remedy));
        }
    }
    findings
}

fn describe(mut finding: Finding, key: &FindingKey, error: &ListError, context: &Context) -> Finding {
    let mut consequence = if error.fails_today {
        finding.severity = Severity::Note;
        "Server-side apply of these objects fails, as it does today.".to_owned()
    } else {
        "Server-side apply of these objects would fail for an unchanged manifest, even with force.".to_owned()
    };
    if error.kind.breaks_live_object(context.facts.provenance.kube_version) {
        consequence += " Any other write erases their field ownership.";
    }
    let remedy = match error.kind {
        ApplyErrorKind::SetItemNotScalar => "Keep the list atomic in the CRD, or make it a map with keys.",
        ApplyErrorKind::DuplicateItem => "Remove the duplicates from the objects and their manifests, and plan again.",
        _ => "Give each item its keys, in the objects and their manifests, and plan again.",
    };
    finding.saying(consequence, format!("{} {}.", key.path, error.kind), remedy)
}
