//! What `diff` reports about a CRD and its versions, rather than about a field.

use std::sync::Arc;

use super::witness::{Generator, created};
use crate::check::{self, Check, Finding, Severity, suggest};
use crate::crd::diff::gaps;
use crate::crd::names::{self, NameIndex};
use crate::crd::wording::named;
use crate::crd::{Crd, FieldPath, KubeVersion, Version};
use crate::json::Value;
use crate::plan::releases::CrdSet;
use crate::simulate::{Server, crd_validation};
use crate::words::listed;

/// `old` is None for a CRD that is new.
pub fn refusals(old: Option<&Crd>, new: &Crd, kube_version: KubeVersion) -> Vec<Finding> {
    let validation = crd_validation::validate(new, old, kube_version);
    let finding = |check: &Check, severity, error: &crd_validation::CrdValidationError| Finding {
        version: error.version.clone(),
        ..Finding::new(check, severity, &new.name).at(&error.path.clone().unwrap_or_default())
    };
    let mut findings = Vec::new();
    for error in &validation.errors {
        let remedy = if error.changes_immutable_field {
            "Give the new CRD another name or group, and ship a copy rule. Deleting the old CRD deletes its objects."
        } else {
            "Correct the CRD."
        };
        let refused = finding(&check::crd_refused::CHECK, Severity::Error, error).not_acceptable();
        findings.push(refused.saying("The API server would refuse the new CRD.", error.reason.clone(), remedy));
    }
    for error in &validation.unchecked {
        findings.push(finding(&check::crd_refusal_unchecked::CHECK, Severity::Warning, error).saying(
            "The API server may refuse the new CRD.",
            error.reason.clone(),
            "Try it with `kubectl apply --server-side --dry-run=server`.",
        ));
    }
    findings.extend(check::schema_change_unrecognised::report_unknown_keywords(new));
    findings
}

fn smallest_object(old: &Server, version: &Version) -> Option<Value> {
    let object = Generator::new(&old.crd, version, old.kube_version).smallest_object()?;
    created(old, version, &object).map(|_| object)
}

/// An error for which any valid object of this version is a witness.
fn about_any_object(check: &Check, old: &Server, version: &Version) -> Finding {
    let mut finding = Finding::new(check, Severity::Error, &old.crd.name).in_version(&version.name);
    finding.witness = smallest_object(old, if version.served { version } else { old.crd.request_version() });
    finding.offer_acceptance(&FieldPath::root());
    finding
}

pub fn crd_removed(old: &Server, successor: Option<&Crd>) -> Finding {
    let mut finding = about_any_object(&check::crd_missing::CHECK, old, old.crd.request_version());
    finding.version = None;
    let mut evidence = "The new release lacks it.".to_owned();
    if let Some(successor) = successor {
        evidence += &format!(" {} may replace it.", successor.name);
        finding.suggestions.insert(0, suggest::copy_rule(&old.crd.name, &successor.name));
    }
    finding.saying(
        "An installer that prunes would delete this CRD and all its objects.",
        evidence,
        "Keep the CRD in the release, or ship a copy rule if another CRD replaces it.",
    )
}

/// Versions that go, and subresources that change.
pub fn version_changes(old: &Server, new: &Server) -> Vec<Finding> {
    let mut findings = Vec::new();
    for version in &old.crd.versions {
        let name = &version.name;
        let namesake = new.crd.version(name);
        if version.storage && namesake.is_none() {
            findings.push(about_any_object(&check::stored_version_dropped::CHECK, old, version).saying(
                format!("The API server would refuse the new CRD, because objects are stored as {name}."),
                format!("{name} is the old storage version, and the new CRD lacks it."),
                format!("Keep {name} in spec.versions until a release that follows a storage version migration."),
            ));
        } else if version.served && !new.crd.serves(name) {
            findings.push(about_any_object(&check::version_unserved::CHECK, old, version).saying(
                format!("Clients and manifests that use {name} would get 404."),
                format!("The old CRD serves {name}, and the new one does not."),
                "Deprecate the version for a release or more before it goes, and then accept this.",
            ));
        }
        let may_be_stored = old.crd.possibly_stored().any(|stored| stored.name == *name);
        if namesake.is_none() && !version.storage && may_be_stored {
            let check = &check::stored_version_dropped::CHECK;
            let mut finding = Finding::new(check, Severity::Warning, &old.crd.name).in_version(name);
            finding.offer_acceptance(&FieldPath::root());
            findings.push(finding.saying(
                format!("The API server would refuse the new CRD on any cluster that once stored objects as {name}."),
                format!("The new CRD lacks {name}. A manifest does not say whether it was ever the storage version."),
                "If it was, users need a storage version migration first. Their `crdplan plan` includes one.",
            ));
        }
        if let Some(namesake) = namesake.filter(|namesake| version.served && namesake.served) {
            findings.extend(subresource_changes(&old.crd, version, namesake));
            findings.extend(type_fields_refused(old, new, version, namesake));
        }
    }
    findings
}

fn subresource_changes(crd: &Crd, old: &Version, new: &Version) -> Vec<Finding> {
    let warning = |check: &Check| Finding::new(check, Severity::Warning, &crd.name).in_version(&old.name);
    let mut findings = Vec::new();
    if old.has_status_subresource() != new.has_status_subresource() {
        findings
            .push(check::status_subresource_changed::describe(warning(&check::status_subresource_changed::CHECK), new));
    }
    if old.subresource("scale") != new.subresource("scale") {
        let (consequence, change) = match old.subresource("scale") {
            Some(_) => ("Autoscalers may behave differently. That is not simulated.", "changes or goes"),
            None => ("Objects with a negative or very large replica count could no longer be written.", "is new"),
        };
        findings.push(warning(&check::json_path_broken::CHECK).saying(
            consequence,
            format!("The scale subresource of {} {change}.", old.name),
            "Check what the scale paths can hold, and any autoscaler that targets these objects.",
        ));
    }
    findings
}

/// A constraint on the root's `apiVersion` or `kind` holds for every object of a version, or for none.
fn type_fields_refused(old: &Server, new: &Server, from: &Version, to: &Version) -> Option<Finding> {
    let fields = ["apiVersion", "kind"];
    if fields.iter().all(|name| from.schema.properties.get(name) == to.schema.properties.get(name)) {
        return None;
    }
    let object = smallest_object(old, from)?;
    let verdict = new.validate_noop_update(&new.read(&object, &to.name, to).object, to);
    let violation = verdict.blocking.iter().find(|it| fields.iter().any(|name| it.path.begins_with(name)))?;
    let finding = about_any_object(&check::object_frozen::CHECK, old, from).at(&violation.path);
    Some(finding.saying(
        "Every write of every object would be refused.",
        format!("{} {}.", violation.path, violation.message),
        "Correct the constraint.",
    ))
}

/// Fields that one served version of the new CRD has and another lacks, where no webhook converts.
///
/// `reported` has the losses that already have a witness. What is left harms only objects that use a new field.
pub fn lossy_conversions(old: Option<&Crd>, new: &Crd, reported: &[Finding]) -> Vec<Finding> {
    let mut findings = Vec::new();
    if new.conversion.is_webhook() || new.legacy_preserve {
        return findings;
    }
    let storage = new.storage();
    for served in new.served().filter(|version| !Arc::ptr_eq(&version.schema, &storage.schema)) {
        for (wide, narrow) in [(storage, served), (served, storage)] {
            let old_gaps = old
                .filter(|old| !old.conversion.is_webhook() && old.serves(&served.name))
                .and_then(|old| Some(gaps(&old.version(&wide.name)?.schema, &old.version(&narrow.name)?.schema)))
                .unwrap_or_default();
            let has_finding = |path: &FieldPath| {
                let prunes =
                    |it: &Finding| it.is(&check::field_pruned::CHECK) || it.is(&check::served_version_narrower::CHECK);
                reported.iter().any(|it| prunes(it) && it.path.as_ref().is_none_or(|reported| reported.contains(path)))
            };
            for path in gaps(&wide.schema, &narrow.schema) {
                if old_gaps.iter().any(|known| known.contains(&path)) || has_finding(&path) {
                    continue;
                }
                let check = &check::served_version_narrower::CHECK;
                let consequence = if narrow.storage {
                    format!("{} accepts {}, but the value is never stored.", wide.name, named(&path))
                } else {
                    format!("Once an object has {}, any write through {} erases it.", named(&path), narrow.name)
                };
                let mut finding = Finding::new(check, Severity::Warning, &new.name).in_version(&narrow.name).at(&path);
                finding.offer_acceptance(&path);
                findings.push(finding.saying(
                    consequence,
                    format!(
                        "{} declares it and {} does not. No webhook converts between them.",
                        wide.name, narrow.name
                    ),
                    format!("Declare it in {} too.", narrow.name),
                ));
            }
        }
    }
    findings
}

/// A conflict that the old CRDs had too is not the change's doing.
pub fn name_conflicts(old: &CrdSet, new: &CrdSet, index: &NameIndex<'_>) -> Vec<Finding> {
    let mut findings = Vec::new();
    for crd in new.values() {
        for rival in index.rivals_of(crd).into_iter().filter(|rival| rival.name < crd.name) {
            let shared = names::shared(crd, rival);
            let shared_before = old.get(&crd.name).zip(old.get(&rival.name)).map(|(a, b)| names::shared(a, b));
            if shared_before.as_ref() != Some(&shared) {
                findings.push(Finding::new(&check::name_conflict::CHECK, Severity::Error, &crd.name).saying(
                    "The API server would accept both CRDs, but not the names of the one that comes second.",
                    format!("{} uses {} too.", rival.name, listed(shared)),
                    "Change the name in one of the two CRDs.",
                ));
            }
        }
    }
    findings
}
