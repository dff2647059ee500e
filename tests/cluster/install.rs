//! Running from elsewhere: as a kubectl plugin, and as a Job with a role of its own.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, Test, crd, wait_for};
use crate::support::buses::{self, assert_intact, fields};
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("works_as_a_kubectl_plugin", plugin),
        Test::private("the_jobs_role_is_enough_for_its_plan_and_no_more", Release::Current, |plane| job(plane)),
    ]
}

fn plugin(plane: &ControlPlane) {
    let desk = Desk::new(plane, "plugin");
    desk.write("new.json", &[buses::crd("plugin.install.test", &[("v1*", &fields(&["seats"]))])]);
    fs::write(desk.path("ca.crt"), plane.authority()).unwrap();
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_crdplan"), desk.path("kubectl-crdplan")).unwrap();
    let kubectl = |more: &[&str]| {
        let mut command = desk.program(plane.kubectl().get_program().to_str().unwrap());
        command.env("PATH", desk.path("")).env("KUBECONFIG", "/dev/null");
        command.args([
            "crdplan",
            "--server",
            &plane.url(),
            "plan",
            "--token",
            plane.token(),
            "--certificate-authority",
            "ca.crt",
        ]);
        Ran::of(command.args(["--to", "new.json", "-o", "json"]).args(more))
    };
    assert_eq!(kubectl(&[]).exits(0).steps("action"), ["install"]);
    kubectl(&["--as", "stranger"]).exits(1).says("User \"stranger\" cannot list");
}

fn job(plane: &ControlPlane) {
    let (group, mut desk) = ("job.install.test", Desk::new(plane, "job"));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1alpha1*", &fields(&["wait"]))]), 3, &["wait"]);
    let reference = json!({"apiVersion": "job.install.test/v1alpha1", "kind": "Bus", "name": "bus-000", "uid": plane.objects(&old)[0]["metadata"]["uid"]});
    plane
        .post(
            "/api/v1/namespaces/default/secrets",
            &json!({"metadata": {"name": "keys", "ownerReferences": [reference]}}),
        )
        .ok();
    let rules = json!([{"crd": crd::name(&old), "move": {"from": "spec.wait", "to": "spec.dwell"}}]);
    let added = buses::crd("added.install.test", &[("v1*", &fields(&["seats"]))]);
    desk.plan(&[buses::crd(group, &[("v1*", &fields(&["dwell"]))]), added], rules).exits(0);
    let job = "job plan.yaml --image crdplan:test --namespace default --settle 250ms --allow-unlisted";
    assert!(!desk.run(&format!("{job} --openshift")).exits(0).out.contains("runAsUser"));
    fs::write(desk.path("job.yaml"), desk.run(job).exits(0).out).unwrap();
    Ran::of(plane.kubectl().args(["apply", "--server-side", "-f"]).arg(desk.path("job.yaml"))).exits(0);

    // No kubelet runs here, so the test does what the pod would: with its files, its arguments and its token.
    let pod = plane.get("/apis/batch/v1/namespaces/default/jobs").ok()["items"][0]["spec"]["template"]["spec"].take();
    let manifests = plane.read_manifests(&desk.path("job.yaml"));
    let parts = manifests
        .iter()
        .filter(|manifest| manifest["kind"] == "Secret")
        .flat_map(|secret| secret["stringData"].as_object().unwrap());
    ["plan", "backup"].iter().for_each(|volume| fs::create_dir(desk.path(volume)).unwrap());
    parts.for_each(|(name, text)| fs::write(desk.path("plan").join(name), text.as_str().unwrap()).unwrap());
    fs::remove_file(desk.path("plan.yaml")).unwrap();
    let account = pod["serviceAccountName"].as_str().unwrap();
    let token = plane
        .post(&format!("/api/v1/namespaces/default/serviceaccounts/{account}/token"), &json!({"spec": {}}))
        .ok()["status"]["token"]
        .take();
    desk.kubeconfig = plane.kubeconfig_for(token.as_str().unwrap());
    let may = |request: &str| {
        plane
            .kubectl()
            .env("KUBECONFIG", &desk.kubeconfig)
            .args(["auth", "can-i"])
            .args(request.split(' '))
            .output()
            .unwrap()
            .status
            .success()
    };
    wait_for("the roles", || may("patch buses.job.install.test") && may("create leases -n job"));
    assert!(
        ![
            "delete buses.job.install.test",
            "update customresourcedefinitions/other.example.com",
            "patch pods",
            "create configmaps"
        ]
        .iter()
        .any(|request| may(request))
    );

    let words = |list: &Value| {
        list.as_array()
            .unwrap()
            .iter()
            .map(|word| word.as_str().unwrap().replace(" /plan/", " plan/").replace("/backup", "backup"))
            .collect::<Vec<_>>()
    };
    let command = words(&pod["containers"][0]["command"]);
    assert!(command.ends_with(&["--settle=250ms".into(), "--allow-unlisted".into()]), "{command:?}");
    let path = format!(
        "{}:{}",
        std::path::Path::new(env!("CARGO_BIN_EXE_crdplan")).parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let run = |more: &[&str]| {
        let mut pod = desk.program(&command[0]);
        Ran::of(pod.args(&command[1..]).args(more).env("PATH", &path).env_remove("CRDPLAN_JOURNAL_NAMESPACE"))
    };
    run(&[]).exits(4);
    run(&[]).exits(4);
    run(&["--operator-upgraded", "--verbose"]).exits(0).says("1 dependent changed");
    assert_intact(plane, &old, 3, &["dwell"]);
}
