//! One CRD before and after, and what applying the new one with no plan does to an object.

use std::sync::Arc;

use super::prune::{PruneCause, PrunedField};
use super::server::View;
use super::{Server, Stored, ValidationResult};
use crate::crd::{Crd, FieldPath, KubeVersion, Subtrees, Version};
use crate::json::Value;

pub struct Upgrade {
    pub installed: Server,
    pub target: Server,
    /// The version in which the data leaves the installed release.
    pub handoff_version: String,
}

/// An object under the new CRD, supposing that it is stored in one particular version.
pub struct ObjectOutcome<'a> {
    pub stored_as: &'a str,
    pub through: &'a Version,
    pub view: View<'a>,
    pub verdict: ValidationResult,
}

/// What one version of the new CRD prunes from an object.
pub struct PrunedByVersion<'a> {
    pub version: &'a Version,
    pub pruned_fields: Vec<PrunedField>,
    /// The pruned fields that the installed CRD already hid from this version's clients.
    pub already_hidden: Vec<PrunedField>,
    /// Whether the data lies in this version or is read through it, so that it is lost for every client.
    pub on_storage_path: bool,
}

impl Upgrade {
    pub fn new(installed: Crd, target: Crd, handoff_version: String, kube_version: KubeVersion) -> Self {
        Self {
            installed: Server::new(installed, kube_version),
            target: Server::new(target, kube_version),
            handoff_version,
        }
    }

    pub fn old(&self) -> &Crd {
        &self.installed.crd
    }

    pub fn target_crd(&self) -> &Crd {
        &self.target.crd
    }

    /// The version of the new CRD through which this content can be judged; none if a webhook comes first.
    pub fn judged_through(&self, stored_as: &str) -> Option<&Version> {
        let target = self.target_crd();
        if target.conversion.is_webhook() {
            target.version(stored_as)
        } else if self.old().conversion.is_webhook() && stored_as != self.handoff_version {
            None
        } else {
            Some(target.request_version())
        }
    }

    /// One outcome for each stored version that would give a different one, the likeliest first.
    pub fn outcomes<'a>(&'a self, stored: &'a Stored) -> Vec<ObjectOutcome<'a>> {
        let mut outcomes: Vec<ObjectOutcome<'a>> = Vec::with_capacity(1);
        for stored_as in &stored.versions {
            let Some(through) = self.judged_through(stored_as) else { continue };
            let schema = |name: &str| &self.target_crd().version(name).unwrap_or(through).schema;
            if outcomes.iter().any(|earlier| Arc::ptr_eq(schema(earlier.stored_as), schema(stored_as))) {
                continue;
            }
            let view = self.target.read(&stored.object, stored_as, through);
            let verdict = self.target.validate_noop_update_as_read(&view.object, stored_as, through);
            outcomes.push(ObjectOutcome { stored_as, through, view, verdict });
        }
        outcomes
    }

    /// The verdict on a label change under the installed CRD.
    pub fn verdict_before(&self, stored: &Stored, stored_as: &str) -> ValidationResult {
        let old = self.old();
        let through = old.version(stored_as).filter(|_| old.conversion.is_webhook()).unwrap_or(old.request_version());
        self.installed.validate_noop_update(&self.installed.read(&stored.object, stored_as, through).object, through)
    }

    /// What each version that could store or serve `content` prunes from it, for the versions that prune anything.
    /// `content` is the stored object, or what rules made of it.
    pub fn pruned_by_version(&self, stored: &Stored, content: &Value) -> Vec<PrunedByVersion<'_>> {
        self.pruned_beside(None, stored, content)
    }

    /// As [`Self::pruned_by_version`] of the stored object itself, sparing the walk that `outcomes` has made.
    pub fn pruned_after<'a>(&'a self, outcomes: &[ObjectOutcome<'a>], stored: &Stored) -> Vec<PrunedByVersion<'a>> {
        let is_whole = |outcome: &&ObjectOutcome<'_>| {
            outcome.view.pruned_fields.is_empty()
                && !outcome.view.defaulted.iter().any(|path| holds_null(path, &stored.object))
                && self.target.reads_as_it_writes(outcome.stored_as, outcome.through)
        };
        self.pruned_beside(outcomes.iter().find(is_whole).map(|outcome| outcome.through), stored, &stored.object)
    }

    /// `harmless` is a version that is known to prune nothing.
    fn pruned_beside<'a>(
        &'a self,
        mut harmless: Option<&'a Version>,
        stored: &Stored,
        content: &Value,
    ) -> Vec<PrunedByVersion<'a>> {
        let (old, new) = (self.old(), self.target_crd());
        let mut found = Vec::new();

        if stored.versions.iter().all(|stored_as| self.judged_through(stored_as).is_none()) {
            return found;
        }
        for version in &new.versions {
            let holds_it = stored.versions.contains(&version.name);
            let on_storage_path = holds_it || version.storage || version.name == new.request_version().name;
            let relevant = if new.conversion.is_webhook() { holds_it } else { on_storage_path || version.served };
            if !relevant || harmless.is_some_and(|other| Arc::ptr_eq(&other.schema, &version.schema)) {
                continue;
            }
            let mut pruned_fields = self.target.pruned_fields(version, content);
            let replaced =
                self.target.defaults(version).missing(content).into_iter().filter(|path| holds_null(path, content));
            pruned_fields.extend(replaced.map(|path| PrunedField { path, cause: PruneCause::Null }));
            if pruned_fields.is_empty() {
                harmless = Some(version);
                continue;
            }
            // Under a webhook the old version's clients saw the data converted, not hidden.
            let before =
                old.version(&version.name).filter(|v| v.served && !on_storage_path && !old.conversion.is_webhook());
            let before = before.map(|before| self.installed.pruned_fields(before, &stored.object)).unwrap_or_default();
            let hidden: Subtrees = before.iter().map(|pruned| &pruned.path).collect();
            let (already_hidden, pruned_fields) =
                pruned_fields.into_iter().partition(|pruned| hidden.contain(&pruned.path));
            found.push(PrunedByVersion { version, pruned_fields, already_hidden, on_storage_path });
        }
        found
    }
}

fn holds_null(path: &FieldPath, object: &Value) -> bool {
    path.get(object).is_some_and(Value::is_null)
}

/// Whether a storage version migration is needed on the way to `target`. Where `status.storedVersions` is unknown, only
/// if the storage version moves or a version goes.
pub fn storage_is_migrated(installed: &Crd, target: &Crd) -> bool {
    let is_behind = |version: &Version| match target.version(&version.name) {
        Some(new) => !new.storage && (version.storage || installed.stored_versions.is_some()),
        None => true,
    };
    installed.possibly_stored().any(is_behind)
}
