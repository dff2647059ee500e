//! The Kustomize component, through real `kubectl kustomize` and a real API server.

use std::fs;
use std::path::Path;
use std::process::Output;

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{ControlPlane, Test, crd, crdplan_offline, wait_for};
use crate::support::buses::{self, fields};
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("a_sync_with_the_component_keeps_what_a_sync_without_it_prunes", keeps_values),
        Test::shared("the_component_refuses_a_crd_whose_versions_moved", refuses_moved_versions),
        Test::shared("a_plan_that_adds_nothing_gives_a_component_that_changes_nothing", changes_nothing),
        Test::shared("the_commands_that_a_report_prints_run_as_they_stand", printed_commands),
        Test::shared("the_commands_of_the_page_apply_keep_and_roll_back_the_plan", commands_of_the_page),
    ]
}

/// An upgrade that stops declaring fields, among them one below a key that a JSON Pointer has to escape.
struct Upgrade {
    old: Value,
    new: Value,
    object: Value,
}

impl Upgrade {
    fn in_group(group: &str) -> Self {
        let holding = |properties: Value| json!({"type": "object", "properties": properties});
        let with_spec = |spec: Value| crd::with_schema(group, holding(json!({"spec": holding(spec)})));
        let text = json!({"type": "string"});
        let list_of = |properties: Value| json!({"type": "array", "items": holding(properties)});
        let (wide, narrow) = (json!({"name": text, "label": text}), json!({"name": text}));
        let old = with_spec(json!({"stops": list_of(wide.clone()), "a/b~c": holding(wide)}));
        let new = with_spec(json!({"stops": list_of(narrow.clone()), "a/b~c": holding(narrow)}));
        let stop = json!({"name": "north", "label": "kept"});
        let object = json!({
            "apiVersion": format!("{group}/{}", crd::storage_version(&old)), "kind": old["spec"]["names"]["kind"],
            "metadata": {"namespace": "default", "name": "first"}, "spec": {"stops": [stop], "a/b~c": stop},
        });
        Self { old, new, object }
    }

    /// Plans the upgrade, and builds `in_git` with the plan's component.
    fn kustomize(&self, plane: &ControlPlane, in_git: &Value) -> Output {
        let folder = TempDir::new().unwrap();
        let write = |file: &str, content: &[u8]| fs::write(folder.path().join(file), content).unwrap();
        let base = json!({"resources": ["crd.json"], "components": ["keep"]});
        let files = [("old.json", &self.old), ("new.json", &self.new), ("object.json", &self.object)];
        for (file, content) in files.into_iter().chain([("crd.json", in_git), ("kustomization.yaml", &base)]) {
            write(file, content.to_string().as_bytes());
        }
        crdplan(folder.path(), "plan --from old.json --to new.json --objects object.json --out plan.yaml");
        fs::create_dir(folder.path().join("keep")).unwrap();
        write("keep/kustomization.yaml", &crdplan(folder.path(), "report plan.yaml --format kustomize"));
        plane.kubectl().arg("kustomize").arg(folder.path()).output().unwrap()
    }
}

fn crdplan(folder: &Path, arguments: &str) -> Vec<u8> {
    succeeded(crdplan_offline().current_dir(folder).args(arguments.split(' ')).output().unwrap())
}

fn succeeded(output: Output) -> Vec<u8> {
    assert!(output.status.success(), "{output:?}");
    output.stdout
}

fn built(output: Output) -> Value {
    serde_yaml::from_slice(&succeeded(output)).unwrap()
}

fn keeps_values(plane: &ControlPlane) {
    let upgrade = Upgrade::in_group("kustomize.example.com");
    let installed = plane.install(&upgrade.old);
    plane.create(&installed, &upgrade.object);
    let is_whole = || plane.objects(&installed)[0]["spec"] == upgrade.object["spec"];

    // A value that is pruned on reading stays in etcd until the next write, so the patched CRD shows it again.
    plane.install(&upgrade.new);
    wait_for("the release's own CRD to hide the values", || !is_whole());
    plane.install(&built(upgrade.kustomize(plane, &upgrade.new)));
    wait_for("the patched CRD to show every value", is_whole);
}

fn refuses_moved_versions(plane: &ControlPlane) {
    let upgrade = Upgrade::in_group("moved.example.com");
    let mut later = upgrade.new.clone();
    let versions = later["spec"]["versions"].as_array_mut().unwrap();
    versions.insert(0, versions[0].clone());
    versions[0]["name"] = "v9".into();
    let output = upgrade.kustomize(plane, &later);
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && complaint.contains("/spec/versions/0/name"), "{output:?}");
}

fn changes_nothing(plane: &ControlPlane) {
    let mut upgrade = Upgrade::in_group("same.example.com");
    upgrade.new = upgrade.old.clone();
    assert_eq!(built(upgrade.kustomize(plane, &upgrade.new)), upgrade.new);
}

/// A storage version migration, done with the report's "by hand" lines alone.
fn printed_commands(plane: &ControlPlane) {
    let (group, desk, spec) = ("by-hand.report.test", Desk::new(plane, "by-hand"), fields(&["seats"]));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &spec)]), 2, &["seats"]);
    desk.plan(&[buses::crd(group, &[("v1beta1", &spec), ("v1*", &spec)])], json!([])).exits(0);
    fs::rename(desk.path("plan.yaml"), desk.path("my plan.yaml")).unwrap();
    let report = desk.run("report 'my plan.yaml' --verbose").exits(0).out;
    let commands: Vec<_> = report.lines().filter_map(|line| line.trim_start().strip_prefix("by hand")).collect();
    assert!(commands.iter().any(|command| command.contains("crdplan report 'my plan.yaml'")), "{report}");

    for command in commands {
        paste(plane, &desk, command).exits(0);
    }
    assert_eq!(buses::stored_versions(plane, &old), json!(["v1"]));
    buses::assert_intact(plane, &old, 2, &["seats"]);
}

/// Runs a command in a shell that finds crdplan and kubectl.
fn paste(plane: &ControlPlane, desk: &Desk, command: &str) -> Ran {
    let kubectl = plane.kubectl();
    let programs = [Path::new(env!("CARGO_BIN_EXE_crdplan")), Path::new(kubectl.get_program())];
    let inherited = std::env::var_os("PATH").unwrap();
    let folders =
        programs.iter().filter_map(|it| Some(it.parent()?.to_owned())).chain(std::env::split_paths(&inherited));
    let mut shell = desk.program("bash");
    shell.env("PATH", std::env::join_paths(folders).unwrap()).env("HOME", desk.path(""));
    Ran::of(shell.args(["-eo", "pipefail", "-c", command]))
}

/// The kubeconfig has no current context, so a command that leaves out the plan's reaches no cluster.
fn commands_of_the_page(plane: &ControlPlane) {
    let (group, mut desk) = ("page.report.test", Desk::new(plane, "page-commands"));
    let old = buses::fleet(plane, &buses::crd(group, &[("v1*", &fields(&["seats", "doors"]))]), 2, &["doors"]);
    let mut kubeconfig: Value = serde_json::from_slice(&fs::read(&desk.kubeconfig).unwrap()).unwrap();
    kubeconfig["current-context"] = "".into();
    desk.write("kubeconfig", &[kubeconfig]);
    desk.kubeconfig = desk.path("kubeconfig");
    desk.write("new.json", &[buses::crd(group, &[("v1*", &fields(&["seats"]))])]);
    let report = |format: &str| {
        desk.run(&format!("plan --to new.json --out 'my plan.yaml' --context local -v -o {format}")).exits(0).out
    };
    let (page, others) = (report("html").replace("&#39;", "'"), [report("text"), report("markdown")]);
    let command = |name: &str, ending: &str| {
        let starts = page.match_indices(&format!(">crdplan {name} ")).map(|(start, _)| start + 1).collect::<Vec<_>>();
        let mut commands = starts.into_iter().map(|start| page[start..].split('<').next().unwrap());
        let command = commands.find(|command| command.ends_with(ending)).expect(name);
        assert!(others.iter().all(|report| report.contains(command)), "{command}");
        command
    };
    // util-linux's script gives the command a terminal, on which every question is answered with yes. It can keep
    // back what it has read if its input ends at once, so that stays open.
    let on_a_terminal = |command: &str| {
        let script = format!(
            "timeout 600 script -qec {} /dev/null < <(while sleep 0.5; do echo y; done)",
            shlex::try_quote(command).unwrap()
        );
        paste(plane, &desk, &script).exits(0).out
    };
    let screen = on_a_terminal(command("apply", ""));
    assert!(!screen.contains("PLAN") && screen.contains(command("rollback", "")), "{screen}");
    assert_ne!(plane.crd(crd::name(&old))["spec"], old["spec"]);
    buses::assert_intact(plane, &old, 2, &["doors"]);
    assert!(paste(plane, &desk, command("report", "kustomize")).exits(0).out.contains("kind: Component"));
    on_a_terminal(command("rollback", ""));
    assert_eq!(plane.crd(crd::name(&old))["spec"], old["spec"]);
}
