//! Paths with wildcards, and the concrete places that they stand for in an object.

use crate::crd::{FieldPath, Segment};
use crate::json::{Map, Value};

/// `to`, with its wildcards standing for what those of `from` stand for in `source`.
pub fn bind(to: &FieldPath, from: &FieldPath, source: &FieldPath) -> FieldPath {
    let mut bound =
        from.0.iter().zip(&source.0).filter(|(pattern, _)| pattern.is_wildcard()).map(|(_, concrete)| concrete);
    let segments =
        to.0.iter().map(|segment| if segment.is_wildcard() { bound.next().unwrap_or(segment) } else { segment });
    FieldPath(segments.cloned().collect())
}

/// The place at a concrete path, with absent parents created. None if a value of another type is in the way.
pub fn slot<'a>(path: &FieldPath, object: &'a mut Value) -> Option<&'a mut Value> {
    path.0.iter().try_fold(object, |value, segment| match segment {
        Segment::Field(name) if value.is_null() || value.is_object() => Some(&mut value[name]),
        Segment::Index(index) => {
            if value.is_null() {
                *value = Value::Array(Vec::new());
            }
            let items = value.as_array_mut()?;
            items.resize(items.len().max(*index), Map::new().into());
            items.resize(items.len().max(index + 1), Value::Null);
            items.get_mut(*index)
        }
        _ => None,
    })
}

/// Removes every value that a path reaches. The last goes first, so that no list element shifts before its turn.
pub fn remove_all(path: &FieldPath, object: &mut Value) {
    for place in path.expand(object).iter().rev() {
        place.remove(object);
    }
}
