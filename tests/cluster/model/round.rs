//! One upgrade, and perhaps its rollback, run as an SRE would while clients write and faults occur.

use std::fs::{self, File};
use std::process::Child;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use serde_json::{Value, json};

use super::clients::Clients;
use super::ledger::{End, Mismatch};
use super::scenario::{HiddenValues, SECRET, Scenario, Side, Versions, lossy_webhook};
use super::{leaks, replay};
use crate::harness::{CRDS, ControlPlane, crd, wait_for};
use crate::support::http::Server;
use crate::support::{Desk, buses};

/// Asks the test to change the operator, and waits until the test has removed the file again.
const OPERATOR_COMMAND: &str = "touch operator-change; while [ -e operator-change ]; do sleep 0.05; done";
const PAUSE_BETWEEN_WRITES: Duration = Duration::from_millis(60);
/// How often an SRE runs a failed command again. The clients are silent for the last attempt.
const ATTEMPTS: usize = 3;
const RUN_LIMIT: Duration = Duration::from_secs(600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Command {
    Apply,
    Rollback,
}

impl Command {
    fn name(self) -> &'static str {
        match self {
            Self::Apply => "apply",
            Self::Rollback => "rollback",
        }
    }

    fn destination(self) -> Side {
        match self {
            Self::Apply => Side::New,
            Self::Rollback => Side::Old,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ending {
    /// Exit 0, and etcd agreed with the ledger.
    Finished,
    /// The SRE gave up halfway, to roll back.
    Abandoned,
    /// Exit 1 at each attempt, with this error. Each value was there still, or the run named its object.
    SafeStop(String),
}

#[derive(Clone, Copy, Debug)]
enum Fault {
    Kill,
    KillAndRollBack,
    InstallerWrites(Side),
}

/// A fault that occurs when the command has begun this many steps, and the clients have made this many more writes.
#[derive(Debug)]
struct ScheduledFault {
    fault: Fault,
    steps_begun: usize,
    writes: u8,
}

enum Exit {
    Code(i32),
    Killed,
    Abandoned,
}

struct Round<'a> {
    plane: &'a ControlPlane,
    scenario: &'a Scenario,
    webhook: Server,
    /// The SRE's machine. Only the first has the plan's file and the backup folder.
    desk: Desk,
    id: String,
    clients: Clients<'a>,
    random: Rng,
    faults: Vec<ScheduledFault>,
    /// What the current command has printed, over all its attempts.
    log: String,
    last_serial_before_verify: u32,
    /// Whether the current command has asked for the other operator, and the SRE has changed it.
    has_changed_operator: bool,
}

/// Returns how each command ended. Panics, with the history of the round, if a value is lost.
pub fn play(plane: &ControlPlane, seed: u64) -> Vec<(Command, Ending)> {
    let mut random = Rng::with_seed(seed);
    let scenario = Scenario::draw(seed, &mut random);
    let webhook = lossy_webhook();
    let mut clients = Clients::new(plane, &scenario, random.fork());
    if scenario.hidden_values != HiddenValues::None {
        plane.install(&scenario.crd_with_hidden_fields());
        (0..2).for_each(|_| clients.create_with_hidden_values());
    }
    let installed = plane.install(&scenario.crd(Side::Old, &webhook));
    while clients.ledger.in_use().len() < 6 {
        clients.create();
    }
    let desk = Desk::new(plane, &format!("model-{seed}"));
    let step_count = desk.plan(&[scenario.crd(Side::New, &webhook)], scenario.rules()).exits(0).steps("id").len();
    let id = desk.run("status plan.yaml --format json").exits(0).json()["plan"].as_str().unwrap().to_owned();
    clients.has_plan_begun = true;

    let mut round = Round {
        plane,
        scenario: &scenario,
        webhook,
        desk,
        id,
        clients,
        random,
        faults: Vec::new(),
        log: String::new(),
        last_serial_before_verify: 0,
        has_changed_operator: false,
    };
    let mut endings = vec![(Command::Apply, round.run_to_the_end(Command::Apply, step_count))];
    if endings[0].1 != Ending::Finished || round.random.bool() {
        endings.push((Command::Rollback, round.run_to_the_end(Command::Rollback, step_count)));
    }
    // The guard refuses the deletion of its CRD.
    for kind in ["validatingadmissionpolicybindings", "validatingadmissionpolicies"] {
        let collection = format!("/apis/admissionregistration.k8s.io/v1/{kind}");
        for guard in plane.get(&collection).body["items"].as_array().into_iter().flatten() {
            if crd::name(guard).contains(&format!(".{}", scenario.group)) {
                plane.delete(&format!("{collection}/{}", crd::name(guard)));
            }
        }
    }
    wait_for("the CRD's deletion", || plane.delete(&format!("{CRDS}/{}", crd::name(&installed))).is_ok());
    endings
}

impl Round<'_> {
    fn run_to_the_end(&mut self, command: Command, step_count: usize) -> Ending {
        self.schedule_faults(command, step_count);
        self.log.clear();
        self.has_changed_operator = false;
        let mut failures = 0;
        loop {
            let output_begins = self.log.len();
            let exit = self.run_once(command, failures + 1 < ATTEMPTS);
            self.assert_nothing_leaked();
            if self.log.contains("] ") && self.random.u8(..4) == 0 {
                self.clients.note("the SRE goes to another machine".to_owned());
                self.desk = Desk::new(self.plane, &self.desk.namespace);
            }
            match exit {
                Exit::Code(0) => {
                    if self.log.contains("] upgrade-operator") && !self.has_changed_operator {
                        self.fail("the run passed the gate, and the operator was not changed", &[]);
                    }
                    self.assert_ledger_holds(command);
                    self.clients.ledger.note_last_pass(self.last_serial_before_verify);
                    // A plan with no gate leaves the operator to be changed afterwards.
                    self.clients.side = command.destination();
                    return Ending::Finished;
                }
                Exit::Code(4) if self.has_changed_operator => self.fail("the run waits for a changed operator", &[]),
                // As a pipeline does that retries whatever fails.
                Exit::Code(4) if self.random.u8(..3) == 0 => {}
                Exit::Code(4) => self.change_operator(command),
                Exit::Code(1) if failures + 1 < ATTEMPTS => failures += 1,
                Exit::Code(1) => return self.safe_stop(output_begins),
                Exit::Code(code) => self.fail(&format!("{} exited with {code}", command.name()), &[]),
                Exit::Killed => {}
                Exit::Abandoned => return Ending::Abandoned,
            }
        }
    }

    fn schedule_faults(&mut self, command: Command, step_count: usize) {
        self.faults.clear();
        for _ in 0..self.random.u8(..3) {
            let fault = match self.random.u8(..8) {
                0 if command == Command::Apply => Fault::KillAndRollBack,
                1 => Fault::InstallerWrites(Side::Old),
                2 => Fault::InstallerWrites(Side::New),
                _ => Fault::Kill,
            };
            // After the backup, which a rollback needs, and before the last step.
            let steps_begun = self.random.usize(2..step_count.max(3));
            self.faults.push(ScheduledFault { fault, steps_begun, writes: self.random.u8(..4) });
        }
    }

    fn run_once(&mut self, command: Command, are_clients_active: bool) -> Exit {
        let mut child = self.start(command);
        let started = Instant::now();
        let earlier_steps = steps_begun(&self.log);
        let earlier_log = self.log.clone();
        let exit = loop {
            let status = child.try_wait().unwrap();
            let known = self.log.len();
            self.log = earlier_log.clone() + &fs::read_to_string(self.desk.path("log")).unwrap();
            if self.log.len() > known {
                self.clients.note(format!("crdplan: {}", self.log[known..].trim_end()));
            }
            if !self.log.contains("] verify/") {
                self.last_serial_before_verify = self.clients.last_serial;
            }
            if let Some(status) = status {
                break Exit::Code(status.code().expect("crdplan was not killed"));
            }
            if started.elapsed() > RUN_LIMIT {
                child.kill().unwrap();
                self.fail("the run does not end", &[]);
            }
            if self.desk.path("operator-change").exists() {
                self.change_operator(command);
                fs::remove_file(self.desk.path("operator-change")).unwrap();
            }
            let has_begun_a_step = steps_begun(&self.log) > earlier_steps;
            if has_begun_a_step && let Some(exit) = self.inject_fault() {
                child.kill().unwrap();
                break exit;
            }
            let is_quiet = self.scenario.is_quiet_after_the_gate && self.clients.side == command.destination();
            if are_clients_active && !is_quiet {
                self.clients.act();
            }
            sleep(PAUSE_BETWEEN_WRITES);
        };
        child.wait().unwrap();
        // This spares the wait for a killed run's Lease, which has a test of its own.
        self.plane.delete(&format!("/apis/coordination.k8s.io/v1/namespaces/{}/leases/crdplan", self.desk.namespace));
        exit
    }

    fn start(&mut self, command: Command) -> Child {
        let plan = if self.desk.path("plan.yaml").exists() { "plan.yaml" } else { &self.id };
        let mut process = self.desk.command(&format!("{} {plan} --yes --settle 300ms", command.name()));
        if self.scenario.versions == Versions::Converted {
            process.args(["--allow-conversion-loss", "spec.conductor"]);
        }
        if self.scenario.has_operator_command {
            process.arg("--operator-command").arg(format!(": --password {SECRET}; {OPERATOR_COMMAND}"));
        } else if self.has_changed_operator {
            process.arg("--operator-upgraded");
        }
        let log = File::create(self.desk.path("log")).unwrap();
        process.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
    }

    /// Returns how the run ends, if the fault that is due ends it.
    fn inject_fault(&mut self) -> Option<Exit> {
        let begun = steps_begun(&self.log);
        let due = self.faults.iter().position(|scheduled| scheduled.steps_begun <= begun)?;
        if self.faults[due].writes > 0 {
            self.faults[due].writes -= 1;
            return None;
        }
        let fault = self.faults.remove(due).fault;
        // A CRD that is written during the last step is as good as written after the run.
        if matches!(fault, Fault::InstallerWrites(_)) && self.log.contains("] verify/") {
            return None;
        }
        self.clients.note(format!("fault: {fault:?}"));
        match fault {
            Fault::Kill => Some(Exit::Killed),
            Fault::KillAndRollBack => Some(Exit::Abandoned),
            Fault::InstallerWrites(side) => {
                let wanted = self.scenario.crd(side, &self.webhook);
                let path = format!("{CRDS}/{}?fieldManager=installer", crd::name(&wanted));
                // The server refuses a CRD that lacks a stored version, as it would a real installer's.
                let mut spec = wanted["spec"].clone();
                if spec["conversion"].is_null() {
                    spec["conversion"] = json!({"strategy": "None", "webhook": null});
                }
                let response = self.plane.patch(&path, &json!({"spec": spec}));
                self.clients.note(format!("the installer's write was answered with {}", response.status));
                None
            }
        }
    }

    /// The outgoing operator goes on for a while, then the incoming one starts and reconciles everything.
    fn change_operator(&mut self, command: Command) {
        // Without a gate, the operator is changed after the last pass over the objects.
        self.clients.is_at_the_gate = self.log.contains("] upgrade-operator") && !self.log.contains("] verify/");
        for _ in 0..self.random.u8(..16) {
            self.clients.act();
        }
        self.clients.create();
        self.assert_nothing_leaked();
        self.has_changed_operator = true;
        self.clients.side = command.destination();
        self.clients.note(format!("the operator is now the {:?} one", self.clients.side));
        self.clients.reconcile_all();
        for _ in 0..self.random.u8(..16) {
            self.clients.act();
        }
        self.clients.create();
        self.clients.is_at_the_gate = false;
    }

    fn stored(&self) -> Vec<Value> {
        self.plane.stored(&self.scenario.crd(Side::Old, &self.webhook))
    }

    fn saved_values(&self) -> String {
        self.desk.run(&format!("saved {}", self.id)).out
    }

    fn assert_nothing_leaked(&self) {
        let crd = self.plane.crd(&format!("buses.{}", self.scenario.group));
        if let Some(place) = leaks::find(self.plane, &self.desk, self.stored().into_iter().chain([crd])) {
            self.fail(&format!("a value or a credential is in {place}"), &[]);
        }
    }

    fn assert_ledger_holds(&self, command: Command) {
        let end = command.destination();
        let definition = self.scenario.crd(end, &self.webhook);
        let (stored, saved) = (self.stored(), self.saved_values());
        let served = self.plane.objects_at(&definition, self.scenario.version(end));
        let ledger = &self.clients.ledger;
        for (source, objects) in [("etcd", &stored), ("the API", &served)] {
            let last_serial_before_verify = self.last_serial_before_verify;
            let mut mismatches = ledger.compare(objects, End { side: end, saved: &saved, last_serial_before_verify });
            mismatches.extend(ledger.lost_hidden_values(&stored, &saved));
            if !mismatches.is_empty() {
                self.fail(
                    &format!("{} exited with 0, and {source} differs from the ledger", command.name()),
                    &mismatches,
                );
            }
        }
        let listed = buses::stored_versions(self.plane, &definition);
        for object in &stored {
            let version = object["apiVersion"].as_str().unwrap().rsplit('/').next().unwrap();
            if !listed.as_array().unwrap().contains(&version.into()) {
                self.fail(
                    &format!("{} is stored as {version}, and storedVersions is {listed}", crd::name(object)),
                    &[],
                );
            }
        }
    }

    fn safe_stop(&self, output_begins: usize) -> Ending {
        let output = &self.log[output_begins..];
        let mut unnamed = self.clients.ledger.compare_with_either_side(&self.stored());
        unnamed.retain(|mismatch| !output.contains(&mismatch.object));
        unnamed.extend(self.clients.ledger.lost_hidden_values(&self.stored(), &self.saved_values()));
        if !unnamed.is_empty() {
            self.fail("the run stopped without naming the objects that lack a value", &unnamed);
        }
        // A stop may not happen again with the same seed, so this is the only account of it.
        let named = self.clients.ledger.0.keys().filter(|name| output.rsplit("error:").next().unwrap().contains(*name));
        let named: Vec<_> =
            named.map(|name| Mismatch { object: name.clone(), description: "is named".into() }).collect();
        println!("{}", self.account("the run stopped, and lost no other value", &named));
        let error = output.lines().find(|line| line.starts_with("error:")).unwrap_or_default();
        Ending::SafeStop(error.replace(&self.scenario.group, "GROUP").replace(char::is_numeric, ""))
    }

    fn fail(&self, problem: &str, mismatches: &[Mismatch]) -> ! {
        let replay =
            mismatches.first().and_then(|mismatch| replay::write(self.scenario, &self.clients, &mismatch.object));
        let hint = replay.map(|file| format!("The object's revisions at the gate are in {}", file.display()));
        panic!("{}{}", self.account(problem, mismatches), hint.unwrap_or_default());
    }

    fn account(&self, problem: &str, mismatches: &[Mismatch]) -> String {
        let mut report = format!("{problem}\n{:?}\n", self.scenario);
        for mismatch in mismatches {
            report += &format!("{} {}\n", mismatch.object, mismatch.description);
        }
        report += "History, without the writes to other objects:\n";
        for event in &self.clients.history {
            let is_about_another_object = event.contains(" side: ")
                && mismatches.first().is_none_or(|mismatch| !event.contains(&mismatch.object));
            if !is_about_another_object {
                report += &format!("  {event}\n");
            }
        }
        report
    }
}

/// Each step is logged as `[3/7] id: ...` when it begins.
fn steps_begun(log: &str) -> usize {
    log.lines().filter(|line| line.starts_with('[')).count()
}
