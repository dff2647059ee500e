//! The verdict follows from each finding's harm, and from who handles it.

use super::*;
use crate::{cases, crdplan, inputs};

fn with_metadata(mut crd: Value, field: &str, entries: Value) -> Value {
    crd["metadata"][field] = entries;
    crd
}

fn tram() -> Value {
    json!({"apiVersion": "example.com/v1", "kind": "Tram", "metadata": {"name": "t", "namespace": "default"}})
}

#[test]
fn in_every_case_the_verdict_follows_from_the_findings() {
    for case in cases() {
        let report = report(&format!("plan {}", inputs(&case)));
        let all = report["findings"].as_array().unwrap();
        for finding in all {
            let is_open = finding["harm"].is_string() && finding["harm"] != "unknown" && finding["handledBy"].is_null();
            assert_eq!(finding["decision"], is_open, "{case}: {finding}");
            assert!(finding["severity"] != "error" || finding["harm"].is_string(), "{case}: {finding}");
        }
        let has_harm = all.iter().any(|finding| finding["harm"].is_string());
        assert_eq!(report["verdict"] == "safe-as-is", !has_harm, "{case}");
        assert_eq!(report["verdict"] == "needs-decision", !decisions(&report).is_empty(), "{case}");
    }
}

#[test]
fn a_probable_rename_is_a_decision_and_a_removal_is_not() {
    let decided = |old: Value, new: Value, spec: Value| decisions(&plan(&v1(old), &v1(new), spec));
    let pause = || json!({"type": "string", "description": "How long the bus waits at each stop."});
    let renamed = ["field-renamed spec.depot"];
    let depot = || json!({"depot": "north"});
    assert_eq!(decided(texts(&["depot"]), texts(&["Depot"]), depot()), renamed);
    assert_eq!(decided(texts(&["depot"]), object(json!({"home": texts(&["depot"])})), depot()), renamed);
    assert_eq!(decided(object(json!({"depot": pause()})), object(json!({"dwell": pause()})), depot()), renamed);

    assert_eq!(decided(texts(&["depot"]), texts(&["route"]), depot()), [""; 0]);
    assert_eq!(decided(texts(&["depot"]), object(json!({"depots": {"type": "integer"}})), depot()), [""; 0]);
    assert_eq!(decided(texts(&["depot", "route"]), texts(&["Depot", "route"]), json!({"route": "7"})), [""; 0]);
}

#[test]
fn a_field_that_an_operator_may_drop_is_not_said_to_be_kept() {
    let report = plan(&v1(texts(&["depot"])), &v1(texts(&["route"])), json!({"depot": "north"}));
    let said = words(only(&report, "field-pruned"));
    assert!(said.contains("still drops it") && !said.contains("keeps"), "{said}");
}

#[test]
fn an_invalid_object_is_harmed_only_where_other_fields_can_no_longer_be_edited() {
    let refused_under = |old: Value, new: Value, spec: Value| {
        let report = plan(&v1(old), &v1(new), spec);
        let finding = only(&report, "object-invalid");
        let consequence = finding["consequence"].as_str().unwrap();
        let under = consequence.split("any change under ").nth(1).and_then(|rest| rest.split(' ').next());
        assert_eq!(decisions(&report), [""; 0]);
        under.filter(|_| report["verdict"] != "safe-as-is").map(str::to_owned)
    };
    let requiring = |mut node: Value| {
        node["required"] = json!(["name"]);
        node
    };
    let stop = || texts(&["name", "zone"]);
    let short = || object(json!({"name": {"type": "string", "maxLength": 1}, "zone": {"type": "string"}}));
    let stops = |item: Value| object(json!({"stops": {"type": "array", "items": item}}));
    let home = |node: Value| object(json!({"home": node}));

    assert_eq!(refused_under(stop(), requiring(stop()), json!({"zone": "a"})).unwrap(), "spec");
    assert_eq!(refused_under(home(stop()), home(requiring(stop())), json!({"home": {}})).unwrap(), "spec.home");
    assert_eq!(
        refused_under(stops(stop()), stops(short()), json!({"stops": [{"name": "long"}]})).unwrap(),
        "spec.stops"
    );
    let mut ruled = stop();
    ruled["x-kubernetes-validations"] = json!([{"rule": "has(self.name)", "fieldPath": ".name"}]);
    assert_eq!(refused_under(stop(), ruled, json!({"zone": "a"})).unwrap(), "spec");

    assert_eq!(refused_under(stop(), short(), json!({"name": "long"})), None);
    assert_eq!(refused_under(requiring(stop()), requiring(texts(&["name", "zone", "x"])), json!({})), None);
}

#[test]
fn an_object_that_can_no_longer_be_scaled_is_a_decision() {
    let report = report(&format!("plan {}", inputs("required-blocks-scale")));
    assert_eq!(decisions(&report), ["object-invalid spec.chimney"]);
}

#[test]
fn olm_refuses_an_object_that_the_server_would_ratchet() {
    let case = "testdata/installers/olm-refuses-ratcheted-object";
    let report = report(&format!("plan --from {case}/old.yaml --objects {case}/objects.yaml --to {case}/bundle"));
    let invalid = only(&report, "object-invalid");
    assert_eq!((&invalid["decision"], &invalid["harm"]), (&json!(true), &json!("refused")));
}

#[test]
fn olm_v1_is_an_installer_that_would_remove_a_marker() {
    let labels = json!({"olm.operatorframework.io/owner-kind": "ClusterExtension", "olm.operatorframework.io/owner-name": "depot"});
    let old = with_metadata(v1(texts(&["depot"])), "labels", labels);
    let report = plan(&old, &v1(texts(&["route"])), json!({"depot": "north"}));
    assert_eq!(decisions(&report), ["olm-writes-crd "]);
    assert!(words(only(&report, "crd-managed")).contains("ClusterExtension depot"));
}

#[test]
fn a_crd_that_leaves_is_a_decision_only_if_its_installer_would_delete_it() {
    let flux = |name: &str| json!({"labels": {"kustomize.toolkit.fluxcd.io/name": name}});
    let argo_cd = |labels: Value| json!({"labels": labels, "managedFields": [{"manager": "argocd-controller"}]});
    let helm = json!({"annotations": {"meta.helm.sh/release-name": "depot", "meta.helm.sh/release-namespace": "a"}});
    let annotated = |mut metadata: Value, key: &str, value: &str| {
        metadata["annotations"][key] = value.into();
        metadata
    };
    let tracked = || argo_cd(json!({"app.kubernetes.io/instance": "depot"}));
    let cases = [
        (flux("a"), flux("a"), Some("kustomize.toolkit.fluxcd.io/prune=disabled")),
        (flux("a"), annotated(flux("a"), "kustomize.toolkit.fluxcd.io/prune", "disabled"), None),
        (flux("a"), flux("b"), None),
        (tracked(), tracked(), Some("argocd.argoproj.io/sync-options=Prune=false")),
        (tracked(), annotated(tracked(), "argocd.argoproj.io/sync-options", "Replace=true, Prune=false"), None),
        (argo_cd(json!({})), argo_cd(json!({})), None),
        (helm.clone(), helm.clone(), Some("helm.sh/resource-policy=keep")),
        (helm.clone(), annotated(helm, "helm.sh/resource-policy", "keep"), None),
    ];
    for (of_staying, of_leaving, protection) in cases {
        let marked = |mut crd: Value, metadata: &Value| {
            crd["metadata"].as_object_mut().unwrap().extend(metadata.as_object().unwrap().clone());
            crd
        };
        let installed = [marked(v1(texts(&["a"])), &of_staying), marked(trams(texts(&["a"])), &of_leaving)];
        let report = plan_all(&installed, &[v1(texts(&["a"]))], &[tram(), bus("a", json!({}))], &[]);
        match protection {
            Some(annotation) => {
                assert_eq!(decisions(&report), ["crd-deleted "], "{of_leaving}");
                assert!(words(only(&report, "crd-deleted")).contains(annotation), "{of_leaving}");
            }
            None => assert_eq!(report["verdict"], "safe-as-is", "{of_leaving}"),
        }
    }
}

#[test]
fn with_force_a_refused_crd_would_be_deleted() {
    let old = stored_as(crd(&[("v1alpha1", texts(&["a"])), ("v1*", texts(&["a"]))]), &["v1alpha1", "v1"]);
    for (key, value) in
        [("kustomize.toolkit.fluxcd.io/force", "enabled"), ("argocd.argoproj.io/sync-options", "Force=true")]
    {
        let forced = |crd: Value| with_metadata(crd, "annotations", json!({key: value}));
        let refused = plan(&old, &forced(v1(texts(&["a"]))), json!({}));
        let deleted = only(&refused, "crd-deleted");
        assert_eq!((&deleted["count"], &deleted["handledBy"]), (&json!(1), &json!("user")));
        let accepted = plan(&v1(texts(&["a"])), &forced(v1(texts(&["a", "b"]))), json!({}));
        assert_eq!(findings(&accepted, "crd-deleted").count(), 0);
    }
}

#[test]
fn manifests_that_stop_applying_are_the_users_work_and_can_fail_a_job() {
    let scratch = Scratch::new();
    let old = stored_as(crd(&[("v1beta1", texts(&["depot"])), ("v1*", texts(&["depot"]))]), &["v1"]);
    let run = |new: Value, version: &str, rule: &[String]| {
        let applied = written_by(
            bus("a", json!({"depot": "x"})),
            "kustomize-controller",
            version,
            json!({"f:spec": {"f:depot": {}}}),
        );
        let [old, new, dump] =
            [("old", &old), ("new", &new), ("dump", &applied)].map(|(name, it)| scratch.file(name, &it.to_string()));
        let rules = scratch.rules(rule);
        let output = crdplan(&format!("plan --from {old} --to {new} --objects {dump} --rules {rules} --fail-on error"));
        let text = String::from_utf8(output.stdout).unwrap();
        (output.status.code(), text.split("\n\n").next().unwrap().contains("Change the manifests of 1 object"))
    };
    assert_eq!(run(v1(texts(&["depot"])), "v1beta1", &[]), (Some(3), true));
    assert_eq!(run(v1(texts(&["depot"])), "v1", &[]), (Some(0), false));
    let moved = ["{crd: buses.example.com, move: {from: spec.depot, to: spec.garage}}".to_owned()];
    assert_eq!(run(v1(texts(&["garage"])), "v1", &moved), (Some(3), true));
}

#[test]
fn a_default_that_is_only_spelt_differently_is_a_note() {
    let severity = |node: &Value, old: &str, new: &str| {
        let with = |default: &str| {
            let mut node = node.clone();
            node["default"] = default.into();
            v1(object(json!({"size": node})))
        };
        only(&plan(&with(old), &with(new), json!({"size": old})), "default-changed")["severity"].clone()
    };
    let (text, quantity) =
        (json!({"type": "string"}), json!({"x-kubernetes-int-or-string": true, "pattern": "^[0-9]"}));
    assert_eq!([severity(&text, "1h", "1h0m0s"), severity(&quantity, "1Gi", "1024Mi")], ["note"; 2]);
    assert_eq!(
        [severity(&text, "1h", "2h"), severity(&text, "1.10", "1.1"), severity(&quantity, "1G", "1Gi")],
        ["warning"; 3]
    );
}

/// A copy of cluster-scoped objects into one namespace, with dependents inside it, outside it, and in none.
pub const COPY_WITH_DEPENDENTS: &str = "plan --from testdata/copy-into-namespace/installed.yaml \
    --to testdata/copy-into-namespace/new.yaml --rules testdata/copy-into-namespace/rules.yaml";

#[test]
fn dependents_that_a_copy_cannot_own_are_a_decision() {
    let report = report(COPY_WITH_DEPENDENTS);
    let stranded: Vec<_> = findings(&report, "dependents-stranded")
        .map(|it| (it["decision"] == true, it["examples"][0]["name"].clone(), it["count"].clone()))
        .collect();
    assert_eq!(stranded, [(true, json!("fire"), json!(1)), (true, json!("elsewhere"), json!(1))]);
}

#[test]
fn the_estimate_of_saved_values_counts_every_object_that_has_one() {
    let saved = |new: Value, count: u64| {
        let objects: Vec<_> =
            (0..count).map(|n| bus(&format!("bus-{n:03}"), json!({"depot": "x".repeat(1000)}))).collect();
        plan_with(&v1(texts(&["depot"])), &v1(new), &objects, &[], "")["crds"][0]["savedBytes"].as_u64()
    };
    assert!((100_000..125_000).contains(&saved(texts(&["route"]), 100).unwrap()));
    assert_eq!(saved(texts(&["depot", "route"]), 100), None);
    // A new default concerns every object, though the proof sees few of them.
    let defaulted = || object(json!({"depot": {"type": "string"}, "doors": {"type": "integer", "default": 2}}));
    assert_eq!(saved(defaulted(), 100), saved(defaulted(), 1).map(|one| 100 * one));
}
