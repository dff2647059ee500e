//! What the Go types of Kubernetes' own kinds do to a manifest. They have no schema here, so fields go by name.

use base64::Engine;

use crate::crd::{Crd, object};
use crate::json::Value;

/// Those with a dot. Others under `k8s.io`, such as the Gateway API's, are served by CRDs.
const GROUPS: &[&str] = &[
    "admissionregistration",
    "apiextensions",
    "apiregistration",
    "certificates",
    "coordination",
    "discovery",
    "events",
    "flowcontrol.apiserver",
    "networking",
    "node",
    "rbac.authorization",
    "resource",
    "scheduling",
    "storage",
];

/// Pointers, which the server stores even when they point to zero or to an empty struct.
pub const KEEP_ZERO: &[&str] = &[
    "allowPrivilegeEscalation",
    "allowVolumeExpansion",
    "automountServiceAccountToken",
    "emptyDir",
    "enableServiceLinks",
    "fsGroup",
    "hostUsers",
    "maxUnavailable",
    "minAvailable",
    "namespaceSelector",
    "podSelector",
    "privileged",
    "readOnlyRootFilesystem",
    "runAsGroup",
    "runAsNonRoot",
    "runAsUser",
    "storageClassName",
    "ttlSecondsAfterFinished",
];

/// Fields in which zero or empty asks the server, or a controller, for a value.
pub const FILLED_IN: &[&str] = &[
    "apiGroup",
    "apiVersion",
    "caBundle",
    "clusterIP",
    "clusterIPs",
    "concurrencyPolicy",
    "divisor",
    "dnsPolicy",
    "externalTrafficPolicy",
    "failureThreshold",
    "healthCheckNodePort",
    "imagePullPolicy",
    "ipFamilies",
    "nodeName",
    "nodePort",
    "path",
    "periodSeconds",
    "persistentVolumeReclaimPolicy",
    "podManagementPolicy",
    "policyTypes",
    "protocol",
    "restartPolicy",
    "schedulerName",
    "scheme",
    "serviceAccount",
    "serviceAccountName",
    "sessionAffinity",
    "successThreshold",
    "targetPort",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "timeoutSeconds",
    "type",
    "volumeName",
];

pub fn is_group(group: &str) -> bool {
    !group.contains('.') || group.strip_suffix(".k8s.io").is_some_and(|name| GROUPS.contains(&name))
}

/// Maps from the user's keys to text, in which `""` is a value like any other.
pub fn is_text_map(field: &str) -> bool {
    matches!(
        field,
        "labels" | "annotations" | "data" | "binaryData" | "matchLabels" | "nodeSelector" | "selector" | "parameters"
    )
}

/// Values that an apply replaces whole, and in which the server defaults nothing.
pub fn is_replaced_whole(field: &str) -> bool {
    matches!(field, "selector" | "nodeSelector" | "podSelector" | "namespaceSelector")
}

pub fn is_quantity(parent: &str, field: &str) -> bool {
    matches!(
        parent,
        "requests"
            | "limits"
            | "hard"
            | "capacity"
            | "overhead"
            | "podFixed"
            | "max"
            | "min"
            | "default"
            | "defaultRequest"
            | "maxLimitRequestRatio"
    ) || matches!((parent, field), (_, "sizeLimit" | "divisor") | ("target", "value" | "averageValue"))
}

/// The fields that tell the items of a merged list apart. None at all for a set, whose items are their own keys.
pub fn list_keys(kind: &str, field: &str) -> Option<&'static [&'static str]> {
    Some(match field {
        "containers"
        | "initContainers"
        | "ephemeralContainers"
        | "env"
        | "volumes"
        | "imagePullSecrets"
        | "secrets"
        | "webhooks"
        | "matchConditions"
        | "resourceClaims"
        | "claims"
        | "schedulingGates" => &["name"],
        "ports" if kind != "NetworkPolicy" => &["containerPort", "port", "protocol"],
        "volumeMounts" => &["mountPath"],
        "volumeDevices" => &["devicePath"],
        "hostAliases" => &["ip"],
        "finalizers" => &[],
        // Not merged, but admission adds to it.
        "tolerations" if kind == "Pod" => &["key", "effect"],
        _ => return None,
    })
}

/// Rewrites a manifest or an object into the one form that the server would hold.
pub fn normalise(resource: &mut Value) {
    match (object::group_version(resource).0, object::kind(resource)) {
        ("", "Secret") => merge_string_data(resource),
        ("rbac.authorization.k8s.io", "ClusterRole") if resource["aggregationRule"].is_object() => {
            resource["rules"] = Value::Null;
        }
        ("apps", "StatefulSet") => {
            let claims = resource.at_mut(&["spec", "volumeClaimTemplates"]).and_then(Value::as_array_mut);
            for claim in claims.into_iter().flatten().filter_map(Value::as_object_mut) {
                claim.retain(|key, _| key == "metadata" || key == "spec");
            }
        }
        _ if Crd::is_crd(resource) => {
            if let Ok(crd) = Crd::from_json(resource) {
                (resource["apiVersion"], resource["spec"]) = (crd.to_manifest()["apiVersion"].take(), crd.spec());
            }
        }
        _ => {}
    }
}

fn merge_string_data(secret: &mut Value) {
    let mut data = secret["data"].as_object().cloned().unwrap_or_default();
    for value in data.values_mut() {
        if let Value::String(encoded) = value {
            encoded.retain(|c| c != '\n' && c != '\r');
        }
    }
    if let Value::Object(texts) = secret["stringData"].take() {
        let encode = |text: &Value| base64::prelude::BASE64_STANDARD.encode(text.as_str().unwrap_or_default());
        data.extend(texts.iter().map(|(key, text)| (key.clone(), encode(text).into())));
    }
    secret["data"] = data.into();
}
