//! Runs the steps of a plan in order, and records each in the journal.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout};

use super::context::{Outcome, Run, StepContext};
use super::expected_crd;
use super::helm_records;
use super::journal::State;
use super::steps::{self, Attempt};
use crate::plan::Step;

/// How long writes in flight get to finish after a request to stop.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// The run went as far as the user asked, and steps remain.
    Paused,
    Declined,
    /// The user has to upgrade the operator, and then run again.
    AtTheGate,
}

/// Runs the steps that are not done yet, up to and including the one at `last`.
pub async fn run_through(run: &Run<'_>, last: usize) -> Result<Ending> {
    let session = run.session;
    for (index, step) in run.pending_steps().take_while(|(index, _)| *index <= last) {
        let question = session.console.confirm(step, index + 1, run.plan.steps.len());
        if !session.stop.unless_stopped(Duration::ZERO, question).await? {
            return Ok(Ending::Declined);
        }
        session.stop.check()?;
        let start = Instant::now();
        let outcome = match session.stop.unless_stopped(GRACE_PERIOD, run_step(run.context(index))).await {
            Ok(outcome) => outcome,
            Err(error) => {
                record_failure(run, step, &error).await;
                return Err(error.context(format!("step {} did not finish", step.id)));
            }
        };
        run.record(step, &outcome).await?;
        if outcome.state == State::Waiting {
            return Ok(Ending::AtTheGate);
        }
        session.console.say(&format!("  done in {:.1} s: {}", start.elapsed().as_secs_f32(), outcome.detail));
    }
    Ok(if run.pending_steps().next().is_none() { Ending::Finished } else { Ending::Paused })
}

async fn run_step(cx: StepContext<'_>) -> Result<Outcome> {
    let live = match &cx.step.crd {
        Some(name) => expected_crd::require(cx.run, cx.index, name).await?,
        None => None,
    };
    helm_records::check_before_step(cx.run, cx.index).await?;
    // "Waiting" is what tells the next run that the user was asked to upgrade the operator, so it is kept.
    if cx.earlier_state != Some(State::Waiting) {
        cx.run.record(cx.step, &Outcome::new(State::Started, "")).await?;
    }
    steps::attempt(&cx, live, Attempt::Run).await
}

/// The step's own error matters more than one from the journal, and a server that is down will not take the record.
async fn record_failure(run: &Run<'_>, step: &Step, error: &anyhow::Error) {
    if run.record_of(step).is_none() {
        return;
    }
    let first_lines = format!("{error:#}").lines().take(4).collect::<Vec<_>>().join(" ");
    let outcome = Outcome::new(State::Failed, first_lines.chars().take(600).collect::<String>());
    timeout(GRACE_PERIOD, run.record(step, &outcome)).await.ok();
}
