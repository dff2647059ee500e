//! Makes values readable again that etcd holds and the installed CRD prunes.

use std::sync::Arc;

use super::bridge::opened_root;
use super::preserve::FieldsToPreserve;
use crate::crd::{Crd, FieldPath, Version, diff};

/// The fields that one CRD's objects probably hide.
#[derive(Default)]
pub struct HiddenFields {
    pub fields: Vec<FieldPath>,
    /// The fields at which a null is hidden, because they are no longer nullable.
    pub nulls: Vec<FieldPath>,
    /// Whether other fields may be hidden, at unknown paths.
    pub has_unknown_paths: bool,
}

impl HiddenFields {
    /// The installed CRD with what uncovers the fields. None if that changes nothing.
    pub fn uncover(&self, installed: &Crd) -> Option<Crd> {
        let mut preserve = FieldsToPreserve::default();
        let is_stored = |version: &Version| installed.possibly_stored().any(|stored| stored.name == version.name);
        self.preserve_in_versions(installed, is_stored, &mut preserve);
        let (mut uncovered, additions) = preserve.apply(installed, &[]);
        if self.has_unknown_paths {
            for version in &mut uncovered.versions {
                version.schema = Arc::new(opened_root(&version.schema));
            }
        }
        (self.has_unknown_paths || !additions.is_empty()).then_some(uncovered)
    }

    /// Preserves the fields in `target`, which is installed when all objects are at its storage version.
    pub fn preserve_in(&self, target: &Crd, preserve: &mut FieldsToPreserve) {
        self.preserve_in_versions(target, |version| version.storage, preserve);
    }

    /// Preserves the fields in each version of `crd` that would prune them on a read or a write.
    fn preserve_in_versions(&self, crd: &Crd, is_stored: impl Fn(&Version) -> bool, preserve: &mut FieldsToPreserve) {
        // A webhook gives other versions other field names.
        let sees_fields = |version: &&Version| is_stored(version) || (version.served && !crd.conversion.is_webhook());
        for version in crd.versions.iter().filter(sees_fields) {
            for pruned in self.fields.iter().filter_map(|path| diff::first_undeclared(&version.schema, path)) {
                preserve.add_field(&version.name, &pruned);
            }
            for path in self.nulls.iter().filter(|path| version.schema.at(path).is_some_and(|node| !node.nullable)) {
                preserve.add_null(&version.name, path);
            }
        }
    }
}
