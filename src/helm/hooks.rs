//! Finds the hooks of an upgrade that write CRDs, which no post-renderer can stop them from doing.
//!
//! What a container does cannot be known, so this goes by two signs together: what it says about CRDs, and what its
//! service account may do. Many charts run unrelated hooks with the operator's own account, which may write CRDs.

use super::manifest::is_upgrade_hook;
use crate::crd::{Crd, object};
use crate::json::Value;

/// `rendered` are the chart's hooks and its other resources. Each result reads like `Job upgrade-crds`.
pub fn hooks_writing_crds(rendered: &[&Value]) -> Vec<String> {
    let mut found = Vec::new();
    for hook in rendered.iter().filter(|hook| is_upgrade_hook(hook)) {
        let pod = match object::kind(hook) {
            "Job" => Some(&hook["spec"]["template"]["spec"]),
            "Pod" => Some(&hook["spec"]),
            _ => None,
        };
        if Crd::is_crd(hook) || pod.is_some_and(|pod| pod_writes_crds(hook, pod, rendered)) {
            found.push(format!("{} {}", object::kind(hook), object::name(hook)));
        }
    }
    found
}

fn pod_writes_crds(hook: &Value, pod: &Value, rendered: &[&Value]) -> bool {
    let roles = cluster_roles(pod["serviceAccountName"].as_str().unwrap_or("default"), rendered);
    let has_own_role_for_it = roles.iter().flatten().any(|role| is_upgrade_hook(role) && names_crd_writes(role));
    // A role or binding that the chart does not render, such as cluster-admin, may allow anything.
    let may_write_crds = roles.is_empty() || roles.iter().any(|role| role.is_none_or(allows_crd_writes));
    has_own_role_for_it || (may_write_crds && mentions_crds(hook, pod))
}

fn mentions_crds(hook: &Value, pod: &Value) -> bool {
    let mut text = object::name(hook).to_owned();
    for container in items(&pod["initContainers"]).iter().chain(items(&pod["containers"])) {
        for field in ["name", "image", "command", "args"] {
            text += &container[field].to_string();
        }
    }
    let text = text.to_lowercase();
    text.contains("crd") || text.contains("customresourcedefinition")
}

/// The ClusterRoles that the chart binds to a service account. None stands for one that it does not render.
fn cluster_roles<'a>(account: &str, rendered: &[&'a Value]) -> Vec<Option<&'a Value>> {
    let of_kind = |kind: &'static str| rendered.iter().copied().filter(move |resource| object::kind(resource) == kind);
    let is_the_account = |subject: &Value| subject["kind"] == "ServiceAccount" && subject["name"] == account;
    of_kind("ClusterRoleBinding")
        .filter(|binding| items(&binding["subjects"]).iter().any(is_the_account))
        .map(|binding| of_kind("ClusterRole").find(|role| binding["roleRef"]["name"] == object::name(role)))
        .collect()
}

fn allows_crd_writes(role: &Value) -> bool {
    role["aggregationRule"].is_object() || has_write_rule(role, &["customresourcedefinitions", "*"])
}

fn names_crd_writes(role: &Value) -> bool {
    has_write_rule(role, &["customresourcedefinitions"])
}

fn has_write_rule(role: &Value, resources: &[&str]) -> bool {
    let lists_any = |list: &Value, wanted: &[&str]| items(list).iter().any(|item| wanted.iter().any(|one| item == one));
    items(&role["rules"]).iter().any(|rule| {
        lists_any(&rule["apiGroups"], &["apiextensions.k8s.io", "*"])
            && lists_any(&rule["resources"], resources)
            && lists_any(&rule["verbs"], &["update", "patch", "*"])
    })
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::json;

    fn is_found(event: &str, command: &str, resource: &str, is_role_a_hook: bool) -> bool {
        let hook = json!({"helm.sh/hook": event});
        let pod = json!({"serviceAccountName": "runner", "containers": [{"name": "main", "command": [command]}]});
        let job = json!({"kind": "Job", "metadata": {"name": "job", "annotations": hook}, "spec": {"template": {"spec": pod}}});
        let rules =
            json!([{"apiGroups": ["apiextensions.k8s.io"], "resources": [resource], "verbs": ["get", "update"]}]);
        let annotations = if is_role_a_hook { hook } else { json!({}) };
        let role =
            json!({"kind": "ClusterRole", "metadata": {"name": "role", "annotations": annotations}, "rules": rules});
        let subjects = json!([{"kind": "ServiceAccount", "name": "runner"}]);
        let binding = json!({"kind": "ClusterRoleBinding", "roleRef": {"name": "role"}, "subjects": subjects});
        hooks_writing_crds(&[&job, &role, &binding]) == ["Job job"]
    }

    #[test]
    fn a_job_is_found_by_its_command_or_by_a_role_made_for_it() {
        assert!(is_found("pre-install, pre-upgrade", "kubectl apply -f /crds", "customresourcedefinitions", false));
        assert!(is_found("post-upgrade", "/upgrade", "customresourcedefinitions", true));
    }

    #[test]
    fn other_jobs_are_not() {
        assert!(!is_found("pre-install", "kubectl apply -f /crds", "customresourcedefinitions", true));
        assert!(!is_found("pre-upgrade", "manager pre-upgrade", "customresourcedefinitions", false));
        assert!(!is_found("post-upgrade", "migrate --crd a", "customresourcedefinitions/status", true));
    }
}
