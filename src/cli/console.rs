//! The terminal side of a run: questions, progress, and Ctrl-C.

use std::io::{self, Write};
use std::rc::Rc;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use super::run_progress::{PassMeter, ProgressDisplay};
use super::terminal::{self, log};
use crate::apply::{Console, Meter, NumberedStep, RunProgress, Stop};
use crate::report::phase_card;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Questions {
    BeforeEachPhase,
    OnlyAtTheGate,
    Never,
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
pub async fn ask(question: &str) -> Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    // A thread of its own, since a read from the terminal cannot be cancelled.
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(|| sender.send(io::stdin().lines().next()));
    let answer = receiver.await?.transpose()?.unwrap_or_default();
    Ok(["y", "yes"].contains(&answer.trim().to_lowercase().as_str()))
}

impl Console for Terminal {
    fn say(&self, message: &str) {
        self.progress.log(message);
    }

    fn confirm<'a>(&'a self, phase: &'a [NumberedStep<'a>]) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            if self.questions != Questions::BeforeEachPhase {
                return Ok(true);
            }
            let steps: Vec<_> = phase.iter().map(|numbered| numbered.step).collect();
            let card = phase_card(&steps, terminal::width());
            write!(anstream::stderr(), "\n[{}/{}] {card}", phase[0].number, phase[0].steps)?;
            match phase.len() {
                1 => ask("Run this step?").await,
                count => ask(&format!("Run these {count} steps?")).await,
            }
        })
    }

    fn announce(&self, NumberedStep { step, number, steps, is_alone }: NumberedStep<'_>) {
        let was_just_shown = is_alone && self.questions == Questions::BeforeEachPhase;
        if !was_just_shown {
            self.say(&format!("[{number}/{steps}] {}: {}", step.id, step.what));
        }
    }

    fn show_progress(&self, progress: RunProgress) {
        self.progress.show(progress);
    }

    fn hide_progress(&self) {
        self.progress.hide();
    }

    fn wait_for_operator(&self) -> LocalBoxFuture<'_, Result<bool>> {
        Box::pin(async move {
            if self.questions == Questions::Never {
                return Ok(false);
            }
            log(
                "Change the operator's version now, from another terminal, without letting its installer touch the CRDs. crdplan watches the objects meanwhile. Answer no to leave, and go on later.",
            );
            ask("Is the other version running, and has the last pod of this one gone?").await
        })
    }

    fn meter(&self, label: &str) -> Box<dyn Meter> {
        Box::new(PassMeter::new(self.progress.clone(), label))
    }
}

/// Turns Ctrl-C, and the SIGTERM that ends a pod, into a request to stop.
pub fn stop_on_signal() -> Result<Stop> {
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
