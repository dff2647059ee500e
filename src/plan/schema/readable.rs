//! The CRD under which the API server can read every object of a kind again, and prunes nothing.

use std::sync::Arc;

use super::bridge::opened_root;
use super::merge::make_structural;
use crate::crd::{Additional, Conversion, Crd, Schema, Type, Version};

/// `installed` with this conversion, and with schemas that keep whatever is stored.
pub fn pruning_nothing(installed: &Crd, conversion: &Conversion) -> Crd {
    let mut readable = Crd { conversion: conversion.clone(), ..installed.clone() };
    for version in readable.versions.iter_mut().filter(|version| version.has_schema && !installed.legacy_preserve) {
        version.schema = Arc::new(keeping_any_value(&version.schema));
    }
    readable
}

/// Adds a version that objects are stored in, and lists it as stored. `known` is that version in another release.
pub fn put_back(crd: &mut Crd, name: &str, known: Option<&Version>) {
    // Its own schema supplies the defaults that every read showed.
    let schema = match known.filter(|known| known.has_schema && !crd.legacy_preserve) {
        Some(known) => keeping_any_value(&known.schema),
        None => Schema { kind: Some(Type::Object), ..Schema::anything() },
    };
    let settings = known.and_then(|known| known.settings.get("subresources")).filter(|_| crd.conversion.is_webhook());
    crd.versions.push(Version {
        name: name.to_owned(),
        // Only a read through this version can save an object before a webhook converts it.
        served: crd.conversion.is_webhook(),
        storage: false,
        schema: Arc::new(schema),
        has_schema: true,
        settings: settings.map(|it| ("subresources".to_owned(), it.clone())).into_iter().collect(),
    });
    if let Some(stored) = &mut crd.stored_versions {
        stored.push(name.to_owned());
    }
}

/// With no webhook, a version of another schema would show its clients the wrong fields, and their writes would erase
/// the right ones.
pub fn without_webhook(installed: &Crd) -> Crd {
    let mut crd = Crd { conversion: Conversion::none(), ..installed.clone() };
    for version in &mut crd.versions {
        version.served &= version.schema == installed.request_version().schema;
    }
    crd
}

/// Another version may have given a field another type, or allowed a null in it. Defaults, list types and validation
/// stay, since clients go on writing.
fn keeping_any_value(schema: &Schema) -> Schema {
    let mut open = opened_root(schema);
    open.edit_all(&mut |node| {
        node.preserve_unknown |= !node.int_or_string;
        // The keys of a list of type map are required or have a default, and must not be nullable.
        let required: Vec<_> = node.required().map(str::to_owned).collect();
        let optional = node.properties.keys().map(ToString::to_string).filter(|name| !required.contains(name));
        for name in optional.collect::<Vec<_>>() {
            node.properties.get_mut(&name).into_iter().for_each(keep_null);
        }
        if let Additional::Schema(values) = &mut node.additional {
            keep_null(values);
        }
    });
    make_structural(&mut open);
    open
}

fn keep_null(node: &mut Schema) {
    node.nullable |= node.default.is_none();
}
