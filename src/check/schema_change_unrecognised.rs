use std::collections::BTreeSet;

use super::context::{Context, Evidence};
use super::probe::{Probe, Test};
use super::tally::FindingKey;
use super::{Check, Finding, Severity};
use crate::crd::FieldPath;
use crate::crd::diff::Difference;
use crate::crd::schema::{LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE};
use crate::json::Value;
use crate::words::{counted, listed, named};

pub const CHECK: Check = Check {
    id: "schema-change-unrecognised",
    title: "A schema change that no check understands",
    what: "Something differs whose effect is not simulated: how server-side apply merges a list or map, a subresource other than status, or a keyword that Kubernetes does not know.",
    why: "An unknown change must not pass as safe. A list that turns atomic, for one, is replaced whole by the next manager that applies it.",
    example: "`spec.ports` changes from `x-kubernetes-list-type: map` to `atomic`.",
    way_out: "Read the change, and accept it if it is harmless for your clients. Uniqueness under a new list type is validated, and has its own findings.",
};

pub fn is_understood(keyword: &str) -> bool {
    ![LIST_TYPE, LIST_MAP_KEYS, MAP_TYPE].contains(&keyword)
}

/// The nodes that server-side apply would merge differently. Spelling out the default is no change.
fn merged_differently(context: &Context) -> BTreeSet<FieldPath> {
    let differs = |difference: &Difference| {
        let Difference::Keyword { name, before, after } = difference else { return false };
        let default = Value::from(if name == MAP_TYPE { "granular" } else { "atomic" });
        !is_understood(name) && before.as_ref().unwrap_or(&default) != after.as_ref().unwrap_or(&default)
    };
    context
        .schema_changes()
        .into_iter()
        .filter(|change| differs(&change.difference))
        .map(|change| change.path)
        .collect()
}

pub fn probes(context: &Context) -> Vec<Probe> {
    let cause = FindingKey::new(&CHECK, "", FieldPath::root(), "");
    merged_differently(context)
        .into_iter()
        .map(|path| Probe { path, ..Probe::new(cause.clone(), Test::Present) })
        .collect()
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let (context, mut findings) = (evidence.context, Vec::new());
    let paths = merged_differently(context);
    if let Some(first) = paths.iter().min_by_key(|path| path.0.len()) {
        let finding = match evidence.tally.of(&CHECK).next() {
            Some((_, affected)) => context.finding(&CHECK, Severity::Warning).affecting(affected),
            None => context.finding(&CHECK, Severity::Note),
        };
        findings.push(if paths.len() == 1 { finding.at(first) } else { finding }.saying(
            format!("Server-side apply would merge {} differently. That is not simulated.", named(first)),
            format!(
                "The list or map type changes at {} in all. No stored value does.",
                counted(paths.len() as u64, "path")
            ),
            "Check this where several managers write to one of them.",
        ));
    }
    for old in context.old().served() {
        let differs = |new: &crate::crd::Version| {
            old.subresource("scale").is_some_and(|scale| new.subresource("scale") != Some(scale))
        };
        if context.target().version(&old.name).is_some_and(|new| new.served && differs(new)) {
            findings.push(context.finding(&CHECK, evidence.if_in_use(Severity::Warning)).in_version(&old.name).saying(
                "Autoscalers may behave differently. That is not simulated.",
                "The scale subresource changes or goes.",
                "Check any autoscaler that targets these objects.",
            ));
        }
    }
    let unknown = &context.target().unknown_keywords;
    if !unknown.is_empty() {
        findings.push(context.finding(&CHECK, Severity::Warning).saying(
            format!(
                "The keywords {} would have no effect, and kubectl apply would refuse the CRD for them.",
                listed(unknown)
            ),
            "Kubernetes does not know them. They may be misspelt.",
            "The plan leaves them out, as the server would. Correct the manifest.",
        ));
    }
    findings
}
