//! Proves which CRD an API server used for a request.
//!
//! Each API server loads a changed CRD on its own, and no API says when. But the handler that encodes a write also
//! builds its answer, so a printer column in an answer of kind Table shows that this handler has the CRD with that
//! column. A storage version migration adds such a column, the mark, and removes it when it ends.

use crate::json::Value;

pub(super) const COLUMNS: &str = "additionalPrinterColumns";
/// Tells crdplan's columns from the CRD's own.
pub(super) const DESCRIPTION: &str = "Added by crdplan for a storage version migration, and removed at its end.";

/// The name of the column. No two marks on one CRD have the same.
#[derive(Clone)]
pub struct MigrationMark(pub(super) String);

impl MigrationMark {
    pub(super) fn is_in(&self, table: &Value) -> bool {
        table["columnDefinitions"].as_array().into_iter().flatten().any(|column| column["name"] == self.0)
    }
}

/// Takes crdplan's columns out of a CRD as the server sent it. Returns whether there were any.
pub(super) fn strip_marks(crd: &mut Value) -> bool {
    let mut was_marked = false;
    for version in crd.at_mut(&["spec", "versions"]).and_then(Value::as_array_mut).into_iter().flatten() {
        let Some(columns) = version.get_mut(COLUMNS).and_then(Value::as_array_mut) else { continue };
        let count = columns.len();
        columns.retain(|column| column["description"] != DESCRIPTION);
        was_marked |= columns.len() < count;
        if columns.is_empty()
            && let Some(fields) = version.as_object_mut()
        {
            fields.remove(COLUMNS);
        }
    }
    was_marked
}
