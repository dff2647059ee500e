//! The values of a CRD's objects that its steps, or the operators on either side of them, may erase or change.

use crate::crd::diff::{self, Difference};
use crate::crd::selection::Selection;
use crate::crd::{Crd, FieldPath, Schema, Segment, object};
use crate::json::{Value, json};
use crate::loss::has_no_scalar;
use crate::plan::model::step::Action;
use crate::plan::schema::bridge::opened_root;
use crate::plan::timeline::CrdTimeline;
use crate::rules::Verb;

#[derive(Default)]
pub struct AtRisk {
    pub selection: Selection,
    /// Whether a rule or a new default adds values. A rollback then has to know of each object what it lacked.
    adds_values: bool,
    /// Whether the versions can have other fields than one another.
    pub has_webhook: bool,
    /// Whether a conversion webhook rewrites the objects. It may change any value.
    pub is_converted: bool,
}

impl AtRisk {
    /// `released` is the last release's own CRD, without the plan's additions.
    pub fn of(timeline: &CrdTimeline<'_>, released: Option<Crd>) -> Self {
        let Some(installed) = timeline.installed() else { return Self::default() };
        let mut later: Vec<_> = timeline.actions().filter_map(|(index, _)| timeline.written_by(index)).collect();
        later.extend(released);
        let has_webhook = later.iter().chain([&installed]).any(|crd| crd.conversion.is_webhook());

        let mut erased = Vec::new();
        let mut added = Vec::new();
        for rule in timeline.all_rules() {
            erased.extend(rule.subject().into_iter().chain(rule.writes()).cloned());
            if let Verb::Set { path, .. } = rule {
                added.push(path);
            }
        }
        for old in installed.possibly_stored().chain([installed.request_version()]) {
            for crd in &later {
                // Without a webhook, every version shows the same fields.
                let new = crd.version(&old.name).into_iter().chain((!has_webhook).then(|| crd.storage()));
                for new in new.filter(|_| !crd.legacy_preserve) {
                    let schema = if installed.legacy_preserve { &opened_root(&old.schema) } else { &*old.schema };
                    erased.extend(diff::gaps(schema, &new.schema));
                    added.extend(new_defaults(&old.schema, &new.schema));
                }
            }
        }
        let rewrites = timeline.actions().any(|(_, action)| matches!(action, Action::Rewrite(_)));
        Self {
            adds_values: !added.is_empty(),
            selection: erased.into_iter().chain(added.into_iter().map(with_its_element)).collect(),
            has_webhook,
            is_converted: has_webhook && rewrites,
        }
    }

    /// What to save of an object. None if nothing.
    pub fn take_from(&self, object: &Value) -> Option<Value> {
        let has_values = self.selection.take_from(object).is_some_and(|taken| !has_no_scalar(&taken));
        (self.adds_values || has_values).then(|| self.record_of(object))
    }

    pub fn record_of(&self, object: &Value) -> Value {
        identified(self.selection.take_from(object).unwrap_or_default(), object)
    }

    pub fn concerns_every_object(&self) -> bool {
        self.adds_values || self.is_converted
    }

    /// About how many bytes a run saves of this object, before compression.
    pub fn bytes_of(&self, object: &Value) -> u64 {
        let saved = self.take_from(object).into_iter().chain(self.is_converted.then(|| content_of(object)));
        saved.map(|value| value.to_string().len() as u64).sum()
    }
}

/// `values`, with what names the object and the revision that they are from.
pub fn identified(mut values: Value, object: &Value) -> Value {
    for key in ["apiVersion", "kind"] {
        values[key] = object[key].clone();
    }
    for key in ["name", "namespace", "uid", "generation", "resourceVersion"] {
        if let Some(value) = object["metadata"].get(key) {
            values["metadata"][key] = value.clone();
        }
    }
    values
}

/// All that a conversion webhook may change.
pub fn content_of(object: &Value) -> Value {
    let mut content = object.clone();
    content["metadata"] = json!({});
    for key in ["labels", "annotations"] {
        if let Some(map) = object["metadata"].get(key) {
            content["metadata"][key] = map.clone();
        }
    }
    object::remove_annotation(&mut content, object::LAST_APPLIED);
    identified(content, object)
}

/// The paths at which a write under `new` stores a default that `old` does not have.
fn new_defaults(old: &Schema, new: &Schema) -> impl Iterator<Item = FieldPath> {
    let has_default = |path: &FieldPath| new.at(path).is_some_and(|node| node.any(&|node| node.default.is_some()));
    let changes = diff::changes(old, new).into_iter().filter(move |change| match &change.difference {
        Difference::Added => has_default(&change.path),
        Difference::Keyword { name, .. } => name == "default",
        Difference::Removed => false,
    });
    changes.map(|change| change.path)
}

/// A value that is added to an element changes its list, so the list is saved if it has any element.
fn with_its_element(mut path: FieldPath) -> FieldPath {
    if let Some(first) = path.0.iter().position(|segment| !matches!(segment, Segment::Field(_))) {
        path.0.truncate(first + 1);
    }
    path
}
