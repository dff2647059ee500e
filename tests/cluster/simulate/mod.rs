//! The server's quirks, one by one: each case states the outcome, and both the server and `simulate` must give it.

mod status;

use serde_json::{Value, json};

use crate::differential::compare::{Upgrade, observe};
use crate::harness::{ControlPlane, Test, crd};

pub fn tests() -> Vec<Test> {
    vec![
        Test::shared("quirks", |plane| check(plane, include_str!("quirks.txt"))),
        Test::shared("status_writes", status::a_plan_foresees_a_refused_status_write),
    ]
}

/// A line with a schema for `spec` is followed by indented lines of `OUTCOME VALUE`, or `OUTCOME VALUE -> READ BACK`.
fn check(plane: &ControlPlane, table: &str) {
    let parse = |text: &str| -> Value { serde_json::from_str(text).unwrap_or_else(|error| panic!("{text}: {error}")) };
    let (mut upgrades, mut expectations) = (Vec::<Upgrade>::new(), Vec::new());
    for line in table.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        if let Some((outcome, values)) = line.strip_prefix("  ").and_then(|case| case.split_once(' ')) {
            let (stored, read) = values.split_once(" -> ").unwrap_or((values, values));
            upgrades.last_mut().unwrap().contents.push(json!({"spec": parse(stored)}));
            expectations.push((outcome, json!({"spec": parse(read)})));
        } else {
            let root =
                json!({"type": "object", "properties": {"spec": parse(&line.replace("\"x-", "\"x-kubernetes-"))}});
            let new = crd::with_schema(&format!("n{}.quirks.test", upgrades.len()), root);
            upgrades.push(Upgrade { new, contents: Vec::new() });
        }
    }
    let (mut expectations, mut wrong) = (expectations.into_iter(), 0);
    for (upgrade, observations) in upgrades.iter().zip(observe(plane, &upgrades)) {
        for (seen, expected) in observations.unwrap().iter().zip(&mut expectations) {
            let outcome = match (seen.real.writable, seen.real.invalid.is_empty()) {
                (false, _) => "frozen",
                (true, false) => "invalid",
                (true, true) => "valid",
            };
            let surprise = ((outcome, seen.real.content.clone()) != expected).then_some("the server does otherwise");
            if let Some(what) = surprise.or(seen.disagreement(&upgrade.new)) {
                wrong += 1;
                eprintln!("\n{what}: {}\n  stored: {}", upgrade.new["spec"]["versions"][0]["schema"], seen.stored);
                eprintln!("  server: {}\n  crdplan: {}", seen.real, seen.simulated);
            }
        }
    }
    assert_eq!(wrong, 0);
}
