//! The `upgrade-operator` step, or gate: the point at which the operator changes its version.

use anyhow::Result;
use futures::TryFutureExt;

use super::gate_watch::GateWatch;
use crate::apply::catch_up::erased_values::{Occasion, restore_erased_values};
use crate::apply::context::{Outcome, Run, StepContext};
use crate::apply::driver::{Driver, Evidence, Person};
use crate::apply::expected_crd::mismatch;
use crate::plan::Step;
use crate::stored::journal::State;

pub async fn run(cx: &StepContext<'_>, driver: &dyn Driver) -> Result<Outcome> {
    let watch = GateWatch::new(*cx);
    watch.save_hidden_values().await?;
    if cx.is_undoing() {
        // The new operator still serves its webhook, and the old one has not yet dropped the fields that it does not know.
        watch.restore_erased_values().await?;
    }
    let Some(Evidence(detail)) = find_evidence(cx, driver, &watch).await? else {
        watch.synchronise().await;
        // The revisions may be gone by the next run. What fails here is met again then.
        if let Err(error) = watch.restore_erased_values().and_then(|()| watch.save_generations()).await {
            cx.session.say(&format!("  warning: {error:#}"));
        }
        if watch.has_moves() && !cx.session.is_merge_the_gate.get() {
            warn_of_unwatched_gate(cx);
        }
        return Ok(Outcome::new(State::Waiting, "waiting for the operator"));
    };
    cx.run.upgrade.journal.edit(|entries| entries.is_operator_command_due = false);
    // If the runner begins this step again, the operator is not changed a second time.
    cx.session.is_operator_changed.set(true);
    driver.resume(cx).await?;
    watch.restore_erased_values().await?;
    cx.session.is_operator_changed.set(false);
    Ok(Outcome::done(detail))
}

/// Before the rollback of a run that was left at its gate: saves what clients have written since that run last looked.
pub async fn catch_up_before_rollback(forward: &Run<'_>) -> Result<()> {
    let is_left_open = |(_, step): &(usize, &Step)| step.action.is_gate() && forward.record_of(step).is_some();
    let Some((index, _)) = forward.pending_steps().find(is_left_open) else { return Ok(()) };
    for (name, _) in forward.timeline.crds().filter(|(name, _)| forward.progress_of(name).has_saved_hidden_values) {
        let live = forward.session.cluster.crd(name).await?;
        if let Some(live) = live.filter(|live| mismatch(forward, index, name, Some(live)).is_none())
            && let Err(error) = restore_erased_values(&forward.context(index), &live, Occasion::AtGate).await
        {
            // The rollback's own passes meet what fails here.
            forward.session.say(&format!("warning: {error:#}"));
        }
    }
    forward.save_journal().await
}

/// The gate is passed on evidence alone, never because a run has been here before.
async fn find_evidence(cx: &StepContext<'_>, driver: &dyn Driver, watch: &GateWatch<'_>) -> Result<Option<Evidence>> {
    if let Some(evidence) = driver.has_changed(cx).await? {
        return Ok(Some(evidence));
    }
    // A paused installer changes the operator only now, however long ago an earlier run left the gate.
    let has_waited_for_merge = cx.session.is_merge_the_gate.get() && cx.earlier_state == Some(State::Waiting);
    if watch.during(driver.pause(cx)).await? || has_waited_for_merge {
        watch.synchronise().await;
    }
    let evidence = watch.during(driver.change_operator(cx)).await?;
    // An installer's success says nothing of the command that an earlier run was to run after it.
    let is_command_due = cx.run.upgrade.journal.entries().is_operator_command_due;
    if evidence.is_some() && is_command_due {
        cx.session.say("  the operator command of an earlier run did not succeed, and is still due");
        return Box::pin(find_evidence(cx, &Person, watch)).await;
    }
    Ok(evidence)
}

fn warn_of_unwatched_gate(cx: &StepContext<'_>) {
    let mut warning = "  Until the next run, nothing keeps the old and the new fields in step, and a typed controller drops the one that it does not know. The next run puts such values back.".to_owned();
    if cx.session.options.operator_to_stop.is_none() {
        warning += " For the incoming operator to find them from its start, use --operator-command, or --stop-operator NAMESPACE/DEPLOYMENT.";
    }
    cx.session.say(&warning);
}
