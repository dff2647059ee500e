//! What the installed and the new CRD make of a manifest, whatever its object holds.

use super::prepare::{ignores_status, lost_on_write};
use super::{Note, Problem};
use crate::check::Renames;
use crate::check::manifest_not_compared::Obstacle;
use crate::crd::{Crd, FieldPath, object};
use crate::json::Value;
use crate::rules::{Extent, ManifestConversion};
use crate::simulate::{ApplyErrorKind, Server, Violation, set_status};

pub fn unserved(is_new: bool, instead: Option<String>) -> Note {
    Note::at(FieldPath::of(&["apiVersion"]), Problem::Unserved { is_new, instead })
}

/// The apiVersion that manifests of this CRD should have.
fn preferred(crd: &Crd) -> Option<String> {
    let version = crd.request_version();
    version.served.then(|| crd.api_version(&version.name))
}

pub fn under_installed(manifest: &Value, installed: Option<&Server>) -> Vec<Note> {
    let version = object::group_version(manifest).1;
    let mut notes = Vec::new();
    if manifest["status"].as_object().is_some_and(|status| !status.is_empty()) && ignores_status(installed, version) {
        notes.push(Note::at(FieldPath::of(&["status"]), Problem::SetsStatus));
    }
    let Some(server) = installed else { return notes };
    match server.crd.version(version).filter(|version| version.served) {
        Some(version) => {
            let lost = lost_on_write(server, version, manifest).into_iter();
            notes.extend(lost.map(|path| Note::at(path, Problem::Pruned { is_new: false, rename: None })));
        }
        None => notes.push(unserved(false, preferred(&server.crd))),
    }
    notes
}

/// Judges the manifest as `fix` would leave it: with the rules applied, and in the version that replaces its own.
pub fn under_target(
    written: &Value,
    installed: Option<&Server>,
    target: &Server,
    conversion: &ManifestConversion,
) -> Vec<Note> {
    let (group, old_name) = object::group_version(written);
    let is_served = target.crd.group == group && target.crd.serves(old_name);
    let mut notes = Vec::from_iter((!is_served).then(|| unserved(true, preferred(&target.crd))));
    // Without rules, a manifest whose version is still served is judged as it is.
    let mut manifest = written.clone();
    if (!is_served || !conversion.rules.is_empty())
        && let Err(error) = conversion.convert(&mut manifest, Extent::Whole)
    {
        notes.push(Note::at(error.path, Problem::Refused(format!("the rules fail: {}", error.problem))));
        return notes;
    }
    let manifest = &manifest;
    let (new_group, name) = object::group_version(manifest);
    // The `when` of a copy rule may have left it in the old CRD.
    if conversion.copy_condition.is_some()
        && (new_group, object::kind(manifest)) != (&target.crd.group, &target.crd.kind)
    {
        return Vec::new();
    }
    let Some(version) = target.crd.version(name).filter(|version| version.served) else { return notes };
    let before = installed.and_then(|server| Some((server, server.crd.version(old_name).filter(|old| old.served)?)));
    let lost_before = before.map(|(server, old)| lost_on_write(server, old, written)).unwrap_or_default();
    let mut lost = lost_on_write(target, version, manifest);
    lost.retain(|path| !lost_before.iter().any(|earlier| earlier.contains(path)));
    let pruned = |path: FieldPath| {
        let rename = before
            .and_then(|(_, old)| Renames::default().guess(&old.schema, &version.schema, &old.schema.generalise(&path)));
        Note::at(path, Problem::Pruned { is_new: true, rename: rename.map(|to| to.path.to_string()) })
    };
    notes.extend(lost.into_iter().map(pruned));

    let mut request = manifest.clone();
    if version.has_status_subresource() {
        set_status(&mut request, None);
    }
    let created = target.read(&request, name, version).object;
    let verdict = target.validate_noop_update(&created, version);
    // Every other error of server-side apply is a validation error or a pruned field too.
    for error in target.apply_errors(&created, version) {
        if error.kind == ApplyErrorKind::SetItemNotScalar {
            notes.push(Note::at(error.path, Problem::Refused(error.kind.to_string())));
        }
    }
    // A create discards a defaulted status before it validates.
    let is_validated = |violation: &Violation| {
        !(version.has_status_subresource() && violation.path.begins_with("status") && violation.path.0.len() > 1)
    };
    let refused = |violation: Violation| Note::at(violation.path, Problem::Refused(violation.rule));
    let unknown = |violation: Violation| Note::at(violation.path, Problem::NotCompared(Obstacle::Rule(violation.rule)));
    notes.extend(verdict.invalid.into_iter().filter(is_validated).map(refused));
    notes.extend(verdict.not_evaluated.into_iter().filter(is_validated).map(unknown));
    notes
}
