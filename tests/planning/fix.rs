//! `fix` on files, and the other commands that take rules.

use super::*;

const CRDS: &str = "--from testdata/fix/old.yaml --to testdata/fix/new.yaml";

/// The manual's example: the flags, the manifests, and what they become.
fn example(scratch: &Scratch) -> (String, String, String) {
    let page = fs::read_to_string(root().join("docs/rules.md")).unwrap();
    let block = |kind: &str| page.split(&format!("```{kind}\n")).nth(1).unwrap().split("```").next().unwrap();
    let side = |other: char| {
        block("diff").lines().filter(|line| !line.starts_with(other)).map(|line| format!("{}\n", &line[1..])).collect()
    };
    (format!("{CRDS} --rules {}", scratch.file("rules.yaml", block("yaml"))), side('+'), side('-'))
}

#[track_caller]
fn exits(code: i32, arguments: &str) -> (String, String) {
    let output = crdplan(arguments);
    let printed = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!(output.status.code(), Some(code), "{arguments}: {printed:?}");
    printed
}

#[test]
fn the_manuals_example_is_converted_in_any_encoding_and_only_once() {
    let scratch = Scratch::new();
    let (flags, before, after) = example(&scratch);
    let encodings: [fn(&str) -> Vec<u8>; 4] = [
        |text| text.into(),
        |text| text.trim_end().into(),
        |text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        |text| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    for encode in encodings {
        let path = scratch.0.path().join("fleet.yaml");
        let command = format!("fix {} {flags}", quoted(scratch.0.path()));
        fs::write(&path, encode(&before)).unwrap();
        assert!(exits(3, &format!("{command} --check")).0.contains("+  doors: 2"));
        assert_eq!(fs::read(&path).unwrap(), encode(&before));
        exits(0, &command);
        assert_eq!(String::from_utf8_lossy(&fs::read(&path).unwrap()), String::from_utf8_lossy(&encode(&after)));
        assert_eq!(exits(0, &format!("{command} --check")).0, "");
    }
}

#[cfg(unix)]
#[test]
fn a_repository_is_read_as_git_kustomize_and_helm_read_it() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let scratch = Scratch::new();
    let (flags, ..) = example(&scratch);
    let bus = "apiVersion: example.com/v1beta1\nkind: Bus\nspec:\n  seats: many\n";
    let at = |name: &str| scratch.0.path().join(name);
    for folder in ["repo/build", "repo/overlay/patches", "repo/chart/templates", "outside"] {
        fs::create_dir_all(at(folder)).unwrap();
    }
    let untouched = ["repo/build/bus.yaml", "outside/bus.yaml", "repo/chart/templates/bus.yaml"];
    for name in untouched.into_iter().chain(["repo/bus.yaml", "repo/overlay/patches/bus.yaml"]) {
        scratch.file(name, bus);
    }
    scratch.file("repo/.gitignore", "build/\n");
    scratch.file("repo/chart/Chart.yaml", "name: buses\n");
    scratch.file(
        "repo/overlay/kustomization.yaml",
        "patches:\n- path: patches/bus.yaml\n- path: ../../outside/bus.yaml\n",
    );
    symlink(at("outside"), at("repo/linked")).unwrap();
    symlink(at("outside/bus.yaml"), at("repo/link.yaml")).unwrap();
    fs::set_permissions(at("repo/bus.yaml"), fs::Permissions::from_mode(0o754)).unwrap();

    let converted = "apiVersion: example.com/v1\nkind: Bus\nspec:\n  seats: 80\n";
    exits(0, &format!("fix {} {flags}", quoted(&at("repo/overlay/patches/bus.yaml"))));
    assert_eq!(fs::read_to_string(at("repo/overlay/patches/bus.yaml")).unwrap(), converted);
    let (edited, log) = exits(3, &format!("fix {} {flags}", quoted(&at("repo"))));
    assert!(edited.ends_with("repo/bus.yaml\n") && edited.lines().count() == 1, "{edited}");
    assert!(log.contains("templates/bus.yaml:1: not edited: this is a template"), "{log}");
    assert_eq!(fs::read_to_string(at("repo/bus.yaml")).unwrap(), format!("{converted}  doors: 2\n"));
    assert_eq!(at("repo/bus.yaml").metadata().unwrap().permissions().mode() & 0o777, 0o754);
    untouched.iter().for_each(|name| assert_eq!(fs::read_to_string(at(name)).unwrap(), bus, "{name}"));
    assert!(error_of(&format!("fix {} {flags}", quoted(&at("repo/link.yaml")))).contains("this is a link"));
}

#[test]
fn a_file_has_its_role_and_one_diff_however_it_is_reached() {
    let scratch = Scratch::new();
    let (flags, ..) = example(&scratch);
    let bus = "apiVersion: example.com/v1beta1\nkind: Bus\nmetadata: {name: night}\nspec: {operator: north}\n";
    for folder in [".git", "app", "shared"] {
        fs::create_dir(scratch.0.path().join(folder)).unwrap();
    }
    scratch.file("app/kustomization.yaml", "resources: [bus]\ntransformers: [transformer.yaml]\n");
    scratch.file("app/transformer.yaml", "{apiVersion: builtin, kind: PatchTransformer, path: ../shared/patch.yaml}");
    let (resource, patch) = (scratch.file("app/bus", bus), scratch.file("shared/patch.yaml", bus));

    let diff = exits(3, &format!("fix {patch} {flags} --check")).0;
    assert!(diff.contains("owner") && !diff.contains("doors"), "{diff}");
    let top = quoted(scratch.0.path());
    let diff = exits(3, &format!("fix {top}/shared/../app {top} {flags} --check")).0;
    assert_eq!((diff.matches("+++ ").count(), diff.matches("doors").count()), (2, 1), "{diff}");
    assert_eq!(exits(3, &format!("fix {resource} {patch} {top} {flags} --check")).0, diff);
}

#[test]
fn a_plan_converts_manifests_and_puts_its_additions_into_the_crd() {
    let scratch = Scratch::new();
    let rules = scratch.rules(&["{crd: ferries.example.com, set: {path: metadata.labels.seen, value: 'yes'}}".into()]);
    let plan = quoted(&scratch.0.path().join("plan.yaml"));
    exits(0, &format!("plan {} --rules {rules} --out {plan}", inputs("legacy-flag")));
    let copy =
        |name: &str| scratch.file(name, &fs::read_to_string(root().join("testdata/legacy-flag").join(name)).unwrap());
    let objects = copy("objects.yaml");
    assert!(exits(3, &format!("fix {objects} --plan {plan}")).1.contains("have no place in these paths"));
    assert!(fs::read_to_string(scratch.0.path().join("objects.yaml")).unwrap().contains("seen: \"yes\""));

    let crds = copy("new.yaml");
    exits(0, &format!("fix {} --plan {plan}", quoted(scratch.0.path())));
    let again = report(&format!("plan --from testdata/legacy-flag/old.yaml --objects {objects} --to {crds}"));
    assert_eq!(findings(&again, "field-pruned").count(), 0);
    exits(0, &format!("fix {} --plan {plan} --check", quoted(scratch.0.path())));
}

#[test]
fn drift_and_simulate_judge_a_manifest_after_the_rules_and_in_its_new_version() {
    let scratch = Scratch::new();
    let (flags, before, _) = example(&scratch);
    let manifests = scratch.file("fleet.yaml", &before);
    let checks_with = |flags: &str| -> BTreeSet<String> {
        let report = report(&format!("drift --manifests {manifests} --objects {manifests} {flags}"));
        report["findings"].as_array().unwrap().iter().map(|it| it["check"].as_str().unwrap().to_owned()).collect()
    };
    assert_eq!(
        checks_with(CRDS),
        ["manifest-pruned", "manifest-refused", "manifest-version-unserved"].map(String::from).into()
    );
    assert_eq!(checks_with(&flags), ["manifest-version-unserved".to_owned()].into());

    let simulated = report(&format!("simulate --objects {manifests} {flags}"));
    assert_eq!((&simulated["pruned"], &simulated["invalid"]), (&json!([]), &json!([])));
    assert_eq!(simulated["object"]["spec"]["stops"], json!([{"name": "harbour", "waitSeconds": 120}]));
}

#[test]
fn several_rules_files_combine_and_an_error_names_its_own_file_and_line() {
    let scratch = Scratch::new();
    let file = |name: &str, rule: &str| {
        scratch
            .file(name, &format!("apiVersion: crdplan/v1\nkind: Rules\nrules:\n- crd: buses.example.com\n  {rule}\n"))
    };
    let first = file("first.yaml", "drop: {path: spec.conductor}");
    let plan =
        |rule: &str| format!("plan {} --rules {first} --rules {}", inputs("every-rule"), file("second.yaml", rule));
    assert!(error_of(&plan("drop: {path: spec.seets}")).contains("second.yaml:5: neither"));
    let misspelt = error_of(&plan("set:\n    path: spec.depot\n    expression: 1 + prent"));
    assert!(misspelt.contains("second.yaml:7: `expression` does not compile: error at 1:5: undeclared"), "{misspelt}");
    let failing = report(&plan("set: {path: spec.depot, expression: parent.absent}"));
    let failed = findings(&failing, "rule-failed").next().unwrap();
    assert!(failed["evidence"].as_str().unwrap().contains("`parent.absent` fails: no such key"), "{failed}");
    assert_eq!((&failed["examples"][0]["name"], &failed["decision"]), (&json!("night"), &json!(true)));
    assert!(
        error_of(&format!("plan {} --rules http://127.0.0.1/rules.yaml", inputs("every-rule")))
            .contains("only over https")
    );
}

#[test]
fn a_copy_with_a_condition_converts_only_the_manifests_that_meet_it() {
    let scratch = Scratch::new();
    let tram = |group: &str, name: &str| {
        format!("---\napiVersion: example.{group}/v1\nkind: Tram\nmetadata: {{name: {name}}}\n")
    };
    let trams = scratch.file("trams.yaml", &(tram("com", "circle") + &tram("com", "museum")));
    let copy = "{crd: trams.example.com, when: object.metadata.name != 'museum', copy: {to: trams.example.org}}";
    let fix = |code, path: &str, rules: &[&str]| {
        let rules = scratch.rules(&rules.iter().map(|rule| rule.to_string()).collect::<Vec<_>>());
        exits(code, &format!("fix {path} {CRDS} --rules {rules}")).1
    };
    assert!(fix(3, &trams, &[copy]).contains("trams.yaml:6: not edited: the `when` of the copy rule leaves"));
    let accept = "{crd: trams.example.com, accept: {check: objects-stranded, reason: retired}}";
    fix(0, &trams, &[copy, accept]);
    let converted = fs::read_to_string(scratch.0.path().join("trams.yaml")).unwrap();
    assert_eq!(converted, tram("org", "circle") + &tram("com", "museum"));

    let reference =
        "apiVersion: a.io/v1\nkind: Line\nspec:\n  tram: {apiGroup: example.com, kind: Tram, name: museum}\n";
    let line = scratch.file("line.yaml", reference);
    assert!(fix(3, &line, &[copy, accept]).contains("line.yaml:4: not edited: the `when` of a copy rule decides"));
}

#[test]
fn diff_leaves_open_what_a_condition_does_not_cover() {
    let scratch = Scratch::new();
    let is_settled = |rule: &str| {
        let rules = scratch.rules(&[format!("{{crd: buses.example.com, {rule}drop: {{path: spec.operator}}}}")]);
        let report = report(&format!("diff {CRDS} --rules {rules}"));
        findings(&report, "field-pruned")
            .filter(|it| it["path"] == "spec.operator")
            .all(|it| it["accepted"].is_string())
    };
    assert!(is_settled("") && !is_settled("when: \"self != 'ours'\", "));
}

#[test]
fn accepting_a_parent_drops_only_its_pruned_fields_and_no_suggested_rule_drops_more() {
    let scratch = Scratch::new();
    let crd = |name: &str, spec: Value| {
        let mut crd: Value = serde_yaml::from_str(
            fs::read_to_string(root().join("testdata/fix/old.yaml")).unwrap().split("---").next().unwrap(),
        )
        .unwrap();
        crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"] =
            json!({"engine": spec});
        scratch.file(name, &crd.to_string())
    };
    let declared = json!({"type": "object", "properties": {"type": {"type": "string"}}});
    let mut open = declared.clone();
    open["x-kubernetes-preserve-unknown-fields"] = true.into();
    let mut engine: Value = (0..201).map(|key| (format!("k{key}"), json!(1))).collect();
    engine["type"] = "diesel".into();
    let bus = json!({"apiVersion": "example.com/v1beta1", "kind": "Bus", "metadata": {"name": "a"}, "spec": {"engine": engine}});
    let inputs = format!(
        "--from {} --to {} --objects {}",
        crd("old.json", open),
        crd("new.json", declared),
        scratch.file("bus.json", &bus.to_string())
    );

    let plain = report(&format!("plan {inputs}"));
    let suggested = findings(&plain, "field-pruned").next().unwrap()["suggestions"][0].as_str().unwrap();
    let rules = scratch.rules(&[suggested.replace("FILL-IN", "unused")]);
    assert_eq!(
        report(&format!("simulate {inputs} --rules {rules}"))["object"]["spec"],
        json!({"engine": {"type": "diesel"}})
    );
    let accepted = report(&format!("plan {inputs} --rules {rules}"));
    assert_eq!((&accepted["verdict"], &accepted["crds"][0]["additions"]), (&json!("safe-with-plan"), &Value::Null));
}
