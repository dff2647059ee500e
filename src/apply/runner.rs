//! Runs the steps of a plan in order, and records each in the journal.

use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, timeout};

use super::catch_up::CrdChanged;
use super::context::{Outcome, Run, StepContext};
use super::expected_crd::{self, Mismatch};
use super::helm_records;
use super::journal::State;
use super::steps::{self, Attempt, Prepared};
use crate::cluster;
use crate::plan::Step;

/// How long writes in flight get to finish after a request to stop.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// How often a step is begun again because its CRD changed while it ran.
const MAX_ATTEMPTS: usize = 5;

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
    while let Some((index, step)) = run.pending_steps().next().filter(|(index, _)| *index <= last) {
        let question = session.console.confirm(step, index + 1, run.plan.steps.len());
        if !session.stop.unless_stopped(Duration::ZERO, question).await? {
            return Ok(Ending::Declined);
        }
        session.stop.check()?;
        let start = Instant::now();
        let outcome = match session.stop.unless_stopped(GRACE_PERIOD, run_step(run, index)).await {
            Ok(Some(outcome)) => outcome,
            Ok(None) => continue,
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

/// None if an installer has undone earlier steps, which have to run again first.
async fn run_step(run: &Run<'_>, index: usize) -> Result<Option<Outcome>> {
    let mut attempts = 0;
    loop {
        let cx = run.context(index);
        let mut live = None;
        if let Some(name) = &cx.step.crd {
            match steps::restore_crd(&cx, name).await? {
                Prepared::Ready(ready) => live = ready.map(|live| *live),
                Prepared::EarlierStepsReopened => {
                    run.session.console.say(&format!("  {name} was overwritten, so some earlier steps are run again"));
                    return Ok(None);
                }
            }
        }
        helm_records::check_before_step(run, index).await?;
        // "Waiting" is what tells the next run that the user was asked to upgrade the operator, so it is kept.
        if cx.earlier_state != Some(State::Waiting) {
            run.record(cx.step, &Outcome::new(State::Started, "")).await?;
        }
        let attempt = async {
            if let Some(live) = &live {
                steps::restore_values(&cx, live).await?;
            }
            steps::attempt(&cx, live, Attempt::Run).await
        };
        attempts += 1;
        match attempt.await {
            Err(error) if attempts < MAX_ATTEMPTS && is_due_to_crd_change(&cx, &error).await => {}
            outcome => return outcome.map(Some),
        }
    }
}

/// Under another CRD a step can fail in any way. The next attempt puts the run's CRD back, or says why it cannot.
async fn is_due_to_crd_change(cx: &StepContext<'_>, error: &anyhow::Error) -> bool {
    if cx.session.stop.check().is_err() {
        return false;
    }
    if error.is::<CrdChanged>() {
        return true;
    }
    // A step that got no answer from the server is not followed by another wait for it.
    let got_no_answer = error.downcast_ref::<cluster::Error>().is_some_and(|error| error.status().is_none());
    let (Some(name), false) = (&cx.step.crd, got_no_answer) else { return false };
    let Ok(live) = cx.session.cluster.crd(name).await else { return false };
    let mismatch = expected_crd::mismatch(cx.run, cx.index, name, live.as_ref());
    matches!(mismatch, Some(Mismatch::Overwritten(_) | Mismatch::SpecChanged(_)))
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
