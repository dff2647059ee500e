//! crdplan reads what kubectl reads, and kubectl reads what crdplan writes.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{ControlPlane, Test, crd, crdplan_offline};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("reads_awkward_values_as_kubectl_does", reads_awkward_values_as_kubectl_does),
        Test::shared("reads_generated_numbers_as_kubectl_does", reads_generated_numbers_as_kubectl_does),
        Test::shared("reads_awkward_files_as_kubectl_does", reads_awkward_files_as_kubectl_does),
        Test::shared("refuses_what_kubectl_refuses", refuses_what_kubectl_refuses),
        Test::shared("reads_what_kubectl_get_writes", reads_what_kubectl_get_writes),
        Test::shared("writes_plans_that_kubectl_reads_exactly", writes_plans_that_kubectl_reads_exactly),
    ]
}

const GROUP: &str = "manifest.example.com";

#[rustfmt::skip]
const AWKWARD_VALUES: &[&str] = &[
    "[y, Y, yes, Yes, YES, yEs, on, On, ON, oN, true, True, TRUE, tRUE]",
    "[n, N, no, No, NO, nO, off, Off, OFF, false, 'no', \"off\"]",
    "[~, null, Null, NULL, nULL, '', '~']",
    "[010, 0o10, 0777, -010, 08, 09.5, 0x1F, 0X1f, 0b11, 0b-1, +1, 1_000, 1__0]",
    "[1e3, 12e03, 1., .5, .5_5, ._5, 1.10, 1_0.5, 1.0, -0.0, 1e-7, 1e21]",
    "[_1, 1e999, inf, NaN, =, <<, 2001-01-01, '1', 1.2.3]",
    "1:30", "2001-12-14T21:59:43.10-05:00",
    "[9007199254740993, 9223372036854775807, 9223372036854775808, -9223372036854775809, 4611686018427387904.0]",
    "{y: 1, off: 2, 010: 3, 1.50: 4, 'on': 5, 1e7: 6, 0.00001: 7, 1.23456789: 8, .inf: 9, 2001-01-01: 10}",
    "{a: {b: 1}, a: {c: 2}}",
    "[&a {p: 1}, &b {p: 2, q: 2}, {<<: *a, p: 9}, {p: 9, <<: *a}, {<<: [*a, *b]}, {'<<': *a}]",
    "[&x yes, *x, &y 'yes', *y, {&k on: 1, b: *k}]",
    "[&a 1, *a, &a 2, &b 3, *a, *b]",
    "[!!str yes, !!str 1.50, !!str ~, !!str &a 1, &b !!str 1, !<tag:yaml.org,2002:str> yes, ! 12]",
    "[!!int '3', !!int 010, !!float 1, !!float '1.5', !!bool yes, !!null '', !!timestamp 2001-01-01]",
    "[!other 1.50, !!other on, !other {a: on}, !!set {a, b}, !!binary aGk=]",
    "!!binary |\n    aGVs\n    bG8=",
    "|\n    yes", ">-\n    010", "|+\n    kept\n\n", "yes\n    no", "'it''s\n    folded'",
    r#""\U0001F68C \x41 \e \_ \u00e9 \" \\""#,
    "[a:b, a: b, {c}, d#e]",
];

fn any_spec() -> Value {
    crd::with_schema(GROUP, json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}))
}

fn thing(name: &str, value: &str) -> String {
    format!(
        "apiVersion: {GROUP}/v1\nkind: Thing\nmetadata: {{name: {name}, namespace: default}}\nspec:\n  value: {value}"
    )
}

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        fs::write(&path, bytes).unwrap();
        path
    }

    fn crdplan(&self, subcommand: &str, from: &Value, to: &Value, objects: &[u8]) -> Command {
        let mut command = crdplan_offline();
        command.args([subcommand, "--format", "json"]);
        command.arg("--from").arg(self.write("from.json", from.to_string()));
        command.arg("--to").arg(self.write("to.json", to.to_string()));
        command.arg("--objects").arg(self.write("objects", objects));
        command
    }
}

#[track_caller]
fn succeed(command: &mut Command) -> Vec<u8> {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    stdout
}

/// Each object's name and spec, with integers beyond int64 as the floats that they are to Kubernetes.
fn specs(objects: impl IntoIterator<Item = Value>) -> Vec<Value> {
    fn as_held(value: &Value) -> Value {
        match value {
            Value::Number(number) if !number.is_i64() => number.as_f64().into(),
            Value::Array(items) => items.iter().map(as_held).collect(),
            Value::Object(entries) => entries.iter().map(|(key, value)| (key, as_held(value))).collect(),
            other => other.clone(),
        }
    }
    objects.into_iter().map(|object| json!([crd::name(&object), as_held(&object["spec"])])).collect()
}

#[track_caller]
fn read_by_crdplan(bytes: &[u8]) -> Vec<Value> {
    let lines = succeed(&mut Files::new().crdplan("simulate", &any_spec(), &any_spec(), bytes));
    specs(serde_json::Deserializer::from_slice(&lines).into_iter::<Value>().map(|line| line.unwrap()["object"].take()))
}

#[track_caller]
fn assert_agreement(plane: &ControlPlane, bytes: &[u8], count: usize) {
    let by_kubectl = specs(plane.read_manifests(&Files::new().write("objects", bytes)));
    let by_crdplan = read_by_crdplan(bytes);
    assert_eq!((by_crdplan.len(), by_kubectl.len()), (count, count));
    for (ours, theirs) in by_crdplan.iter().zip(&by_kubectl) {
        assert_eq!(ours, theirs);
    }
}

fn assert_agreement_on_values(plane: &ControlPlane, values: &[impl AsRef<str>]) {
    let things = values.iter().enumerate().map(|(index, value)| thing(&format!("t{index}"), value.as_ref()));
    assert_agreement(plane, things.collect::<Vec<_>>().join("\n---\n").as_bytes(), values.len());
}

fn reads_awkward_values_as_kubectl_does(plane: &ControlPlane) {
    assert_agreement_on_values(plane, AWKWARD_VALUES);
}

/// Short strings of the characters that numbers are made of.
fn almost_numbers(count: usize) -> Vec<String> {
    let mut rng = fastrand::Rng::with_seed(1);
    let mut one =
        || (0..rng.usize(1..7)).map(|_| rng.choice("01789_.eE+-xXobf".chars().collect::<Vec<_>>()).unwrap()).collect();
    std::iter::repeat_with(&mut one).filter(|text: &String| text != "-").take(count).collect()
}

fn reads_generated_numbers_as_kubectl_does(plane: &ControlPlane) {
    let lists =
        almost_numbers(20_000).chunks(50).map(|texts| format!("\n  - {}", texts.join("\n  - "))).collect::<Vec<_>>();
    assert_agreement_on_values(plane, &lists);
}

fn reads_awkward_files_as_kubectl_does(plane: &ControlPlane) {
    let [a, b] = ["a", "b"].map(|name| thing(name, "|\n    größer\n    zwei"));
    let json = |name| {
        format!(
            r#"{{"apiVersion": "{GROUP}/v1", "kind": "Thing", "metadata": {{"name": "{name}"}}, "spec": [1.0, 1E2, "\/"]}}"#
        )
    };
    let stream = format!("# note\n---\n\n--- # first\n{a}\n...\nspec: ignored\n---\n~\n---\n{b}");
    let windows = format!("\u{feff}{}", stream.replace('\n', "\r\n"));
    let utf16 = |bytes: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(bytes).collect();
    let item = |thing: &str| format!("- {}\n", thing.replace('\n', "\n  "));
    let files: [Vec<u8>; 9] = [
        utf16(u16::to_le_bytes),
        utf16(u16::to_be_bytes),
        windows.clone().into(),
        stream.into(),
        [format!("{a}\n---\n{b}").as_bytes(), b" caf\xe9"].concat(),
        format!("apiVersion: v1\nitems:\n{}{}kind: List\n", item(&a), item(&b)).into(),
        format!("{}{}", json("a"), json("b")).into(),
        format!(r#"{{"apiVersion": "v1", "items": [{}, {}], "kind": "List"}}"#, json("a"), json("b")).into(),
        format!("{{apiVersion: {GROUP}/v1, kind: Thing, metadata: {{name: a}}, spec: on}}\n---\n{b}").into(),
    ];
    for file in files {
        assert_agreement(plane, &file, 2);
    }
}

fn refuses_what_kubectl_refuses(plane: &ControlPlane) {
    let good = thing("a", "1\n");
    let values =
        [".inf", ".nan", "{~: 1}", "{[a]: 1}", "{<<: 1}", "!!int a", "!!binary '!'", "*a", "&a [*a]", "\u{7f}"];
    let files = [
        format!("{good}--- {{a: 1}}\n"),
        format!("{good}----\n"),
        format!("%YAML 1.1\n---\n{good}"),
        format!("{}---\n{}", thing("a", "&a 1\n"), thing("b", "*a\n")),
        good.replace("kind: Thing\n", ""),
        good.chars().flat_map(|c| [c, '\0']).collect(),
    ];
    for text in values.map(|value| thing("a", value)).into_iter().chain(files) {
        let files = Files::new();
        let ours = files.crdplan("simulate", &any_spec(), &any_spec(), text.as_bytes()).output().unwrap();
        let mut kubectl = plane.kubectl();
        kubectl.args(["patch", "--local", "--type=json", "--patch=[]", "-f"]).arg(files.write("objects", &text));
        assert_eq!([ours.status.code(), kubectl.output().unwrap().status.code()], [Some(1); 2], "{text}");
    }
}

/// Strings that a careless writer or reader of YAML would change.
fn awkward_strings() -> Vec<String> {
    #[rustfmt::skip]
    let chosen = [
        "yes", "y", "On", "NULL", "~", "", " ", "<<", "=", "0777", "1_000", "1:30", "2001-01-01", ".inf", "a: b", "a #b",
        "- a", "? a", "*a", "&a", "!a", "|", "{a}", "[a", "'", "\"", "\\/", "%", "@", "---", "...", "a\n---\nb\n",
        "a\nb", "a\n\nb\n\n", " a\nb", "a \nb", "a\n\tb", "a\r\nb", "\u{1b}[0m", "\u{85}", "\u{a0}a", "a\u{2028}b",
        "\u{feff}", "größer 🚌", "items:\n- a\n",
    ];
    let long = ["word ".repeat(300) + "end", "it's: ".repeat(50)];
    chosen.map(String::from).into_iter().chain(long).chain(almost_numbers(3_000)).collect()
}

fn reads_what_kubectl_get_writes(plane: &ControlPlane) {
    let crd = plane.install(&any_spec());
    // Enough for the list to be cut into items, not parsed whole.
    let spec = json!({"strings": &awkward_strings()[..100], "padding": "word ".repeat(60_000)});
    let stored = specs(["a", "b", "c"].map(|name| {
        let metadata = json!({"name": name, "namespace": "default"});
        plane.create(
            &crd,
            &json!({"apiVersion": format!("{GROUP}/v1"), "kind": "Thing", "metadata": metadata, "spec": spec}),
        )
    }));
    let get = |arguments: &[&str]| succeed(plane.kubectl().arg("get").args(arguments));
    assert!(read_by_crdplan(&get(&[crd::name(&crd), "-A", "-o", "json"])) == stored);
    assert!(read_by_crdplan(&get(&["--raw", &crd::list_path(&crd, "v1")])) == stored);
    assert_agreement(plane, &get(&[crd::name(&crd), "-A", "-o", "yaml"]), 3);

    let table = Files::new().crdplan("simulate", &crd, &crd, &get(&[crd::name(&crd), "-A"])).output().unwrap();
    assert!(String::from_utf8_lossy(&table.stderr).contains("kubectl's table output"));
}

fn writes_plans_that_kubectl_reads_exactly(plane: &ControlPlane) {
    let mut default: Value = awkward_strings().into_iter().map(|text| (text.clone(), text)).collect();
    default["numbers"] = json!([i64::MIN, 1e21, 1e-7, 0.1]);
    let property = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true, "default": default});
    let [old, new] = [json!({}), json!({"a": property})]
        .map(|properties| crd::with_schema(GROUP, json!({"type": "object", "properties": properties})));
    let files = Files::new();
    let plan = files.0.path().join("plan.yaml");
    succeed(files.crdplan("plan", &old, &new, b"").args(["--complete-dump", "--out"]).arg(&plan));

    let read = plane.read_manifests(&plan).remove(0);
    let install = read["bodies"].as_object().unwrap().values().find(|body| body["patch"].is_array());
    let written = install.and_then(|body| find_default(&body["patch"])).expect("the plan holds the new CRD");
    let written = written.as_object().unwrap();
    for (key, value) in default.as_object().unwrap() {
        assert_eq!(written.get(key), Some(value), "{key:?}");
    }
}

/// The first `default` in a patch, at whatever depth the patch has it.
fn find_default(value: &Value) -> Option<&Value> {
    match value {
        Value::Object(fields) => fields.get("default").or_else(|| fields.values().find_map(find_default)),
        Value::Array(items) => items.iter().find_map(find_default),
        _ => None,
    }
}
