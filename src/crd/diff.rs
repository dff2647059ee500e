//! What differs between two schemas.

use std::collections::BTreeSet;

use super::schema::DOCUMENTATION;
use super::{Additional, FieldPath, Schema, Segment};
use crate::json::Value;
use crate::words::counted;

#[derive(Clone, Debug, PartialEq)]
pub enum Difference {
    /// The node is new; those below it are not listed.
    Added,
    /// The node is gone; those below it are not listed.
    Removed,
    Keyword {
        name: String,
        before: Option<Value>,
        after: Option<Value>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: FieldPath,
    pub difference: Difference,
}

/// Every difference but those in documentation, parents first.
pub fn changes(old: &Schema, new: &Schema) -> Vec<Change> {
    let mut found = Vec::new();
    compare(old, new, &FieldPath::root(), &mut found);
    found
}

/// Such as `2 fields added, 1 keyword changed`. Empty if there is no change.
pub fn summary(changes: &[Change]) -> String {
    let count =
        |is_counted: fn(&Difference) -> bool| changes.iter().filter(|it| is_counted(&it.difference)).count() as u64;
    let totals = [
        (count(|difference| *difference == Difference::Added), "field", "added"),
        (count(|difference| *difference == Difference::Removed), "field", "removed"),
        (count(|difference| matches!(difference, Difference::Keyword { .. })), "keyword", "changed"),
    ];
    let parts = totals.into_iter().filter(|(count, ..)| *count > 0);
    parts.map(|(count, noun, verb)| format!("{} {verb}", counted(count, noun))).collect::<Vec<_>>().join(", ")
}

fn compare(old: &Schema, new: &Schema, path: &FieldPath, found: &mut Vec<Change>) {
    if old == new {
        return;
    }
    let before = old.own_keywords();
    let after = new.own_keywords();
    for name in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        if before.get(name) != after.get(name) && !DOCUMENTATION.contains(&name.as_str()) {
            let difference = Difference::Keyword {
                name: name.to_string(),
                before: before.get(name).cloned(),
                after: after.get(name).cloned(),
            };
            found.push(Change { path: path.clone(), difference });
        }
    }
    for segment in old.children().chain(new.children()).map(|(segment, _)| segment).collect::<BTreeSet<_>>() {
        let path = path.join(segment.clone());
        match (declared(old, &segment), declared(new, &segment)) {
            (Some(old), Some(new)) => compare(old, new, &path, found),
            (None, _) => found.push(Change { path, difference: Difference::Added }),
            (_, None) => found.push(Change { path, difference: Difference::Removed }),
        }
    }
}

pub fn declared<'a>(parent: &'a Schema, segment: &Segment) -> Option<&'a Schema> {
    match segment {
        Segment::Field(name) => parent.properties.get(name),
        other => parent.child(other),
    }
}

/// The highest paths at which `wide` can hold a value that `narrow` prunes. A path ending in `*` stands for the
/// keys that `wide` leaves open.
pub fn gaps(wide: &Schema, narrow: &Schema) -> Vec<FieldPath> {
    let mut found = Vec::new();
    find_gaps(wide, narrow, &FieldPath::root(), &mut found);
    found
}

fn find_gaps(wide: &Schema, narrow: &Schema, path: &FieldPath, found: &mut Vec<FieldPath>) {
    if std::ptr::eq(wide, narrow) {
        return;
    }
    let takes_any_key = narrow.preserve_unknown || narrow.additional != Additional::Absent;
    if wide.preserve_unknown && !takes_any_key && !is_scalar(narrow) {
        found.push(path.join(Segment::EachValue));
    }
    for (segment, child) in wide.children() {
        let here = path.join(segment.clone());
        let is_never_pruned =
            (path.is_root() || narrow.embedded_resource) && here.name().is_some_and(super::object::is_resource_field);
        match narrow.child(&segment) {
            _ if is_never_pruned => {}
            Some(narrower) => find_gaps(child, narrower, &here, found),
            None if takes_any_key => {}
            None => found.push(here),
        }
    }
}

fn is_scalar(node: &Schema) -> bool {
    node.int_or_string || node.kind.is_some_and(|kind| !matches!(kind, super::Type::Object | super::Type::Array))
}

/// The highest part of `path` that the schema prunes, if any.
pub fn first_undeclared(schema: &Schema, path: &FieldPath) -> Option<FieldPath> {
    let mut node = schema;
    for (depth, segment) in path.0.iter().enumerate() {
        let is_never_pruned = (depth == 0 || node.embedded_resource)
            && matches!(segment, Segment::Field(key) if super::object::is_resource_field(key));
        match node.child(segment) {
            _ if is_never_pruned => return None,
            Some(child) => node = child,
            None if node.preserve_unknown || node.additional != Additional::Absent => return None,
            None => return Some(FieldPath(path.0[..=depth].to_vec())),
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use crate::json::json;

    use super::*;

    #[test]
    fn a_removed_parent_silences_its_children_and_prose_is_no_change() {
        let old = Schema::from_json(
            &json!({"description": "a", "properties": {"gone": {"properties": {"x": {}}}, "n": {"maximum": 1}}}),
        );
        let new = Schema::from_json(&json!({"description": "b", "properties": {"n": {"maximum": 2}}}));
        let maximum = Difference::Keyword { name: "maximum".into(), before: Some(1.into()), after: Some(2.into()) };
        let found: Vec<_> =
            changes(&old, &new).into_iter().map(|change| (change.path.to_string(), change.difference)).collect();
        assert_eq!(found, [("gone".into(), Difference::Removed), ("n".into(), maximum)]);
        assert_eq!(gaps(&old, &new), [FieldPath::of(&["gone"])]);
        assert_eq!(gaps(&new, &old), []);
    }
}
