//! What comes before every step: if an installer has overwritten the run's CRD, it is put back, and so are the values
//! that clients' writes erased in the meantime.

use anyhow::{Context, Result, bail};

use super::unit::StepUnit;
use super::write_crd::{CrdRole, WriteCrd};
use crate::apply::catch_up::Lookup;
use crate::apply::catch_up::erased_values::restore_fields_absent_from;
use crate::apply::catch_up::moved_values::TransformPass;
use crate::apply::context::{Direction, Outcome, StepContext};
use crate::apply::expected_crd::{self, Mismatch};
use crate::apply::journal::State;
use crate::cluster::LiveCrd;
use crate::crd::{Crd, diff};
use crate::plan::{Action, Rewrite};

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
        let undone = undone_steps(cx, &live.crd, differences.is_some());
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
        cx.run.journal.save().await?;
        put_back(cx, live).await.with_context(|| format!("cannot put {name} back"))?;
    }
}

/// One change that leaves the spec equal is that of `caBundle`, or the write of a step that was killed. A rollback
/// starts from the CRD as it is, so there any change since the run counts.
fn was_changed_and_changed_back(cx: &StepContext<'_>, live: &LiveCrd) -> bool {
    let Some(known) = cx.run.known_generation(&live.crd.name) else { return false };
    let starts_rollback = matches!(cx.run.direction, Direction::Rollback(_))
        && !cx.plan.steps[..cx.index].iter().any(|step| step.concerns(&live.crd.name));
    live.generation() - known > i64::from(!starts_rollback)
}

/// The indexes of the steps that are done, but whose effect the installer has taken away.
fn undone_steps(cx: &StepContext<'_>, live: &Crd, is_overwritten: bool) -> Vec<usize> {
    let steps = &cx.plan.steps;
    let own = |index: &usize| steps[*index].concerns(&live.name);
    let last_bridge = (0..cx.index).filter(own).rfind(|index| steps[*index].action == Action::Bridge);
    let since_bridge: Vec<_> = (last_bridge.map_or(0, |bridge| bridge + 1)..cx.index).filter(own).collect();
    let is_rewrite = |index: &usize| matches!(steps[*index].action, Action::Rewrite(Rewrite::Objects { .. }));

    let mut first_undone = None;
    // Old fields that clients have written under the old CRD are moved by the install step, under the bridge.
    if is_overwritten
        && last_bridge.is_some()
        && let Some(&install) = since_bridge.last().filter(|index| steps[**index].action == Action::Install)
    {
        first_undone = Some(install);
    }
    let trim = since_bridge.iter().rev().find_map(|&index| match &steps[index].action {
        Action::TrimStoredVersions { version } => Some((index, version)),
        _ => None,
    });
    if let Some((trim, version)) = trim {
        let has_other_stored_version = live.possibly_stored().any(|stored| stored.name != *version);
        let is_migrated_later = (trim..steps.len()).filter(own).any(|index| is_rewrite(&index));
        if has_other_stored_version && !is_migrated_later {
            first_undone =
                since_bridge.iter().copied().rfind(|index| *index < trim && is_rewrite(index)).or(first_undone);
        }
    }
    let Some(first) = first_undone else { return Vec::new() };
    let changes_crd_or_storage = |index: &usize| {
        is_rewrite(index) || matches!(steps[*index].action, Action::TrimStoredVersions { .. } | Action::Install)
    };
    since_bridge.into_iter().filter(|index| *index >= first && changes_crd_or_storage(index)).collect()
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
    let Some(next) = cx.plan.crd_written_by(cx.index) else { return write(expected).await };
    let hides_fields = !diff::gaps(&live.crd.request_version().schema, &expected.request_version().schema).is_empty();
    let is_wider_next = cx.step.action == Action::Bridge && hides_fields;
    if !is_wider_next && write(expected).await.is_ok() {
        return Ok(());
    }
    cx.run.record(cx.step, &Outcome::new(State::Started, "")).await?;
    write(next).await
}

/// Puts back what was erased while the CRD was not the run's.
pub async fn restore_values(cx: &StepContext<'_>, live: &LiveCrd) -> Result<()> {
    let name = &live.crd.name;
    // A bridge is about to show the values that are hidden now, and a write before that would erase them.
    if !cx.run.progress_of(name).was_overwritten || cx.step.action == Action::Bridge {
        return Ok(());
    }
    let plan = cx.run.forward_plan;
    let narrower: Vec<_> =
        plan.installed(name).into_iter().chain(plan.as_released(name)).chain(cx.run.foreign_crds(name)).collect();
    restore_fields_absent_from(cx, live, &narrower, Lookup::EveryChange).await?;
    match cx.run.rules_in_force(cx.index, name) {
        Some(rules) if rules.has_moves() => drop(TransformPass::new(live, rules).run(cx).await?),
        // The first transform will put back the values that it is to move.
        None if cx.run.has_moves_after(cx.index, name) => return Ok(()),
        _ => {}
    }
    cx.run.edit_progress(name, |progress| progress.was_overwritten = false);
    cx.run.journal.save().await
}
