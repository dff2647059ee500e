//! `crdplan diff`. `tests/cluster/differential/witnesses.rs` confirms its witnesses on a real API server.

use super::*;

struct Compared {
    status: i32,
    report: Value,
}

impl Compared {
    /// `severity check path` of each finding that is no note and that no rule settles.
    fn open(&self) -> Vec<String> {
        let findings = self.report["findings"].as_array().unwrap().iter();
        let open = findings.filter(|finding| finding["severity"] != "note" && finding["accepted"].is_null());
        let words =
            |it: &Value| ["severity", "check", "path"].map(|key| it[key].as_str().unwrap_or_default()).join(" ");
        open.map(|finding| words(finding).trim().to_owned()).collect()
    }

    fn witness(&self) -> &Value {
        &self.report["findings"][0]["witness"]
    }
}

fn run(folder: &Path, arguments: &[&str]) -> Compared {
    let output = command(folder).args(["diff", "--format", "json"]).args(arguments).output().unwrap();
    assert!(!output.stdout.is_empty(), "{}", String::from_utf8_lossy(&output.stderr));
    Compared { status: output.status.code().unwrap(), report: serde_json::from_slice(&output.stdout).unwrap() }
}

fn yaml(text: &str) -> Value {
    serde_yaml::from_str(text).unwrap()
}

/// The storage version is starred. Each version comes with the schema of its `spec`, in YAML, without its `type`.
fn crd(versions: &[(&str, &str)]) -> Value {
    let version = |(name, spec): &(&str, &str)| {
        let mut spec = yaml(&format!("{{{spec}}}"));
        spec["type"] = "object".into();
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec}}});
        json!({"name": name.trim_end_matches('*'), "served": true, "storage": name.ends_with('*'), "schema": schema})
    };
    let mut crd = yaml(&fs::read_to_string(testdata("breaking-changes/old.yaml")).unwrap());
    crd["spec"]["versions"] = versions.iter().map(version).collect();
    crd
}

fn compare_crds(old: &Value, new: &Value, rules: &[&str]) -> Compared {
    let folder = TempDir::new().unwrap();
    let rules: Vec<_> = rules.iter().map(|rule| yaml(&format!("{{crd: ferries.example.com, {rule}}}"))).collect();
    let rules = json!({"apiVersion": "crdplan/v1", "kind": "Rules", "rules": rules});
    for (file, content) in [("old.json", old), ("new.json", new), ("rules.json", &rules)] {
        fs::write(folder.path().join(file), content.to_string()).unwrap();
    }
    run(folder.path(), &["--from", "old.json", "--to", "new.json", "--rules", "rules.json"])
}

fn compare_specs(old: &str, new: &str, rules: &[&str]) -> Compared {
    compare_crds(&crd(&[("v1*", old)]), &crd(&[("v1*", new)]), rules)
}

/// Many changes at once, each to a field of its own: `f0`, `f1` and so on.
fn compare_fields<'a>(changes: impl Iterator<Item = (&'a str, &'a str)>) -> Compared {
    let (mut old, mut new) = (String::new(), String::new());
    for (number, (before, after)) in changes.enumerate() {
        old += &format!("f{number}: {{{before}}}, ");
        new += &format!("f{number}: {{{after}}}, ");
    }
    compare_specs(&format!("properties: {{{old}}}"), &format!("properties: {{{new}}}"), &[])
}

const FERRIES: [&str; 4] = ["--from", "old.yaml", "--to", "new.yaml"];

#[test]
fn each_breaking_change_has_a_path_a_line_and_a_witness() {
    let compared = run(&testdata("breaking-changes"), &FERRIES);
    assert_eq!((compared.status, &compared.report["verdict"]), (3, &json!("needs-decision")));
    let findings = compared.report["findings"].as_array().unwrap().iter();
    let found: Value =
        findings.map(|it| json!([it["check"], it["path"], it["location"]["line"], it["witness"]["spec"]])).collect();
    let expected = json!([
        ["default-changed", "spec.crew", 33, {}],
        ["field-pruned", "spec.flag", 22, {"flag": "example"}],
        ["field-type-changed", "spec.decks", 25, {"decks": "example"}],
        ["object-invalid", "spec.fuel", 27, {"fuel": "diesel"}],
        ["object-invalid", "spec.port", 31, {}],
    ]);
    assert_eq!(found, expected);
    for format in ["text", "markdown", "html", "sarif"] {
        let report = crdplan(&testdata("breaking-changes"), &[&["diff", "--format", format], &FERRIES[..]].concat());
        assert!(report.contains("fuel: diesel") && report.contains("new.yaml") && report.contains("27"), "{report}");
    }
}

#[test]
fn a_change_that_only_widens_is_at_most_a_note() {
    let object = "type: object, properties: {a: {type: string}}";
    let widenings = [
        ("type: string", "type: string, description: The name"),
        (object, "type: object, properties: {a: {type: string}, b: {type: integer, minimum: 1}}"),
        (object, "type: object, properties: {a: {type: string}, b: {type: integer, default: 1}}, required: [b]"),
        (object, "type: object, properties: {a: {type: string}}, x-kubernetes-preserve-unknown-fields: true"),
        (object, "type: object, x-kubernetes-preserve-unknown-fields: true"),
        (object, "type: object, additionalProperties: {type: string}"),
        ("type: object, properties: {a: {type: string}}, required: [a]", object),
        ("type: integer, minimum: 1, maximum: 5", "type: integer, minimum: 0, maximum: 9"),
        ("type: integer, minimum: 0, exclusiveMinimum: true", "type: integer, minimum: 1"),
        ("type: integer, multipleOf: 4", "type: integer, multipleOf: 2"),
        ("type: string", "type: string, default: ''"),
        (
            "type: object, properties: {a: {type: integer}}, required: [a]",
            "type: object, properties: {a: {type: integer, default: 5}}",
        ),
        (
            "type: object, properties: {a: {type: object}}, required: [a]",
            "type: object, properties: {a: {type: object}, b: {type: object}}, \
             x-kubernetes-validations: [{rule: has(self.a) != has(self.b)}], oneOf: [{properties: {a: {}, b: {}}}]",
        ),
        ("type: integer", "type: number"),
        ("type: integer", "type: integer, format: int64"),
        ("type: string", "x-kubernetes-int-or-string: true, anyOf: [{type: integer}, {type: string}]"),
        ("type: string", "type: string, nullable: true"),
        ("type: string, enum: [a]", "type: string, enum: [b, a]"),
        ("type: string, enum: [a, bb]", "type: string, maxLength: 2, pattern: '^[a-b]+$'"),
        ("type: string, maxLength: 5, format: uuid4", "type: string, maxLength: 9, format: uuid"),
        ("type: string, pattern: '^[0-9]+(s|m)$'", r"type: string, pattern: '^\d+(ms|s|m|h)$', minLength: 2"),
        ("type: array, items: {type: string}, maxItems: 2", "type: array, items: {type: string}, maxItems: 3"),
        (
            "type: object, properties: {a: {type: string}}, oneOf: [{required: [a]}]",
            "type: object, properties: {a: {type: string}, b: {type: string}}, oneOf: [{required: [a]}, {required: [b]}]",
        ),
        (
            "type: object, properties: {max: {type: integer}}",
            "type: object, properties: {max: {type: integer}, min: {type: integer}}, \
             x-kubernetes-validations: [{rule: '!has(self.min) || self.min <= self.max'}]",
        ),
        (
            "type: integer, x-kubernetes-validations: [{rule: self > 0, message: old}]",
            "type: integer, x-kubernetes-validations: [{rule: 'self  >  0', message: new}]",
        ),
    ];
    let compared = compare_fields(widenings.into_iter());
    assert_eq!((compared.open(), compared.status), (Vec::new(), 0));
    assert_eq!(compared.report["verdict"], "safe-as-is");
}

#[test]
fn each_narrowing_gets_the_smallest_value_that_shows_it() {
    let pair = "type: object, properties: {a: {type: integer}, b: {type: integer}}";
    let ordered =
        format!("{pair}, x-kubernetes-validations: [{{rule: '!has(self.a) || !has(self.b) || self.a != self.b'}}]");
    let exclusive = format!("{pair}, not: {{required: [a, b]}}");
    let list = "type: array, items: {type: string}";
    let set = format!("{list}, x-kubernetes-list-type: set");
    let narrowings = [
        (r"type: string, pattern: '^\d+(ms|s)$'", r"type: string, pattern: '^\d+s$'", "object-invalid", json!("1ms")),
        ("type: string, pattern: '^(ab)+$'", "type: string, maxLength: 3", "object-invalid", json!("abab")),
        ("type: string", "type: string, minLength: 1", "object-invalid", json!("")),
        ("type: string, format: date", "type: string, format: date-time", "object-invalid", json!("2020-01-01")),
        ("type: integer, multipleOf: 5", "type: integer, maximum: 12", "object-invalid", json!(15)),
        ("type: number", "type: integer", "field-type-changed", json!(1.5)),
        ("type: string, nullable: true", "type: string", "field-pruned", Value::Null),
        (
            "type: object, x-kubernetes-preserve-unknown-fields: true",
            "type: object",
            "field-pruned",
            json!({"exampleKey": "example"}),
        ),
        (pair, "type: object", "field-pruned", json!({"a": 1})),
        (pair, &exclusive, "object-invalid", json!({"a": 1, "b": 1})),
        (
            &set,
            "type: array, items: {type: string}, x-kubernetes-list-type: set, maxItems: 1",
            "object-invalid",
            json!(["example", "example1"]),
        ),
        (list, &set, "server-side-apply-fails", json!(["example", "example"])),
        (
            pair,
            &format!("{pair}, x-kubernetes-validations: [{{rule: self.a == oldSelf.a}}]"),
            "object-frozen",
            json!({}),
        ),
        (pair, &ordered, "object-invalid", json!({"a": 1, "b": 1})),
    ];
    let compared = compare_fields(narrowings.iter().map(|(old, new, ..)| (*old, *new)));
    let findings = compared.report["findings"].as_array().unwrap();
    assert_eq!(findings.len(), narrowings.len(), "{:?}", compared.open());
    for (number, (_, new, check, value)) in narrowings.iter().enumerate() {
        let finding = findings.iter().find(|it| it["path"] == format!("spec.f{number}")).expect(new);
        let found = (&finding["severity"], &finding["check"], &finding["witness"]["spec"]);
        let shown = found.2[format!("f{number}")].clone();
        assert_eq!((found.0, found.1), (&json!("error"), &json!(check)), "{new}");
        // Two integers that a rule compares may be any equal ones.
        let is_equal_pair = *value == json!({"a": 1, "b": 1}) && shown["a"].is_i64() && shown["b"].is_i64();
        assert!(is_equal_pair || *found.2 == json!({format!("f{number}"): value}), "{new}: {shown}");
    }
}

#[test]
fn a_witness_meets_the_old_rules_and_patterns_around_it() {
    let spec = |tls: &str| {
        format!(
            "required: [host, mode], x-kubernetes-validations: [{{rule: \"has(self.tls) == (self.mode == 'Secure')\"}}], \
             properties: {{host: {{type: string, pattern: '^[a-z]+[.]example$'}}, mode: {{type: string, enum: [Open, Secure]}}, \
             tls: {{type: object, properties: {{keep: {{type: string}}, {tls}}}}}}}"
        )
    };
    let compared = compare_specs(&spec("cipher: {type: string}"), &spec(""), &[]);
    assert_eq!(compared.open(), ["error field-pruned spec.tls.cipher"]);
    let spec = &compared.witness()["spec"];
    assert_eq!((&spec["mode"], &spec["tls"]), (&json!("Secure"), &json!({"cipher": "example"})));
    assert!(spec["host"].as_str().unwrap().ends_with(".example"));
}

#[test]
fn a_newly_required_field_does_not_hide_a_new_rule() {
    let new = "required: [a], properties: {a: {type: string}, b: {type: integer, x-kubernetes-validations: [{rule: self < 9}]}}";
    let compared = compare_specs("properties: {a: {type: string}, b: {type: integer}}", new, &[]);
    assert_eq!(compared.open(), ["error object-invalid spec.a", "error object-invalid spec.b"]);
}

#[test]
fn harm_without_a_witness_is_a_warning_that_says_so() {
    let bounded = "type: integer, minimum: 1";
    let restated = format!("{bounded}, x-kubernetes-validations: [{{rule: self > 0}}]");
    let immutable = format!("{bounded}, x-kubernetes-validations: [{{rule: self == oldSelf}}]");
    let compared = compare_fields([(bounded, &*restated), (bounded, &*immutable)].into_iter());
    assert_eq!(compared.open(), ["warning object-invalid spec.f0", "warning object-invalid spec.f1"]);
    assert_eq!((compared.status, compared.witness()), (0, &Value::Null));
    assert!(compared.report["findings"][0]["evidence"].as_str().unwrap().contains("harm could not be ruled out"));
}

#[test]
fn versions_are_compared_along_the_way_that_stored_objects_take() {
    let (both, one) = ("properties: {a: {type: string}, b: {type: string}}", "properties: {a: {type: string}}");
    let open = |old: &[(&str, &str)], new: &[(&str, &str)]| compare_crds(&crd(old), &crd(new), &[]).open();
    assert_eq!(open(&[("v1*", both)], &[("v1", both), ("v2*", one)]), ["error field-pruned spec.b"]);
    assert_eq!(open(&[("v1*", both)], &[("v1*", both), ("v2", one)]), ["error served-version-narrower spec.b"]);
    assert_eq!(
        open(&[("v1*", one), ("v2", one)], &[("v1*", both), ("v2", one)]),
        ["warning served-version-narrower spec.b"]
    );
    assert_eq!(open(&[("v1*", one)], &[("v2*", one)]), ["error stored-version-dropped"]);
    assert_eq!(
        open(&[("v1", one), ("v2*", one)], &[("v2*", one)]),
        ["error version-unserved", "warning stored-version-dropped"]
    );
    assert_eq!(open(&[("v1*", one)], &[("v1", one), ("v2*", one)]), [""; 0]);

    let mut converting = crd(&[("v1", both), ("v2*", one)]);
    converting["spec"]["conversion"] = yaml(
        "{strategy: Webhook, webhook: {conversionReviewVersions: [v1], clientConfig: {url: 'https://example.com/'}}}",
    );
    assert_eq!(
        compare_crds(&crd(&[("v1*", both)]), &converting, &[]).open(),
        ["warning conversion-webhook-unverified"]
    );
}

#[test]
fn a_crd_that_goes_or_that_the_server_would_refuse_is_an_error() {
    let (both, one) = ("properties: {a: {type: string}, b: {type: string}}", "properties: {a: {type: string}}");
    let old = crd(&[("v1*", both)]);
    let mut rescoped = old.clone();
    rescoped["spec"]["scope"] = "Cluster".into();
    let refused = compare_crds(&old, &rescoped, &["accept: {check: crd-refused, reason: we want it}"]);
    assert_eq!((refused.open(), refused.status), (vec!["error crd-refused".to_owned()], 3));

    let mut moved = crd(&[("v1*", one)]);
    (moved["metadata"]["name"], moved["spec"]["group"]) = ("ferries.example.org".into(), "example.org".into());
    assert_eq!(compare_crds(&old, &moved, &[]).open(), ["error crd-missing"]);
    assert_eq!(compare_crds(&old, &moved, &["copy: {to: ferries.example.org}"]).open(), ["error field-pruned spec.b"]);
}

#[test]
fn rules_settle_what_they_cover_and_nothing_else() {
    let read = |file: &str| yaml(&fs::read_to_string(testdata("breaking-changes").join(file)).unwrap());
    let rules = [
        "drop: {path: spec.flag}",
        "convert: {path: spec.decks, to: integer}",
        "map: {path: spec.fuel, values: {diesel: battery}}",
        "set: {path: spec.port, value: home}",
        "accept: {check: default-changed, path: spec.crew, reason: larger ships}",
    ];
    let settled = compare_crds(&read("old.yaml"), &read("new.yaml"), &rules);
    assert_eq!((settled.open(), settled.status), (vec!["warning rule-failed spec.decks".to_owned()], 0));
    assert_eq!(settled.report["verdict"], "safe-with-plan");

    let fuel = |values: &str| format!("properties: {{fuel: {{type: string, enum: [{values}]}}}}");
    let partly =
        compare_specs(&fuel("coal, diesel, wind"), &fuel("wind"), &["map: {path: spec.fuel, values: {coal: wind}}"]);
    assert_eq!((partly.status, &partly.witness()["spec"]), (3, &json!({"fuel": "diesel"})));

    let moved = |to: &str| {
        let new = format!("properties: {{dwell: {{{to}}}}}");
        compare_specs("properties: {wait: {type: integer}}", &new, &["move: {from: spec.wait, to: spec.dwell}"]).open()
    };
    assert_eq!(moved("type: integer"), [""; 0]);
    assert_eq!(moved("type: integer, minimum: 0"), ["error object-invalid spec.dwell"]);
}

#[test]
fn base_reads_the_same_paths_at_a_commit() {
    let repository = TempDir::new().unwrap();
    let root = repository.path();
    let git = |arguments: &str| {
        let mut command = Command::new("git");
        command.current_dir(root).args(["-c", "user.name=test", "-c", "user.email=test@example.com"]);
        let output = command.env("GIT_CONFIG_GLOBAL", "/dev/null").args(arguments.split(' ')).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    };
    let copy = |from: &str, to: &str| fs::copy(testdata(from), root.join(to)).unwrap();
    fs::create_dir_all(root.join("config/my crds")).unwrap();
    copy("breaking-changes/old.yaml", "config/my crds/ferries.yaml");
    copy("field-renamed/old.yaml", "config/my crds/gone.yaml");
    fs::write(root.join("config/my crds/README.md"), "Not a manifest: [").unwrap();
    for step in ["init -q", "add .", "commit -q -m first"] {
        git(step);
    }
    assert_eq!(run(root, &["--base", "HEAD", "--to", "config"]).status, 0);

    copy("breaking-changes/new.yaml", "config/my crds/ferries.yaml");
    fs::remove_file(root.join("config/my crds/gone.yaml")).unwrap();
    let of_folder = run(&root.join("config"), &["--base", "HEAD", "--to", "my crds/"]).open();
    assert!(of_folder.len() == 6 && of_folder.contains(&"error crd-missing".to_owned()), "{of_folder:?}");
    assert_eq!(run(root, &["--base", "HEAD", "--to", "config/my crds/ferries.yaml"]).open().len(), 5);

    copy("breaking-changes/new.yaml", "added.yaml");
    assert!(crdplan(root, &["diff", "--base", "HEAD", "--to", "added.yaml"]).starts_with("Nothing was compared"));
    let output = command(root).args(["diff", "--base", "nowhere", "--to", "config"]).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(1) && complaint.contains("--base nowhere: config: git finds no such commit"),
        "{complaint}"
    );
}

#[test]
fn a_plan_without_objects_points_to_diff() {
    let report = crdplan(&testdata("breaking-changes"), &[&["plan"], &FERRIES[..]].concat());
    assert!(report.split_whitespace().collect::<Vec<_>>().join(" ").contains("crdplan diff"), "{report}");
}
