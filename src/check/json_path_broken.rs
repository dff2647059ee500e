use std::collections::BTreeSet;

use super::{
    Check, Context, EndState, Evidence, Finding, FindingKey, Harm, Hook, Need, ObjectMatches, Seen, Severity, StepKind,
    suggest,
};
use crate::additions::AdditionIndex;
use crate::crd::{Crd, FieldPath, PathUse, Version, diff};
use crate::json::Value;

pub const CHECK: Check = Check {
    id: "json-path-broken",
    harm: Some(Harm::CutOff),
    title: "Scaling, a printer column or a field selector stops working",
    what: "`kubectl scale` and autoscalers fail or have no effect, a column of `kubectl get` is empty, or a list with that field selector is refused.",
    why: "A release may remove these settings, and they name fields by JSONPath. The server does not check that a scale path or a printer column leads to a declared field, or that objects hold it.",
    example: "`spec.size` is renamed to `spec.replicas`, and `specReplicasPath` stays `.spec.size`. An autoscaler's writes succeed, and are pruned.",
    way_out: "Correct the path in the CRD. If the path moves, carry the value to it with a `move` rule.",
};

pub const HOOKS: &[Hook] =
    &[Hook::ObserveObject(observe), Hook::ObserveEndState(observe_end_state), Hook::ReportUpgraded(report)];

const SPEC_REPLICAS: PathUse = PathUse::Scale("specReplicasPath");

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Broken {
    /// The path names a field that is pruned, or that a rule removes.
    WithoutField(PathUse),
    /// Objects hold their replica count at this path, and the scale subresource now reads another.
    ReplicasLeftAt(FieldPath),
    NoLongerSelectable,
    NoLongerScalable,
}

fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    for outcome in seen.outcomes {
        if replicas_left_behind(seen.context, &seen.stored.object, outcome.through, &outcome.view.object).is_some() {
            matches.need(Need::ProveObject);
        }
    }
}

fn observe_end_state(end: &EndState<'_>, matches: &mut ObjectMatches) {
    if let Some(key) = replicas_left_behind(end.context, &end.stored.object, end.through, end.view) {
        matches.add(key, None);
    }
}

fn replicas_left_behind(context: &Context, before: &Value, through: &Version, after: &Value) -> Option<FindingKey> {
    let old = context.handoff_version();
    if old.subresource("scale")? == through.subresource("scale")? {
        return None;
    }
    let replicas_path = |version: &Version| {
        version.json_paths().into_iter().find(|(path_use, _)| *path_use == SPEC_REPLICAS).map(|(_, path)| path)
    };
    let old_path = replicas_path(old)?;
    let new_path = replicas_path(through)?;
    let is_left_behind = old_path != new_path && Some(old_path.get(before)?) != new_path.get(after);
    is_left_behind.then(|| FindingKey::new(&CHECK, &through.name, new_path).because(Broken::ReplicasLeftAt(old_path)))
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let mut findings = report_replicas(evidence);
    findings.extend(report_paths_without_field(evidence));
    findings.extend(report_scale_subresource(evidence));
    findings.extend(report_removed_selectable_fields(evidence));
    findings
}

fn report_replicas(evidence: &Evidence<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (key, broken, affected) in evidence.after_plan.with_reason(&CHECK) {
        let Broken::ReplicasLeftAt(old_path) = broken else { continue };
        let mut finding = evidence.context.finding_for(&CHECK, Severity::Error, key, affected).saying(
            "Autoscalers and kubectl scale would no longer see the replica count of these objects.",
            format!("specReplicasPath changes from {old_path} to {}, where they do not hold that count.", key.path),
            "Carry the count to the new field with a move rule.",
        );
        finding.suggestions = vec![
            suggest::move_rule(&finding.crd, old_path, &key.path),
            suggest::accept_rule(&finding.crd, CHECK.id, &key.path),
        ];
        findings.push(finding);
    }
    findings
}

fn admits(crd: &Crd, version: &Version, path: &FieldPath) -> bool {
    crd.legacy_preserve || diff::first_undeclared(&version.schema, path).is_none()
}

fn report_paths_without_field(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let target = context.target();
    let mut findings = Vec::new();
    let mut reported = BTreeSet::new();
    for new in [target.request_version()].into_iter().chain(target.served()) {
        let old = context.installed().version(&new.name).unwrap_or(context.handoff_version());
        let old_paths = old.json_paths();
        for used in new.json_paths() {
            let is_removed_by_rule = evidence.rule_that_removes(&used.1).is_some();
            let had_field = admits(context.installed(), old, &used.1);
            let is_broken_today = old_paths.contains(&used) && !had_field;
            let is_broken = is_removed_by_rule || !admits(target, new, &used.1);
            if is_broken && !is_broken_today && reported.insert(used.clone()) {
                findings.push(describe_path_without_field(evidence, new, used, had_field, is_removed_by_rule));
            }
        }
    }
    findings
}

fn describe_path_without_field(
    evidence: &Evidence<'_>,
    version: &Version,
    (path_use, path): (PathUse, FieldPath),
    had_field: bool,
    is_removed_by_rule: bool,
) -> Finding {
    let (severity, consequence) = match &path_use {
        used if *used == SPEC_REPLICAS && had_field => {
            (Severity::Error, "Autoscalers and kubectl scale would no longer read or change the replica count.")
        }
        PathUse::Scale(_) => (Severity::Warning, "The scale subresource would lack a value that autoscalers need."),
        PathUse::SelectableField => (Severity::Warning, "A list with this field selector would find no object."),
        PathUse::PrinterColumn(_) => {
            (if had_field { Severity::Warning } else { Severity::Note }, "A column of kubectl get would be empty.")
        }
    };
    let fate =
        if is_removed_by_rule { "a rule removes".to_owned() } else { format!("{} does not declare", version.name) };
    let mut finding =
        evidence.context.finding(&CHECK, evidence.if_in_use(severity)).in_version(&version.name).at(&path).saying(
            consequence,
            format!("In the new CRD, {path_use} names {path}, which {fate}."),
            "Correct the path in the CRD, or tell its authors.",
        );
    let is_preserved = !AdditionIndex::new(evidence.additions).that_preserve(&version.name, &path).is_empty();
    if is_preserved && !is_removed_by_rule {
        let remedy = "The plan keeps the field, though the new operator may ignore it. Correct the path in the CRD.";
        finding = finding.averted().remedied_by(evidence.step(&[StepKind::Install]), remedy);
    } else if finding.severity == Severity::Error {
        finding.offer_acceptance(&path);
    }
    let is_column = matches!(path_use, PathUse::PrinterColumn(_));
    if finding.severity == Severity::Warning && !is_column {
        finding = finding.left_to_user();
    }
    finding.harmless_if(is_column).because(Broken::WithoutField(path_use))
}

fn report_removed_selectable_fields(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    for old in context.installed().served() {
        let Some(new) = context.target().version(&old.name).filter(|new| new.served) else { continue };
        let new_paths = new.json_paths();
        for used in old.json_paths() {
            if used.0 == PathUse::SelectableField && !new_paths.contains(&used) {
                let path = used.1;
                let finding =
                    context.finding(&CHECK, evidence.if_in_use(Severity::Warning)).in_version(&old.name).at(&path);
                findings.push(finding.left_to_user().because(Broken::NoLongerSelectable).saying(
                    format!("A list or watch with a field selector on {path} would be refused."),
                    format!("The new {} no longer has it in selectableFields.", old.name),
                    "Change the clients that select by this field.",
                ));
            }
        }
    }
    findings
}

fn report_scale_subresource(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    for old in context.installed().served() {
        let lacks_scale = |new: &Version| new.served && new.subresource("scale").is_none();
        if old.subresource("scale").is_some() && context.target().version(&old.name).is_some_and(lacks_scale) {
            let finding = context.finding(&CHECK, evidence.if_in_use(Severity::Warning)).in_version(&old.name);
            findings.push(finding.left_to_user().because(Broken::NoLongerScalable).saying(
                format!("Autoscalers and kubectl scale would get 404 through {}.", old.name),
                format!("The new {} has no scale subresource.", old.name),
                "Move any autoscaler or script that scales these objects to a version that has one.",
            ));
        }
    }
    findings
}
