use super::{Check, Context, Evidence, Finding, FindingKey, Harm, Hook, Probe, Severity, Test};
use crate::crd::{FieldPath, Schema};
use crate::simulate::validate::bound_outside_format;

pub const CHECK: Check = Check {
    id: "field-unwritable",
    harm: Some(Harm::Frozen),
    title: "A field's schema rejects every value",
    what: "No client can set or change the field, and an object that holds it cannot be created again.",
    why: "From Kubernetes 1.36, the server checks `minimum`, `maximum` and `multipleOf` themselves against the field's `format`, and fails whatever the value is.",
    example: "A Go `uint32` gets `format: int32` from controller-gen, and `maximum: 4294967295` from its author.",
    way_out: "Give the field `format: int64` in the CRD, or a bound within its format.",
};

pub const HOOKS: &[Hook] = &[Hook::Probes(probes), Hook::ReportUpgraded(report)];

/// Each such field of the version that objects are written through, with its schema and the keyword at fault.
fn unwritable_fields(context: &Context) -> Vec<(FieldPath, &Schema, &'static str)> {
    let mut fields = Vec::new();
    context.target().request_version().schema.walk(&mut |path, node| {
        if let Some(keyword) = bound_outside_format(node, context.facts.provenance.kube_version) {
            fields.push((path.clone(), node, keyword));
        }
    });
    fields
}

fn key(context: &Context, path: FieldPath) -> FindingKey {
    FindingKey::new(&CHECK, &context.target().request_version().name, path)
}

fn probes(context: &Context) -> Vec<Probe> {
    unwritable_fields(context).into_iter().map(|(path, ..)| Probe::new(key(context, path), Test::Present)).collect()
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let server = context.facts.provenance.kube_version;
    let mut findings = Vec::new();
    for (path, node, keyword) in unwritable_fields(context) {
        let old_node = context.handoff_version().schema.at(&path);
        let is_new = old_node.is_none_or(|old| bound_outside_format(old, server).is_none());
        let key = key(context, path.clone());
        let holders = evidence.counts.get(&key).cloned().unwrap_or_default();
        let cuts_off_objects = is_new && holders.count > 0 && evidence.rule_that_removes(&path).is_none();
        let severity = if cuts_off_objects {
            Severity::Error
        } else if is_new || holders.count > 0 {
            Severity::Warning
        } else {
            Severity::Note
        };
        let mut finding = context.finding_for(&CHECK, severity, &key, &holders).saying(
            format!(
                "Kubernetes {server} rejects every value at {path}{}.",
                if is_new { " under the new CRD" } else { ", today too" }
            ),
            format!("Its {keyword} is outside the range of its format, {}.", node.text("format").unwrap_or_default()),
            "Give the field a wider format in the CRD, or a bound within its format.",
        );
        if cuts_off_objects {
            finding.offer_acceptance(&path);
        }
        findings.push(finding.harmless_if(!cuts_off_objects));
    }
    findings
}
