//! `plan` and `snapshot` against a live cluster.

mod surroundings;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Test, wait_for};
use crate::support::buses::{self, fields};
use crate::support::http::{Request, Server};
use crate::support::{Desk, testdata};

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        Test::private("cases_that_need_a_decision_exit_3", Release::Current, |plane| decisions(plane)),
        Test::shared("a_read_only_role_can_plan_and_a_forbidden_list_is_named", read_only_role),
        Test::shared("values_that_only_the_stored_version_shows_are_seen", hidden_by_the_storage_version),
        Test::shared("an_exec_plugin_and_a_context_are_used", exec_plugin),
        Test::new("a_throttling_or_silent_server_never_reads_as_empty", &[Release::Current], unreliable_server),
    ];
    tests.extend(surroundings::tests());
    let Some(corpus) = std::env::var_os("CRDPLAN_CORPUS") else { return tests };
    for folder in std::fs::read_dir(corpus).unwrap().map(|entry| entry.unwrap().path()) {
        let name = format!("live_equals_snapshot::{}", folder.file_name().unwrap().display());
        tests.push(Test::new(name, ControlPlane::releases_for_case(&folder), move || {
            let plane = ControlPlane::start_with_case(&folder);
            live_equals_snapshot(&plane, &folder);
        }));
    }
    tests
}

/// Returns the live report.
fn live_equals_snapshot(plane: &ControlPlane, case: &Path) -> crate::support::Ran {
    let desk = Desk::new(plane, "plan");
    let mut target = plane.read_manifests(&case.join("new.yaml"));
    target.iter_mut().for_each(|crd| drop(crd["spec"].as_object_mut().unwrap().remove("conversion")));
    let state = || {
        let crds = plane.get(CRDS).ok()["items"].take();
        crds.as_array()
            .unwrap()
            .iter()
            .map(|crd| json!([crd["spec"], crd["status"]["storedVersions"], plane.stored(crd)]))
            .collect::<Value>()
    };
    let before = state();
    let live = desk.plan(&target, json!([]));
    desk.run("snapshot --to new.json --out snapshot.json").exits(0);
    assert_eq!(desk.path("snapshot.json").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let offline = crate::support::Ran::of(
        desk.command("plan --to new.json --from snapshot.json --format json").env("KUBECONFIG", "/dev/null"),
    );
    // Only the live plan has a refusal in the server's own words.
    let found = |report: &crate::support::Ran| {
        let mut findings = report.json()["findings"].take();
        findings
            .as_array_mut()
            .unwrap()
            .iter_mut()
            .filter(|finding| finding["check"] == "crd-refused")
            .for_each(|finding| finding["evidence"] = Value::Null);
        (report.code, findings, report.steps("id"))
    };
    assert_eq!(found(&live), found(&offline), "{}", offline.err);
    assert!(before == state(), "planning changed the cluster");
    live
}

fn decisions(plane: &ControlPlane) {
    let cases = [
        ("cel-rule-added", "object-frozen", "no such key: zone"),
        ("cel-cost-over-budget", "crd-refused", "The server answered a dry run"),
        ("field-type-changed", "field-type-changed", "It was string"),
        ("scope-changed", "crd-refused", "field is immutable"),
    ];
    for (case, check, evidence) in cases {
        plane.load_case(&testdata(case));
        let findings = live_equals_snapshot(plane, &testdata(case)).exits(3).findings(check);
        assert!(
            findings[0]["decision"] == true && findings[0]["evidence"].as_str().unwrap().contains(evidence),
            "{case}: {findings:?}"
        );
    }
}

fn read_only_role(plane: &ControlPlane) {
    let group = "reader.plan.test";
    buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["seats"]))]), 2, &["seats"]);
    let mut desk = Desk::new(plane, "reader");
    desk.kubeconfig = plane.kubeconfig_for(&plane.service_account_token("reader"));
    let grant = |name: &str, group: &str, resource: &str| {
        let rbac = "/apis/rbac.authorization.k8s.io/v1";
        plane.post(&format!("{rbac}/clusterroles"), &json!({"metadata": {"name": name}, "rules": [{"apiGroups": [group], "resources": [resource], "verbs": ["get", "list"]}]})).ok();
        let subjects = json!([{"kind": "ServiceAccount", "name": "reader", "namespace": "default"}]);
        plane.post(&format!("{rbac}/clusterrolebindings"), &json!({"metadata": {"name": name}, "roleRef": {"kind": "ClusterRole", "name": name}, "subjects": subjects})).ok();
    };
    let target = [buses::crd(group, &[("v1*", &fields(&["doors"]))])];
    grant("read-crds", "apiextensions.k8s.io", "customresourcedefinitions");
    wait_for("the role", || desk.plan(&target, json!([])).exits(1).err.contains("cannot list buses.reader.plan.test"));
    grant("read-buses", group, "buses");
    wait_for("the role", || desk.plan(&target, json!([])).code == Some(0));
    let report = desk.plan(&target, json!([]));
    assert_eq!(
        (report.findings("field-pruned")[0]["count"].as_u64(), report.findings("crd-refusal-unchecked").len()),
        (Some(2), 1)
    );
    desk.run("snapshot --to new.json --out snapshot.json").exits(0);
}

fn hidden_by_the_storage_version(plane: &ControlPlane) {
    let (group, wide, narrow) = ("concealed.plan.test", fields(&["seats", "doors"]), fields(&["seats"]));
    buses::fleet(plane, &buses::crd(group, &[("v1alpha1*", &wide), ("v1", &narrow)]), 3, &["seats", "doors"]);
    let switched = buses::crd(group, &[("v1alpha1", &wide), ("v1*", &narrow)]);
    plane.install(&switched);
    let desk = Desk::new(plane, "hidden");
    assert_eq!(
        desk.plan(std::slice::from_ref(&switched), json!([])).exits(0).findings("field-pruned")[0]["path"],
        "spec.doors"
    );
    desk.apply("").exits(0);
    buses::assert_intact(plane, &switched, 3, &["doors"]);
    assert_eq!(buses::stored_versions(plane, &switched), json!(["v1"]));
    desk.assert_nothing_left_to_plan();
}

fn exec_plugin(plane: &ControlPlane) {
    let (mut desk, target) = (Desk::new(plane, "exec"), buses::crd("execplugin.test", &[("v1*", &fields(&["seats"]))]));
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": plane.token()}});
    let mut config: Value = serde_json::from_slice(&std::fs::read(plane.kubeconfig()).unwrap()).unwrap();
    config["users"][0]["user"] = json!({"exec": {"apiVersion": credential["apiVersion"], "command": "echo", "args": [credential.to_string()], "interactiveMode": "Never"}});
    config["current-context"] = "elsewhere".into();
    desk.write("config", &[config]);
    desk.write("new.json", &[target]);
    desk.kubeconfig = "/dev/null".into();
    desk.run("plan --to new.json --kubeconfig config").exits(1).says("elsewhere");
    assert_eq!(
        desk.run("plan --to new.json --kubeconfig config --context local --format json").exits(0).steps("action"),
        ["install"]
    );
}

/// A proxy before a real server shows what that one cannot be made to: throttling, an expired token, and silence.
fn unreliable_server() {
    let (plane, group) = (Arc::new(ControlPlane::start(Release::Current)), "proxy.plan.test");
    buses::fleet(&plane, &buses::crd(group, &[("v1*", &fields(&["seats"]))]), 7, &["seats"]);
    let proxy = |fault: fn(usize, &Request) -> Option<(u16, Value)>| {
        let (plane, lists) = (plane.clone(), AtomicUsize::new(0));
        Server::plain(move |request| {
            let answer = request
                .path
                .contains("/buses?")
                .then(|| fault(lists.fetch_add(1, Ordering::SeqCst), &request))
                .flatten();
            answer.unwrap_or_else(|| {
                let path =
                    request.path.replace("buses?&limit=500", "buses?limit=2").replace("continue=fresh-", "continue=");
                let response = plane.request(
                    &request.method,
                    &path,
                    &request.content_type,
                    Some(&request.body).filter(|body| !body.is_null()),
                );
                (response.status, response.body)
            })
        })
    };
    let desk = Desk::new(&plane, "proxy");
    desk.write("new.json", &[buses::crd(group, &[("v1*", &fields(&["doors"]))])]);
    let plan = |server: Server, timeout: &str| {
        desk.run(&format!("plan --to new.json --format json --server {} --request-timeout {timeout}", server.url()))
    };

    let flaky = proxy(|count, request| match count {
        0 | 1 => Some((429, json!({"message": "slow down"}))),
        3 => Some((
            410,
            json!({"message": "expired", "metadata": {"continue": format!("fresh-{}", request.path.split("continue=").nth(1)?)}}),
        )),
        5 => Some((503, json!({"message": "restarting"}))),
        _ => None,
    });
    assert_eq!(plan(flaky, "60s").exits(0).findings("field-pruned")[0]["count"], 7);
    plan(proxy(|_, _| Some((429, json!({"message": "slow down"})))), "3s")
        .exits(1)
        .says("cannot list buses.proxy.plan.test")
        .says("slow down");
    plan(proxy(|count, _| (count > 0).then(|| (500, json!({"message": "broken"})))), "3s").exits(1).says("broken");
    let silent = proxy(|_, _| {
        std::thread::sleep(Duration::from_secs(6));
        Some((504, Value::Null))
    });
    plan(silent, "3s").exits(1).says("no answer to GET /apis/proxy.plan.test/v1/buses");
    let vanished = Server::plain(|_| (503, Value::Null));
    let address = vanished.url();
    drop(vanished);
    desk.run(&format!("plan --to new.json --server {address} --request-timeout 1s"))
        .exits(1)
        .says("cannot reach the API server");
}
