//! The fields of a CRD that an older server drops without a word: `dropDisabledFields` in apiextensions-apiserver,
//! and fields that its types do not have yet.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::crd::schema::VALIDATIONS;
use crate::crd::{Crd, KubeVersion};
use crate::json::{Map, Value};

/// Where in a CRD a field lies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Place {
    Version,
    SchemaNode,
    ValidationRule,
}

/// Each field with the first release that keeps it by default.
const FIELDS: [(Place, &str, KubeVersion); 8] = [
    (Place::Version, "deprecated", KubeVersion(19)),
    (Place::Version, "deprecationWarning", KubeVersion(19)),
    (Place::SchemaNode, VALIDATIONS, KubeVersion(25)),
    (Place::ValidationRule, "messageExpression", KubeVersion(27)),
    (Place::ValidationRule, "reason", KubeVersion(28)),
    (Place::ValidationRule, "fieldPath", KubeVersion(28)),
    (Place::ValidationRule, "optionalOldSelf", KubeVersion(30)),
    (Place::Version, "selectableFields", KubeVersion(31)),
];

/// Removes from `crd` what the server would drop, and names that in `crd.unsupported_fields`. `stored` is the CRD as
/// that server holds it: a field that it has shows that the field's feature gate is on.
pub fn drop_unsupported_fields(crd: &mut Crd, stored: Option<&Crd>, server: KubeVersion) {
    if FIELDS.iter().all(|(_, _, since)| server >= *since) {
        return;
    }
    let enabled = stored.map(|stored| remove(&mut stored.clone(), server, &BTreeSet::new())).unwrap_or_default();
    crd.unsupported_fields = remove(crd, server, &enabled);
}

/// Returns the names of the fields that were there.
fn remove(crd: &mut Crd, server: KubeVersion, enabled: &BTreeSet<&str>) -> BTreeSet<&'static str> {
    let mut removed = BTreeSet::new();
    let mut remove_at = |place: Place, fields: &mut Map| {
        for (own_place, name, since) in FIELDS {
            let is_dropped = own_place == place && server < since && !enabled.contains(name);
            if is_dropped && fields.remove(name).is_some() {
                removed.insert(name);
            }
        }
    };
    for version in &mut crd.versions {
        remove_at(Place::Version, &mut version.settings);
        let mut schema = (*version.schema).clone();
        schema.edit_all(&mut |node| {
            remove_at(Place::SchemaNode, &mut node.keywords);
            let rules = node.keywords.get_mut(VALIDATIONS).and_then(Value::as_array_mut);
            for rule in rules.into_iter().flatten().filter_map(Value::as_object_mut) {
                remove_at(Place::ValidationRule, rule);
            }
        });
        // Versions with equal schemas share one allocation, which an edit of each would undo for no reason.
        if schema != *version.schema {
            version.schema = Arc::new(schema);
        }
    }
    removed
}
