//! Runs with several CRDs, whose steps run side by side, and with so many that the journal is compressed.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::harness::{ControlPlane, Release, Test, crd};
use crate::support::buses::{self, assert_intact, fields, stored_versions};
use crate::support::{Desk, Ran};

const BUSES: usize = 3;

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("steps_run_side_by_side_and_stop_where_asked", side_by_side),
        Test::shared("a_run_and_its_dry_runs_print_a_line_for_each_phase", line_for_each_phase),
        Test::shared("a_failed_step_ends_the_run_after_its_phase", failed_step),
        Test::shared("on_a_terminal_there_is_one_question_for_each_phase", on_a_terminal),
        Test::private("a_long_journal_is_compressed", Release::Current, |plane| long_journal(plane)),
    ]
}

/// Three CRDs that each get a new storage version. Returns them as installed.
fn planned(plane: &ControlPlane, name: &str) -> (Desk, Vec<Value>) {
    let spec = fields(&["seats"]);
    let groups = ["a", "b", "c"].map(|letter| format!("{name}-{letter}.many.test"));
    let old =
        groups.iter().map(|group| buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &spec)]), BUSES, &["seats"]));
    let (old, desk) = (old.collect(), Desk::new(plane, name));
    desk.plan(&groups.map(|group| buses::crd(&group, &[("v1beta1", &spec), ("v1*", &spec)])), json!([])).exits(0);
    (desk, old)
}

fn steps_done(desk: &Desk) -> Vec<String> {
    let status = desk.run("status plan.yaml -o json").exits(0);
    let steps = status.steps("id").into_iter().zip(status.steps("state"));
    steps.filter(|(_, state)| state == "done").map(|(id, _)| id).collect()
}

fn side_by_side(plane: &ControlPlane) {
    let (desk, old) = planned(plane, "parallel");
    let ids = desk.run("status plan.yaml -o json").exits(0).steps("id");
    desk.apply("--step").exits(0);
    assert_eq!(steps_done(&desk), ids[..1]);

    let [first, second] = [0, 1].map(|position| format!("rewrite/{}", crd::name(&old[position])));
    let log = desk.apply(&format!("--until {second}")).exits(0).err;
    assert_eq!(steps_done(&desk), ids[..=ids.iter().position(|id| *id == second).unwrap()]);
    let position_of = |words: String| log.find(&words).unwrap_or_else(|| panic!("no {words} in {log}"));
    assert!(position_of(format!("] {second}")) < position_of(format!("{first}: done")), "{log}");

    let log = desk.apply("--parallel-crds 1").exits(0).err;
    let kinds_of_line: String =
        log.lines().filter_map(|line| line.chars().next().filter(|_| line.contains(" verify/"))).collect();
    assert_eq!(kinds_of_line, "[ [ [ ", "each step ends before the next begins: {log}");
    for definition in &old {
        assert_eq!(stored_versions(plane, definition), json!(["v1"]));
        assert_intact(plane, definition, BUSES, &["seats"]);
    }
}

fn line_for_each_phase(plane: &ControlPlane) {
    let (desk, old) = planned(plane, "lines");
    let run = |arguments: &str| Ran::of(&mut desk.command_as_typed(&format!("{arguments} --settle 300ms"))).exits(0);
    let phases = |ran: &Ran| -> Vec<String> {
        assert!(!ran.err.contains("done in") && !ran.err.contains("waiting up to"), "{}", ran.err);
        let lines = ran.err.lines().filter_map(|line| line.strip_prefix('[')?.split_once("] "));
        lines.map(|(_, rest)| rest.split(':').next().unwrap().to_owned()).collect()
    };
    let mut actions = desk.run("status plan.yaml -o json").exits(0).steps("id");
    actions.retain(|id| id.ends_with(crd::name(&old[0])));
    let planned: Vec<_> = actions.iter().map(|id| format!("{}, 3 CRDs", id.split('/').next().unwrap())).collect();
    assert_eq!(phases(&run("apply plan.yaml --dry-run")), planned);
    let applied = run("apply plan.yaml --yes").says("To undo it: crdplan rollback plan.yaml").says("crdplan-backup-");
    assert_eq!(phases(&applied), planned);

    let tried = run("rollback plan.yaml --dry-run").says("The rollback takes these steps").says("Nothing was changed");
    assert_eq!(phases(&tried), phases(&run("rollback plan.yaml --yes")));
    run("rollback plan.yaml --dry-run").says("nothing to roll back");
}

fn failed_step(plane: &ControlPlane) {
    let (desk, old) = planned(plane, "failing");
    let rules = json!([{"apiGroups": [old[1]["spec"]["group"]], "apiVersions": ["*"], "operations": ["UPDATE"], "resources": ["buses"]}]);
    let webhook = json!({
        "name": "down.many.test", "clientConfig": {"url": "https://127.0.0.1:1"}, "rules": rules, "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
    });
    let webhooks = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    plane.post(webhooks, &json!({"metadata": {"name": "failing-many"}, "webhooks": [webhook]})).ok();

    desk.apply("").exits(1).says(&format!("step rewrite/{} did not finish", crd::name(&old[1])));
    plane.delete(&format!("{webhooks}/failing-many")).ok();
    assert!(steps_done(&desk).contains(&format!("rewrite/{}", crd::name(&old[2]))));
    for definition in &old {
        assert_eq!(stored_versions(plane, definition), json!(["v1beta1", "v1"]));
    }
}

fn on_a_terminal(plane: &ControlPlane) {
    let (desk, _) = planned(plane, "questions");
    let step_count = desk.run("status plan.yaml -o json").exits(0).steps("id").len();
    let program = shlex::try_quote(env!("CARGO_BIN_EXE_crdplan")).unwrap();
    let command = format!("stty cols 120; TERM=xterm {program} apply plan.yaml --settle 300ms");
    let mut script = desk.program("script");
    script.args(["--quiet", "--return", "--flush", "--command", &command, "screen"]);
    let mut child = script.stdin(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let mut keyboard = child.stdin.take().unwrap();
    write!(keyboard, "{}", "y\n".repeat(step_count / 3)).unwrap();
    let has_succeeded = child.wait().unwrap().success();

    let screen = fs::read_to_string(desk.path("screen")).unwrap();
    assert!(has_succeeded, "{screen}");
    assert_eq!(screen.matches("[y/N]").count(), step_count / 3, "{screen}");
    for words in ["Run these 3 steps?", &format!("of {step_count} steps done, about ")] {
        assert!(screen.contains(words), "no {words} in {screen}");
    }
}

fn long_journal(plane: &ControlPlane) {
    const CRDS: usize = 105;
    let release = |names: &[&str]| -> Vec<_> {
        (0..CRDS).map(|number| buses::crd(&format!("g{number:03}.test"), &[("v1*", &fields(names))])).collect()
    };
    plane.install_all(&release(&["seats"]));
    let desk = Desk::new(plane, "long");
    desk.plan(&release(&["seats", "doors"]), json!([])).exits(0);
    let collection = "/api/v1/namespaces/long/configmaps";
    let config_maps = || plane.get(collection).ok()["items"].as_array().unwrap().clone();

    let folder = vec!["d".repeat(200); 3].join("/");
    desk.apply(&format!("--until install/buses.g004.test --backup-dir {folder}")).exits(0);
    assert!(config_maps()[0]["binaryData"]["journal.json.gz"].is_string());
    assert_eq!(steps_done(&desk).len(), CRDS + 5);

    desk.rollback().exits(0);
    assert_eq!(steps_done(&desk).len(), 0);
    assert_eq!(desk.run("status -o json").exits(0).json()["runs"][0]["state"], "rolled-back");
    desk.run("forget --finished").exits(0);
    assert_eq!(config_maps(), Vec::<Value>::new());
}
