//! The pass that puts back values which no rule concerns, after a typed client or a narrower CRD has erased them.

use std::cell::RefCell;

use anyhow::Result;

use super::history::{Revisions, earlier_revisions};
use super::removals::{Cause, Missing, cause_of};
use crate::apply::context::{Run, StepContext};
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::saved::generations;
use crate::apply::saved::originals::Originals;
use crate::apply::writer::Writer;
use crate::cluster::{LiveCrd, Revision, Tried, WriteMode, revision_of};
use crate::crd::{Crd, FieldPath, ObjectName, Schema, diff};
use crate::json::Value;
use crate::rules::moves::MissingValues;
use crate::rules::{ErasableFields, Verb};
use crate::simulate::prune::pruned_fields;
use crate::words::listed;

/// When a pass is made, which says who can have erased values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    /// The operator that runs knows the fields that the plan preserves, so only an object that lacks one is looked into.
    BeforeGate,
    /// Each operator drops the fields of the other release.
    AtGate,
    /// A value can have come and gone, so the revisions of every object that has changed are read.
    AfterGate,
    CrdOverwritten,
}

impl Occasion {
    pub fn of_step(cx: &StepContext<'_>) -> Self {
        if cx.run.steps[..cx.index].iter().any(|step| step.action.is_gate()) {
            Self::AfterGate
        } else {
            Self::BeforeGate
        }
    }
}

pub async fn restore_erased_values(cx: &StepContext<'_>, live: &LiveCrd, occasion: Occasion) -> Result<()> {
    let (crd, version) = (&live.crd, live.crd.request_version());
    let (upgrade, timeline) = (cx.run.upgrade.timeline.crd(&crd.name), cx.run.timeline.crd(&crd.name));
    let mut narrower = Vec::from_iter(upgrade.as_released());
    match occasion {
        Occasion::BeforeGate | Occasion::AfterGate if !upgrade.has_additions() => return Ok(()),
        Occasion::BeforeGate | Occasion::AfterGate => {}
        Occasion::AtGate => narrower.extend(upgrade.installed()),
        Occasion::CrdOverwritten => {
            narrower.extend(upgrade.installed().into_iter().chain(cx.run.foreign_crds(&crd.name)))
        }
    }
    // With a conversion webhook, only a version of the same name describes the objects as they are read now.
    let same_version = |other: &'_ Crd| match other.version(&version.name) {
        None if !crd.conversion.is_webhook() => Some(other.request_version().schema.clone()),
        same => same.map(|same| same.schema.clone()),
    };
    let schemas: Vec<_> = narrower.iter().filter_map(same_version).collect();
    let is_rollback = timeline.undo.is_some();
    // Until the contract, what a rule drops is a field like any other, whose edit or removal a rollback has to keep.
    let mut rules = timeline.all_rules();
    let is_expanded = !is_rollback && cx.run.progress_of(&crd.name).is_expanded;
    let has_dropped_fields = match occasion {
        Occasion::AtGate => is_expanded,
        Occasion::CrdOverwritten => is_expanded || is_rollback || upgrade.rules_applied_before(cx.index).is_empty(),
        Occasion::BeforeGate | Occasion::AfterGate => false,
    };
    let drops: Vec<_> = rules.extract_if(.., |rule| has_dropped_fields && matches!(rule, Verb::Drop { .. })).collect();
    let fields =
        ErasableFields { schema: &version.schema, narrower: schemas.iter().map(|it| &**it).collect(), rules: &rules };
    if fields.is_empty() || !version.served {
        return Ok(());
    }
    let old =
        upgrade.installed().as_ref().and_then(same_version).filter(|_| is_rollback && occasion == Occasion::AtGate);
    let is_put_back = |path: &FieldPath| {
        // A rollback itself removes fields that only the new release has.
        let is_new = old.as_ref().is_some_and(|old| diff::first_undeclared(old, path).is_some());
        cx.session.options.missing_values != MissingValues::Accept
            && !is_new
            && (occasion == Occasion::CrdOverwritten || !drops.iter().any(|it| it.changes(path)))
    };
    let was_unwatched = occasion == Occasion::AtGate && cx.earlier_state.is_some();
    let pass = &ErasedValuesPass {
        run: cx.run,
        live,
        unwatched_paths: if was_unwatched { upgrade.preserved_paths(&version.name) } else { Vec::new() },
        writer: Writer::new(cx, crd, WriteMode::Persist),
        originals: Originals::at(cx, crd),
        fields,
        occasion,
        since: cx.run.progress_of(&crd.name).values_seen_to,
        is_rollback,
        is_put_back: &is_put_back,
        old: old.as_deref(),
        own_writes: i64::from(!rules.is_empty()),
        stops_without_history: cx.session.options.missing_values == MissingValues::Stop,
        restored: RefCell::default(),
        left_out: RefCell::default(),
    };
    let each = cx.session.for_each_object("restore", crd, |object| pass.update(object));
    let result = cx.session.while_crd_has(&crd.name, live.generation(), each).await?;
    cx.run.upgrade.saved.flush().await?;
    pass.restored
        .take()
        .note(cx.session, "had lost fields that one of the two releases does not declare, which were put back");
    pass.left_out
        .take()
        .note(cx.session, "had fields removed by a write that did nothing else, so they are only saved");
    result.problems.refuse(
        "lost values that could not be put back",
        "Correct these or what refuses them and run the same command again, or add --missing-values accept.",
    )?;
    if occasion != Occasion::BeforeGate {
        cx.run.edit_progress(&crd.name, |progress| progress.values_seen_to = result.revision());
    }
    Ok(())
}

struct ErasedValuesPass<'a> {
    run: &'a Run<'a>,
    live: &'a LiveCrd,
    /// Where a client may have given an object its first value while no run was watching at the gate.
    unwatched_paths: Vec<FieldPath>,
    writer: Writer<'a>,
    originals: Originals<'a>,
    fields: ErasableFields<'a>,
    occasion: Occasion,
    /// Up to this revision, nothing is missing.
    since: Option<Revision>,
    /// A rollback also brings back what the new operator erased long ago.
    is_rollback: bool,
    is_put_back: &'a dyn Fn(&FieldPath) -> bool,
    /// At the gate of a rollback, the schema of the operator that comes back.
    old: Option<&'a Schema>,
    /// By how much the run itself can have raised an object's generation.
    own_writes: i64,
    stops_without_history: bool,
    restored: RefCell<Problems>,
    left_out: RefCell<Problems>,
}

impl ErasedValuesPass<'_> {
    async fn update(&self, object: Value) -> Result<bool, Failure> {
        let history = RefCell::new(Revisions { earlier: Vec::new(), is_complete: true });
        let attempt = async |object: &Value| {
            let missing = self.find_missing(object, &history).await?;
            if !missing.paths.is_empty() {
                self.run.session.require_crd_generation(&self.live.crd.name, self.live.generation()).await?;
            }
            let with =
                |wanted: Cause| missing.paths.iter().filter(move |(_, cause)| *cause == wanted).map(|(path, _)| path);
            let on_purpose: Vec<_> = with(Cause::OnPurpose).cloned().collect();
            let unintended = || with(Cause::TypedClient).chain(with(Cause::Unclear));
            let known = missing.put_into(object, unintended());
            self.originals.update(&known, None, &on_purpose)?;

            let is_restored = |path: &&FieldPath| (self.is_put_back)(path);
            let unclear = with(Cause::Unclear).filter(is_restored);
            let paths: Vec<_> = with(Cause::TypedClient)
                .filter(is_restored)
                .chain(unclear.clone().filter(|_| self.is_rollback))
                .collect();
            let restored = missing.put_into(object, paths.iter().copied());
            // The old operator drops the fields that only the new release has, at any time from now on.
            let mut kept = restored.clone();
            for unknown in self.old.iter().flat_map(|old| pruned_fields(old, &restored)).rev() {
                unknown.path.remove(&mut kept);
            }
            self.writer.objects.save_what_goes(&known, &kept)?;
            if !self.is_rollback
                && self.since.is_some_and(|since| revision_of(object) > Some(since))
                && unclear.clone().next().is_some()
            {
                self.left_out.borrow_mut().add(&ObjectName::of(object), &listed(unclear));
            }
            if paths.is_empty() {
                return Ok(Tried::Done(false));
            }
            Ok(self.writer.replace(object, &restored, &[]).await?.map(|_| {
                self.restored.borrow_mut().add(&ObjectName::of(object), &listed(paths));
                true
            }))
        };
        Ok(self.writer.objects.until_written(object, attempt).await? == Some(true))
    }

    /// Takes each value from the newest revision that has it, and from the saved values if none does. `history` keeps
    /// the revisions across conflicts, so that a retry reads only the newer ones.
    async fn find_missing(&self, object: &Value, history: &RefCell<Revisions>) -> Result<Missing, Failure> {
        let original = self.originals.of_any_release(object)?;
        let is_far_enough = |revision: &Value| {
            self.occasion == Occasion::BeforeGate
                && original
                    .as_ref()
                    .is_none_or(|original| self.fields.restore(original, &mut revision.clone()).is_empty())
        };
        let mut missing = Missing::none(object);
        if is_far_enough(object) {
            return Ok(missing);
        }
        let since = history.borrow().earlier.first().and_then(revision_of).or(self.since).unwrap_or_default();
        let newer =
            earlier_revisions(self.writer.objects.cluster, &self.writer.objects.resource, object, since, is_far_enough)
                .await?;
        let mut history = history.borrow_mut();
        history.earlier.splice(0..0, [object.clone()].into_iter().chain(newer.earlier));
        history.earlier.retain(|earlier| earlier["metadata"]["uid"] == object["metadata"]["uid"]);
        history.is_complete &= newer.is_complete;

        let cause = |before: &Value, after: &Value, path: &FieldPath| match self.occasion {
            // Under a narrower CRD, every write erases them.
            Occasion::CrdOverwritten => Cause::TypedClient,
            _ => cause_of(&self.fields, before, after, path),
        };
        for write in history.earlier.windows(2) {
            missing.add(&self.fields, &write[1], |path| cause(&write[1], &write[0], path));
        }
        let (seen, oldest) = (missing.paths.len(), history.earlier.last().unwrap_or(object));
        if let Some(original) = &original {
            // With the whole history, an earlier pass has met the removal already.
            let unseen_cause = if history.is_complete { Cause::Unclear } else { Cause::TypedClient };
            missing.add(&self.fields, original, |_| unseen_cause);
        }
        if !history.is_complete && self.stops_without_history && !self.is_rollback {
            let gone_unseen = missing.paths[seen..].iter().map(|(path, _)| path);
            self.refuse_unseen_edits(oldest, original.as_ref(), gone_unseen)?;
        }
        Ok(missing)
    }

    /// Fails if a client may have written a field, and a typed client dropped it, in the revisions before `oldest`.
    fn refuse_unseen_edits<'p>(
        &self,
        oldest: &Value,
        original: Option<&Value>,
        mut gone_unseen: impl Iterator<Item = &'p FieldPath>,
    ) -> Result<(), Failure> {
        let generation = |object: &Value| object["metadata"]["generation"].as_i64().unwrap_or_default();
        let last_seen =
            generations::latest(self.run, oldest)?.max(original.map(|original| generation(original) + self.own_writes));
        // It takes two writes to edit a field and to drop it. Those of a status subresource are not counted.
        let may_hide_an_edit = |path: &&FieldPath| {
            let is_uncounted = path.begins_with("status") && self.writer.version().has_status_subresource();
            (self.is_put_back)(path) && (is_uncounted || generation(oldest) > last_seen.unwrap_or_default() + 1)
        };
        if let Some(path) = gone_unseen.find(may_hide_an_edit) {
            return Err(Failure::Object(format!(
                "{path}: it went while crdplan was not watching, and the API server no longer has those revisions, so it may have been edited or removed on purpose; --missing-values restore puts the saved value back"
            )));
        }
        // A typed client would have dropped every such field of the part that it wrote.
        let surviving = self.fields.narrower.first().map_or(Vec::new(), |new| pruned_fields(new, oldest));
        let may_be_dropped = |path: &&FieldPath| {
            !surviving.iter().any(|field| field.path.begins_with("status") == path.begins_with("status"))
        };
        match self.unwatched_paths.iter().filter(may_be_dropped).find(may_hide_an_edit) {
            Some(path) => Err(Failure::Object(format!(
                "{path}: the object was written while crdplan was not watching, and the API server no longer has those revisions, so a value may have been set and dropped unseen; write it again if so, then add --missing-values restore"
            ))),
            None => Ok(()),
        }
    }
}
