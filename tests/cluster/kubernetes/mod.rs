//! Holds each behaviour that the simulator ties to a Kubernetes release against the servers on both sides of it.
//!
//! `CRDPLAN_KUBERNETES=all` runs every release that can be installed, and `CRDPLAN_KUBERNETES=1.29,1.31` those two.

mod cel;
mod objects;

use std::ops::RangeInclusive;

use serde_json::json;

use crate::harness::{CRDS, ControlPlane, Release, Test, crd};
use crate::support::Desk;
use crate::support::buses::{self, fields};

/// One of each minor version from 1.18 that conda-forge has. It lacks 1.19, and 1.26 to 1.28.
const RELEASES: [&str; 13] = [
    "1.18.8", "1.20.3", "1.21.2", "1.22.4", "1.23.6", "1.24.3", "1.25.3", "1.29.4", "1.30.3", "1.31.4", "1.32.3",
    "1.33.4", "1.34.3",
];
const IN_CI: &str = "1.21,1.30,1.34";

/// What `docs/simulation.md` lists as not simulated: the minor versions, and a part of the case.
const KNOWN_DIFFERENCES: [(RangeInclusive<u32>, &str); 15] = [
    (18..=18, r#""default": "b"}}, "default": {}}"#),
    (18..=22, r#""not": {"x-validations""#),
    (18..=25, r#"format email, "N c) <a@b>""#),
    (20..=20, r#", "": the server refuses it: true"#),
    (20..=20, r#"{"type": "string", "default": ""}"#),
    (25..=25, "self.bare == self.bare"),
    (25..=25, "has(self.count.x)"),
    (25..=25, "has(dyn(self.ints).x)"),
    (25..=25, "self.words.join()"),
    (25..=25, "matches(self.text, "),
    (25..=25, "self.absent in ['a']"),
    (25..=29, "[self.inner, null]"),
    (25..=32, r"'\ud800'"),
    (25..=33, "isURL('https://[example]')"),
    (31..=31, "self.template.format("),
];

pub fn tests() -> Vec<Test> {
    let wanted = std::env::var("CRDPLAN_KUBERNETES").unwrap_or_else(|_| IN_CI.into());
    let release = |minor: &str| {
        let found = RELEASES.into_iter().find(|version| version.starts_with(&format!("{minor}.")));
        found.unwrap_or_else(|| panic!("CRDPLAN_KUBERNETES: {minor} is not a minor version of {RELEASES:?}"))
    };
    let releases = if wanted == "all" { RELEASES.to_vec() } else { wanted.split(',').map(release).collect() };
    releases.into_iter().map(|version| Test::private(version, Release::Minor(version), |plane| check(plane))).collect()
}

/// Each part returns its disagreements, so that one start of a server shows them all.
fn check(plane: &ControlPlane) {
    let wrong = [
        live_commands(plane),
        dropped_fields(plane),
        objects::outcomes(plane),
        objects::formats(plane),
        objects::status_ratcheting(plane),
        objects::live_duplicates(plane),
        cel::new_rules(plane),
        cel::stored_rules(plane),
        crate::refusal::disagreements_on_listed_cases(plane),
    ];
    let mut wrong = wrong.concat();
    wrong.retain(|what| {
        !KNOWN_DIFFERENCES.iter().any(|(minors, case)| minors.contains(&plane.minor()) && what.contains(case))
    });
    assert!(wrong.is_empty(), "on {}:\n{}", plane.version(), wrong.join("\n"));
}

/// The side lookups of a cluster that has nothing else in it.
fn live_commands(plane: &ControlPlane) -> Vec<String> {
    let (group, desk, seats) = ("live.kubernetes.test", Desk::new(plane, "live"), fields(&["seats"]));
    buses::fleet(plane, &buses::crd(group, &[("v1beta1*", &seats)]), 1, &["seats"]);
    let ran = [desk.plan(&[buses::crd(group, &[("v1*", &seats)])], json!([])), desk.run("audit --format json")];
    let failed = ran.into_iter().filter(|ran| ran.code != Some(0) || ran.out.contains("could not be listed"));
    failed.map(|ran| format!("a live command: {}\n{}", ran.err, ran.out)).collect()
}

/// A server drops the fields of a CRD that it does not know, and the report names just those.
fn dropped_fields(plane: &ControlPlane) -> Vec<String> {
    let rule = json!({
        "rule": "true || oldSelf == oldSelf", "messageExpression": "'m'", "reason": "FieldValueForbidden",
        "fieldPath": ".a", "optionalOldSelf": true,
    });
    let spec = json!({"type": "object", "properties": {"a": {"type": "string"}}, "x-kubernetes-validations": [rule]});
    let mut definition =
        crd::with_schema("fields.kubernetes.test", json!({"type": "object", "properties": {"spec": spec}}));
    let version = &mut definition["spec"]["versions"][0];
    version["deprecated"] = true.into();
    version["deprecationWarning"] = "old".into();
    version["selectableFields"] = json!([{"jsonPath": ".spec.a"}]);

    let stored = plane.post(&format!("{CRDS}?dryRun=All"), &definition).ok()["spec"].to_string();
    let report = Desk::new(plane, "fields").plan(&[definition], json!([])).exits(0);
    let named = json!(report.findings("schema-change-unrecognised")).to_string();
    let mut names = vec!["deprecated", "deprecationWarning", "selectableFields", "x-kubernetes-validations"];
    if stored.contains("x-kubernetes-validations") {
        names.extend(["messageExpression", "reason", "fieldPath", "optionalOldSelf"]);
    }
    names.retain(|name| stored.contains(&format!("\"{name}\"")) == named.contains(name));
    names.into_iter().map(|name| format!("whether {name} is dropped: {named}")).collect()
}
