//! References to other objects by `apiVersion` and `kind`, such as an autoscaler's `scaleTargetRef` or a template.

use crate::crd::{FieldPath, Trail};
use crate::json::{Map, Value};

/// A mapping inside an object that has both `apiVersion` and `kind`.
pub struct Reference<'a> {
    pub value: &'a Value,
    trail: Trail<'a>,
}

impl Reference<'_> {
    /// Concrete.
    pub fn path(&self) -> FieldPath {
        self.trail.to_path()
    }
}

/// Whether references count below this top-level key. Those in `metadata` are owner references, which are treated
/// apart, and a controller rewrites those in `status`.
pub fn can_lie_below(key: &str) -> bool {
    key != "metadata" && key != "status"
}

/// Calls `visit` with each reference that an object's author has written.
pub fn visit(object: &Value, visit: &mut impl FnMut(Reference<'_>)) {
    for (key, child) in object.as_object().into_iter().flatten() {
        if can_lie_below(key) {
            walk(child, Trail::Field(&Trail::Root, key), visit);
        }
    }
}

fn walk(value: &Value, trail: Trail<'_>, visit: &mut impl FnMut(Reference<'_>)) {
    match value {
        Value::Object(fields) => {
            if is_reference(fields) {
                visit(Reference { value, trail });
            }
            for (key, child) in fields {
                walk(child, Trail::Field(&trail, key), visit);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter().enumerate() {
                walk(item, Trail::Index(&trail, index), visit);
            }
        }
        _ => {}
    }
}

fn is_reference(fields: &Map) -> bool {
    fields.get("apiVersion").is_some_and(Value::is_string) && fields.get("kind").is_some_and(Value::is_string)
}

/// The value with nothing in it but the `apiVersion` and `kind` of the references that `wanted` accepts, each at its
/// own path. None if it has no such reference.
pub fn only(value: &Value, wanted: &impl Fn(&Value) -> bool) -> Option<Value> {
    match value {
        Value::Object(fields) => {
            let mut kept: Map =
                fields.iter().filter_map(|(key, child)| Some((key.clone(), only(child, wanted)?))).collect();
            if is_reference(fields) && wanted(value) {
                kept.insert("apiVersion", value["apiVersion"].clone());
                kept.insert("kind", value["kind"].clone());
            }
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Array(items) => {
            let kept: Vec<_> = items.iter().map(|item| only(item, wanted)).collect();
            kept.iter().any(Option::is_some).then(|| kept.into_iter().map(Option::unwrap_or_default).collect())
        }
        _ => None,
    }
}

#[test]
fn references_are_found_at_any_depth_and_nothing_else_is_kept() {
    use crate::json::json;
    let target = json!({"apiVersion": "a.test/v1", "kind": "A", "name": "secret"});
    let object = json!({"spec": {"to": [{"token": "secret"}, {"ref": target}]}, "status": {"ref": target}});
    let mut paths = Vec::new();
    visit(&object, &mut |reference| paths.push(reference.path().to_string()));
    assert_eq!(paths, ["spec.to[1].ref"]);
    let kept = json!({"to": [null, {"ref": {"apiVersion": "a.test/v1", "kind": "A"}}]});
    assert_eq!(only(&object["spec"], &|_| true), Some(kept));
    assert_eq!(only(&object["spec"], &|_| false), None);
}
