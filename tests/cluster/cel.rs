//! CEL rules: the server and crdplan must agree on each outcome, and on which CRDs are refused.

#[path = "../../src/simulate/cel/tests/table.rs"]
pub mod table;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Release, Response, Test, crd, crdplan_offline};

/// The tables hold what this release does. Others differ in which libraries they have.
const TABLE_RELEASE: Release = Release::Minor("1.34.3");

pub fn tests() -> Vec<Test> {
    vec![
        Test::new("tables_match_the_server", &[TABLE_RELEASE], || {
            let plane = ControlPlane::start(TABLE_RELEASE);
            expressions_have_their_outcomes(&plane);
            schemas_have_their_verdicts(&plane);
        }),
        Test::shared("messages_and_field_paths_match", messages_and_field_paths_match),
        Test::shared("transition_rules_freeze_the_same_objects", transition_rules_freeze_the_same_objects),
        Test::shared("a_rule_over_the_cost_limit_never_passes", a_rule_over_the_cost_limit_never_passes),
    ]
}

/// Runs a command of crdplan on files, and returns the JSON values that it prints.
pub fn crdplan(plane: &ControlPlane, command: &str, [old, new, objects]: [&[Value]; 3]) -> Vec<Value> {
    let folder = tempfile::tempdir().unwrap();
    let mut run = crdplan_offline();
    run.args([command, "--format", "json", "--kubernetes-version", plane.version()]);
    for (flag, items) in [("from", old), ("to", new), ("objects", objects)] {
        let file = folder.path().join(format!("{flag}.json"));
        std::fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": items}).to_string()).unwrap();
        run.arg(format!("--{flag}")).arg(file);
    }
    let output = run.output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 3)), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::Deserializer::from_slice(&output.stdout).into_iter().map(Result::unwrap).collect()
}

pub fn simulate(plane: &ControlPlane, definition: &Value, object: &Value) -> Value {
    let definition = std::slice::from_ref(definition);
    crdplan(plane, "simulate", [definition, definition, std::slice::from_ref(object)]).remove(0)
}

pub fn dry_run(plane: &ControlPlane, path: &str, body: &Value) -> Response {
    plane.post(&format!("{path}?dryRun=All"), body)
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn causes(response: &Response) -> &[Value] {
    assert!(response.is_ok() || response.status == 422, "{}", response.message());
    items(&response.body["details"]["causes"])
}

pub fn number_after(prefix: &str, text: &str) -> Option<usize> {
    text.split_once(prefix)?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}

fn thing(group: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": format!("{group}/v1"), "kind": "Thing", "metadata": {"name": name, "namespace": "default"}, "spec": spec})
}

fn with_spec(group: &str, spec: Value) -> Value {
    crd::with_schema(group, json!({"type": "object", "properties": {"spec": spec}}))
}

fn expressions_have_their_outcomes(plane: &ControlPlane) {
    const GROUP: &str = "expressions.cel.example.com";
    let mut rows = table::expressions();
    rows.extend(table::LIST_EXTENSIONS.map(|(rule, _)| (rule, "refused")));
    // Each rule's message is its row number, so one request reports on all of them.
    let definition = |keep: &dyn Fn(&str) -> bool| {
        let kept = rows.iter().enumerate().filter(|(_, (_, outcome))| keep(outcome));
        let rules = kept.map(|(row, (rule, _))| json!({"rule": rule, "message": format!("row #{row}")}));
        crd::with_schema(GROUP, table::schema(rules.collect()))
    };
    let outcomes = |errors: &[Value]| -> BTreeMap<usize, &str> {
        let messages = errors.iter().map(|error| text(&error["message"]));
        let outcome = |message: &str| if message.contains("rule: row #") { "error" } else { "false" };
        messages.map(|message| (number_after("row #", message).expect(message), outcome(message))).collect()
    };

    let refusal = dry_run(plane, CRDS, &definition(&|_| true));
    let refused: BTreeSet<_> =
        causes(&refusal).iter().filter_map(|cause| number_after("validations[", text(&cause["field"]))).collect();
    let (accepted, object) = (definition(&|outcome| outcome != "refused"), table::object(GROUP));
    plane.install(&accepted);
    let theirs = outcomes(causes(&dry_run(plane, &crd::create_path(&accepted, &object), &object)));
    let simulated = simulate(plane, &accepted, &object);
    let (ours, unknown) = (outcomes(items(&simulated["invalid"])), outcomes(items(&simulated["notEvaluated"])));

    for (row, (rule, expected)) in rows.iter().copied().enumerate() {
        assert_eq!(refused.contains(&row), expected == "refused", "whether the server refuses {rule}");
        assert_eq!(unknown.contains_key(&row), expected == "unknown", "whether crdplan sets aside {rule}");
        if !matches!(expected, "refused" | "unknown") {
            assert_eq!(*theirs.get(&row).unwrap_or(&"true"), expected, "the server on {rule}");
            assert_eq!(*ours.get(&row).unwrap_or(&"true"), expected, "crdplan on {rule}");
        }
    }
}

fn schemas_have_their_verdicts(plane: &ControlPlane) {
    let (mut old, mut new, mut refused) = (Vec::new(), Vec::new(), BTreeSet::new());
    for (row, (schema, is_accepted)) in table::schemas().into_iter().enumerate() {
        let group = format!("row{row}.cel.example.com");
        let definition = crd::with_schema(&group, schema);
        let response = dry_run(plane, CRDS, &definition);
        assert_eq!(causes(&response).is_empty(), is_accepted, "row {row}: {}", response.body);
        refused.extend((!is_accepted).then(|| crd::name(&definition).to_owned()));
        old.push(crd::with_schema(&group, json!({"type": "object"})));
        new.push(definition);
    }
    let report = crdplan(plane, "plan", [&old, &new, &[]]).remove(0);
    let findings = items(&report["findings"]).iter().filter(|finding| finding["check"] == "crd-refused");
    assert_eq!(findings.map(|finding| text(&finding["crd"]).to_owned()).collect::<BTreeSet<_>>(), refused);
}

fn messages_and_field_paths_match(plane: &ControlPlane) {
    const GROUP: &str = "messages.cel.example.com";
    let fields = json!({"a": {"type": "string", "maxLength": 8}, "b": {"type": "string", "maxLength": 8}});
    let rules = json!([
        {"rule": " self.a == '' "},
        {"rule": "1 == 3", "message": " static "},
        {"rule": "1 == 4", "message": "unused", "messageExpression": "' a is ' + self.a"},
        {"rule": "1 == 5", "message": "after an error", "messageExpression": "self.b"},
        {"rule": "1 == 6", "message": "after a blank", "messageExpression": "' '"},
        {"rule": "1 == 7", "message": "after two lines", "messageExpression": "'a\\nb'"},
        {"rule": "1 == 2", "messageExpression": "self.b"},
        {"rule": "1 == 8", "message": "at a", "fieldPath": ".a"},
        {"rule": "self.b == ''", "fieldPath": ".a"},
    ]);
    let definition =
        with_spec(GROUP, json!({"type": "object", "properties": fields, "x-kubernetes-validations": rules}));
    let object = thing(GROUP, "a", json!({"a": "x"}));
    plane.install(&definition);
    let response = dry_run(plane, &crd::create_path(&definition, &object), &object);
    let simulated = simulate(plane, &definition, &object);

    assert_eq!((causes(&response).len(), items(&simulated["invalid"]).len()), (9, 9));
    for ours in items(&simulated["invalid"]) {
        let words = text(&ours["message"]).trim_start_matches("Invalid value: ").trim_start_matches("\"object\": ");
        let is_same = |theirs: &Value| theirs["field"] == ours["path"] && text(&theirs["message"]).ends_with(words);
        assert!(causes(&response).iter().any(is_same), "{ours} is not among {:#?}", causes(&response));
    }
}

/// Each rule is put on a field of its own, and each object holds one of those fields.
fn transition_rules_freeze_the_same_objects(plane: &ControlPlane) {
    const GROUP: &str = "transitions.cel.example.com";
    let (sound, with_null, mistyped) = (json!({"n": 1}), json!({"n": 1, "z": null}), json!("text"));
    let rows = [
        ("self == oldSelf", false, &sound, true),
        ("self == oldSelf", false, &with_null, true),
        ("self != oldSelf", false, &with_null, false),
        ("self.n > oldSelf.n", false, &sound, false),
        ("self.n > 1", false, &sound, true),
        ("self.z == ''", false, &with_null, false),
        ("self == oldSelf", false, &mistyped, false),
        ("oldSelf.hasValue() && oldSelf.n.value() == 1", true, &sound, true),
        ("!oldSelf.hasValue()", true, &sound, false),
        ("oldSelf.hasValue()", true, &mistyped, true),
        ("has(oldSelf.value().n) || !has(oldSelf.value().n)", true, &mistyped, false),
        ("oldSelf.n.hasValue() || !oldSelf.n.hasValue()", true, &mistyped, false),
        ("oldSelf.optMap(old, 1).hasValue()", true, &mistyped, true),
    ];
    let fields = json!({"n": {"type": "integer"}, "z": {"type": "string", "nullable": true}});
    let nodes = rows.iter().enumerate().map(|(row, (rule, is_optional, ..))| {
        let rules =
            if *is_optional { json!([{"rule": rule, "optionalOldSelf": true}]) } else { json!([{"rule": rule}]) };
        (format!("f{row}"), json!({"type": "object", "properties": fields, "x-kubernetes-validations": rules}))
    });
    let old = with_spec(GROUP, json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true}));
    let new = with_spec(GROUP, json!({"type": "object", "properties": nodes.collect::<Value>()}));
    plane.install(&old);
    let objects = rows.iter().enumerate().map(|(row, (_, _, value, _))| {
        plane.create(&old, &thing(GROUP, &format!("row{row}"), json!({format!("f{row}"): value})))
    });
    let objects: Vec<_> = objects.collect();
    plane.install(&new);
    let simulated = crdplan(plane, "simulate", [&[old], std::slice::from_ref(&new), &objects]);

    for (row, (rule, _, value, is_writable)) in rows.into_iter().enumerate() {
        let response =
            plane.patch(&crd::object_path(&new, &objects[row]), &json!({"metadata": {"labels": {"a": "b"}}}));
        assert_eq!(causes(&response).is_empty(), is_writable, "the server on {rule} with {value}");
        assert_eq!(simulated[row]["writable"], is_writable, "crdplan on {rule} with {value}");
    }
}

/// crdplan may leave a rule unevaluated near the limit, but is never on the wrong side of it.
fn a_rule_over_the_cost_limit_never_passes(plane: &ControlPlane) {
    const GROUP: &str = "costs.cel.example.com";
    // Each rule with a length of list at which it costs about the limit.
    let rows = [
        ("self.all(a, self.all(b, a >= b))", 410),
        ("self.all(a, !self.exists(b, a > b))", 380),
        ("self.all(a, !self.exists_one(b, a > b))", 580),
        ("self.all(a, self.map(b, b).size() > 0)", 280),
        ("self.all(a, self.filter(b, true).size() > 0)", 280),
        ("self.all(a, a in self)", 1000),
    ];
    let nodes = rows.iter().enumerate().map(|(row, (rule, length))| {
        let list = json!({"type": "array", "maxItems": length * 2, "items": {"type": "integer"}, "x-kubernetes-validations": [{"rule": rule}]});
        (format!("f{row}"), list)
    });
    let definition = with_spec(GROUP, json!({"type": "object", "properties": nodes.collect::<Value>()}));
    plane.install(&definition);
    for (row, (rule, length)) in rows.into_iter().enumerate() {
        for (percent, is_accepted) in [(85, true), (105, false)] {
            let object = thing(GROUP, "a", json!({format!("f{row}"): vec![1; length * percent / 100]}));
            let response = dry_run(plane, &crd::create_path(&definition, &object), &object);
            let simulated = simulate(plane, &definition, &object);
            let passes = items(&simulated["invalid"]).is_empty() && items(&simulated["notEvaluated"]).is_empty();
            assert_eq!((causes(&response).is_empty(), passes), (is_accepted, is_accepted), "{rule} at {percent}%");
        }
    }
}
