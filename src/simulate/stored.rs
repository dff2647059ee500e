//! What etcd may hold for an object. Only an etcd snapshot reveals the version that it is stored in.

use super::Server;
use crate::crd::diff::first_undeclared;
use crate::crd::{Coverage, FieldPath, Version, object};
use crate::json::Value;

pub struct Stored {
    pub object: Value,
    /// The versions that it may be stored in, the likeliest first. Under a conversion webhook, only the version
    /// that it was read through: its content in any other is unknown.
    pub versions: Vec<String>,
    /// What was taken out of an object that a server has stored, because no version of the CRD could have shown it.
    pub undeclared_fields: Vec<FieldPath>,
}

impl Stored {
    /// For an object from a source with this coverage.
    pub fn of(installed: &Server, object: Value, coverage: Coverage) -> Self {
        match installed.crd.version(object::group_version(&object).1) {
            Some(stored_as) if coverage == Coverage::Etcd => Self::from_etcd(installed, stored_as, object),
            _ => Self::infer(installed, object),
        }
    }

    /// etcd holds an object as it was written, so it is first pruned and defaulted as any read would.
    fn from_etcd(installed: &Server, stored_as: &Version, object: Value) -> Self {
        let view = installed.read(&object, &stored_as.name, stored_as);
        Self { object: view.object.into_owned(), versions: vec![stored_as.name.clone()], undeclared_fields: Vec::new() }
    }

    /// Narrows `status.storedVersions` to those that could have shown this object. One that none could have
    /// shown is a manifest rather than a dump, and is first put through the installed CRD as a create would.
    pub fn infer(installed: &Server, mut object: Value) -> Self {
        let crd = &installed.crd;
        let shown_through = crd.version(object::group_version(&object).1).unwrap_or(crd.request_version());
        let possible: Vec<&Version> =
            if crd.conversion.is_webhook() { vec![shown_through] } else { crd.possibly_stored().collect() };
        let could_show = |stored: &Version, object: &Value| {
            let hidden = |path| first_undeclared(&shown_through.schema, path).is_some();
            installed.pruned_fields(stored, object).is_empty()
                && installed.defaults(stored).missing(object).iter().all(hidden)
        };
        let mut versions: Vec<_> = possible.iter().copied().filter(|stored| could_show(stored, &object)).collect();
        let mut undeclared_fields = Vec::new();
        if versions.is_empty() {
            if !object::meta(&object, "uid").is_empty() {
                undeclared_fields
                    .extend(installed.pruned_fields(shown_through, &object).into_iter().map(|pruned| pruned.path));
                undeclared_fields.retain(|path| {
                    crd.versions.iter().all(|version| first_undeclared(&version.schema, path).is_some())
                });
            }
            let storage = if crd.conversion.is_webhook() { shown_through } else { crd.storage() };
            let created = installed.read(&object, &shown_through.name, storage).object.into_owned();
            object = installed.read(&created, &storage.name, storage).object.into_owned();
            versions.push(storage);
        }
        if versions.len() > 1 {
            // An object that was only ever written through one version was most likely stored in it.
            let writers = object::meta_list(&object, "managedFields");
            let only_writer = |version: &Version| {
                !writers.is_empty() && writers.iter().all(|entry| object::group_version(entry).1 == version.name)
            };
            versions.sort_by_key(|version| (!only_writer(version), !version.storage));
        }
        Self { versions: versions.into_iter().map(|version| version.name.clone()).collect(), object, undeclared_fields }
    }
}
