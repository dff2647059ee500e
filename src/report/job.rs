//! The manifests that run one plan inside the cluster: an account with just its permissions, the plan, a volume
//! for the backup, and the Job.

use std::collections::{BTreeMap, BTreeSet};

use crate::cluster::Permission;
use crate::json::{Value, json};
use crate::manifest::to_yaml;
use crate::stored::saved_plan::SavedPlan;

/// A Secret holds 1 MiB, and a plan can be several.
const PART_BYTES: usize = 900_000;
const RBAC: &str = "rbac.authorization.k8s.io";
const NON_ROOT: u32 = 65532;

pub struct JobSettings<'a> {
    pub image: &'a str,
    pub namespace: &'a str,
    pub journal_namespace: &'a str,
    pub storage: &'a str,
    /// Further arguments of `crdplan apply`.
    pub apply_arguments: &'a [String],
    pub is_for_openshift: bool,
}

pub fn render(saved: &SavedPlan, permissions: &BTreeSet<Permission>, settings: &JobSettings<'_>) -> String {
    let plan = &saved.plan;
    let name = format!("crdplan-{}", plan.id());
    let object = |api_version: &str, kind: &str, name: &str, namespace: Option<&str>, mut rest: Value| {
        (rest["apiVersion"], rest["kind"]) = (api_version.into(), kind.into());
        rest["metadata"] = json!({"name": name, "labels": {"crdplan.io/plan": plan.id()}});
        namespace.into_iter().for_each(|namespace| rest["metadata"]["namespace"] = namespace.into());
        rest
    };
    let here = Some(settings.namespace);
    // The run's namespace is left out, since `kubectl delete -f` would take the saved values of every run with it.
    let mut manifests = vec![object("v1", "ServiceAccount", &name, here, json!({}))];

    for (namespace, rules) in rules_by_namespace(permissions) {
        let kind = if namespace.is_some() { "Role" } else { "ClusterRole" };
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": settings.namespace}],
        });
        manifests.push(object(&format!("{RBAC}/v1"), kind, &name, namespace, json!({"rules": rules})));
        manifests.push(object(&format!("{RBAC}/v1"), &format!("{kind}Binding"), &name, namespace, binding));
    }

    let (mut rest, mut sources) = (saved.json.as_str(), Vec::new());
    while !rest.is_empty() {
        let (part, secret);
        (part, rest) = rest.split_at(rest.floor_char_boundary(PART_BYTES));
        secret = format!("{name}-{:03}", sources.len());
        manifests.push(object(
            "v1",
            "Secret",
            &secret,
            here,
            json!({"immutable": true, "stringData": {&secret: part}}),
        ));
        sources.push(json!({"secret": {"name": secret}}));
    }

    let claim = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": settings.storage}}});
    manifests.push(object("v1", "PersistentVolumeClaim", &name, here, json!({"spec": claim})));
    // A run that stops needs a person, and another pod would stop at the same place.
    let job = json!({"backoffLimit": 0, "template": {"spec": pod(&name, sources, settings)}});
    manifests.push(object("batch/v1", "Job", &name, here, json!({"spec": job})));
    manifests.iter().map(to_yaml).collect::<Vec<_>>().join("---\n")
}

fn rules_by_namespace(permissions: &BTreeSet<Permission>) -> BTreeMap<Option<&str>, Vec<Value>> {
    let mut rules = BTreeMap::<_, Vec<Value>>::new();
    let sorted: Vec<_> = permissions.iter().collect();
    for same_object in sorted.chunk_by(|a, b| {
        (&a.namespace, &a.group, &a.resource, &a.name) == (&b.namespace, &b.group, &b.resource, &b.name)
    }) {
        let first = same_object[0];
        let mut rule = json!({"apiGroups": [first.group], "resources": [first.resource], "verbs": same_object.iter().map(|it| it.verb).collect::<Value>()});
        first.name.iter().for_each(|name| rule["resourceNames"] = json!([name]));
        rules.entry(first.namespace.as_deref()).or_default().push(rule);
    }
    rules
}

fn pod(name: &str, plan_parts: Vec<Value>, settings: &JobSettings<'_>) -> Value {
    // The shell stays the first process unless it is replaced, and would not pass SIGTERM on.
    let script =
        r#"cat /plan/* > /backup/plan.json && exec crdplan apply /backup/plan.json --yes --journal-namespace "$@""#;
    let mut command = ["sh", "-c", script, "crdplan", settings.journal_namespace].map(str::to_owned).to_vec();
    // The kubelet expands `$(NAME)` in a command, and takes `$$` as one dollar sign.
    command.extend(settings.apply_arguments.iter().map(|argument| argument.replace('$', "$$")));
    let mut security_context = json!({"runAsNonRoot": true, "seccompProfile": {"type": "RuntimeDefault"}});
    if !settings.is_for_openshift {
        security_context["runAsUser"] = json!(NON_ROOT);
        security_context["fsGroup"] = json!(NON_ROOT);
    }
    json!({
        "serviceAccountName": name,
        "restartPolicy": "Never",
        "securityContext": security_context,
        "containers": [{
            "name": "crdplan",
            "image": settings.image,
            "command": command,
            "env": [{"name": "TMPDIR", "value": "/backup"}],
            "resources": {"requests": {"cpu": "250m", "memory": "256Mi"}},
            "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
            "volumeMounts": [{"name": "plan", "mountPath": "/plan", "readOnly": true}, {"name": "backup", "mountPath": "/backup"}],
        }],
        "volumes": [{"name": "plan", "projected": {"sources": plan_parts}}, {"name": "backup", "persistentVolumeClaim": {"claimName": name}}],
    })
}
