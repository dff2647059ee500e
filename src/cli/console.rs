//! The terminal side of a run: questions, progress, and Ctrl-C.

use std::io::{self, IsTerminal, Write};
use std::rc::Rc;

use anyhow::{Result, ensure};
use futures::future::LocalBoxFuture;

use super::run_progress::{PassMeter, ProgressDisplay};
use super::terminal::{self, log};
use crate::apply::{Event, NumberedStep, Observer, Question, Stop};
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
    progress: Rc<ProgressDisplay>,
}

impl Terminal {
    pub fn new(questions: Questions) -> Self {
        Self { questions, progress: Rc::default() }
    }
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

async fn ask_to_run(phase: &[NumberedStep<'_>]) -> Result<bool> {
    let steps: Vec<_> = phase.iter().map(|numbered| numbered.step).collect();
    write!(anstream::stderr(), "\n[{}/{}] {}", phase[0].number, phase[0].steps, phase_card(&steps, terminal::width()))?;
    match phase.len() {
        1 => ask("Run this step?").await,
        count => ask(&format!("Run these {count} steps?")).await,
    }
}

impl Observer for Terminal {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Note(message) => self.progress.log(message),
            // The question has just shown it.
            Event::StepBegun(begun) if begun.is_alone && self.questions == Questions::BeforeEachPhase => {}
            Event::StepBegun(NumberedStep { step, number, steps, .. }) => {
                self.progress.log(&format!("[{number}/{steps}] {}: {}", step.id, step.what))
            }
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
                    Ok(self.questions != Questions::BeforeEachPhase || ask_to_run(phase).await?)
                }
                Question::RollBack { steps, notes } => {
                    log("The rollback takes these steps:");
                    for (index, step) in steps.iter().enumerate() {
                        log(&format!("  {:>2} {}: {}", index + 1, step.id, step.what));
                    }
                    notes.iter().for_each(|note| log(note));
                    self.questions.check_can_ask()?;
                    Ok(self.questions == Questions::Never || ask("Roll back?").await?)
                }
                Question::IsOperatorChanged if self.questions == Questions::Never => Ok(false),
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
