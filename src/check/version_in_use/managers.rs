//! The field managers that write through an outdated version.

use super::{CHECK, Outdated, replacement, versions_to_replace_in_managed_fields};
use crate::check::{Evidence, Finding, FindingKey, Harm, ObjectMatches, Seen, Severity, StepKind};
use crate::crd::object::managed_fields;
use crate::crd::{FieldPath, object};
use crate::installer::field_manager;
use crate::installer::helm::HelmRelease;
use crate::json::Value;
use crate::words::listed;

/// These choose their version by discovery, or stand for no client at all.
const WITHOUT_MANIFESTS: [&str; 3] = ["before-first-apply", "crdplan", "kube-controller-manager"];

/// Counts the objects that any field manager has written through the key's version.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Written {
    Outdated(Outdated),
    /// The version stays, but its schema cannot describe the objects, so a write through it breaks `managedFields`.
    Narrower,
}

/// Counts the objects of one field manager.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Manager {
    name: String,
    writes_only_status: bool,
}

pub fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    for entry in managed_fields::entries(&seen.stored.object) {
        match Outdated::of(seen.context, object::group_version(entry).1) {
            // An entry for a version that is not served today is history: its manager has had to move on.
            None | Some(Outdated::AlreadyUnserved) => {}
            Some(outdated) => count(entry, &seen.stored.object, Written::Outdated(outdated), matches),
        }
    }
}

/// `managed-fields-stale` finds these entries. Its repair lasts only until their managers write again.
pub fn count_writers_of_narrower_version(seen: &Seen<'_>, version: &str, matches: &mut ObjectMatches) {
    for entry in managed_fields::entries(&seen.stored.object) {
        if object::group_version(entry).1 == version {
            count(entry, &seen.stored.object, Written::Narrower, matches);
        }
    }
}

fn count(entry: &Value, object: &Value, written: Written, matches: &mut ObjectMatches) {
    let name = entry["manager"].as_str().unwrap_or_default();
    let is_reported_as_release = written == Written::Outdated(Outdated::StopsBeingServed)
        && field_manager::keeps_releases(name)
        && HelmRelease::owning(object).is_some();
    if WITHOUT_MANIFESTS.contains(&name) || is_reported_as_release {
        return;
    }
    let key = || FindingKey::new(&CHECK, object::group_version(entry).1, FieldPath::root());
    matches.add(key().because(written), None);
    matches.add(
        key().because(Manager { name: name.to_owned(), writes_only_status: entry["subresource"] == "status" }),
        None,
    );
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (key, written, affected) in evidence.counts.with_reason::<Written>(&CHECK) {
        let is_also_narrower = evidence.counts.get(&key.clone().because(Written::Narrower)).is_some();
        if *written != Written::Narrower && is_also_narrower {
            continue;
        }
        let of_version = evidence.counts.with_reason::<Manager>(&CHECK).filter(|(own, ..)| own.version == key.version);
        let managers: Vec<_> = of_version.map(|(_, manager, _)| manager).collect();
        let finding = evidence.context.finding_for(&CHECK, Severity::Warning, key, affected);
        findings.push(describe(finding, *written, &managers, evidence));
    }
    findings
}

fn describe(mut finding: Finding, written: Written, managers: &[&Manager], evidence: &Evidence<'_>) -> Finding {
    let version = finding.version.clone().unwrap_or_default();
    let mut names: Vec<_> = managers.iter().map(|manager| manager.name.as_str()).collect();
    names.dedup();
    let subject = format!("The field manager{} {}", if names.len() == 1 { "" } else { "s" }, listed(&names));
    let cause = format!("managedFields shows writes of these objects through {version} by {}.", names.join(", "));
    let only_controllers = managers.iter().all(|manager| manager.writes_only_status);
    let change = if only_controllers {
        format!("Upgrade the controller that writes their status to one that uses {}", replacement(evidence.context))
    } else {
        format!("Change apiVersion to {} in the manifests of these objects", replacement(evidence.context))
    };
    match written {
        Written::Outdated(Outdated::StopsBeingServed) => with_manifests_to_change(finding, managers)
            .saying(
                format!("{subject} would get 404 for {version}, which the new CRD does not serve."),
                cause,
                format!("{change}, before the CRD is installed."),
            )
            .remedied_by(
                evidence.step(&[StepKind::UpgradeOperator]),
                format!("{change}, at the latest when the operator is upgraded. The plan serves {version} until then."),
            ),
        Written::Outdated(deprecated) => {
            // The new operator moves on by itself.
            let moves_on_by_itself = deprecated != Outdated::NewlyDeprecated || only_controllers;
            if moves_on_by_itself {
                finding.severity = evidence.context.severity_of_existing_problem();
            }
            let mut remedy = format!("{change}, before a release removes {version}.");
            if versions_to_replace_in_managed_fields(evidence.context).contains(&version)
                && evidence.step(&[StepKind::RewriteObjects]).is_some()
            {
                remedy +=
                    " The plan's rewrite updates these entries, so the next audit names only those that write again.";
            }
            finding.harmless().saying(
                format!("{subject} would go on using {version}, which {}.", deprecated.predicate()),
                cause,
                remedy,
            )
        }
        Written::Narrower => {
            if !evidence.context.changed {
                finding.severity = Severity::Note;
            }
            let has_marker = evidence.additions.iter().any(|addition| addition.version == version);
            let step = if has_marker { evidence.step(&[StepKind::Install]) } else { None };
            if finding.severity > Severity::Note && !has_marker {
                finding = finding.left_to_user();
            }
            finding
                .averted()
                .saying(
                    format!("{subject} would go on writing through {version}, which cannot describe the objects. Each such write breaks their managedFields again."),
                    cause,
                    format!("{change}. A repair of managedFields lasts only until the next sync."),
                )
                .remedied_by(step, format!("{change}. Until then, the plan makes {version} admit the fields that it lacks."))
        }
    }
}

/// The new operator replaces a controller that writes status. Nothing replaces a manifest.
fn with_manifests_to_change(mut finding: Finding, managers: &[&Manager]) -> Finding {
    if managers.iter().all(|manager| manager.writes_only_status) {
        return finding;
    }
    if managers.iter().any(|manager| field_manager::applies_manifests(&manager.name)) {
        finding.severity = Severity::Error;
    }
    finding.harming(Harm::ManifestsFail).left_to_user()
}
