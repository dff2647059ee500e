//! What accepting `field-pruned` at a path gives up: the fields at or below it that the new schema prunes, and no others.

use super::{Rule, Rules, Verb};
use crate::crd::{FieldPath, Schema, Segment, diff};

const FIELD_PRUNED: &str = "field-pruned";

impl Rules {
    /// Adds a `drop` for each such field. They come last, so that the user's own rules still find the values.
    pub fn with_accepted_drops(mut self, crd: &str, old: &Schema, new: &[&Schema]) -> Self {
        let mut given_up = Vec::new();
        for verb in self.of(crd) {
            if let Verb::Accept { check, path: Some(path), .. } = verb
                && check == FIELD_PRUNED
            {
                given_up.extend(new.iter().flat_map(|new| pruned_within(path, old, new)));
            }
        }
        for path in given_up {
            if !self.of(crd).filter_map(Verb::removes).any(|removed| removed.contains(&path)) {
                self.0.push(Rule { crd: crd.to_owned(), verb: Verb::Drop { path } });
            }
        }
        self
    }
}

fn pruned_within(accepted: &FieldPath, old: &Schema, new: &Schema) -> Vec<FieldPath> {
    if is_pruned_whole(new, accepted) {
        return vec![accepted.clone()];
    }
    let narrowed = |mut gap: FieldPath| {
        for (segment, named) in gap.0.iter_mut().zip(&accepted.0).filter(|(segment, _)| segment.is_wildcard()) {
            *segment = named.clone();
        }
        gap
    };
    let gaps = diff::gaps(old, new).into_iter().filter(|gap| accepted.contains(gap));
    gaps.map(narrowed).filter(|gap| is_pruned_whole(new, gap)).collect()
}

/// Whether the schema prunes every value that the path reaches, so that a `drop` loses no more than a plain apply.
pub fn is_pruned_whole(schema: &Schema, path: &FieldPath) -> bool {
    let Some(undeclared) = diff::first_undeclared(schema, path) else { return false };
    let parent = undeclared.parent().unwrap_or_default();
    match undeclared.0.last() {
        Some(Segment::Field(_)) => true,
        Some(Segment::EachValue) => {
            !parent.is_root()
                && schema.at(&parent).is_some_and(|map| map.properties.is_empty() && !map.embedded_resource)
        }
        // Pruning empties the elements of a list, and removes none.
        _ => false,
    }
}

#[test]
fn accepting_a_parent_gives_up_only_the_pruned_fields_below_it() {
    use crate::json::{Value, json};
    let schema = |spec: Value| Schema::from_json(&json!({"properties": {"spec": {"properties": spec}}}));
    let open = json!({"x-kubernetes-preserve-unknown-fields": true});
    let list = |element: Value| json!({"items": {"properties": element}});
    let old = schema(json!({"kept": {}, "gone": {}, "stops": list(json!({"name": {}, "wait": {}})), "emptied": open}));
    let new = schema(json!({"kept": {}, "stops": list(json!({"name": {}})), "emptied": {"type": "object"}}));
    let dropped = |path: &str| {
        let accept = json!([{"crd": "c", "accept": {"check": FIELD_PRUNED, "path": path, "reason": "unused"}}]);
        let edits = Rules(accept.decode().unwrap()).with_accepted_drops("c", &old, &[&new]).edits("c");
        edits.iter().map(|rule| rule.subject().unwrap().to_string()).collect::<Vec<_>>()
    };
    assert_eq!(dropped("spec"), ["spec.emptied.*", "spec.gone", "spec.stops[].wait"]);
    assert_eq!(dropped("spec.*"), dropped("spec"));
    assert_eq!(dropped("spec.stops[1]"), ["spec.stops[1].wait"]);
    assert_eq!(dropped("spec.gone.inner"), ["spec.gone.inner"]);
    assert!(dropped("spec.kept").is_empty() && dropped("metadata.finalizers").is_empty());
}
