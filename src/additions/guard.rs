//! The guard: a ValidatingAdmissionPolicy and its binding, which refuse a write that takes a CRD's additions away.
//!
//! No client is exempt, crdplan included. A plan that takes an addition away has a step that removes the guard first.

use super::{ADDITIONS_ANNOTATION, Addition, AdditionKind};
use crate::crd::schema::PRESERVE_UNKNOWN;
use crate::crd::{Crd, KubeVersion, Segment, admission, digest};
use crate::json::{Value, json};

pub const BINDING_KIND: &str = "ValidatingAdmissionPolicyBinding";
/// On a dry run, it has the guard stand aside, as it will be gone when the CRD is really written. It has no effect on
/// any other write.
const TRIAL_ANNOTATION: &str = "crdplan.io/trial-without-guard";
const NAME_PREFIX: &str = "crdplan-keep-";
const MAX_NAME_LENGTH: usize = 253;
const IS_DELETION: &str = "request.operation == 'DELETE'";

pub struct Guard<'a> {
    pub crd: &'a str,
    /// Ties the guard to this very CRD, and not to one that is created under its name later.
    pub uid: Option<&'a str>,
    pub additions: &'a [Addition],
}

/// The name of a CRD's policy and of its binding.
pub fn name_for(crd: &str) -> String {
    let fits = NAME_PREFIX.len() + crd.len() <= MAX_NAME_LENGTH;
    format!("{NAME_PREFIX}{}", if fits { crd.to_owned() } else { digest(&crd.into()) })
}

/// Whether this release of Kubernetes serves `v1` of ValidatingAdmissionPolicy.
pub fn is_possible_on(version: KubeVersion) -> bool {
    version >= KubeVersion(30)
}

/// Whether a policy is one of these.
pub fn is_guard(policy: &Value) -> bool {
    crate::crd::object::name(policy).starts_with(NAME_PREFIX)
}

/// For a dry run of a CRD that will be written once its guard is gone.
pub fn past_guard(mut crd: Crd) -> Crd {
    crd.metadata.get_or_insert_with("annotations", Value::default)[TRIAL_ANNOTATION] = "true".into();
    crd
}

impl Guard<'_> {
    /// The policy, and then its binding.
    pub fn manifests(&self) -> [Value; 2] {
        let name = name_for(self.crd);
        let mut metadata = json!({"name": name, "labels": {"app.kubernetes.io/created-by": "crdplan"}});
        if let Some(uid) = self.uid {
            let owner = json!({"apiVersion": crate::crd::CRD_API_VERSION, "kind": crate::crd::CRD_KIND, "name": self.crd, "uid": uid});
            metadata["ownerReferences"] = json!([owner]);
        }
        let binding = json!({"policyName": name, "validationActions": ["Deny"]});
        let api_version = format!("{}/v1", admission::GROUP);
        [(admission::VALIDATING_POLICY, self.policy_spec()), (BINDING_KIND, binding)]
            .map(|(kind, spec)| json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}))
    }

    fn policy_spec(&self) -> Value {
        let rule = json!({
            "apiGroups": ["apiextensions.k8s.io"],
            "apiVersions": ["v1"],
            "resources": ["customresourcedefinitions"],
            "resourceNames": [self.crd],
            "operations": ["UPDATE", "DELETE"],
        });
        let has_annotation =
            |object: &str, key: &str| format!("{object}.metadata.?annotations[?{}].hasValue()", literal(key));
        let is_trial = format!("request.?dryRun.orValue(false) && {}", has_annotation("object", TRIAL_ANNOTATION));
        let mut conditions =
            vec![json!({"name": "not-a-trial", "expression": format!("{IS_DELETION} || !({is_trial})")})];
        if let Some(uid) = self.uid {
            // A CRD that was restored from a backup has another uid, and still has its record.
            let is_same = format!(
                "oldObject.metadata.uid == {} || {}",
                literal(uid),
                has_annotation("oldObject", ADDITIONS_ANNOTATION)
            );
            conditions.push(json!({"name": "same-crd", "expression": is_same}));
        }
        let remove_guard = format!("first run: kubectl delete validatingadmissionpolicybinding {}", name_for(self.crd));
        // Installers that replace a CRD by force delete it first.
        let deletion = format!(
            "Deleting this CRD would delete all its objects, with the values that crdplan has kept. If that is meant, {remove_guard}"
        );
        let mut validations = vec![validation(&format!("!({IS_DELETION})"), &deletion)];
        for addition in self.additions {
            let message = format!(
                "Stored values would be pruned without {addition}. Plan this change with `crdplan plan`, or keep the additions in it: \
                 with `crdplan post-render` as Helm's post-renderer, or with the patches of `crdplan report PLAN --format kustomize`. \
                 To give the values up, {remove_guard}"
            );
            validations.push(validation(&goes_on_keeping(addition), &message));
        }
        json!({
            "failurePolicy": "Fail",
            "matchConstraints": {"resourceRules": [rule]},
            "matchConditions": conditions,
            "validations": validations,
        })
    }
}

/// The default reason, Invalid, makes Flux and Argo CD with force on delete the CRD, and fails OLM's InstallPlan for good.
fn validation(expression: &str, message: &str) -> Value {
    json!({"expression": expression, "message": message.replace(char::is_control, " "), "reason": "Forbidden"})
}

/// If the CRD keeps the values now, it must go on doing so in that version, and in any that takes over its storage.
fn goes_on_keeping(addition: &Addition) -> String {
    let version = literal(&addition.version);
    let keeps = is_kept_by_version(addition);
    let kept_before = format!("oldObject.spec.versions.exists(v, v.name == {version} && {keeps})");
    let was_storage = format!("oldObject.spec.versions.exists(old, old.name == {version} && old.storage)");
    let holds_them = format!("v.name == {version} || v.storage && {was_storage}");
    format!("{IS_DELETION} || !{kept_before} || object.spec.versions.all(v, !({holds_them}) || {keeps})")
}

/// `Addition::is_kept_by` in CEL, for the version `v`. A list holds the schema node `n` at each step of the path, or is
/// empty once there is none. Below a node that keeps unknown fields, a node that keeps everything stands in.
fn is_kept_by_version(addition: &Addition) -> String {
    let marker = literal(PRESERVE_UNKNOWN);
    let is_typed_map = "has(n.additionalProperties) && type(n.additionalProperties) == map";
    let is_untyped_map = "n.?additionalProperties.orValue(false) == true && !has(n.properties)";
    let keeps_unknown_fields = format!("n[?{marker}].orValue(false) && !({is_untyped_map})");
    let mut nodes = "[v.?schema.?openAPIV3Schema.orValue({})]".to_owned();
    for segment in &addition.path.0 {
        let map_values = (is_typed_map.to_owned(), "n.additionalProperties".to_owned());
        let children = match segment {
            Segment::Field(name) => {
                let name = literal(name);
                vec![(format!("n.?properties[?{name}].hasValue()"), format!("n.properties[{name}]")), map_values]
            }
            Segment::EachValue => vec![map_values],
            Segment::EachItem | Segment::Index(_) => vec![("has(n.items)".to_owned(), "n.items".to_owned())],
        };
        let has_child: String = children.iter().map(|(exists, _)| format!("{exists} || ")).collect();
        let child: String = children.iter().map(|(exists, child)| format!("{exists} ? {child} : ")).collect();
        nodes +=
            &format!(".map(n, {has_child}{keeps_unknown_fields}, {child}dyn({{{marker}: true, 'nullable': true}}))");
    }
    let mut keeps = match addition.kind {
        AdditionKind::Declaration => "true".to_owned(),
        AdditionKind::Nullable => "n.?nullable.orValue(false)".to_owned(),
        AdditionKind::Marker => {
            format!("{keeps_unknown_fields} || {is_typed_map} && n.additionalProperties[?{marker}].orValue(false)")
        }
    };
    if addition.kind == AdditionKind::Marker && !addition.fields.is_empty() {
        keeps +=
            &format!(" || {is_typed_map} || {}.all(field, n.?properties[?field].hasValue())", json!(addition.fields));
    }
    format!("{nodes}.exists(n, {keeps})")
}

/// A JSON string is a CEL string too.
fn literal(text: &str) -> String {
    Value::from(text).to_string()
}
