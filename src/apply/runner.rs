//! Runs the steps of a plan, a phase at a time, and records each in the journal.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::Result;
use futures::{StreamExt, stream};
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout};

use super::context::{Outcome, Run, StepContext};
use super::driver::{Driver, helm_records};
use super::events::{Ending, Event, NumberedStep, Question, RunProgress};
use super::expected_crd::{self, Mismatch};
use super::phase::next_phase;
use super::progress::work_of_steps;
use super::saved::hidden_values::{self, NotSaved};
use super::session::naming_step;
use super::steps::{self, Prepared};
use super::unchanged_crd::CrdChanged;
use crate::cluster;
use crate::plan::Step;
use crate::stored::journal::State;

/// How long writes in flight get to finish after a request to stop.
const GRACE_PERIOD: Duration = Duration::from_secs(5);

/// How often a step is begun again because its CRD changed while it ran.
const MAX_ATTEMPTS: usize = 5;

/// Runs the steps that are not done yet, up to and including the one at `last`.
pub async fn run_through(run: &Run<'_>, driver: &dyn Driver, last: usize) -> Result<Ending> {
    let session = run.session;
    let work = work_of_steps(run);
    let mut work_done = 0;
    let mut has_begun = false;
    loop {
        let indexes = next_phase(run, last);
        if indexes.is_empty() {
            return if run.pending_steps().next().is_none() {
                driver.after_steps(run).await
            } else {
                Ok(Ending::Paused)
            };
        }
        let progress = RunProgress {
            steps_done: run.steps.len() - run.pending_steps().count(),
            steps: run.steps.len(),
            work_done,
            work_of_running_steps: 0,
            work_left: run.pending_steps().filter(|(index, _)| *index <= last).map(|(index, _)| work[index]).sum(),
        };
        let phase =
            Phase { run, driver, indexes, work: &work, progress: Cell::new(progress), helm_check: OnceCell::new() };
        session.stop.check()?;
        let steps: Vec<_> = phase.indexes.iter().map(|index| phase.numbered(*index)).collect();
        if !session.stop.unless_stopped(Duration::ZERO, session.observer.ask(Question::RunPhase(&steps))).await? {
            return Ok(Ending::Declined);
        }
        if !std::mem::replace(&mut has_begun, true) {
            driver.before_steps(run).await?;
        }
        let outcome = phase.run_all().await;
        session.observer.notify(Event::ProgressPaused);
        outcome?;
        if run.record_of(steps[0].step).is_some_and(|record| record.state == State::Waiting) {
            return Ok(Ending::AtTheGate);
        }
        work_done = phase.progress.get().work_done;
    }
}

/// Steps that run side by side.
struct Phase<'a> {
    run: &'a Run<'a>,
    driver: &'a dyn Driver,
    indexes: Vec<usize>,
    /// For each step of the plan.
    work: &'a [u64],
    progress: Cell<RunProgress>,
    /// Reading every Helm release's record is costly, so it is done once for the whole phase.
    helm_check: OnceCell<()>,
}

impl<'a> Phase<'a> {
    fn numbered(&self, index: usize) -> NumberedStep<'a> {
        let steps = self.run.steps;
        NumberedStep { step: &steps[index], number: index + 1, steps: steps.len(), is_alone: self.indexes.len() == 1 }
    }

    /// After a failure no more steps are begun, and those that have begun finish.
    async fn run_all(&self) -> Result<()> {
        let session = self.run.session;
        let failures = RefCell::new(Vec::<(usize, anyhow::Error)>::new());
        let run_one = async |index: usize| {
            if !failures.borrow().is_empty() || session.stop.check().is_err() {
                return;
            }
            if let Err(error) = self.run_and_record(index).await {
                failures.borrow_mut().push((index, error));
            }
        };
        stream::iter(self.indexes.clone()).for_each_concurrent(session.options.parallel_crds, &run_one).await;

        let mut failures = failures.take();
        failures.sort_by_key(|(index, _)| *index);
        failures.dedup_by_key(|(_, error)| format!("{error:#}"));
        let mut errors = failures
            .into_iter()
            .map(|(index, error)| error.context(format!("step {} did not finish", self.run.steps[index].id)));
        let Some(first) = errors.next() else { return Ok(()) };
        for error in errors {
            session.say(&format!("error: {error:#}"));
        }
        Err(first)
    }

    async fn run_and_record(&self, index: usize) -> Result<()> {
        let (run, session) = (self.run, self.run.session);
        let numbered = self.numbered(index);
        session.observer.notify(Event::StepBegun(numbered));
        self.update_progress(|progress| progress.work_of_running_steps += self.work[index]);
        let start = Instant::now();
        let attempts = naming_step(numbered, Box::pin(self.run_step(index)));
        let outcome = match session.stop.unless_stopped(GRACE_PERIOD, attempts).await {
            Ok(outcome) => outcome,
            Err(error) => {
                record_failure(run, numbered.step, &error).await;
                return Err(error);
            }
        };
        self.update_progress(|progress| progress.work_of_running_steps -= self.work[index]);
        let Some(outcome) = outcome else { return Ok(()) };
        run.record(numbered.step, &outcome).await?;
        if outcome.state == State::Done {
            self.update_progress(|progress| {
                progress.steps_done += 1;
                progress.work_done += self.work[index];
                progress.work_left -= self.work[index];
            });
            session.observer.notify(Event::StepDone { step: numbered, took: start.elapsed(), detail: &outcome.detail });
        }
        Ok(())
    }

    fn update_progress(&self, change: impl FnOnce(&mut RunProgress)) {
        let mut progress = self.progress.get();
        change(&mut progress);
        self.progress.set(progress);
        // In these steps the user or the installer has the terminal, and takes a time that nobody knows.
        let action = &self.run.steps[self.indexes[0]].action;
        if !action.changes_operator() {
            self.run.session.observer.notify(Event::Progress(progress));
        }
    }

    /// None if an installer has undone earlier steps, which have to run again first.
    async fn run_step(&self, index: usize) -> Result<Option<Outcome>> {
        let run = self.run;
        let mut attempts = 0;
        loop {
            let cx = run.context(index);
            let mut live = None;
            if let Some(name) = &cx.step.crd {
                match steps::restore_crd(&cx, name).await? {
                    Prepared::Ready(ready) => live = ready.map(|live| *live),
                    Prepared::EarlierStepsReopened => {
                        run.session.say(&format!("  {name} was overwritten, so some earlier steps are run again"));
                        return Ok(None);
                    }
                }
            }
            if helm_records::stops_serving_a_version(run, index) {
                self.helm_check.get_or_try_init(|| helm_records::check_before_steps(run, &self.indexes)).await?;
            }
            // "Waiting" tells a later run that the user may have changed the operator, so it is kept.
            if cx.earlier_state != Some(State::Waiting) {
                run.record(cx.step, &Outcome::new(State::Started, "")).await?;
            }
            let attempt = async {
                if let Some(live) = &live {
                    steps::restore_overwritten_values(&cx, live).await?;
                }
                steps::run(&cx, self.driver, live).await
            };
            attempts += 1;
            let outcome = attempt.await;
            if let Some(NotSaved(name)) = outcome.as_ref().err().and_then(|error| error.downcast_ref()) {
                attempts -= 1;
                hidden_values::save(run, name).await?;
                continue;
            }
            match outcome {
                Err(error) if attempts < MAX_ATTEMPTS && is_due_to_crd_change(&cx, &error).await => {}
                outcome => return outcome.map(Some),
            }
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
