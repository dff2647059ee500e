//! What a rollback would put back into each object: its values at risk, in the form from before the upgrade.
//!
//! They are saved with the backup, and again wherever the run sees that a client has created or edited the object.

use std::rc::Rc;
use std::sync::Arc;

use anyhow::Result;

use super::store::SavedValues;
use crate::apply::context::StepContext;
use crate::crd::{Crd, FieldPath, Schema, object};
use crate::json::Value;
use crate::plan::at_risk::AtRisk;
use crate::rules::moves::{Goal, Migration, MissingValues, MoveRecord, Moves};
use crate::rules::{ErasableFields, RunKey, Undo};
use crate::simulate::Defaults;
use crate::stored::annotations::with_own_move_record;
use crate::stored::saved_values::Reason;

pub struct Originals<'a> {
    saved: &'a SavedValues,
    crd: String,
    at_risk: Rc<AtRisk>,
    /// Which of the plan's releases they lead back from.
    release: usize,
    /// None in a rollback, which only reads them.
    way_back: Option<WayBack<'a>>,
}

/// How to get from an object as it is at some step to its form before the upgrade.
struct WayBack<'a> {
    undo: Undo,
    keys: &'a [RunKey],
    old: Arc<Schema>,
    current: Arc<Schema>,
    released: Option<Arc<Schema>>,
    /// Whether the rules have removed their fields by this step.
    is_contracted: bool,
}

impl<'a> Originals<'a> {
    /// For objects that are read through the request version of `live`.
    pub fn at(cx: &StepContext<'a>, live: &Crd) -> Self {
        Self::in_version(cx, live, &live.request_version().name)
    }

    pub fn in_version(cx: &StepContext<'a>, live: &Crd, version: &str) -> Self {
        let timeline = cx.run.upgrade.timeline.crd(&live.name);
        let schema_in = |crd: &Crd| Arc::clone(&crd.version(version).unwrap_or(crd.request_version()).schema);
        let release = cx.release_of(&live.name);
        let way_back = || WayBack {
            undo: timeline.undo_of_release(release, live, version),
            keys: cx.run.keys(),
            old: schema_in(&timeline.before_release(release).unwrap_or_else(|| live.clone())),
            current: schema_in(live),
            released: timeline.as_released().as_ref().map(schema_in),
            is_contracted: !timeline.rules_applied_before(cx.index).is_empty(),
        };
        let at_risk = cx.run.at_risk(&live.name);
        let way_back = (cx.run.undoes_through.is_none() && !at_risk.selection.is_empty()).then(way_back);
        Self { saved: cx.run.upgrade.saved, crd: live.name.clone(), at_risk, release, way_back }
    }

    fn latest(&self, release: usize, object: &Value) -> Result<Option<Value>> {
        let has_same_form = |saved: &Value| !self.at_risk.has_webhook || saved["apiVersion"] == object["apiVersion"];
        Ok(self.saved.of(Reason::Original(release), object)?.into_iter().rfind(has_same_form))
    }

    fn whole(&self, saved: &Value, object: &Value) -> Option<Value> {
        let mut whole = self.at_risk.selection.put_into(Some(object), Some(saved))?;
        MoveRecord::remove_from(&mut whole);
        for key in ["generation", "resourceVersion"] {
            whole["metadata"][key] = saved["metadata"][key].clone();
        }
        Some(whole)
    }

    /// The object with its values at risk as they were saved. None if nothing was saved of it.
    pub fn of(&self, object: &Value) -> Result<Option<Value>> {
        Ok(self.latest(self.release, object)?.and_then(|saved| self.whole(&saved, object)))
    }

    /// As `of`, or else as saved for an earlier release: a kept field can have been dropped since then.
    pub fn of_any_release(&self, object: &Value) -> Result<Option<Value>> {
        for release in (0..=self.release).rev() {
            if let Some(saved) = self.latest(release, object)? {
                return Ok(self.whole(&saved, object));
            }
        }
        Ok(None)
    }

    /// For an object that no step has changed yet.
    pub fn add(&self, object: &Value) -> Result<()> {
        let values = self.at_risk.take_from(object);
        values.map_or(Ok(()), |values| self.saved.add(Reason::Original(self.release), &self.crd, values))
    }

    /// Takes in what clients have written since the object was last saved. `record` is what is known of its moved
    /// values, if that is more than its annotation says. A saved value that the object lacks stays saved, since a typed
    /// client may have dropped it, unless it is among those `removed_on_purpose`.
    pub fn update(&self, object: &Value, record: Option<&MoveRecord>, removed_on_purpose: &[FieldPath]) -> Result<()> {
        let Some(way_back) = &self.way_back else { return Ok(()) };
        let saved = self.latest(self.release, object)?;
        let revision = |object: &Value| object::meta(object, "resourceVersion").to_owned();
        if removed_on_purpose.is_empty() && saved.as_ref().map(revision) == Some(revision(object)) {
            return Ok(());
        }
        let earlier = saved.as_ref().and_then(|saved| self.whole(saved, object));
        let Some(mut original) = way_back.original_of(object, record, earlier.as_ref()) else {
            // What a rollback can do with the earlier record is still more than with none.
            let values = self.at_risk.take_from(object);
            return values.map_or(Ok(()), |values| self.saved.add(Reason::Erased, &self.crd, values));
        };
        removed_on_purpose.iter().for_each(|path| drop(path.remove(&mut original)));
        let values_of = |object: &Value| self.at_risk.selection.take_from(object);
        match saved {
            None => self.add(&original),
            Some(saved) if values_of(&saved) == values_of(&original) => Ok(()),
            Some(_) => self.saved.add(Reason::Original(self.release), &self.crd, self.at_risk.record_of(&original)),
        }
    }
}

impl WayBack<'_> {
    /// None if that would lose track of what `earlier` has.
    fn original_of(&self, object: &Value, record: Option<&MoveRecord>, earlier: Option<&Value>) -> Option<Value> {
        let moves = Moves::new(self.undo.rules(), &self.current).with_keys(self.keys);
        let migration = Migration { moves, undo: Some(&self.undo), defaults: &Defaults::default() };
        let undone = match record {
            Some(record) => migration.desired(object, record, earlier, Goal::Finished, |_| MissingValues::Restore),
            None => {
                migration.predict(&with_own_move_record(object, &migration.moves, || None), earlier, Goal::Finished)
            }
        };
        let mut original =
            undone.ok().filter(|undone| !self.is_contracted || undone.unmatched_lists.is_empty())?.object;
        if let Some(earlier) = earlier {
            let narrower = self.released.as_deref().into_iter().collect();
            ErasableFields { schema: &self.old, narrower, rules: &[] }.restore(earlier, &mut original);
        }
        Some(original)
    }
}
