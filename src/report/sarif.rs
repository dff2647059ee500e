//! SARIF 2.1.0, for code scanning.

use std::collections::BTreeSet;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::outline::{self, NAMED_IN_BRIEF, Rank};
use super::{Options, Report, explain, json, terminal_safe};
use crate::check::{self, Finding};
use crate::crd::digest;
use crate::json::{Value, json};
use crate::manifest::Location;
use crate::plan::model::identity::Identity;

const NOT_IN_A_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
/// What a result points at when no input of the report is a file.
const NO_FILE: &str = "standard-input";
/// GitHub refuses a file with more results in a run.
const MAX_RESULTS: usize = 25_000;
/// GitHub shows this many locations of a result, and refuses a file in which one has more than 1,000.
const MAX_LOCATIONS: usize = 100;

pub fn render(report: &Report, options: &Options) -> String {
    log(run(report.findings(), report.identity(), options))
}

pub fn log(run: Value) -> String {
    json::pretty(
        &json!({"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}),
    )
}

pub fn run(findings: &[Finding], identity: Option<&Identity>, options: &Options) -> Value {
    let checks: BTreeSet<_> = findings.iter().map(|finding| finding.check.as_str()).collect();
    let rules: Vec<_> = checks.into_iter().map(rule).collect();
    let fallback = fallback_location(findings, identity, options);
    let results: Vec<_> =
        findings.iter().take(MAX_RESULTS).map(|finding| result(finding, &fallback, options)).collect();
    let mut run = json!({
        "tool": {"driver": {"name": "crdplan", "semanticVersion": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "results": results,
    });
    if findings.len() > MAX_RESULTS {
        run["properties"] = json!({"resultsLeftOut": findings.len() - MAX_RESULTS});
    }
    run
}

/// GitHub refuses a whole file in which one result has no physical location. Such a result gets line 1 of the first
/// file of new CRDs.
fn fallback_location(findings: &[Finding], identity: Option<&Identity>, options: &Options) -> Location {
    let first_file = identity.and_then(|identity| identity.file.as_deref());
    let of_findings = findings.iter().filter_map(|finding| Some(&*finding.location.as_ref()?.file));
    let files = first_file.into_iter().chain(of_findings).chain(options.plan_file.as_deref());
    let mut locations = files.map(|file| Location { file: file.into(), line: 1 });
    locations.find(is_in_a_file).unwrap_or_else(|| Location { file: NO_FILE.into(), line: 1 })
}

/// Standard input and a shell's `<(...)` are no places that a viewer could open.
fn is_in_a_file(location: &Location) -> bool {
    &*location.file != "-" && !location.file.starts_with("/dev/") && !location.file.starts_with("/proc/")
}

fn rule(id: &str) -> Value {
    // A newer crdplan may have saved the plan.
    let Some(check) = check::find(id) else { return json!({"id": id}) };
    let help = explain::sections(check).map(|(heading, text)| format!("{heading}: {text}")).join("\n\n");
    json!({
        "id": id,
        "shortDescription": {"text": literal(check.title)},
        "fullDescription": {"text": literal(check.what)},
        "help": {"text": literal(&help)},
    })
}

fn result(finding: &Finding, fallback: &Location, options: &Options) -> Value {
    let identity = json!([finding.check, finding.crd, finding.version, finding.path]);
    let primary = finding.location.as_ref().filter(|location| is_in_a_file(location)).unwrap_or(fallback);
    let mut location = physical(primary, options);
    location["logicalLocations"] = json!([{"fullyQualifiedName": outline::subject(finding)}]);
    // GitHub shows a suppressed result as an open alert, and an error among them would fail the pull request.
    let level =
        if finding.accepted.is_some() && !finding.decision { Rank::Note } else { Rank::of_severity(finding.severity) };
    let mut result = json!({
        "ruleId": finding.check,
        "level": level.name(),
        "message": {"text": message(finding)},
        "locations": [location],
        "partialFingerprints": {"crdplan/v1": digest(&identity)},
        "properties": {"decision": finding.decision, "count": finding.count, "step": finding.step},
    });
    if !finding.examples.is_empty() {
        result["properties"]["objects"] = finding.examples.iter().map(|example| example.object.to_string()).collect();
    }
    if let Some(witness) = &finding.witness {
        result["properties"]["witness"] = witness.clone();
    }
    let manifests: BTreeSet<_> = finding.examples.iter().filter_map(|example| example.location.as_ref()).collect();
    let others = manifests.into_iter().filter(|manifest| *manifest != primary && is_in_a_file(manifest));
    let related: Vec<_> = others.take(MAX_LOCATIONS - 1).map(|manifest| physical(manifest, options)).collect();
    if !related.is_empty() {
        result["relatedLocations"] = related.into();
    }
    if let Some(reason) = &finding.accepted {
        result["suppressions"] = json!([{"kind": "external", "status": "accepted", "justification": reason}]);
    }
    result
}

fn message(finding: &Finding) -> String {
    let parts = [
        (outline::subject(finding), finding.consequence.clone()),
        ("Evidence".into(), finding.evidence.clone()),
        ("Objects".into(), outline::objects(finding, NAMED_IN_BRIEF, str::to_owned)),
        ("Witness".into(), finding.witness.as_ref().map(|it| outline::witness_line(it).0).unwrap_or_default()),
        (if finding.decision { "Needs a decision" } else { "Remedy" }.into(), finding.remedy.clone()),
        ("Accepted".into(), finding.accepted.clone().unwrap_or_default()),
    ];
    let line = |(label, text): &(String, String)| {
        let line = if label.is_empty() { text.clone() } else { format!("{label}: {text}") };
        plain_line(&line)
    };
    parts.iter().filter(|(_, text)| !text.is_empty()).map(line).collect::<Vec<_>>().join("\n")
}

/// `[text](target)` is a link even in a plain message.
pub fn plain_line(line: &str) -> String {
    literal(&terminal_safe(line)).replace("](", "\\]\\(")
}

/// SARIF reads `{0}` in a message as a placeholder.
fn literal(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}

fn physical(location: &Location, options: &Options) -> Value {
    let location = options.relative(location);
    let path = location.file.trim_start_matches("./");
    let scheme = if path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(path, NOT_IN_A_PATH));
    json!({"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": location.line}}})
}
