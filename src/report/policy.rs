//! A ValidatingAdmissionPolicy for each CRD with additions. It refuses a write that removes them, and a deletion.

use crate::additions::{Addition, AdditionKind};
use crate::crd::schema::PRESERVE_UNKNOWN;
use crate::crd::{Segment, digest};
use crate::json::{Value, json};
use crate::manifest;
use crate::plan::model::file::CrdSummary;

const API_VERSION: &str = "admissionregistration.k8s.io/v1";
const MAX_NAME_LENGTH: usize = 253;
const IS_DELETION: &str = "request.operation == 'DELETE'";

pub fn render(crds: &[CrdSummary]) -> String {
    let guarded: Vec<_> = crds.iter().filter(|crd| !crd.additions.is_empty()).collect();
    if guarded.is_empty() {
        return "# This plan adds nothing to the CRDs, so there is nothing to guard.\n".to_owned();
    }
    let mut text = "# Guards what crdplan adds to the CRDs so that stored values survive. It needs Kubernetes 1.30.\n\
                    # To delete one of these CRDs on purpose, delete its policy first.\n"
        .to_owned();
    for crd in guarded {
        for resource in [policy(crd), binding(crd)] {
            text += &format!("---\n{}", manifest::to_yaml(&resource));
        }
    }
    text
}

fn metadata(crd: &CrdSummary) -> Value {
    let mut name = format!("crdplan-keep-{}", crd.name);
    if name.len() > MAX_NAME_LENGTH {
        name = format!("crdplan-keep-{}", digest(&crd.name.as_str().into()));
    }
    json!({"name": name, "labels": {"app.kubernetes.io/created-by": "crdplan"}})
}

fn policy(crd: &CrdSummary) -> Value {
    let rule = json!({
        "apiGroups": ["apiextensions.k8s.io"],
        "apiVersions": ["v1"],
        "resources": ["customresourcedefinitions"],
        "resourceNames": [crd.name],
        "operations": ["UPDATE", "DELETE"],
    });
    // A later plan may remove an addition, once a rule has moved or dropped the values.
    let is_not_crdplan = format!("{IS_DELETION} || request.options.?fieldManager.orValue('') != 'crdplan'");
    let mut validations = vec![json!({
        "expression": "request.operation != 'DELETE'",
        "message": "Deleting this CRD would delete all its objects. Delete this policy first if that is meant.",
    })];
    validations.extend(crd.additions.iter().map(validation));
    json!({
        "apiVersion": API_VERSION,
        "kind": "ValidatingAdmissionPolicy",
        "metadata": metadata(crd),
        "spec": {
            "failurePolicy": "Fail",
            "matchConstraints": {"resourceRules": [rule]},
            "matchConditions": [{"name": "not-crdplan", "expression": is_not_crdplan}],
            "validations": validations,
        },
    })
}

fn binding(crd: &CrdSummary) -> Value {
    let metadata = metadata(crd);
    let spec = json!({"policyName": metadata["name"], "validationActions": ["Deny"]});
    json!({"apiVersion": API_VERSION, "kind": "ValidatingAdmissionPolicyBinding", "metadata": metadata, "spec": spec})
}

/// If the CRD keeps the values now, it must go on doing so in that version, and in any that takes over its storage.
fn validation(kept: &Addition) -> Value {
    let version = literal(&kept.version);
    let keeps = keeps_the_values(kept);
    let kept_before = format!("oldObject.spec.versions.exists(v, v.name == {version} && ({keeps}))");
    let was_storage = format!("oldObject.spec.versions.exists(old, old.name == {version} && old.storage)");
    let holds_them = format!("v.name == {version} || v.storage && {was_storage}");
    let kept_after = format!("object.spec.versions.all(v, !({holds_them}) || {keeps})");
    let message = format!(
        "Stored values would be pruned without {kept}. Upgrade with crdplan, or with `crdplan post-render` as Helm's post-renderer."
    );
    json!({
        "expression": format!("{IS_DELETION} || !{kept_before} || {kept_after}"),
        "message": message.replace(char::is_control, " "),
    })
}

/// `Addition::is_kept_by` in CEL, for the version `v`.
fn keeps_the_values(kept: &Addition) -> String {
    let has_marker = |node: &str| format!("{node}[?{}].orValue(false)", literal(PRESERVE_UNKNOWN));
    let mut node = "v.?schema.?openAPIV3Schema".to_owned();
    let mut ways = Vec::new();
    for segment in &kept.path.0 {
        let child = match segment {
            Segment::Field(name) => format!("{node}.?properties[?{}]", literal(name)),
            Segment::EachValue => format!("{node}.?additionalProperties"),
            Segment::EachItem | Segment::Index(_) => format!("{node}.?items"),
        };
        ways.push(format!("!{child}.hasValue() && {}", has_marker(&node)));
        node = child;
    }
    match kept.kind {
        AdditionKind::Declaration => ways.push(format!("{node}.hasValue()")),
        AdditionKind::Nullable => ways.push(format!("{node}.?nullable.orValue(false)")),
        AdditionKind::Marker => {
            ways.push(has_marker(&node));
            ways.push(has_marker(&format!("{node}.?additionalProperties")));
            if !kept.fields.is_empty() {
                ways.push(format!("{}.all(field, {node}.?properties[?field].hasValue())", json!(kept.fields)));
            }
        }
    }
    ways.join(" || ")
}

/// A JSON string is a CEL string too.
fn literal(text: &str) -> String {
    Value::from(text).to_string()
}
