//! What the tests of whole runs share: a working folder, a small CRD to upgrade, and servers to put in the way.

pub mod buses;
pub mod http;
pub mod operators;

use std::fs;
use std::io::{BufRead, BufReader, Lines};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::ControlPlane;

pub fn testdata(case: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(case)
}

/// A finished command.
pub struct Ran {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Ran {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.err, self.out);
        self
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.err.contains(words), "no {words:?} in:\n{}", self.err);
        self
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The findings of one check, in a JSON report.
    pub fn findings(&self, check: &str) -> Vec<Value> {
        self.json()["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["check"] == check)
            .cloned()
            .collect()
    }

    /// One field of each step, in a JSON report or status.
    pub fn steps(&self, field: &str) -> Vec<String> {
        self.json()["steps"].as_array().unwrap().iter().map(|step| step[field].as_str().unwrap().to_owned()).collect()
    }
}

/// One user's working folder. Its runs keep their journal and Lease in a namespace of their own.
pub struct Desk {
    folder: TempDir,
    pub kubeconfig: PathBuf,
    pub namespace: String,
}

impl Desk {
    pub fn new(plane: &ControlPlane, namespace: &str) -> Self {
        plane.post(
            "/api/v1/namespaces",
            &json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        );
        Self { folder: TempDir::new().unwrap(), kubeconfig: plane.kubeconfig(), namespace: namespace.to_owned() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, documents: &[Value]) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), documents.iter().map(|document| format!("{document}\n")).collect::<String>())
            .unwrap();
    }

    /// Any program, with this desk's folder and cluster.
    pub fn program(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).stdin(Stdio::null()).env_remove("KUBERNETES_SERVICE_HOST");
        command.env("KUBECONFIG", &self.kubeconfig).env("CRDPLAN_JOURNAL_NAMESPACE", &self.namespace);
        command
    }

    /// `apply` and `rollback` get `--verbose`, so that a test can follow their steps.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.command_as_typed(arguments);
        if command.get_args().any(|argument| argument == "apply" || argument == "rollback") {
            command.arg("--verbose");
        }
        command
    }

    pub fn command_as_typed(&self, arguments: &str) -> Command {
        let mut command = self.program(env!("CARGO_BIN_EXE_crdplan"));
        command.args(shlex::split(arguments).unwrap());
        command
    }

    pub fn run(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    /// Plans from the cluster into `plan.yaml`.
    pub fn plan(&self, target: &[Value], rules: Value) -> Ran {
        self.write("new.json", target);
        self.write("rules.json", &[json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules})]);
        self.run("plan --to new.json --rules rules.json --out plan.yaml --format json")
    }

    /// Runs without questions, and with an operator upgrade that does nothing.
    pub fn apply(&self, more: &str) -> Ran {
        self.run(&format!("apply {UNATTENDED} {more}"))
    }

    pub fn rollback(&self) -> Ran {
        self.run(&format!("rollback {UNATTENDED}"))
    }

    pub fn start_apply(&self, more: &str) -> Running {
        self.start(&format!("apply {UNATTENDED} {more}"))
    }

    pub fn start(&self, arguments: &str) -> Running {
        let mut child = self.command(arguments).stderr(Stdio::piped()).spawn().unwrap();
        Running { lines: BufReader::new(child.stderr.take().unwrap()).lines(), child, log: String::new() }
    }

    #[track_caller]
    pub fn assert_nothing_left_to_plan(&self) {
        let steps = self.run("plan --to new.json --rules rules.json --format json").exits(0).steps("id");
        assert!(steps.is_empty(), "planning again gives {steps:?}");
    }

    pub fn backup_folder(&self) -> Option<PathBuf> {
        let mut entries = fs::read_dir(self.folder.path()).unwrap().map(|entry| entry.unwrap());
        entries
            .find(|entry| entry.file_name().to_string_lossy().starts_with("crdplan-backup-"))
            .map(|entry| entry.path())
    }
}

const UNATTENDED: &str = "plan.yaml --yes --operator-command true --settle 500ms";

/// A run in the background. It is killed on drop.
pub struct Running {
    pub child: Child,
    lines: Lines<BufReader<ChildStderr>>,
    log: String,
}

impl Running {
    /// Returns once the run has logged these words.
    #[track_caller]
    pub fn until(&mut self, words: &str) {
        for line in self.lines.by_ref().map(Result::unwrap) {
            self.log += &format!("{line}\n");
            if line.contains(words) {
                return;
            }
        }
        panic!("the run ended before {words:?}:\n{}", self.log);
    }

    pub fn finish(&mut self) -> Ran {
        self.log.extend(self.lines.by_ref().map(|line| line.unwrap() + "\n"));
        Ran { code: self.child.wait().unwrap().code(), out: String::new(), err: self.log.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

/// Its group is `down.test`.
pub fn add_aggregated_api_that_is_down(plane: &ControlPlane) {
    let spec = json!({
        "group": "down.test", "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "absent"},
    });
    let api = json!({"metadata": {"name": "v1.down.test"}, "spec": spec});
    plane.post("/apis/apiregistration.k8s.io/v1/apiservices", &api).ok();
    crate::harness::wait_for("the aggregated API", || plane.get("/apis/down.test/v1").status == 503);
}
