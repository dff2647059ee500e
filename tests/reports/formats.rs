//! What holds for every format, and the formats that have a schema.

use boon::{Compiler, Schemas};

use super::*;

const FORMATS: [&str; 8] = ["text", "markdown", "html", "json", "sarif", "dot", "mermaid", "kustomize"];
const CANARY: &str = "canary7f3a";

fn parsed(yaml: &str) -> Value {
    serde_yaml::from_str(yaml).unwrap()
}

fn validator(schema: &str) -> impl Fn(&Value) -> Result<(), String> + use<> {
    let (mut compiler, mut schemas) = (Compiler::new(), Schemas::new());
    compiler.enable_format_assertions();
    compiler.add_resource("schema.json", serde_json::from_str(schema).unwrap()).unwrap();
    let root = compiler.compile("schema.json", &mut schemas).unwrap();
    move |document| schemas.validate(document, root).map_err(|error| format!("{error:#}"))
}

/// The serde-sarif crate ships the schema as a file, and Cargo knows where.
fn sarif_schema() -> String {
    let arguments = ["metadata", "--format-version=1", "--offline", "--filter-platform=host-tuple"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let package = metadata["packages"].as_array().unwrap().iter().find(|it| it["name"] == "serde-sarif").unwrap();
    fs::read_to_string(Path::new(package["manifest_path"].as_str().unwrap()).with_file_name("src/schema.json")).unwrap()
}

#[test]
fn no_format_shows_a_stored_value_unless_asked() {
    let folder = upgrade("conductor", CANARY);
    let folder = folder.path();
    for format in FORMATS {
        let arguments = ["--format", format, "--verbose", "--out", "plan.yaml", "--suggest-rules", "rules.yaml"];
        let report = plan(folder, &arguments);
        let files = ["plan.yaml", "rules.yaml"].map(|file| fs::read_to_string(folder.join(file)).unwrap());
        fs::remove_file(folder.join("rules.yaml")).unwrap();
        for output in files.iter().chain([&report]) {
            assert_eq!(output.lines().find(|line| line.contains(CANARY)), None, "{format}");
        }
    }
    for format in &FORMATS[..5] {
        assert!(plan(folder, &["--format", format, "--show-values"]).contains(CANARY), "{format}");
    }
}

#[test]
fn a_saved_plan_gives_the_same_report() {
    let folder = upgrade("conductor", "many");
    for format in FORMATS {
        let first = plan(folder.path(), &["--format", format, "--out", "plan.yaml"]);
        assert_eq!(crdplan(folder.path(), &["report", "plan.yaml", "--format", format]), first);
    }
}

/// Where the result of `check` for the second CRD points.
fn sarif_place(sarif: &Value, check: &str) -> (Value, Value) {
    let mut results = sarif["runs"][0]["results"].as_array().unwrap().iter();
    let result = results.find(|it| it["ruleId"] == check && it["message"].to_string().contains("trams.")).unwrap();
    let place = &result["locations"][0]["physicalLocation"];
    (place["artifactLocation"]["uri"].clone(), place["region"]["startLine"].clone())
}

#[test]
fn sarif_is_valid_and_points_at_the_crd() {
    let validate = validator(&sarif_schema());
    for case in cases() {
        let sarif = parsed(&plan(&case, &["--format", "sarif"]));
        assert_eq!(validate(&sarif), Ok(()), "{}", case.display());
        // GitHub refuses the whole file for one result without a place in a file.
        for result in sarif["runs"][0]["results"].as_array().unwrap() {
            assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "new.yaml", "{result}");
        }
    }
    let mut sarif = parsed(&plan(upgrade("conductor", "many").path(), &["--format", "sarif"]));
    assert_eq!(sarif_place(&sarif, "field-pruned"), (json!("new.yaml"), json!(3)));
    sarif["runs"][0]["results"][0]["level"] = "fatal".into();
    assert!(validate(&sarif).is_err());
}

#[test]
fn drift_reports_are_valid_point_at_the_manifest_and_hide_values() {
    let folder = upgrade("conductor", CANARY);
    let drift = |more: &[&str]| {
        let inputs =
            ["drift", "--from", "old.yaml", "--objects", "objects.yaml", "--manifests", "git.yaml", "--format"];
        crdplan(folder.path(), &[&inputs, more].concat())
    };
    for format in &FORMATS[..5] {
        assert!(!drift(&[format]).contains(CANARY) && drift(&[format, "--show-values"]).contains(CANARY), "{format}");
    }
    assert_eq!(validator(&crdplan(folder.path(), &["schema", "report"]))(&parsed(&drift(&["json"]))), Ok(()));
    let sarif = parsed(&drift(&["sarif"]));
    assert_eq!(validator(&sarif_schema())(&sarif), Ok(()));
    assert_eq!(sarif_place(&sarif, "manifest-drift"), (json!("git.yaml"), json!(3)));
}

#[test]
fn plans_reports_and_rules_match_their_schemas() {
    let scratch = TempDir::new().unwrap();
    let [is_plan, is_report, is_rules] =
        ["plan", "report", "rules"].map(|format| validator(&crdplan(scratch.path(), &["schema", format])));
    let [saved, suggested] = ["plan.yaml", "rules.yaml"].map(|file| scratch.path().join(file).display().to_string());
    let read = |file: &Path| parsed(&fs::read_to_string(file).unwrap());
    for case in cases() {
        let report = parsed(&plan(&case, &["--format", "json", "--out", &saved, "--suggest-rules", &suggested]));
        assert_eq!(is_report(&report), Ok(()), "{}", case.display());
        assert_eq!(is_plan(&read(saved.as_ref())), Ok(()), "{}", case.display());
        for rules in [PathBuf::from(&suggested), case.join("rules.yaml")].iter().filter(|file| file.exists()) {
            assert_eq!(is_rules(&read(rules)), Ok(()), "{}", case.display());
        }
        assert!(is_plan(&report).is_err());
        fs::remove_file(&suggested).ok();
    }
    assert!(is_rules(&parsed("{apiVersion: crdplan/v1, kind: Rules, rules: [{crd: a, dorp: {path: b}}]}")).is_err());
}

#[test]
fn a_small_upgrade_fits_a_screen() {
    let report = plan(&testdata("new-version-without-conversion"), &[]);
    assert!(report.lines().count() <= 50, "{report}");
    assert!(!report.contains('\x1b'), "a pipe gets no colour");
}

#[test]
fn a_harmless_upgrade_of_many_crds_fits_a_screen() {
    let folder = TempDir::new().unwrap();
    let crd = fs::read_to_string(testdata("breaking-changes/old.yaml")).unwrap();
    let object = "{apiVersion: example.com/v1, kind: Ferry, metadata: {namespace: a, name: b}, spec: {crew: 4}}\n";
    let widened =
        crd.replace("              flag:", "              cabins: {type: integer, default: 1}\n              flag:");
    for (file, text) in [("old.yaml", crd.as_str()), ("new.yaml", &widened), ("objects.yaml", object)] {
        let copies: Vec<_> =
            (0..40).map(|number| text.replace("example.com", &format!("n{number}.example.com"))).collect();
        fs::write(folder.path().join(file), copies.join("---\n")).unwrap();
    }
    for format in ["text", "markdown"] {
        let report = plan(folder.path(), &["--format", format]);
        assert!(report.contains("Safe to apply as it is") && report.lines().count() <= 24, "{report}");
    }
}

#[test]
fn every_affected_object_is_named_up_to_the_limit() {
    let folder = upgrade_of_a_fleet();
    for format in &FORMATS[..5] {
        let report = plan(folder.path(), &["--format", format, "--verbose"]);
        assert!((1..25).all(|number| report.contains(&format!("bus-{number}"))), "{report}");
    }
    let pruned = |more: &[&str]| {
        let report = parsed(&plan(folder.path(), &[&["--format", "json"], more].concat()));
        let finding = report["findings"].as_array().unwrap().iter().find(|it| it["check"] == "field-pruned").unwrap();
        (finding["count"].as_u64().unwrap(), finding["examples"].as_array().unwrap().len())
    };
    assert_eq!(
        [pruned(&[]), pruned(&["--max-names", "3"]), pruned(&["--max-names", "0"])],
        [(25, 25), (25, 3), (25, 0)]
    );

    let bus = |number| {
        format!(
            "{}\n",
            json!({"apiVersion": "example.com/v1", "kind": "Bus", "metadata": {"namespace": "city", "name": format!("b{number}")}, "spec": {"conductor": "a"}})
        )
    };
    fs::write(folder.path().join("objects.yaml"), (0..1_200).map(bus).collect::<String>()).unwrap();
    assert_eq!([pruned(&[]), pruned(&["--max-names", "1100"])], [(1_200, 1_000), (1_200, 1_100)]);
}

#[test]
fn an_example_is_shown_today_after_a_plain_apply_and_after_the_plan() {
    let folder = upgrade("conductor", "7");
    let rules = "{apiVersion: crdplan/v1, kind: Rules, rules: [\
                 {crd: buses.example.com, convert: {path: spec.seats, to: integer}}, \
                 {crd: buses.example.com, drop: {path: spec.conductor}}]}";
    fs::write(folder.path().join("rules.yaml"), rules).unwrap();
    let report = plan(folder.path(), &["--rules", "rules.yaml", "--verbose"]);
    let moved = plan(&testdata("field-renamed"), &["--rules", "rules.yaml", "--verbose"]);
    assert!(moved.contains(" | pruned | moved to spec."), "{moved}");
    for expected in [
        "spec.seats: ‹string› | unchanged | ‹integer›",
        "spec.conductor: ‹string› | pruned | removed",
        "spec.conductor: ‹string› | pruned | not pruned",
        "spec.doors: absent | 2 | 2",
        "stands for a stored value",
    ] {
        assert!(report.contains(expected), "{expected} is not in {report}");
    }
}

#[test]
fn a_schema_change_has_one_count_and_its_rules_are_shown_whole() {
    let folder = upgrade("conductor", "many");
    let rule = format!("self in [{}'the-end']", "'a', ".repeat(100));
    let new = fs::read_to_string(folder.path().join("new.yaml")).unwrap().replace("self == 'a'", &rule);
    let new = new.replace(r#""spec":{"properties""#, r#""spec":{"x-kubernetes-map-type":"atomic","properties""#);
    fs::write(folder.path().join("new.yaml"), new).unwrap();
    let page = plan(folder.path(), &["--format", "html"]).replace("&#39;", "'");
    let counts = "1 field added, 2 fields removed, 5 keywords changed";
    assert!(
        page.contains(&format!("The schema changes: {counts}.")) && page.contains(&format!("<small>{counts}</small>"))
    );
    assert!(page.contains(&format!("<ins>{rule}</ins>")));
}

#[test]
fn a_task_for_a_person_is_in_the_opening_and_before_its_step() {
    for format in ["text", "markdown", "html"] {
        let report = plan(&testdata("status-subresource-enabled"), &["--format", format, "--verbose"]);
        let finding = report.find("would be silently ignored").unwrap();
        assert!(report.find("Stop the old operator before step 2").unwrap() < finding, "{report}");
        assert!(report.split_once("Stop the old operator.").unwrap().1.contains("install"), "{report}");
    }
}

#[test]
fn a_link_names_the_same_finding_once_a_decision_is_settled() {
    let folder = upgrade("conductor", "7");
    let anchors = |more: &[&str]| -> Vec<String> {
        let page = plan(folder.path(), &[&["--format", "html"], more].concat());
        let ids = page.split(" id=\"").skip(1).map(|rest| rest.split('"').next().unwrap().to_owned());
        let mut ids: Vec<_> =
            ids.filter(|id| ["crd-", "field-pruned-", "diff-"].iter().any(|it| id.starts_with(it))).collect();
        ids.sort();
        ids
    };
    let rules = "{apiVersion: crdplan/v1, kind: Rules, rules: [{crd: buses.example.com, convert: {path: spec.seats, to: integer}}]}";
    fs::write(folder.path().join("rules.yaml"), rules).unwrap();
    let before = anchors(&[]);
    assert!(before.len() == 6 && before.contains(&"crd-buses_example_com".to_owned()), "{before:?}");
    assert_eq!(before, anchors(&["--rules", "rules.yaml"]));
}

#[test]
fn the_steps_stop_the_old_operator_once_and_lead_to_the_new_one() {
    let text = plan(&testdata("status-subresource-enabled"), &[]);
    let steps = text.split_once("\nSteps").unwrap().1;
    let (_, after) = steps.split_once("Stop the old operator.").unwrap();
    assert!(
        !after.contains("Stop the old")
            && ["Start the new operator", "upgrade-operator"].iter().any(|it| after.contains(it)),
        "{text}"
    );
}

#[test]
fn an_audit_of_crds_from_git_gives_no_all_clear() {
    let folder = testdata("new-version-without-conversion");
    let scratch = TempDir::new().unwrap();
    let dump = scratch.path().join("dump.json");
    fs::write(
        &dump,
        r#"{"apiVersion": "clocks.example.com/v1", "kind": "Clock", "metadata": {"name": "a", "namespace": "b"}}"#,
    )
    .unwrap();
    let text = crdplan(&folder, &["audit", "--from", "new.yaml", "--objects", dump.to_str().unwrap()]);
    assert!(text.starts_with("Not everything was checked") && text.contains("status.storedVersions"), "{text}");
    for (format, end) in [("markdown", "<details"), ("html", "</header>")] {
        let report =
            crdplan(&folder, &["audit", "--from", "new.yaml", "--objects", dump.to_str().unwrap(), "-o", format]);
        let opening = report.split_once(end).unwrap().0;
        for expected in ["Not covered", "kubectl get crd", "--show-managed-fields"] {
            assert!(opening.contains(expected), "{expected} is not in {opening}");
        }
    }
}

#[test]
fn the_opening_of_an_audit_says_what_its_plan_mends_and_what_it_leaves() {
    for (format, end) in [("markdown", "<details"), ("html", "</header>")] {
        let report = crdplan(&testdata("audit"), &["audit", "--from", "cluster.yaml", "-o", format]);
        let opening = report.split_once(end).unwrap().0;
        for expected in ["Mends values-hidden in", "(version-in-use:", "--out", "crdplan apply plan.yaml"] {
            assert!(opening.contains(expected), "{expected} is not in {opening}");
        }
    }
}

#[test]
fn a_line_break_in_a_contexts_name_starts_no_line_of_the_log() {
    let scratch = TempDir::new().unwrap();
    // The context has no cluster, so nothing is contacted.
    let kubeconfig = json!({"contexts": [{"name": "prod\nforged", "context": {"cluster": "absent"}}]});
    fs::write(scratch.path().join("kubeconfig"), kubeconfig.to_string()).unwrap();
    for arguments in
        ["audit --contexts * --out plans", "apply plans --yes", "status --contexts *", "audit --contexts x"]
    {
        let output = command(scratch.path()).env("KUBECONFIG", "kubeconfig").args(arguments.split(' ')).output();
        let log = String::from_utf8(output.unwrap().stderr).unwrap();
        assert!(log.contains("prod\\nforged") && !log.contains("\nforged"), "{arguments}: {log}");
    }
}

#[test]
fn the_opening_of_a_diff_names_a_storage_version_that_clients_lose() {
    let text = crdplan(&testdata("stranded"), &["diff", "--from", "old.yaml", "--to", "new.yaml"]);
    assert!(text.split("\n\n").next().unwrap().contains("Clients of v1alpha1"), "{text}");
}

#[test]
fn sarif_stays_within_githubs_limit_of_locations() {
    let scratch = TempDir::new().unwrap();
    let manifest =
        |n| format!("---\n{{apiVersion: towers.example.com/v1, kind: Lift, metadata: {{name: n{n}, namespace: a}}}}\n");
    let manifests = scratch.path().join("manifests.yaml");
    fs::write(&manifests, (0..150).map(manifest).collect::<String>()).unwrap();
    let arguments = ["drift", "--from", "old.yaml", "--objects", "objects.yaml", "-o", "sarif", "--manifests"];
    let log = crdplan(&testdata("maximum-lowered"), &[&arguments[..], &[manifests.to_str().unwrap()]].concat());
    let log: Value = serde_json::from_str(&log).unwrap();
    let result = &log["runs"][0]["results"][0];
    assert_eq!(
        (&result["properties"]["count"], result["relatedLocations"].as_array().unwrap().len()),
        (&json!(150), 99)
    );
}
