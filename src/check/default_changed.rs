use super::context::{Context, Evidence};
use super::probe::{Probe, Test};
use super::tally::FindingKey;
use super::{Check, Finding, Severity, suggest};

pub const CHECK: Check = Check {
    id: "default-changed",
    title: "A default changes or goes",
    what: "Objects that show the old default may change to the new one, or lose the value, with no write.",
    why: "A default is stored only once the object is written. Until then it comes from the schema, and the API does not reveal which is the case.",
    example: "`spec.retries` defaulted to 3 and now defaults to 5. Objects not written since the old default arrived turn to 5.",
    way_out: "The plan stores those objects anew under the old default, so that what they show stays. An `accept` rule lets them follow the new one, unless a storage migration writes them anyway.",
};

/// Only the version that an object is stored in supplies defaults on a read.
pub fn probes(context: &Context) -> Vec<Probe> {
    let mut probes = Vec::new();
    for old in context.old().possibly_stored().filter(|_| context.changed) {
        let Some(new) = context.target().version(&old.name) else { continue };
        old.schema.walk(&mut |path, node| {
            if let Some(default) = node
                .default
                .as_ref()
                .filter(|default| new.schema.at(path).and_then(|node| node.default.as_ref()) != Some(default))
            {
                let mut shown = default.clone();
                crate::simulate::Defaults::of(node).apply(&mut shown);
                let probe = Probe::new(FindingKey::new(&CHECK, &old.name, path.clone(), ""), Test::Equals(shown));
                probes.push(Probe { stored_as: Some(old.name.clone()), ..probe });
            }
        });
    }
    probes
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let (old, target) = (evidence.context.old(), evidence.context.target());
    let mut findings: Vec<Finding> = Vec::new();
    for (cause, affected) in evidence.tally.of(&CHECK) {
        let node = |crd: &'_ crate::crd::Crd| {
            crd.version(&cause.version)?.schema.at(&cause.path).map(|node| node.default.clone())
        };
        // A field that is gone altogether is reported as pruned.
        let (Some(Some(before)), Some(after)) = (node(old), node(target)) else { continue };
        if findings.iter().any(|earlier| earlier.path.as_ref().is_some_and(|path| path.contains(&cause.path))) {
            continue;
        }
        let brief = |value: &crate::json::Value| {
            if value.is_object() || value.is_array() { "another value".to_owned() } else { value.to_string() }
        };
        let (effect, change) = match after {
            Some(after) if before.is_object() || before.is_array() => {
                ("change", format!("Its default changes to {}.", brief(&after)))
            }
            Some(after) => ("change", format!("Its default changes from {before} to {}.", brief(&after))),
            None => ("vanish", "Its default is removed.".to_owned()),
        };
        let severity = if cause.path.begins_with("status") { Severity::Note } else { Severity::Warning };
        let mut finding = evidence.context.finding_for(&CHECK, severity, cause, affected).saying(
            format!("{} may {effect} in objects that show the old default.", cause.path),
            format!("{change} The API does not reveal whether the old one is stored."),
            "The plan stores the old default first, so the objects stay as they are.",
        );
        finding.suggestions.push(suggest::accept_rule(&old.name, &CHECK, &cause.path));
        findings.push(finding);
    }
    findings
}
