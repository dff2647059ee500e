//! Planning from files, through the binary.

mod audit;
mod backups;
mod findings;
mod fix;
mod installers;
mod limits;
mod manual;
mod provenance;
mod snapshots;
mod verdicts;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Runs in the project's folder, so that paths in the output are the same everywhere.
fn crdplan(arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_crdplan"));
    command.current_dir(root()).env("KUBECONFIG", "no-cluster").env_remove("KUBERNETES_SERVICE_HOST");
    command.args(shlex::split(arguments).unwrap()).output().unwrap()
}

fn quoted(path: &Path) -> String {
    shlex::try_quote(path.to_str().unwrap()).unwrap().into_owned()
}

fn inputs(case: &str) -> String {
    format!("--from testdata/{case}/old.yaml --objects testdata/{case}/objects.yaml --to testdata/{case}/new.yaml")
}

fn report(arguments: &str) -> Value {
    let output = crdplan(&format!("{arguments} --format json"));
    let report: Value = serde_json::from_slice(&output.stdout)
        .unwrap_or_else(|_| panic!("{arguments}: {}", String::from_utf8_lossy(&output.stderr)));
    assert!(
        !arguments.starts_with("plan")
            || output.status.code() == Some(if report["verdict"] == "needs-decision" { 3 } else { 0 })
    );
    report
}

fn findings<'a>(report: &'a Value, check: &'a str) -> impl Iterator<Item = &'a Value> {
    report["findings"].as_array().unwrap().iter().filter(move |finding| finding["check"] == check)
}

fn error_of(arguments: &str) -> String {
    let output = crdplan(arguments);
    assert_eq!(output.status.code(), Some(1), "{arguments}");
    String::from_utf8(output.stderr).unwrap()
}

fn cases() -> Vec<String> {
    let folders = fs::read_dir(root().join("testdata")).unwrap().map(|entry| entry.unwrap().path());
    let is_upgrade =
        |folder: &PathBuf| ["old.yaml", "new.yaml", "objects.yaml"].iter().all(|file| folder.join(file).exists());
    folders.filter(is_upgrade).map(|folder| folder.file_name().unwrap().to_str().unwrap().to_owned()).collect()
}

struct Scratch(TempDir);

impl Scratch {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// Returns the file's path, as a word of a command.
    fn file(&self, name: &str, text: &str) -> String {
        fs::write(self.0.path().join(name), text).unwrap();
        quoted(&self.0.path().join(name))
    }

    fn rules(&self, rules: &[String]) -> String {
        self.file(
            "rules.yaml",
            &format!(
                "apiVersion: crdplan/v1\nkind: Rules\nrules:\n{}",
                rules.iter().map(|rule| format!("- {rule}\n")).collect::<String>()
            ),
        )
    }
}

#[test]
fn every_check_has_a_fixture() {
    let scratch = Scratch::new();
    let mut runs: Vec<_> = cases().iter().map(|case| format!("plan {}", inputs(case))).collect();
    let drift = |case: &str, manifests: &str| format!("drift {} --manifests testdata/{manifests}", inputs(case));
    runs.extend([
        format!("plan {} --rules testdata/many-hazards/rules.yaml", inputs("many-hazards")),
        format!(
            "plan --from testdata/field-renamed/old.yaml --to testdata/field-renamed/new.yaml --objects {}",
            scratch.file("empty.yaml", "")
        ),
        format!("plan {} --kubernetes-version 1.40", inputs("newer-cel")),
        format!("plan {} --kubernetes-version 1.36", inputs("version-in-use")),
        verdicts::webhook::plan_with_lossy_webhook(),
        verdicts::harm::COPY_WITH_DEPENDENTS.into(),
        drift("zero-value-dropped", "zero-value-dropped/manifests.yaml"),
        drift("status-in-manifest", "status-in-manifest/manifests.yaml"),
        drift("status-in-manifest", "status-in-manifest/builtin-manifests.yaml"),
    ]);
    runs.extend(
        ["field-renamed", "required-field-added", "stored-version-dropped"]
            .map(|case| drift(case, &format!("{case}/objects.yaml"))),
    );
    runs.extend(installers::runs());
    runs.push(audit::RUN.into());
    runs.extend([backups::RECOVER.into(), backups::recreation(&scratch)]);
    let after = fs::read_to_string(root().join("testdata/backups/silos-after.yaml")).unwrap();
    let edited_since = scratch.file("edited.yaml", &after.replace("uid: uid-east", "uid: uid-east, generation: 9"));
    runs.push(backups::RECOVER.replace("testdata/backups/silos-after.yaml", &edited_since));
    let reports: Vec<_> = runs.iter().map(|run| report(run)).collect();
    let page = fs::read_to_string(root().join("docs/checks.md")).unwrap();
    let mut checks: Vec<_> =
        page.lines().filter_map(|line| line.strip_prefix("## ")).map(|id| id.trim_matches('`')).collect();
    checks.retain(|check| !audit::SHOWN_ON_A_CLUSTER.contains(check));
    assert!(checks.len() > 30);
    let unshown: Vec<_> =
        checks.iter().filter(|check| reports.iter().all(|report| findings(report, check).next().is_none())).collect();
    assert!(unshown.is_empty(), "no fixture shows {unshown:?}");
}

#[test]
fn a_crd_with_clean_storage_planned_against_itself_has_no_steps() {
    // A CRD that is being deleted is a decision whatever the release holds.
    for case in cases().into_iter().filter(|case| case != "crd-terminating") {
        let report = report(&format!("plan {}", inputs(&case).replace("new.yaml", "old.yaml")));
        let is_clean = |crd: &Value| crd["storedVersions"].as_array().is_none_or(|stored| stored.len() == 1);
        if report["crds"].as_array().unwrap().iter().all(is_clean) {
            assert_eq!(report["steps"], json!([]), "{case}");
            assert!(
                report["findings"].as_array().unwrap().iter().all(|finding| finding["severity"] == "note"),
                "{case}"
            );
        }
    }
}

#[test]
fn the_example_plans_are_current() {
    for (case, has_rules) in
        [("field-renamed", true), ("new-version-without-conversion", true), ("stored-version-dropped", false)]
    {
        let (scratch, example) = (Scratch::new(), root().join(format!("plans/{case}.yaml")));
        let rules = if has_rules { format!("--rules plans/{case}.rules.yaml") } else { String::new() };
        assert!(
            crdplan(&format!("plan {} {rules} --out {}", inputs(case), scratch.file("plan.yaml", ""))).status.success()
        );
        let made = fs::read_to_string(scratch.0.path().join("plan.yaml")).unwrap();
        if std::env::var_os("UPDATE_DOCS").is_some() {
            fs::write(&example, &made).unwrap();
        }
        assert!(fs::read_to_string(example).unwrap() == made, "run `UPDATE_DOCS=1 cargo test --test planning`");
    }
}

#[test]
fn the_readme_shows_the_real_report() {
    let readme = fs::read_to_string(root().join("README.md")).unwrap();
    let command = format!("plan {} --rules testdata/field-renamed/rules.yaml", inputs("field-renamed"));
    let shown = String::from_utf8(crdplan(&command).stdout).unwrap();
    assert!(readme.contains(&shown), "the README should show:\n{shown}");
}

/// Never regenerate these files: they stand for what users have on disk.
#[test]
fn files_of_format_v1_still_open() {
    let saved = report("report testdata/formats/v1/plan.yaml");
    assert_eq!(
        (&saved["steps"][0]["id"], findings(&saved, "field-pruned").count()),
        (&json!("backup/buses.example.com"), 2)
    );
    let replanned = report(
        "plan --from testdata/formats/v1/snapshot.json --to testdata/every-rule/new.yaml --rules testdata/formats/v1/rules.yaml",
    );
    assert_eq!((&replanned["verdict"], &replanned["crds"][0]["objects"]), (&json!("safe-with-plan"), &json!(2)));
}

/// Never regenerate this file either.
#[test]
fn a_plan_of_format_v2_still_opens_and_gives_whole_crds() {
    let body = |plan: &str, key: &str| {
        let output = crdplan(&format!("report testdata/formats/{plan}/plan.yaml --body {key}/buses.example.com"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_yaml::from_slice::<Value>(&output.stdout).unwrap()["spec"].take()
    };
    // Both were made from the same CRDs and rules, and format v1 has every CRD whole.
    for key in ["installed", "bridge", "install"] {
        assert_eq!(body("v2", key), body("v1", key), "{key}");
    }
}

#[test]
fn each_suggestion_filled_in_removes_its_finding() {
    let answers = [("{FILL-IN: FILL-IN}", r#"{high: 1, "40": 40, many: 2}"#), ("FILL-IN", "north")];
    let mut tried = BTreeSet::new();
    for case in [
        "cel-rule-added",
        "every-rule",
        "field-renamed",
        "field-type-changed",
        "group-renamed",
        "required-field-added",
        "short-name-conflict",
        "stranded",
    ] {
        let before = report(&format!("plan {}", inputs(case)));
        for finding in
            before["findings"].as_array().unwrap().iter().filter(|finding| finding["check"] != "default-unreachable")
        {
            for suggestion in finding["suggestions"].as_array().into_iter().flatten().map(|rule| rule.as_str().unwrap())
            {
                let (scratch, check) = (Scratch::new(), finding["check"].as_str().unwrap());
                let rule =
                    answers.iter().fold(suggestion.to_owned(), |rule, (blank, answer)| rule.replace(blank, answer));
                let after =
                    report(&format!("plan {} --rules {}", inputs(case), scratch.rules(std::slice::from_ref(&rule))));
                let is_settled = |same: &Value| {
                    same["decision"] == false
                        && (same["accepted"].is_string() || same["step"].is_string() && same["suggestions"].is_null())
                };
                assert!(
                    findings(&after, check).filter(|same| same["path"] == finding["path"]).all(is_settled),
                    "{case}: {rule} leaves {check}"
                );
                tried.insert(rule.split(", ").nth(1).unwrap().split(':').next().unwrap().to_owned());
            }
        }
    }
    assert_eq!(tried, ["accept", "convert", "copy", "drop", "map", "move", "set"].map(String::from).into());
}

#[test]
fn a_faulty_rule_is_refused_with_its_line() {
    let faults = [
        ("{crd: buses.example.com, mvoe: {from: spec.a, to: spec.b}}", r#"unknown key "mvoe"; did you mean "move"?"#),
        ("{crd: buses.example.com, drop: {paht: spec.seats}}", r#"unknown key "paht""#),
        ("{crd: busses.example.com, drop: {path: spec.seats}}", r#"did you mean "buses.example.com"?"#),
        ("{crd: buses.example.com, drop: {path: spec.seets}}", "neither the installed nor the new schema"),
        ("{crd: buses.example.com, accept: {check: field-prunned, reason: x}}", "unknown check"),
        ("{crd: buses.example.com, set: {path: spec.depot, value: FILL-IN}}", "FILL-IN still has to be replaced"),
        ("{crd: buses.example.com, map: {path: spec.seats, values: {a: b, b: c}}}", "a second run"),
        ("{crd: buses.example.com, move: {from: 'spec.stops[].wait', to: spec.depot}}", "as many lists and maps"),
        ("{crd: buses.example.com, drop: {path: metadata.name}}", "rules cannot change"),
    ];
    for (rule, cause) in faults {
        let scratch = Scratch::new();
        let rules = scratch.rules(&["{crd: buses.example.com, drop: {path: spec.conductor}}".into(), rule.into()]);
        let error = error_of(&format!("plan {} --rules {rules}", inputs("every-rule")));
        assert!(error.contains("rules.yaml:5: ") && error.contains(cause), "{rule}: {error}");
    }
}

#[test]
fn a_value_that_a_rule_cannot_handle_names_its_object() {
    let report = report(&format!("plan {} --rules testdata/many-hazards/rules.yaml", inputs("many-hazards")));
    let failed = findings(&report, "rule-failed").next().unwrap();
    assert_eq!(
        (&failed["decision"], &failed["path"], &failed["examples"]),
        (&json!(true), &json!("spec.seats"), &json!([{"namespace": "default", "name": "parcel"}]))
    );
}

#[test]
fn without_ratcheting_an_invalid_object_is_frozen() {
    let checks = |version: &str| {
        let report = report(&format!("plan {} --kubernetes-version {version}", inputs("required-field-added")));
        ["object-invalid", "object-frozen"].map(|check| findings(&report, check).count())
    };
    assert_eq!([checks("1.21"), checks("1.29"), checks("1.30")], [[0, 1], [0, 1], [1, 0]]);
}

#[test]
fn what_a_dump_cannot_show_is_kept() {
    let scratch = Scratch::new();
    let installed = fs::read_to_string(root().join("testdata/new-version-without-conversion/new.yaml")).unwrap()
        + "status: {storedVersions: [v1alpha1, v1]}\n";
    let dump = scratch.file("dump.yaml", "{apiVersion: clocks.example.com/v1, kind: Clock, metadata: {name: tower, namespace: default}, spec: {face: roman}}");
    let report = report(&format!(
        "plan --from {} --objects {dump} --to testdata/new-version-without-conversion/new.yaml",
        scratch.file("old.yaml", &installed)
    ));
    assert_eq!(findings(&report, "values-unseen").next().unwrap()["path"], "spec.chime");
    let marker = &report["crds"][0]["additions"][0];
    assert_eq!([&marker["version"], &marker["path"], &marker["kind"]], ["v1", "spec", "marker"]);
}

#[test]
fn an_object_that_appears_twice_counts_once() {
    let scratch = Scratch::new();
    let again =
        scratch.file("again.yaml", &fs::read_to_string(root().join("testdata/field-renamed/objects.yaml")).unwrap());
    let report = report(&format!("plan {} --objects {again}", inputs("field-renamed")));
    assert_eq!(
        (&report["crds"][0]["objects"], &findings(&report, "field-pruned").next().unwrap()["count"]),
        (&json!(2), &json!(1))
    );
}

#[test]
fn a_snapshot_that_is_cut_short_is_refused() {
    let (scratch, snapshot) =
        (Scratch::new(), fs::read_to_string(root().join("testdata/formats/v1/snapshot.json")).unwrap());
    let lines: Vec<_> = snapshot.lines().collect();
    let short = scratch.file("short.json", &lines[..lines.len() - 2].join("\n"));
    assert!(
        error_of(&format!("plan --from {short} --to testdata/every-rule/new.yaml"))
            .contains("short.json:1: the snapshot is cut short")
    );
}

#[test]
fn a_closed_pipe_is_no_error() {
    for arguments in [
        format!("plan {}", inputs("stored-version-dropped")),
        format!("simulate {} -o json", inputs("field-renamed")),
        "completions bash".into(),
        "man".into(),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Command::new(env!("CARGO_BIN_EXE_crdplan"))
            .current_dir(root())
            .args(arguments.split(' '))
            .stdout(writer)
            .output()
            .unwrap();
        assert_eq!(
            (output.status.code(), String::from_utf8(output.stderr).unwrap()),
            (Some(0), String::new()),
            "{arguments}"
        );
    }
}

#[test]
fn objects_without_their_installed_crd_are_not_safe() {
    let report =
        report(&format!("plan {}", inputs("field-renamed").replacen("field-renamed", "field-type-changed", 1)));
    assert_eq!(
        (&report["verdict"], &findings(&report, "values-unseen").next().unwrap()["count"]),
        (&json!("needs-decision"), &json!(2))
    );
}

#[test]
fn a_downgrade_through_releases_goes_backwards() {
    let scratch = Scratch::new();
    let [old, new] = ["old", "new"].map(|side| {
        fs::read_to_string(root().join(format!("testdata/new-version-without-conversion/{side}.yaml"))).unwrap()
    });
    let newest = old.replace("v1alpha1", "v1");
    let files = [("v1.0.0.yaml", &old), ("v1.1.0.yaml", &new), ("v2.0.0.yaml", &newest)]
        .map(|(name, text)| scratch.file(name, text));
    let report = report(&format!("plan --from {} --to {} --release 1.0.0", files[2], files.join(" ")));
    let gates = report["steps"].as_array().unwrap().iter().filter(|step| step["action"] == "upgrade-operator");
    assert_eq!(gates.map(|step| &step["release"]).collect::<Vec<_>>(), ["v1.1.0", "v1.0.0"]);
}
