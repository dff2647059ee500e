//! The manifests of an account that can plan, and change nothing.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::Resource;
use crate::json::{Value, json};
use crate::manifest::to_yaml;

const NAME: &str = "crdplan-reader";
const RBAC: &str = "rbac.authorization.k8s.io";

/// Each resource is named, since RBAC has no way to leave Secrets out of `*`.
pub fn render(resources: &[Resource], namespace: &str) -> String {
    let mut by_group = BTreeMap::<_, BTreeSet<_>>::new();
    for resource in resources {
        by_group.entry(&resource.group).or_default().insert(&resource.plural);
    }
    let rule = |(group, plurals)| json!({"apiGroups": [group], "resources": plurals, "verbs": ["get", "list"]});
    let (api_version, metadata) = (format!("{RBAC}/v1"), json!({"name": NAME}));
    let manifests = [
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": NAME, "namespace": namespace}}),
        json!({"apiVersion": api_version, "kind": "ClusterRole", "metadata": metadata, "rules": by_group.into_iter().map(rule).collect::<Value>()}),
        json!({
            "apiVersion": api_version, "kind": "ClusterRoleBinding", "metadata": metadata,
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
            "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
        }),
    ];
    manifests.iter().map(to_yaml).collect::<Vec<_>>().join("---\n")
}
