//! The table of CEL expressions, as new rules and as rules that the server holds already.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::cel::{causes, crdplan, dry_run, items, number_after, simulate, table, text};
use crate::harness::{CRDS, ControlPlane, crd, wait_for};

const FIRST_MINOR: u32 = 25;
const PANICS: &str = "it panics";

fn with_rules(group: &str, rules: impl IntoIterator<Item = (usize, &'static str)>) -> Value {
    let rules = rules.into_iter().map(|(row, rule)| json!({"rule": rule, "message": format!("row #{row}")}));
    crd::with_schema(group, table::schema(rules.collect()))
}

fn rows() -> Vec<(&'static str, &'static str)> {
    [table::expressions(), table::LIST_EXTENSIONS.to_vec()].concat()
}

/// By row. Some rules make a server panic, which closes the connection, so the rules are then halved.
fn refusals(plane: &ControlPlane, rules: &[(usize, &'static str)]) -> BTreeMap<usize, String> {
    let definition = with_rules("new.kubernetes.test", rules.to_vec());
    let Ok(answer) = plane.try_request("POST", &format!("{CRDS}?dryRun=All"), "application/json", Some(&definition))
    else {
        if let [(row, _)] = rules {
            return [(*row, PANICS.to_owned())].into();
        }
        return rules.chunks(rules.len().div_ceil(2)).flat_map(|half| refusals(plane, half)).collect();
    };
    let by_row = |cause: &Value| {
        Some((rules[number_after("validations[", text(&cause["field"]))?].0, text(&cause["message"]).to_owned()))
    };
    causes(&answer).iter().rev().filter_map(by_row).collect()
}

/// crdplan refuses just the rules that the server refuses. Estimates of cost are known for 1.34 alone.
pub fn new_rules(plane: &ControlPlane) -> Vec<String> {
    if plane.minor() < FIRST_MINOR {
        return Vec::new();
    }
    let rules: Vec<_> = rows().into_iter().map(|(rule, _)| rule).enumerate().collect();
    let theirs = refusals(plane, &rules);
    let each: Vec<_> =
        rules.iter().map(|rule| with_rules(&format!("row{}.kubernetes.test", rule.0), [*rule])).collect();
    let bystander = crd::with_schema("bystander.test", json!({"type": "object"}));
    let report = crdplan(plane, "plan", [&[bystander], &each, &[]]).remove(0);
    let rows_with = |check: &str| -> BTreeSet<_> {
        let findings = items(&report["findings"]).iter().filter(|finding| finding["check"] == check);
        findings.filter_map(|finding| number_after("things.row", text(&finding["crd"]))).collect()
    };
    let (ours, unchecked) = (rows_with("crd-refused"), rows_with("crd-refusal-unchecked"));
    let differs = |(row, _): &(usize, &str)| {
        let is_about_cost = theirs.get(row).is_some_and(|message| message.contains("cost"));
        theirs.contains_key(row) != ours.contains(row) && !unchecked.contains(row) && !is_about_cost
    };
    let describe = |(row, rule)| {
        let message = theirs.get(&row).map_or("accepted", |message| message.rsplit("}: ").next().unwrap());
        format!("as a new rule: {rule}\n  server: {:.200}", message.replace('\n', " "))
    };
    rules.into_iter().filter(differs).map(describe).collect()
}

/// The rules go straight into etcd, as a newer server would have left them. Each that crdplan evaluates has the
/// server's outcome, and it does not set aside as too new one that the server runs.
pub fn stored_rules(plane: &ControlPlane) -> Vec<String> {
    const GROUP: &str = "stored.kubernetes.test";
    if plane.minor() < FIRST_MINOR {
        return Vec::new();
    }
    let rows = rows().into_iter().enumerate().filter(|(_, (_, outcome))| !["refused", "unknown"].contains(outcome));
    let mut rules: Vec<_> = rows.map(|(row, (rule, _))| (row, rule)).collect();
    let refused = refusals(plane, &rules);
    rules.retain(|(row, _)| refused.get(row).is_none_or(|message| message != PANICS));
    let definition = with_rules(GROUP, rules.clone());
    plane.install(&with_rules(GROUP, []));
    plane.store_schema(crd::name(&definition), &definition["spec"]["versions"][0]["schema"]);
    let object = table::object(GROUP);
    let create = || dry_run(plane, &crd::create_path(&definition, &object), &object);
    wait_for("the rules to be loaded", || !create().is_ok());

    let response = create();
    let simulated = simulate(plane, &definition, &object);
    let by_row = |errors: &[Value]| -> BTreeMap<usize, String> {
        let messages = errors.iter().map(|error| text(&error["message"]));
        messages.filter_map(|message| Some((number_after("row #", message)?, message.to_owned()))).collect()
    };
    let outcome = |message: Option<&String>| match message {
        None => "true",
        Some(message) if message.contains("rule: row #") => "error",
        Some(_) => "false",
    };
    let (theirs, ours) = (by_row(causes(&response)), by_row(items(&simulated["invalid"])));
    let unknown = by_row(items(&simulated["notEvaluated"]));
    // An error of compilation does not say which rule it is about, but for quoting it.
    let not_compiled: Vec<_> =
        causes(&response).iter().map(|cause| text(&cause["message"])).filter(|said| said.contains("compil")).collect();
    let mut wrong = Vec::new();
    for (row, rule) in rules {
        let refusal = not_compiled.iter().find(|message| message.contains(&format!("| {rule}\n")));
        let agrees = match (refusal, unknown.get(&row)) {
            (Some(_), set_aside) => set_aside.is_some(),
            (None, Some(cause)) => !cause.contains("only from Kubernetes"),
            (None, None) => outcome(theirs.get(&row)) == outcome(ours.get(&row)),
        };
        if !agrees {
            let server = refusal.map(|message| message.replace('\n', " ")).or(theirs.get(&row).cloned());
            let crdplan = unknown.get(&row).or(ours.get(&row));
            wrong.push(format!(
                "as a stored rule: {rule}\n  server: {:.200}\n  crdplan: {crdplan:?}",
                server.unwrap_or_default()
            ));
        }
    }
    wrong
}
