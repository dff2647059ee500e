//! What the revisions of one object say of its moved values.

use crate::cluster::{Revision, revision_of};
use crate::crd::object;
use crate::json::Value;
use crate::rules::moves::{MoveRecord, Moves};

#[derive(Clone)]
pub struct History {
    pub observed: Observed,
    /// Whether every revision since the previous pass could be read.
    pub is_complete: bool,
}

/// What the revisions of one object, up to some revision, say of its moved values.
#[derive(Clone)]
pub struct Observed {
    pub record: MoveRecord,
    /// The last revision that was observed.
    pub revision: Revision,
    /// The first revision that did not agree with the annotation.
    pub diverged_at: Revision,
    uid: String,
    annotation: Option<String>,
    pub agrees_with_annotation: bool,
}

impl Observed {
    /// `object` has its own record in today's format, if it has any.
    pub fn next(earlier: Option<Self>, object: &Value, moves: &Moves<'_>) -> Self {
        let revision = revision_of(object).unwrap_or_default();
        let uid = object::meta(object, "uid").to_owned();
        let annotation = MoveRecord::text_on(object).map(str::to_owned);
        let stored = MoveRecord::stored_on(object, moves);
        let mut record = stored.clone().observe(moves, object);
        let mut diverged_at = revision;
        if let Some(earlier) = earlier.filter(|earlier| earlier.uid == uid) {
            // crdplan writes a new annotation together with the values, unless the server prunes those.
            let has_new_annotation = annotation.is_some() && annotation != earlier.annotation;
            if !has_new_annotation || !record.agrees_with(&stored) {
                let from_annotation = std::mem::replace(&mut record, earlier.record.observe(moves, object));
                // Read through an installer's CRD, no revision shows the values, and only the annotation has them.
                if has_new_annotation {
                    record.add_unknown_values_of(from_annotation);
                }
                diverged_at = earlier.diverged_at;
            }
        }
        Self { agrees_with_annotation: record.agrees_with(&stored), record, revision, diverged_at, uid, annotation }
    }
}

#[test]
fn values_that_no_revision_shows_are_taken_from_the_annotation() {
    use crate::json::json;
    use crate::rules::moves::{Goal, Migration, MissingValues};

    let rules: Vec<_> = json!([{"move": {"from": "spec.depot", "to": "spec.garage"}}]).decode().unwrap();
    let (schema, defaults) = Default::default();
    let migration = Migration { moves: Moves::new(&rules, &schema), undo: None, defaults: &defaults };
    let mut before = json!({"metadata": {"uid": "u"}, "spec": {"depot": "south"}});
    let mut written = migration.predict(&before, None, Goal::Contracted).unwrap().object;
    // As a CRD that declares neither field shows them.
    before["spec"] = json!({});
    written["spec"] = json!({});

    let earlier = Observed::next(None, &before, &migration.moves);
    let record = Observed::next(Some(earlier), &written, &migration.moves).record;
    let desired = migration.desired(&written, &record, None, Goal::Contracted, |_| MissingValues::Restore).unwrap();
    assert_eq!(desired.object["spec"], json!({"garage": "south"}));
}
