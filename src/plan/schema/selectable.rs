//! Makes the selectable fields of a bridge ones that the server takes, and keeps each that it can.

use std::sync::Arc;

use crate::crd::{Crd, Schema, Type, Version};
use crate::json::{Value, json};
use crate::simulate::crd_validation::SharedAlone;

const SETTING: &str = "selectableFields";

/// The server refuses a CRD whose versions all share their schema or their selectable fields, but not both. Dropping
/// fields would break an operator's field selectors, so one version is made to differ in a way that changes no request.
pub fn settle(bridge: &mut Crd) {
    bridge.versions.iter_mut().for_each(drop_unselectable_fields);
    let Some(shared) = SharedAlone::of(bridge) else { return };
    let version = &mut bridge.versions[0];
    if let SharedAlone::Schema = shared {
        let description = format!("The bridge schema of {}.", version.name);
        Arc::make_mut(&mut version.schema).keywords.insert("description", description.into());
    } else if let Some(Value::Array(fields)) = version.settings.get_mut(SETTING) {
        if fields.len() > 1 {
            return fields.reverse();
        }
        // Every object has these two, and no client selects on both.
        let name = if fields[0]["jsonPath"] == ".kind" { "apiVersion" } else { "kind" };
        fields.push(json!({"jsonPath": format!(".{name}")}));
        for version in &mut bridge.versions {
            Arc::make_mut(&mut version.schema).properties.insert(name, Schema::of_type(Type::String));
        }
    }
}

/// A selectable field must be a string, an integer or a boolean, which a field of two types is not.
fn drop_unselectable_fields(version: &mut Version) {
    let Some(Value::Array(fields)) = version.settings.get_mut(SETTING) else { return };
    let node = |field: &Value| version.schema.at(&field["jsonPath"].as_str()?.parse().ok()?);
    fields.retain(|field| node(field).is_some_and(|node| ["string", "integer", "boolean"].contains(&node.type_name())));
    if fields.is_empty() {
        version.settings.remove(SETTING);
    }
}
