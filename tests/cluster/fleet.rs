//! Three control planes, one of them down, planned, reviewed, applied and rolled back as one.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, Test};
use crate::support::buses::{self, assert_intact, fields};
use crate::support::{Desk, Ran};

/// The name of a context is the user's text, and on EKS it holds a slash.
const SECOND: &str = "prod/<b>2";

pub fn tests() -> Vec<Test> {
    vec![Test::shared("is_planned_reviewed_applied_and_rolled_back", whole_fleet)]
}

fn write_kubeconfig(desk: &mut Desk, planes: &[(&str, &ControlPlane)]) {
    let each = |entry: &dyn Fn(&str, &ControlPlane) -> Value| -> Value {
        planes.iter().map(|(name, plane)| entry(name, plane)).collect()
    };
    let cluster = |plane: &ControlPlane| json!({"server": plane.url(), "certificate-authority-data": BASE64_STANDARD.encode(plane.authority())});
    let kubeconfig = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": planes[0].0,
        "clusters": each(&|name, plane| json!({"name": name, "cluster": cluster(plane)})),
        "users": each(&|name, plane| json!({"name": name, "user": {"token": plane.token()}})),
        "contexts": each(&|name, _| json!({"name": name, "context": {"cluster": name, "user": name}})),
    });
    desk.write("kubeconfig", &[kubeconfig]);
    desk.kubeconfig = desk.path("kubeconfig");
}

fn column(ran: &Ran, field: &str) -> Vec<Value> {
    ran.json()["clusters"].as_array().unwrap().iter().map(|cluster| cluster[field].clone()).collect()
}

fn whole_fleet(canary: &ControlPlane) {
    let mut down = ControlPlane::start(Release::Current);
    down.stop_apiserver();
    let second = ControlPlane::start(Release::Current);
    let old = buses::crd("fleet.test", &[("v1*", &fields(&["seats", "wait"]))]);
    buses::fleet(canary, &old, 2, &["seats", "wait"]);
    buses::fleet(&second, &old, 3, &["seats", "wait"]);
    Desk::new(&second, "fleet");
    let mut desk = Desk::new(canary, "fleet");
    let contexts = [("staging", canary), ("prod-down", &down), (SECOND, &second)];
    write_kubeconfig(&mut desk, &contexts);
    desk.write("new.json", &[buses::crd("fleet.test", &[("v1*", &fields(&["seats", "dwell"]))])]);
    let rule = json!({"crd": "buses.fleet.test", "move": {"from": "spec.wait", "to": "spec.dwell"}});
    desk.write("rules.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": [rule]})]);

    let plan = "plan --to new.json --rules rules.json --request-timeout 20s --out plans --contexts staging 'prod*'";
    desk.run(&format!("{plan} typo")).exits(1).says("no context in the kubeconfig matches");
    desk.run(&format!("{plan} --context staging")).exits(1).says("names one cluster");
    let planned = desk.run(&format!("{plan} --format json")).exits(1).says("no result for prod-down");
    assert_eq!(column(&planned, "context"), ["staging", "prod-down", SECOND]);
    assert_eq!(column(&planned, "verdict"), [json!("safe-with-plan"), Value::Null, json!("safe-with-plan")]);
    let cause = "its API server gave no usable answer; the whole error was printed on standard error";
    assert_eq!(column(&planned, "error")[1], cause);
    planned.says("prod-down: failed: cannot reach the API server");

    for format in ["text", "markdown", "html", "sarif", "dot", "mermaid", "kustomize", "policy"] {
        let report = desk.run(&format!("report plans --format {format}")).exits(1).out;
        assert!(report.contains("staging") && report.contains("prod-down") && report.contains("Failed"), "{report}");
        if ["text", "markdown", "html", "sarif"].contains(&format) {
            assert_eq!(report.matches("would be hidden at once").count(), 1, "{report}");
            assert!(report.contains("default/bus-002"), "{report}");
            assert!(format == "sarif" || report.contains("crdplan apply plans --contexts staging"), "{report}");
        }
        assert!(format != "html" || !report.contains(SECOND), "{report}");
    }

    let kubectl = canary.kubectl().get_program().to_str().unwrap().to_owned();
    let run = format!("plans --yes --settle 500ms --operator-command '{kubectl} config current-context >> upgraded'");
    let states = || column(&desk.run("status plans --format json").exits(1), "state");
    desk.run(&format!("apply {run} --contexts staging")).exits(0);
    assert_intact(canary, &old, 2, &["dwell"]);
    assert_eq!(states(), [json!("finished"), Value::Null, json!("not-started")]);

    // The first cluster fails, as its context now leads to the second one, so the second is not begun.
    fs::rename(desk.path("kubeconfig"), desk.path("right-kubeconfig")).unwrap();
    let mut misdirected = Desk::new(canary, "fleet");
    write_kubeconfig(&mut misdirected, &[("staging", &second), (SECOND, &second)]);
    fs::copy(misdirected.path("kubeconfig"), desk.path("kubeconfig")).unwrap();
    desk.run(&format!("apply {run}")).exits(1).says("Stopped at staging. Not begun: prod/<b>2.");
    assert_intact(&second, &old, 3, &["wait"]);
    fs::rename(desk.path("right-kubeconfig"), desk.path("kubeconfig")).unwrap();

    desk.run(&format!("apply {run}")).exits(1).says("the same --out, and with --contexts prod-down");
    assert_intact(&second, &old, 3, &["dwell"]);

    // The plans that ran stay, whether there is nothing left to plan or another upgrade.
    let plan_that_ran = fs::read(desk.path("plans/staging.yaml")).unwrap();
    desk.write("next.json", &[buses::crd("fleet.test", &[("v1*", &fields(&["dwell"]))])]);
    desk.run("plan --to new.json --out plans --contexts staging").exits(0).says("keeps its earlier plan");
    desk.run("plan --to next.json --out plans --contexts staging").exits(1).says("keeps its earlier plan");
    assert_eq!(fs::read(desk.path("plans/staging.yaml")).unwrap(), plan_that_ran);

    // Where the journals are out of reach, the earlier plan moves aside.
    desk.run("plan --to next.json --out next --contexts staging").exits(0);
    let earlier = fs::read(desk.path("next/staging.yaml")).unwrap();
    desk.run("plan --to next.json --out next --contexts staging --token wrong")
        .exits(1)
        .says("that is now next/staging.");
    assert!(fs::read_dir(desk.path("next")).unwrap().any(|file| fs::read(file.unwrap().path()).unwrap() == earlier));
    assert!(fs::read_to_string(desk.path("next/fleet.json")).unwrap().contains("answered 401"));

    write_kubeconfig(&mut misdirected, &[("a", canary), ("b", canary)]);
    fs::copy(desk.path("next.json"), misdirected.path("next.json")).unwrap();
    let twice = misdirected.run("plan --to next.json --out plans --contexts '*' --format json").exits(1);
    assert_eq!(column(&twice, "error")[1], "it leads to the same cluster as a; leave one of them out");
    assert_eq!(column(&misdirected.run("report plans --format json").exits(0), "context"), ["a"]);

    let listed = desk.run("status --contexts staging 'prod*' --request-timeout 1s --format json").exits(1);
    let runs = column(&listed.says("no status for prod-down"), "runs");
    assert_eq!(
        [&runs[0][0]["state"], &runs[1], &runs[2][0]["state"]],
        [&json!("finished"), &Value::Null, &json!("finished")]
    );

    // Only the second cluster has this bus.
    desk.write("git.json", &[buses::bus(&old, "bus-002", json!({"seats": 99}))]);
    let drifted = desk.run("drift --manifests git.json --contexts staging 'prod/*' --format json").exits(3);
    let evidence: Vec<_> = column(&drifted, "findings").iter().map(|found| found[0]["evidence"].to_string()).collect();
    assert_eq!(evidence.iter().map(|text| text.contains("no object of that kind")).collect::<Vec<_>>(), [true, false]);

    let audited = desk.run("audit --contexts 'prod/*' --format json").exits(0);
    assert_eq!(column(&audited, "verdict"), ["safe-as-is"]);

    desk.run(&format!("rollback {run} --contexts staging 'prod/*'")).exits(0);
    assert_intact(canary, &old, 2, &["wait"]);
    assert_intact(&second, &old, 3, &["wait"]);
    assert_eq!(states(), [json!("rolled-back"), Value::Null, json!("rolled-back")]);
    let upgraded = fs::read_to_string(desk.path("upgraded")).unwrap();
    assert_eq!(upgraded.lines().collect::<Vec<_>>(), ["staging", SECOND, SECOND, "staging"]);
}
