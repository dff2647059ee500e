use std::collections::BTreeSet;

use super::{Check, Context, Evidence, Finding, FindingKey, Harm, Hook, PreparedObserver, Severity, WrittenCrd};
use crate::crd::diff::Difference;
use crate::crd::object::managed_fields::{self, Ownership};
use crate::crd::schema::{LIST_MAP_KEYS, LIST_TYPE, MAP_TYPE};
use crate::crd::wording::named;
use crate::crd::{Crd, FieldPath, Schema};
use crate::json::Value;
use crate::words::{counted, listed};

pub const CHECK: Check = Check {
    id: "schema-change-unrecognised",
    harm: Some(Harm::Unknown),
    title: "A schema change that no check understands",
    what: "Something differs whose effect is not simulated: how server-side apply merges a list or map, or a keyword that Kubernetes, or the cluster's release of it, does not know.",
    why: "An unknown change must not pass as safe. A list that turns atomic, for one, is replaced whole by the next manager that applies it.",
    example: "`spec.ports` changes from `x-kubernetes-list-type: map` to `atomic`.",
    way_out: "Read the change, and accept it if it is harmless for your clients. Uniqueness under a new list type is validated, and has its own findings.",
};

pub const HOOKS: &[Hook] =
    &[Hook::PrepareObservers(observers), Hook::ReportUpgraded(report), Hook::ReportWritten(report_unsupported_fields)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Unrecognised {
    MergeStrategy(BTreeSet<FieldPath>),
    Keywords(BTreeSet<String>),
    UnsupportedFields,
}

fn is_understood(keyword: &str) -> bool {
    ![LIST_TYPE, LIST_MAP_KEYS, MAP_TYPE].contains(&keyword)
}

/// The nodes that server-side apply would merge differently. Spelling out the default is no change.
fn merged_differently(context: &Context) -> BTreeSet<FieldPath> {
    let differs = |difference: &Difference| {
        let Difference::Keyword { name, before, after } = difference else { return false };
        let default = Value::from(if name == MAP_TYPE { "granular" } else { "atomic" });
        !is_understood(name) && before.as_ref().unwrap_or(&default) != after.as_ref().unwrap_or(&default)
    };
    let changes = context.schema_changes().iter();
    changes.filter(|change| differs(&change.difference)).map(|change| change.path.clone()).collect()
}

/// A new way to merge matters only where two field managers share the list or map.
fn observers(context: &Context) -> Vec<PreparedObserver> {
    let observer = |path: FieldPath| -> PreparedObserver {
        Box::new(move |seen, matches| {
            if is_shared(&seen.stored.object, &seen.context.handoff_version().schema, &path) {
                matches.add(FindingKey::for_crd(&CHECK), None);
            }
        })
    };
    merged_differently(context).into_iter().map(observer).collect()
}

fn is_shared(object: &Value, schema: &Schema, path: &FieldPath) -> bool {
    let entries = managed_fields::entries(object);
    entries.len() > 1
        && path.expand(object).iter().any(|concrete| {
            let owners = entries
                .iter()
                .filter(|entry| managed_fields::ownership(entry, object, schema, concrete) == Ownership::Listed);
            owners.map(|entry| entry["manager"].as_str()).collect::<BTreeSet<_>>().len() > 1
        })
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    findings.extend(report_merge_strategy(evidence));
    findings.extend(report_unknown_keywords(evidence.context.target()));
    findings
}

fn report_merge_strategy(evidence: &Evidence<'_>) -> Option<Finding> {
    let context = evidence.context;
    let paths = merged_differently(context);
    let first = paths.iter().min_by_key(|path| path.0.len())?;
    let mut finding = match evidence.counts.of(&CHECK).next() {
        Some((_, affected)) => context.finding(&CHECK, Severity::Warning).affecting(affected),
        None => context.finding(&CHECK, Severity::Note),
    };
    if paths.len() == 1 {
        finding = finding.at(first);
    }
    let remedy = if finding.count > 0 {
        "Several field managers share such a field in these objects. Check that one does not now replace the others' values."
    } else {
        "Nothing, unless several field managers write to one of these fields. No managedFields in the input shows that."
    };
    let finding = finding.saying(
        format!("Server-side apply would merge {} differently. That is not simulated.", named(first)),
        format!(
            "The list or map type changes at {} in all. No stored value does.",
            counted(paths.len() as u64, "path")
        ),
        remedy,
    );
    Some(finding.because(Unrecognised::MergeStrategy(paths)))
}

pub fn report_unknown_keywords(crd: &Crd) -> Option<Finding> {
    let unknown = &crd.unknown_keywords;
    if unknown.is_empty() {
        return None;
    }
    Some(
        Finding::new(&CHECK, Severity::Warning, &crd.name)
            .harming(Harm::Refused)
            .left_to_user()
            .because(Unrecognised::Keywords(unknown.clone()))
            .saying(
                format!(
                    "The keywords {} would have no effect, and kubectl apply would refuse the CRD for them.",
                    listed(unknown)
                ),
                "Kubernetes does not know them. They may be misspelt.",
                "Correct the manifest. crdplan leaves them out of any CRD that it writes, as the server would.",
            ),
    )
}

fn report_unsupported_fields(crd: &WrittenCrd<'_>) -> Vec<Finding> {
    let fields = &crd.target.unsupported_fields;
    if fields.is_empty() {
        return Vec::new();
    }
    let release = crd.release.facts.provenance.kube_version;
    vec![Finding::new(&CHECK, Severity::Note, &crd.target.name).because(Unrecognised::UnsupportedFields).saying(
        format!("{} would have no effect on this cluster.", listed(fields)),
        format!("Kubernetes {release} drops that from a CRD, so the plan leaves it out."),
        "Apply the CRD again once the cluster has been upgraded.",
    )]
}
