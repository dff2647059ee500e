//! The terminal side of a run: questions, progress, and Ctrl-C.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;

use super::run_progress::{PassMeter, ProgressDisplay};
use super::step_lines;
use super::terminal::{self, log};
use crate::apply::{Event, NumberedStep, Observer, Question, Stop};
use crate::plan::Step;
use crate::progress::Meter;
use crate::report::phase_card;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Questions {
    BeforeEachPhase,
    /// Before a rollback, and at its gate.
    BeforeRollback,
    Never,
}

impl Questions {
    pub fn check_can_ask(self) -> Result<()> {
        ensure!(
            self == Self::Never || io::stdin().is_terminal(),
            "there is no terminal to ask on, so nothing was changed; add --yes to run without questions"
        );
        Ok(())
    }
}

pub struct Terminal {
    questions: Questions,
    verbose: bool,
    /// The command that prints the plan, for the steps' equivalents by hand.
    report_command: String,
    /// What a person must do before a step, by the step's id. The run does not wait for it.
    tasks: BTreeMap<String, String>,
    progress: Rc<ProgressDisplay>,
}

impl Terminal {
    pub fn new(questions: Questions, verbose: bool, report_command: String, tasks: BTreeMap<String, String>) -> Self {
        Self { questions, verbose, report_command, tasks, progress: Rc::default() }
    }

    async fn ask_to_run(&self, phase: &[NumberedStep<'_>]) -> Result<bool> {
        let steps: Vec<_> = phase.iter().map(|numbered| numbered.step).collect();
        let card = phase_card(&steps, &self.report_command, terminal::width());
        write!(anstream::stderr(), "\n[{}/{}] {card}", phase[0].number, phase[0].steps)?;
        match phase.len() {
            1 => ask("Run this step?").await,
            count => ask(&format!("Run these {count} steps?")).await,
        }
    }

    fn list_rollback(&self, steps: &[Step]) {
        log("The rollback takes these steps:");
        step_lines::planned(steps, self.verbose).iter().for_each(|line| log(line));
    }
}

/// How the operator's version changed, and what became of copies, cannot be told from the plan.
fn is_result_always_shown(step: &Step) -> bool {
    step.action.changes_operator() || step.action.copies()
}

/// Any answer but "y" or "yes" counts as no.
async fn ask(question: &str) -> Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    // A thread of its own, since a read from the terminal cannot be cancelled.
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(io::stdin().lines().next()));
    let answer = receiver.await?.transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

impl Observer for Terminal {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Note(message) => self.progress.log(message),
            Event::Detail(message) if self.verbose => self.progress.log(message),
            Event::Detail(_) => {}
            Event::RollbackPlanned { steps, notes } => {
                self.list_rollback(steps);
                notes.iter().for_each(|note| log(note));
            }
            Event::StepsTried(trials) => step_lines::tried(trials, self.verbose).iter().for_each(|line| log(line)),
            // The phase's line or its question has just shown it.
            Event::StepBegun(begun) if !self.verbose || begun.is_alone => {}
            Event::StepBegun(begun) => self.progress.log(&step_lines::begun(&[begun])),
            Event::StepDone { step, .. } if !self.verbose && !is_result_always_shown(step.step) => {}
            Event::StepDone { step, took, detail } => {
                let which = if step.is_alone { String::new() } else { format!("{}: ", step.step.id) };
                self.progress.log(&format!("  {which}done in {:.1} s: {detail}", took.as_secs_f32()));
            }
            Event::Progress(progress) => self.progress.show(progress),
            Event::ProgressPaused => self.progress.hide(),
        }
    }

    fn ask<'a>(&'a self, question: Question<'a>) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            match question {
                Question::RunPhase(phase) => {
                    let tasks = phase.iter().filter_map(|numbered| self.tasks.get(&numbered.step.id));
                    tasks.for_each(|task| self.progress.log(&format!("You: {task}")));
                    if self.questions == Questions::BeforeEachPhase {
                        return self.ask_to_run(phase).await;
                    }
                    if !self.verbose || phase.len() == 1 {
                        self.progress.log(&step_lines::begun(phase));
                    }
                    Ok(true)
                }
                Question::RollBack { steps, notes } => {
                    if self.verbose || self.questions != Questions::Never {
                        self.list_rollback(steps);
                    }
                    notes.iter().for_each(|note| log(note));
                    self.questions.check_can_ask()?;
                    Ok(self.questions == Questions::Never || ask("Roll back?").await?)
                }
                Question::IsOperatorChanged | Question::IsMerged { .. } if self.questions == Questions::Never => {
                    Ok(false)
                }
                Question::IsMerged { reason, is_revert } => {
                    let change = if is_revert { "revert" } else { "pull request" };
                    log(&format!(
                        "Merge the {change} now: {reason}. crdplan watches the objects meanwhile. Answer no to leave, and go on later."
                    ));
                    ask("Is it merged?").await
                }
                Question::IsOperatorChanged => {
                    log(
                        "Change the operator's version now, from another terminal, without letting its installer touch the CRDs. crdplan watches the objects meanwhile. Answer no to leave, and go on later.",
                    );
                    ask("Is the other version running, and has the last pod of this one gone?").await
                }
            }
        })
    }

    fn meter(&self, label: &str) -> Box<dyn Meter> {
        Box::new(PassMeter::new(self.progress.clone(), label))
    }
}

/// Turns Ctrl-C, and the SIGTERM that ends a pod, into a request to stop.
pub async fn stop_on_signal() -> Result<Stop> {
    #[cfg(unix)]
    let signals = {
        use tokio::signal::unix::{SignalKind, signal};
        [signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?]
    };
    #[cfg(windows)]
    let signals = [tokio::signal::windows::ctrl_c()?];
    let stop = Stop::default();
    for mut signal in signals {
        let stop = stop.clone();
        tokio::spawn(async move {
            signal.recv().await;
            stop.request("interrupted");
        });
    }
    Ok(stop)
}
