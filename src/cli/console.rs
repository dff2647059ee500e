//! The terminal side of a run: questions, progress, and Ctrl-C.

use std::cell::Cell;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::future::LocalBoxFuture;

use super::terminal::{self, Bar, log};
use crate::apply::{Console, Meter, Stop};
use crate::plan::Step;
use crate::report::step_card;

/// How often progress is logged where no bar can be drawn.
const LOG_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Questions {
    BeforeEachStep,
    OnlyAtTheGate,
    Never,
}

pub struct Terminal {
    pub questions: Questions,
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
        log(message);
    }

    fn confirm<'a>(&'a self, step: &'a Step, position: usize, total: usize) -> LocalBoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            if self.questions != Questions::BeforeEachStep {
                log(&format!("[{position}/{total}] {}: {}", step.id, step.what));
                return Ok(true);
            }
            write!(anstream::stderr(), "\n[{position}/{total}] {}", step_card(step, terminal::width()))?;
            ask("Run this step?").await
        })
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
        Box::new(Progress { bar: Bar::new(&format!("  {label}")), last_logged: Cell::new(Instant::now()) })
    }
}

struct Progress {
    bar: Bar,
    last_logged: Cell<Instant>,
}

impl Meter for Progress {
    fn expect(&self, total: u64) {
        self.bar.expect(total.saturating_sub(self.bar.0.position()));
    }

    fn advance(&self, count: u64) {
        self.bar.advance(count);
        if self.last_logged.get().elapsed() >= LOG_INTERVAL && !io::stderr().is_terminal() {
            self.last_logged.set(Instant::now());
            let bar = &self.bar.0;
            log(&format!(
                "{}: {} of {}, {:.0} a second, {} s left",
                bar.prefix(),
                bar.position(),
                bar.length().unwrap_or(0),
                bar.per_sec(),
                bar.eta().as_secs()
            ));
        }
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
