//! What comes before every step: if an installer has overwritten the run's CRD, it is put back, and so are the values
//! that clients' writes erased in the meantime.

use anyhow::{Context, Result, bail};

use super::write_crd::WriteCrd;
use crate::apply::catch_up::erased_values::Occasion;
use crate::apply::catch_up::erased_values::restore_erased_values;
use crate::apply::catch_up::moved_values::TransformPass;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::expected_crd::{self, Mismatch};
use crate::cluster::LiveCrd;
use crate::crd::{Crd, diff};
use crate::plan::timeline::CrdTimeline;
use crate::plan::{Action, CrdRole, Rewrite};
use crate::stored::journal::State;

/// A GitOps tool that heals drift would go on for ever.
const MAX_RESTORATIONS: usize = 5;

pub enum Prepared {
    /// The CRD is as the step expects. None if it is rightly absent.
    Ready(Option<Box<LiveCrd>>),
    /// The installer has undone earlier steps. They are pending again, and come first.
    EarlierStepsReopened,
}

pub async fn restore_crd(cx: &StepContext<'_>, name: &str) -> Result<Prepared> {
    loop {
        let live = cx.session.cluster.crd(name).await?;
        let mismatch = expected_crd::mismatch(cx.run, cx.index, name, live.as_ref());
        let (live, differences) = match (live, mismatch) {
            (None, None) => return Ok(Prepared::Ready(None)),
            (Some(live), None) => (live, None),
            (Some(live), Some(Mismatch::Overwritten(differences))) => (live, Some(differences)),
            (_, Some(mismatch)) => return Err(expected_crd::changed_since_planning(cx.run, &[(name, mismatch)])),
        };
        if differences.is_some() || was_changed_and_changed_back(cx, &live) {
            cx.run.edit_progress(name, |progress| progress.was_overwritten = true);
        }
        cx.run.edit_progress(name, |progress| progress.generation = Some(live.generation()));
        let undone = undone_steps(cx.run.timeline.crd(name), cx.index, &live.crd, differences.is_some());
        if !undone.is_empty() {
            cx.run.reopen(name, &undone).await?;
            return Ok(Prepared::EarlierStepsReopened);
        }
        let Some(differences) = differences else { return Ok(Prepared::Ready(Some(Box::new(live)))) };
        if cx.run.note_foreign_crd(live.crd.clone()) > MAX_RESTORATIONS {
            bail!(
                "something keeps overwriting {name}: {differences}. Until the run's CRD is back, each write to an object erases the values that this CRD does not declare. Pause that tool now, then run the same command again; do not plan again."
            );
        }
        cx.session.say(&format!("  {name} was overwritten ({differences}); putting this run's CRD back"));
        cx.run.upgrade.journal.save().await?;
        put_back(cx, live).await.with_context(|| format!("cannot put {name} back"))?;
    }
}

/// One change that leaves the spec equal is that of `caBundle`, or the write of a step that was killed. A rollback
/// starts from the CRD as it is, so there any change since the run counts.
fn was_changed_and_changed_back(cx: &StepContext<'_>, live: &LiveCrd) -> bool {
    let Some(known) = cx.run.progress_of(&live.crd.name).generation else { return false };
    let timeline = cx.run.timeline.crd(&live.crd.name);
    let starts_rollback = timeline.undo.is_some() && timeline.actions().all(|(index, _)| index >= cx.index);
    let harmless_changes = if starts_rollback { 0 } else { 1 };
    live.generation() - known > harmless_changes
}

/// The indexes of the steps before `next` that are done, but whose effect the installer has taken away.
fn undone_steps(timeline: &CrdTimeline<'_>, next: usize, live: &Crd, is_overwritten: bool) -> Vec<usize> {
    let done: Vec<_> = timeline.actions().filter(|(index, _)| *index < next).collect();
    let last_bridge = done.iter().rposition(|(_, action)| **action == Action::Bridge);
    let since_bridge = &done[last_bridge.map_or(0, |bridge| bridge + 1)..];
    let is_rewrite = |action: &Action| matches!(action, Action::Rewrite(Rewrite::Objects { .. }));

    // Old fields that clients have written under the old CRD are moved by the install step, under the bridge.
    let mut first_undone =
        since_bridge.last().filter(|(_, action)| is_overwritten && last_bridge.is_some() && action.installs_crd());
    if let Some((trim, Action::TrimStoredVersions { version })) =
        since_bridge.iter().rfind(|(_, action)| matches!(action, Action::TrimStoredVersions { .. }))
        && live.possibly_stored().any(|stored| stored.name != *version)
        && !timeline.actions().any(|(index, action)| index > *trim && is_rewrite(action))
    {
        first_undone = since_bridge.iter().rfind(|(index, action)| index < trim && is_rewrite(action)).or(first_undone);
    }
    let Some((first, _)) = first_undone else { return Vec::new() };
    let changes_crd_or_storage = |action: &Action| {
        is_rewrite(action) || action.installs_crd() || matches!(action, Action::TrimStoredVersions { .. })
    };
    since_bridge
        .iter()
        .filter(|(index, action)| index >= first && changes_crd_or_storage(action))
        .map(|(index, _)| *index)
        .collect()
}

/// Writes the CRD that the step expects. Clients may have used the installer's CRD meanwhile, so if the expected one
/// cannot hold what is stored now, the one that the step itself writes is taken.
async fn put_back(cx: &StepContext<'_>, live: LiveCrd) -> Result<()> {
    let name = live.crd.name.clone();
    let expected = cx.run.crd_before(cx.index, &name).context("the plan has no CRD for this step")?;
    let write = async |planned: Crd| {
        let unit = WriteCrd { live: cx.session.cluster.crd(&name).await?, planned, role: CrdRole::Intermediate };
        let outcome = Box::pin(unit.run(cx)).await?;
        cx.run.edit_progress(&name, |progress| progress.generation = outcome.generation);
        anyhow::Ok(())
    };
    let Some(next) = cx.timeline.written_by(cx.index) else {
        // The server takes no CRD that lacks a stored version. The next bridge has the installer's, and all the old fields.
        let lacks_version = live.crd.possibly_stored().any(|stored| expected.version(&stored.name).is_none());
        let next_bridge = cx.timeline.actions().find(|(index, action)| *index > cx.index && **action == Action::Bridge);
        let Some(bridge) = next_bridge.filter(|_| lacks_version).and_then(|(index, _)| cx.timeline.written_by(index))
        else {
            return write(expected).await;
        };
        write(bridge.clone()).await?;
        cx.run.amend_crd(bridge);
        return Ok(());
    };
    let hides_fields = !diff::gaps(&live.crd.request_version().schema, &expected.request_version().schema).is_empty();
    let is_wider_next = cx.step.action == Action::Bridge && hides_fields;
    if !is_wider_next && write(expected).await.is_ok() {
        return Ok(());
    }
    cx.run.record(cx.step, &Outcome::new(State::Started, "")).await?;
    write(next).await
}

/// Puts back what was erased while the CRD was not the run's.
pub async fn restore_overwritten_values(cx: &StepContext<'_>, live: &LiveCrd) -> Result<()> {
    let name = &live.crd.name;
    // A bridge is about to show the values that are hidden now, and a write before that would erase them.
    if !cx.run.progress_of(name).was_overwritten || cx.step.action == Action::Bridge {
        return Ok(());
    }
    let timeline = cx.run.timeline.crd(name);
    restore_erased_values(cx, live, Occasion::CrdOverwritten).await?;
    match timeline.rules_in_force(cx.index) {
        Some(rules) if rules.has_moves() => drop(TransformPass::new(live, rules).run(cx).await?),
        // The first transform will put back the values that it is to move.
        None if timeline.has_moves_after(cx.index) => return Ok(()),
        _ => {}
    }
    cx.run.edit_progress(name, |progress| progress.was_overwritten = false);
    cx.run.upgrade.journal.save().await
}
