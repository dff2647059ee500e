//! Files as people save them, and bad input, through the binary.

mod backups;
mod git;
mod partial;
mod stored;

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::Path;
use std::process::{Command, Output, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

const HEAD: &str = "apiVersion: example.com/v1\nkind: Bus\nmetadata: {name: a, namespace: default}\n";
const JSON_HEAD: &str = r#"{"apiVersion": "example.com/v1", "kind": "Bus", "metadata": {"name": "a"}, "spec": "#;

const OLD: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: buses.example.com
spec:
  group: example.com
  scope: Namespaced
  names: {plural: buses, kind: Bus}
  versions:
  - name: v1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        type: object
        properties:
          spec:
            type: object
            properties:
              route: {type: string}
              conductor: {type: boolean}
";

const DUMP: &str = "\
apiVersion: v1
items:
- apiVersion: example.com/v1
  kind: Bus
  metadata:
    name: a
    namespace: default
  spec:
    conductor: yes
    route: |
      Zürich
      Genève
- apiVersion: example.com/v1
  kind: Bus
  metadata:
    name: b
    namespace: default
  spec:
    route: \"010\"
kind: List
metadata:
  resourceVersion: \"\"
";

fn new_crd() -> String {
    OLD.replace("              conductor: {type: boolean}\n", "")
}

fn buses() -> [Value; 2] {
    [("a", json!({"conductor": true, "route": "Zürich\nGenève\n"})), ("b", json!({"route": "010"}))].map(
        |(name, spec)| {
            let metadata = json!({"name": name, "namespace": "default"});
            json!({"apiVersion": "example.com/v1", "kind": "Bus", "metadata": metadata, "spec": spec})
        },
    )
}

fn json_dump() -> String {
    serde_json::to_string_pretty(&json!({"apiVersion": "v1", "items": buses(), "kind": "List"})).unwrap()
}

fn as_powershell_saves(text: &str) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect()
}

/// A folder with `old.yaml`, `new.yaml` and `objects.yaml`, in which crdplan runs.
struct Workspace(TempDir);

impl Workspace {
    fn new() -> Self {
        let workspace = Self(TempDir::new().unwrap());
        workspace.write("old.yaml", OLD);
        workspace.write("new.yaml", new_crd());
        workspace.write("objects.yaml", DUMP);
        workspace
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    fn crdplan(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_crdplan"));
        command.current_dir(self.0.path()).env("KUBECONFIG", self.0.path().join("no-cluster")).stdin(Stdio::null());
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.crdplan().args(arguments).output().unwrap()
    }

    /// The exit status and the JSON report.
    #[track_caller]
    fn report(&self, arguments: &[&str]) -> (i32, Value) {
        let output = self.run(&[arguments, &["--format", "json"]].concat());
        let report = serde_json::from_slice(&output.stdout);
        (output.status.code().unwrap(), report.unwrap_or_else(|_| panic!("{output:?}")))
    }

    fn command(&self, subcommand: &str, [from, to, objects]: [&str; 3]) -> Command {
        let mut command = self.crdplan();
        command.args([subcommand, "--from", from, "--to", to, "--objects", objects, "--format", "json"]);
        command
    }

    fn stdin(&self, name: &str) -> File {
        File::open(self.0.path().join(name)).unwrap()
    }

    /// Plans with the file `name` in each of the three roles.
    #[track_caller]
    fn assert_refuses(&self, name: &str, cause: &str) {
        for paths in
            [["old.yaml", "new.yaml", name], ["old.yaml", name, "objects.yaml"], [name, "new.yaml", "objects.yaml"]]
        {
            assert_refusal(&self.command("plan", paths).output().unwrap(), name, cause);
        }
    }
}

#[track_caller]
fn assert_refusal(output: &Output, file: &str, cause: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(message.contains(file) && message.contains(cause), "{message}");
    assert!(output.stdout.is_empty(), "a report was printed for input that was not read");
}

#[track_caller]
fn assert_refused(text: impl AsRef<[u8]>, cause: &str) {
    let workspace = Workspace::new();
    workspace.write("bad.yaml", text);
    workspace.assert_refuses("bad.yaml", cause);
}

#[track_caller]
fn assert_simulates_both_buses(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let lines = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().map(Result::unwrap);
    let seen: Vec<_> = lines.map(|line| json!([line["name"], line["object"]["spec"], line["pruned"]])).collect();
    assert_eq!(
        seen,
        [json!(["a", {"route": "Zürich\nGenève\n"}, ["spec.conductor"]]), json!(["b", {"route": "010"}, []])]
    );
}

#[test]
fn every_form_of_a_dump_gives_the_same_result() {
    let [a, b] = buses();
    let bare = buses().map(|bus| json!({"metadata": bus["metadata"], "spec": bus["spec"]}));
    let workspace = Workspace::new();
    for (name, bytes) in [
        ("list.yaml", DUMP.into()),
        ("list.JSON", json_dump().into()),
        ("json-by-another-name.txt", json_dump().into()),
        ("lines", format!("{a}\n{b}\n").into()),
        ("stream.yml", format!("---\n{a:#}\n---\n# nothing\n---\n{b}").into()),
        ("typed.json", json!({"apiVersion": "example.com/v1", "items": bare, "kind": "BusList"}).to_string().into()),
        ("crlf.yaml", DUMP.replace('\n', "\r\n").into()),
        ("bom.yaml", format!("\u{feff}{DUMP}").into()),
        ("bom.json", format!("\u{feff}{}", json_dump()).into()),
        ("powershell.yaml", as_powershell_saves(DUMP)),
        ("powershell.json", as_powershell_saves(&json_dump())),
    ] {
        workspace.write(name, bytes);
        assert_simulates_both_buses(&mut workspace.command("simulate", ["old.yaml", "new.yaml", name]));
        assert_simulates_both_buses(
            workspace.command("simulate", ["old.yaml", "new.yaml", "-"]).stdin(workspace.stdin(name)),
        );
    }
}

#[test]
fn helm_output_is_read_from_standard_input() {
    let workspace = Workspace::new();
    let alerts = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: alerts}\ndata:\n  text: |\n    {{ $labels.job }}\n";
    let rendered =
        format!("---\n# Source: a.yaml\n{alerts}---\n# Source: off.yaml\n\n---\n# Source: b.yaml\n{}", new_crd());
    workspace.write("rendered", as_powershell_saves(&rendered));
    let mut command = workspace.command("simulate", ["old.yaml", "-", "objects.yaml"]);
    assert_simulates_both_buses(command.stdin(workspace.stdin("rendered")));
}

#[test]
fn a_folder_gives_its_manifests_and_hides_no_broken_one() {
    let workspace = Workspace::new();
    workspace.write("chart/Chart.yaml", "apiVersion: v2\nname: buses\n");
    workspace.write("chart/values.yaml", "replicas: 1\n");
    workspace.write("chart/README.md", "# Buses\n");
    workspace.write("chart/.git/old.yaml", OLD);
    workspace.write("chart/crds/buses.YAML", new_crd());
    let mut command = workspace.command("simulate", ["old.yaml", "chart", "objects.yaml"]);
    assert_simulates_both_buses(&mut command);

    workspace.write("chart/crds/trams.yaml", OLD.replace("kind: Bus}", "kind: Bus"));
    let broken = Path::new("chart").join("crds").join("trams.yaml");
    assert_refusal(&command.output().unwrap(), broken.to_str().unwrap(), "invalid YAML");
}

#[test]
fn a_file_named_twice_is_read_once() {
    let workspace = Workspace::new();
    let mut command = workspace.command("simulate", ["old.yaml", "new.yaml", "objects.yaml"]);
    assert_simulates_both_buses(command.args(["--objects", "./objects.yaml", "--to", "new.yaml"]));
}

#[test]
fn standard_input_serves_one_option() {
    let workspace = Workspace::new();
    let output = workspace.command("plan", ["old.yaml", "-", "-"]).stdin(workspace.stdin("new.yaml")).output().unwrap();
    assert_refusal(&output, "standard input", "twice");
}

#[test]
fn objects_on_standard_input_give_the_same_plan_as_from_a_file() {
    let workspace = Workspace::new();
    let [from_file, from_pipe] = ["objects.yaml", "-"].map(|objects| {
        let mut command = workspace.command("plan", ["old.yaml", "new.yaml", objects]);
        let output = command.stdin(workspace.stdin("objects.yaml")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice::<Value>(&output.stdout).unwrap()
    });
    assert_eq!(from_pipe["steps"], from_file["steps"]);
    let findings = from_pipe["findings"].as_array().unwrap();
    assert!(findings.iter().any(|finding| finding["check"] == "field-pruned" && finding["count"] == 1));
}

#[test]
fn a_missing_file_is_named() {
    Workspace::new().assert_refuses("absent.yaml", "cannot be read");
}

#[test]
fn alias_bombs_are_refused() {
    let level = |n: usize| format!("a{}: &a{0} [{}]\n", n + 1, format!("*a{n}, ").repeat(9));
    let nested = format!("a0: &a0 x\n{}", (0..12).map(level).collect::<String>());
    let wide = format!("a: &a [{}]\nb: [{}]\n", "1,".repeat(5_000), "*a,".repeat(5_000));
    for bomb in [nested, wide] {
        assert_refused(format!("{HEAD}{bomb}"), "aliases expand past the limit");
    }
}

#[test]
fn deep_nesting_is_refused() {
    let nested = "[".repeat(200_000) + &"]".repeat(200_000);
    assert_refused(format!("{HEAD}spec: {nested}\n"), "nesting is too deep");
    assert_refused(format!("{HEAD}spec:\n{}1\n", "- ".repeat(200_000)), "nesting is too deep");
    assert_refused(format!("{JSON_HEAD}{nested}}}"), "nesting is too deep");
}

#[test]
fn the_deepest_schema_and_object_allowed_are_planned() {
    let workspace = Workspace::new();
    // With what surrounds them, both reach the limit of 1,000 levels for what a plan quotes.
    let schema = |leaf: &str| format!("{}{{type: {leaf}}}{}", "{type: array, items: ".repeat(990), "}".repeat(990));
    let crd = |leaf| OLD.replace("{type: string}", &schema(leaf));
    workspace.write("old.yaml", crd("integer"));
    workspace.write("new.yaml", crd("number").replace("conductor", "driver"));
    let nested = |levels| format!("{}1{}", "[".repeat(levels), "]".repeat(levels));
    let spec = format!("{{conductor: true, route: {}}}", nested(990));
    workspace.write("objects.yaml", format!("{HEAD}spec: {spec}\nextra: {}\n", nested(9_999)));
    let mut plan = workspace.command("plan", ["old.yaml", "new.yaml", "objects.yaml"]);
    let mut report = Command::new(env!("CARGO_BIN_EXE_crdplan"));
    report.arg("report").arg(workspace.0.path().join("plan.yaml"));
    for output in [plan.args(["--out", "plan.yaml"]).output().unwrap(), report.output().unwrap()] {
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(String::from_utf8_lossy(&output.stdout).contains("spec.conductor"));
    }
}

#[test]
fn json_as_deep_as_the_server_stores_is_planned_and_simulated() {
    let workspace = Workspace::new();
    workspace.write("old.yaml", OLD.replace("{type: boolean}", "{x-kubernetes-preserve-unknown-fields: true}"));
    let nested = format!("{}1{}", r#"{"a": ["#.repeat(5_000), "]}".repeat(5_000));
    workspace.write("objects.json", format!(r#"{JSON_HEAD}{{"conductor": {nested}}}}}"#));
    let command = |name| workspace.command(name, ["old.yaml", "new.yaml", "objects.json"]);
    let mut report = Command::new(env!("CARGO_BIN_EXE_crdplan"));
    report.arg("report").arg(workspace.0.path().join("plan.yaml"));
    for command in
        [command("plan").args(["--out", "plan.yaml", "--show-values"]), &mut report, &mut command("simulate")]
    {
        let output = command.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        assert!(String::from_utf8_lossy(&output.stdout).contains("spec.conductor"));
    }
}

#[test]
fn a_300_mb_object_is_refused() {
    let workspace = Workspace::new();
    for (head, tail) in [(format!("{HEAD}spec: "), "\n"), (format!("{JSON_HEAD}\""), "\"}")] {
        let mut file = BufWriter::new(File::create(workspace.0.path().join("huge")).unwrap());
        let megabyte = "x".repeat(1_000_000);
        for part in [head.as_str()].into_iter().chain([megabyte.as_str(); 300]).chain([tail]) {
            file.write_all(part.as_bytes()).unwrap();
        }
        file.flush().unwrap();
        workspace.assert_refuses("huge", "too large");
    }
}

#[test]
fn a_dump_that_is_cut_short_is_refused() {
    assert_refused(&json_dump()[..json_dump().len() - 40], "cut short");
    assert_refused(&DUMP[..DUMP.rfind("- apiVersion").unwrap()], "cut short");
}

#[test]
fn an_unrendered_helm_template_is_refused() {
    assert_refused(format!("{{{{- if .Values.installCRDs }}}}\n{OLD}{{{{- end }}}}\n"), "unrendered Helm template");
}

#[test]
fn table_output_is_refused() {
    assert_refused("NAMESPACE   NAME   AGE\ndefault     a      5d\n", "kubectl's table output");
}
