//! What `--to` takes besides files: addresses, and Kustomize folders through the real `kubectl kustomize`.

mod gitops;

use std::fs;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Test};
use crate::support::buses::{self, fields};
use crate::support::http::Server;
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    let mut tests = vec![
        Test::shared("an_address_is_sent_its_credentials_and_nothing_else_gets_them", credentials),
        Test::shared("kustomize_folders_are_built_as_flux_builds_them", kustomize),
        Test::shared("a_snapshot_knows_the_crds_that_it_leaves_out", snapshot_scope),
    ];
    tests.extend(gitops::tests());
    tests
}

fn crd(group: &str, names: &[&str]) -> Value {
    buses::crd(group, &[("v1*", &fields(names))])
}

fn credentials(plane: &ControlPlane) {
    const SECRET: &str = "hunter2";
    let desk = Desk::new(plane, "addresses");
    desk.write("old.json", &[crd("address.test", &["seats", "wait"])]);
    let elsewhere = Server::tls(|request| (if request.authorization.is_empty() { 404 } else { 418 }, json!({})));
    let redirect = format!("{}/a.json?signature={SECRET}", elsewhere.url());
    let server = Server::tls(move |request| match (request.path.as_str(), request.authorization.as_str()) {
        // The header is `ci:hunter2/`.
        ("/new.json", "Basic Y2k6aHVudGVyMi8=") | ("/new.json?token=hunter2", "") => {
            (200, crd("address.test", &["seats"]))
        }
        ("/rules.json", "Basic Y2k6aHVudGVyMi8=") => {
            let rule = json!({"crd": "buses.address.test", "drop": {"path": "spec.wait"}});
            (200, json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": [rule]}))
        }
        ("/downgraded.json", _) => (302, json!({"location": "http://127.0.0.1:1/rules.json"})),
        ("/moved.json", _) => (302, json!({"location": redirect})),
        _ => (403, json!({})),
    });
    fs::write(desk.path("ca.crt"), [server.authority(), elsewhere.authority()].concat()).unwrap();
    let run = |arguments: String| {
        let ran = Ran::of(desk.command(&arguments).env("SSL_CERT_FILE", "ca.crt").env("CRDPLAN_LOG", "debug"));
        assert!(!ran.out.contains(SECRET) && !ran.err.contains(SECRET), "{}{}", ran.out, ran.err);
        ran
    };
    let host = format!("127.0.0.1:{}", server.port());
    for url in [format!("https://ci:{SECRET}%2F@{host}/new.json"), format!("https://{host}/new.json?token={SECRET}")] {
        run(format!("plan --from old.json --complete-dump --to {url} --out plan.yaml --format sarif")).exits(0);
        let plan = fs::read_to_string(desk.path("plan.yaml")).unwrap();
        assert!(plan.contains(&format!("https://{host}/new.json")) && !plan.contains(SECRET), "{plan}");
        run(format!("diff --from old.json --to {url} --format html")).exits(3);
        run(format!("plan --from {url} --to old.json")).exits(1);
    }
    let with_rules = |name: &str| {
        let address = format!("https://ci:{SECRET}%2F@{host}");
        run(format!("diff --from old.json --to {address}/new.json --rules {address}/{name}"))
    };
    with_rules("rules.json").exits(0);
    with_rules("new.json").exits(1).says(&format!("https://{host}/new.json:1: "));
    with_rules("downgraded.json").exits(1).says("https");
    run(format!("diff --from old.json --to https://ci:{SECRET}@{host}/other.json")).exits(1).says("403");
    run(format!("diff --from old.json --to https://ci:{SECRET}@{host}/moved.json")).exits(1).says("404");
    run(format!("diff --from old.json --to oci://ci:{SECRET}@{host}/chart")).exits(1).says("--chart");
}

fn kustomize(plane: &ControlPlane) {
    let desk = Desk::new(plane, "kustomize");
    let kubectl = plane.kubectl();
    let programs = Path::new(kubectl.get_program()).parent().unwrap().to_owned();
    let system = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths([programs].into_iter().chain(std::env::split_paths(&system))).unwrap();
    let run = |arguments: &str| Ran::of(desk.command(arguments).env("PATH", &path).current_dir(desk.path("repo")));
    let git = |arguments: &str| {
        let mut git = desk.program("git");
        git.args(["-C", "repo", "-c", "user.name=test", "-c", "user.email=test@example.com"]);
        Ran::of(git.env("GIT_CONFIG_GLOBAL", "/dev/null").args(arguments.split(' '))).exits(0);
    };
    let kustomization = |content: Value| desk.write("repo/cluster/crds/kustomization.yaml", &[content]);
    let resources = json!(["../../shared/bus.json"]);
    let field = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/colour";
    let patch = json!([{"op": "add", "path": field, "value": {"type": "string"}}]).to_string();
    desk.write("repo/shared/bus.json", &[crd("kustomize.test", &["seats"])]);
    desk.write("repo/cluster/loose.json", &[crd("loose.test", &["seats"])]);
    desk.write("repo/cluster/crds/unlisted.json", &[crd("unlisted.test", &["seats"])]);
    let target = json!({"kind": "CustomResourceDefinition"});
    kustomization(json!({"resources": resources, "patches": [{"patch": patch, "target": target}]}));
    for step in ["init -q", "add .", "commit -q -m first"] {
        git(step);
    }
    let unchanged = run("diff --base HEAD --to cluster --format json").exits(0).json();
    let names: Vec<_> = unchanged["crds"].as_array().unwrap().iter().map(|crd| &crd["name"]).collect();
    assert_eq!(names, ["buses.kustomize.test", "buses.loose.test"]);

    kustomization(json!({"resources": resources}));
    for path in ["cluster", "./cluster/crds/", "cluster/crds/kustomization.yaml"] {
        let pruned = run(&format!("diff --base HEAD --to {path} --format json")).exits(3).findings("field-pruned");
        assert_eq!(pruned[0]["path"], "spec.colour");
    }

    // A manifest is compared as it is built, and reported where it is written.
    let mut bus =
        json!({"apiVersion": "kustomize.test/v1", "kind": "Bus", "metadata": {"name": "a"}, "spec": {"seats": 1}});
    desk.write("repo/apps/bus.json", &[bus.clone()]);
    desk.write("repo/apps/kustomization.yaml", &[json!({"namespace": "depot", "resources": ["bus.json"]})]);
    (bus["metadata"]["namespace"], bus["spec"]["seats"]) = ("depot".into(), 2.into());
    desk.write("dump.json", &[bus]);
    let drift = run("drift --manifests apps --objects ../dump.json --format json").exits(3).findings("manifest-drift");
    assert_eq!((&drift[0]["path"], &drift[0]["location"]["file"]), (&json!("spec.seats"), &json!("apps/bus.json")));

    desk.write("private.json", &[crd("private.test", &["seats"])]);
    std::os::unix::fs::symlink("../../private.json", desk.path("repo/shared/link.json")).unwrap();
    let transformer = json!({"apiVersion": "builtin", "kind": "PatchTransformer", "metadata": {"name": "a"}, "path": "../../../private.json"});
    desk.write("repo/cluster/crds/transformer.json", &[transformer]);
    for leaves_the_checkout in [
        json!({"resources": ["../../../private.json"]}),
        json!({"resources": ["../../shared/link.json"]}),
        json!({"resources": [desk.path("private.json")]}),
        json!({"configMapGenerator": [{"name": "a", "files": ["key=../../../private.json"]}]}),
        json!({"Transformers": ["transformer.json"]}),
    ] {
        kustomization(leaves_the_checkout);
        run("diff --from ../private.json --to cluster").exits(1).says("is not in or below");
        run("diff --base HEAD --to cluster").exits(1);
    }
    // Kustomize itself takes a base from anywhere.
    desk.write("base/kustomization.yaml", &[json!({"resources": []})]);
    kustomization(json!({"resources": ["../../../base"]}));
    run("diff --base HEAD --to cluster").exits(1).says("lies outside the repository");
    kustomization(json!({"resources": resources}));
    std::os::unix::fs::symlink("../../private.json", desk.path("repo/cluster/link.json")).unwrap();
    run("diff --base HEAD --to cluster").exits(1).says("cluster/link.json is a link that leads out");
}

fn snapshot_scope(plane: &ControlPlane) {
    let desk = Desk::new(plane, "snapshot-scope");
    for group in ["saved.test", "left-out.test"] {
        buses::fleet(plane, &crd(group, &["seats", "wait"]), 1, &["seats", "wait"]);
        desk.write(group, &[crd(group, &["seats"])]);
    }
    desk.write("new.test", &[crd("never-installed.test", &["seats"])]);
    desk.run("snapshot --to saved.test --out snapshot.json").exits(0);
    let planned = desk.run("plan --from snapshot.json --to saved.test new.test --format json").exits(0);
    assert_eq!(planned.findings("field-pruned").len(), 1);
    desk.run("plan --from snapshot.json --to saved.test left-out.test").exits(1).says("buses.left-out.test");
}
