//! The programs that a run starts: they end with it, and can use its terminal.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::harness::{ControlPlane, Test, wait_for};
use crate::support::buses::{self, fields};
use crate::support::{Desk, Ran};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("end_when_crdplan_is_killed", |plane| ends_with_crdplan(plane, "alone", "")),
        Test::shared("end_when_its_process_group_is_killed", |plane| ends_with_crdplan(plane, "group", "-")),
        Test::shared("leave_nothing_running_and_can_ask_on_the_terminal", terminal),
    ]
}

/// Starts a child, and a grandchild in a session of its own whose parent has ended. Each writes its id to `pids`.
const SPAWN: &str = "sleep 300 & echo $! >> pids; (setsid sleep 300 & echo $! >> pids)";

fn planned(plane: &ControlPlane, name: &str) -> Desk {
    let (group, desk) = (format!("{name}.programs.test"), Desk::new(plane, &format!("programs-{name}")));
    buses::fleet(plane, &buses::crd(&group, &[("v1alpha1*", &fields(&["seats"]))]), 1, &["seats"]);
    desk.plan(&[buses::crd(&group, &[("v1*", &fields(&["seats"]))])], json!([])).exits(0);
    desk
}

fn running(desk: &Desk) -> usize {
    let pids = fs::read_to_string(desk.path("pids")).unwrap_or_default();
    let is_alive =
        |pid: &&str| Command::new("sh").args(["-c", &format!("kill -0 {pid}")]).output().unwrap().status.success();
    pids.lines().filter(is_alive).count()
}

fn start(desk: &Desk, operator_command: &str) -> Child {
    let mut apply = desk.command_as_typed("apply plan.yaml --yes --settle 200ms --operator-command");
    apply.arg(operator_command).stderr(Stdio::null()).process_group(0).spawn().unwrap()
}

/// `sign` is `-` to kill the whole process group.
fn ends_with_crdplan(plane: &ControlPlane, name: &str, sign: &str) {
    let desk = planned(plane, name);
    let mut apply = start(&desk, &format!("{SPAWN}; echo $$ >> pids; sleep 300; touch late"));
    wait_for("the operator command", || running(&desk) == 3);
    Ran::of(Command::new("sh").args(["-c", &format!("kill -9 {sign}{}", apply.id())])).exits(0);
    apply.wait().unwrap();
    wait_for("its processes to end", || running(&desk) == 0);
    assert!(!desk.path("late").exists());
}

/// util-linux's `script` gives crdplan a terminal.
fn terminal(plane: &ControlPlane) {
    let desk = planned(plane, "terminal");
    fs::write(desk.path("operator.sh"), format!("{SPAWN}; read answer < /dev/tty; echo $answer > answer")).unwrap();
    let program = shlex::try_quote(env!("CARGO_BIN_EXE_crdplan")).unwrap();
    let apply = format!("{program} apply plan.yaml --yes --settle 200ms --operator-command 'sh operator.sh'");
    // `script` can keep back what it has read if its input ends at once, so the keyboard stays open.
    let (typed, mut keyboard) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut keyboard, b"go on\n").unwrap();
    Ran::of(desk.program("script").args(["-qec", &apply]).arg("/dev/null").stdin(typed)).exits(0);
    assert_eq!(fs::read_to_string(desk.path("answer")).unwrap(), "go on\n");
    wait_for("what it left to end", || running(&desk) == 0);
}
