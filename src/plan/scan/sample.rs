//! What a plain apply does to one object, as the report shows it.

use std::collections::BTreeSet;

use crate::check::quotable;
use crate::crd::{ObjectName, Type};
use crate::json::Value;
use crate::plan::model::file::{Effect, Sample, SampleChange};
use crate::simulate::Outcome;

const MAX_CHANGES: usize = 12;

pub fn of(object: &Value, outcome: &Outcome<'_>, show_values: bool) -> Sample {
    let view = &outcome.view;
    let pruned = view.pruned_fields.iter().map(|field| (&field.path, Effect::Pruned, field.path.get(object)));
    let defaulted = view.defaulted.iter().map(|path| (path, Effect::Defaulted, path.get(&view.object)));
    let mut changes = Vec::new();
    let mut shown = BTreeSet::new();
    for (path, effect, value) in pruned.chain(defaulted) {
        // A map key can be as secret as a value.
        let path = if show_values { path.clone() } else { outcome.through.schema.generalise(path) };
        if shown.insert(path.clone()) {
            let kind = value.and_then(Type::of).map_or("null", Type::name).to_owned();
            let value = if show_values { value.and_then(quotable) } else { None };
            changes.push(SampleChange { path, effect, kind, value });
        }
        if changes.len() == MAX_CHANGES {
            break;
        }
    }
    Sample { object: ObjectName::of(object), changes }
}
