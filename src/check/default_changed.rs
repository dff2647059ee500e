use super::{Check, Context, Evidence, Finding, FindingKey, Hook, Need, Probe, Severity, StepKind, Test, suggest};
use crate::crd::{Crd, FieldPath, Schema, Subtrees};
use crate::json::Value;
use crate::simulate::Defaults;

pub const CHECK: Check = Check {
    id: "default-changed",
    title: "A default changes or is removed",
    what: "Objects that show the old default may change to the new one, or lose the value, with no write.",
    why: "A default is persisted in etcd only once the object is written. Until then it comes from the schema on each read, and the API does not reveal which is the case.",
    example: "`spec.retries` defaulted to 3 and now defaults to 5. Objects not written since the old default arrived turn to 5.",
    way_out: "The plan rewrites those objects under the old default, so that etcd holds the value that they show. An `accept` rule lets them follow the new one, unless a storage version migration writes them anyway.",
};

pub const HOOKS: &[Hook] = &[Hook::Probes(probes), Hook::ReportUpgraded(report)];

/// Only the version that an object is stored in supplies defaults on a read.
fn probes(context: &Context) -> Vec<Probe> {
    let mut probes = Vec::new();
    if !context.changed {
        return probes;
    }
    for old in context.installed().possibly_stored() {
        let Some(new) = context.target().version(&old.name) else { continue };
        old.schema.walk(&mut |path, node| {
            let Some(default) = &node.default else { return };
            if new.schema.at(path).and_then(|node| node.default.as_ref()) == Some(default) {
                return;
            }
            let mut shown = default.clone();
            Defaults::of(node).apply(&mut shown);
            probes.push(Probe {
                need: Some(Need::PersistDefault(path.clone())),
                stored_as: Some(old.name.clone()),
                ..Probe::new(FindingKey::new(&CHECK, &old.name, path.clone()), Test::Equals(shown))
            });
        });
    }
    probes
}

fn node_of<'a>(crd: &'a Crd, key: &FindingKey) -> Option<&'a Schema> {
    crd.version(&key.version)?.schema.at(&key.path)
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    let mut reported = Subtrees::default();
    for (key, affected) in evidence.counts.of(&CHECK) {
        let Some(before) = node_of(context.installed(), key).and_then(|node| node.default.as_ref()) else { continue };
        // A field that is gone altogether is reported as pruned.
        let Some(new_node) = node_of(context.target(), key) else { continue };
        if reported.contain(&key.path) {
            continue;
        }
        reported.add(&key.path);
        let effect = if new_node.default.is_some() { "change" } else { "vanish" };
        let change = describe_change(before, new_node.default.as_ref());
        let severity = if key.path.begins_with("status") { Severity::Note } else { Severity::Warning };
        let mut finding = context.finding_for(&CHECK, severity, key, affected).saying(
            format!("{} may {effect} in objects that show the old default.", key.path),
            format!("{change} The API does not reveal whether the old one is stored."),
            "No step persists the old default, so objects that do not have it in etcd follow the new schema.",
        );
        finding.suggestions.push(suggest::accept_rule(&finding.crd, &CHECK, &key.path));
        findings.push(with_remedy(finding, &key.path, evidence));
    }
    findings
}

fn describe_change(before: &Value, after: Option<&Value>) -> String {
    let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
    let Some(after) = after else { return "Its default is removed.".to_owned() };
    let after = if is_scalar(after) { after.to_string() } else { "another value".to_owned() };
    if is_scalar(before) {
        format!("Its default changes from {before} to {after}.")
    } else {
        format!("Its default changes to {after}.")
    }
}

fn with_remedy(finding: Finding, path: &FieldPath, evidence: &Evidence<'_>) -> Finding {
    if let Some(rule) = evidence.rule_that_removes(path) {
        return finding
            .remedied_by(evidence.step(&[StepKind::ApplyRules]), format!("A rule decides: {}.", rule.summary));
    }
    finding.remedied_by(
        evidence.step(&[StepKind::PersistDefault(path.clone()), StepKind::RewriteObjects]),
        "The plan first persists the old default in etcd, so the objects stay as they are.",
    )
}
