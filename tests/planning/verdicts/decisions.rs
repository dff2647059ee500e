//! What a decision tells its reader to do is a claim. Each suggested rule and each remedy is followed from the state that it
//! was given for, until the command exits with 0.

mod table;

use std::collections::BTreeSet;
use std::fs;

use serde::Deserialize;
use serde_json::Value;

use crate::{Scratch, findings, report, root};

/// The plan has a step for these, so they ask nothing of the user.
const REMEDIED_BY_THE_PLAN: [&str; 15] = [
    "ca-bundle-overwritten",
    "conversion-webhook-removed",
    "crd-missing",
    "crd-too-large",
    "default-changed",
    "field-pruned",
    "helm-skips-crd",
    "legacy-preserve-unknown-fields",
    "managed-fields-stale",
    "owner-reference-stale",
    "served-version-narrower",
    "status-subresource-changed",
    "stored-version-dropped",
    "values-hidden",
    "version-unserved",
];
/// No file can show these. `tests/cluster` follows their remedies.
const FOLLOWED_ON_A_CLUSTER: [&str; 5] = [
    "conversion-webhook-failing",
    "dependents-collected",
    "helm-record-too-large",
    "kind-unreadable",
    "objects-deleted",
];
/// More rules than this for one finding are a maze.
const MAX_ROUNDS: usize = 4;

/// The input of a command. A field's name in braces stands in the command for a file with its text.
#[derive(Clone, Default)]
struct State {
    command: String,
    old: String,
    /// A release before the new one.
    between: String,
    new: String,
    objects: String,
    rules: Vec<String>,
}

impl State {
    fn of(old: String, new: String, objects: String) -> Self {
        let command = "plan --from {old} --objects {objects} --to {new}".into();
        Self { command, old, new, objects, ..Self::default() }
    }

    fn of_case(case: &str) -> Self {
        let [old, new, objects] = ["old", "new", "objects"].map(|name| text(&format!("{case}/{name}.yaml")));
        Self::of(old, new, objects)
    }

    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn report(&self) -> Value {
        let scratch = Scratch::new();
        let mut command = self.command.clone();
        for (name, file, text) in [
            ("{old}", "old.yaml", &self.old),
            ("{between}", "1.5.0.yaml", &self.between),
            ("{new}", "2.0.0.yaml", &self.new),
            ("{objects}", "objects.yaml", &self.objects),
        ] {
            command = command.replace(name, &scratch.file(file, text));
        }
        if !self.rules.is_empty() {
            command += &format!(" --rules {}", scratch.rules(&self.rules));
        }
        report(&command)
    }

    /// Does to the installed CRDs what each `kubectl annotate crd` and `kubectl label crd` of a remedy would.
    fn run_kubectl(&mut self, remedy: &str) {
        let mut crds: Vec<_> =
            serde_yaml::Deserializer::from_str(&self.old).map(|it| Value::deserialize(it).unwrap()).collect();
        for command in remedy.split("kubectl ").skip(1) {
            let words: Vec<_> = command.split(". ").next().unwrap().split_whitespace().collect();
            let field = if words[0] == "label" { "labels" } else { "annotations" };
            let crd = crds.iter_mut().find(|crd| crd["metadata"]["name"] == words[2]).unwrap();
            for (key, value) in words.iter().filter_map(|word| word.split_once('=')) {
                crd["metadata"][field][key] = value.replace("NAMESPACE", "default").replace("NAME", "demo").into();
            }
        }
        self.old = crds.iter().map(|crd| format!("{crd}\n")).collect();
    }
}

fn text(file: &str) -> String {
    fs::read_to_string(root().join("testdata").join(file)).unwrap()
}

#[track_caller]
fn replace(text: &mut String, from: &str, to: &str) {
    assert!(text.contains(from), "no {from:?} in:\n{text}");
    *text = text.replace(from, to);
}

/// What a reader does for a remedy that is no rule. It is given the remedy's text.
type Deed = Box<dyn Fn(&mut State, &str)>;

struct Decision {
    check: &'static str,
    state: State,
    /// What the reader fills in for a value, and for the values of a `map` rule.
    value: &'static str,
    map: &'static str,
    /// Each with the words of the remedy that ask for it.
    deeds: Vec<(&'static str, Deed)>,
}

impl Decision {
    fn new(check: &'static str, state: State) -> Self {
        Self { check, state, value: "north", map: r#"{high: 1, "40": 40, few: 1, many: 2}"#, deeds: Vec::new() }
    }

    fn or(mut self, words: &'static str, deed: impl Fn(&mut State, &str) + 'static) -> Self {
        self.deeds.push((words, Box::new(deed)));
        self
    }

    fn with_flags(mut self, flags: &str) -> Self {
        self.state.command += &format!(" {flags}");
        self
    }

    fn follow_each_way(&self) {
        let before = self.state.report();
        let finding = findings(&before, self.check).find(|finding| finding["decision"] == true);
        let finding = finding.unwrap_or_else(|| panic!("{} is no decision in {:#}", self.check, before["findings"]));
        let remedy = finding["remedy"].as_str().unwrap();
        let suggestions = finding["suggestions"].as_array().cloned().unwrap_or_default();
        assert!(!suggestions.is_empty() || !self.deeds.is_empty(), "nothing follows {}: {remedy}", self.check);
        for rule in &suggestions {
            self.arrive(self.state.clone().with(|state| self.add_rule(state, finding, rule)), &rule.to_string());
        }
        for (words, deed) in &self.deeds {
            assert!(remedy.contains(words), "{}: no {words:?} in: {remedy}", self.check);
            self.arrive(self.state.clone().with(|state| deed(state, remedy)), words);
        }
    }

    fn add_rule(&self, state: &mut State, finding: &Value, suggestion: &Value) {
        let rule = suggestion.as_str().unwrap().replace("{FILL-IN: FILL-IN}", self.map);
        let rule = rule.replace("reason: FILL-IN", "reason: agreed").replace("FILL-IN", self.value);
        assert!(!state.rules.contains(&rule), "{}: the advice goes in a circle at {rule}", self.check);
        let goes_first = finding["remedy"].as_str().unwrap().contains("before it");
        state.rules.insert(if goes_first { 0 } else { state.rules.len() }, rule);
    }

    /// Takes the first suggestion of any decision that is left.
    fn arrive(&self, mut state: State, way: &str) {
        for _ in 0..MAX_ROUNDS {
            let report = state.report();
            let all = report["findings"].as_array().unwrap();
            let Some(next) = all.iter().find(|finding| finding["decision"] == true) else { return };
            assert!(next["suggestions"][0].is_string(), "{}: {way} leads to {next:#}", self.check);
            self.add_rule(&mut state, next, &next["suggestions"][0]);
        }
        panic!("{}: {way} has not arrived after {:#?}", self.check, state.rules);
    }
}

#[test]
fn each_way_out_of_each_decision_arrives() {
    let follow = |decision: &Decision| {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| decision.follow_each_way())).is_err()
    };
    let failed: Vec<_> = table::decisions().into_iter().filter(follow).map(|decision| decision.check).collect();
    assert!(failed.is_empty(), "{failed:?}");
}

#[test]
fn no_check_with_a_harm_is_left_out() {
    let followed: BTreeSet<_> = table::decisions().iter().map(|decision| decision.check).collect();
    let has_a_harm = regex::Regex::new(r#"id: "([a-z-]+)",\s+harm: Some\(Harm::(\w+)"#).unwrap();
    let files = walkdir::WalkDir::new(root().join("src/check")).into_iter().map(Result::unwrap);
    let source: String = files.filter_map(|file| fs::read_to_string(file.path()).ok()).collect();
    // An effect that is only unknown needs no decision.
    let checks =
        has_a_harm.captures_iter(&source).map(|found| found.extract().1).filter(|[_, harm]| *harm != "Unknown");
    let mut checks: Vec<_> = checks.map(|[check, _]| check).collect();
    assert!(checks.len() > 30, "{checks:?}");
    checks.retain(|it| {
        !followed.contains(it) && !REMEDIED_BY_THE_PLAN.contains(it) && !FOLLOWED_ON_A_CLUSTER.contains(it)
    });
    assert!(checks.is_empty(), "add {checks:?} to decisions/table.rs");

    for case in crate::cases() {
        for decision in super::decisions(&State::of_case(&case).report()) {
            assert!(followed.contains(decision.split(' ').next().unwrap()), "{case}: {decision} is not followed");
        }
    }
}
