//! The log that `CRDPLAN_LOG=debug` prints on standard error: a line for each request and each program.

use std::fmt::Display;
use std::time::Instant;

use anyhow::{Context, Result};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

const VARIABLE: &str = "CRDPLAN_LOG";

/// The variable takes a level and no target: the events of libraries can quote a header or a body, and stay off.
pub fn start() -> Result<()> {
    let Some(text) = std::env::var(VARIABLE).ok().filter(|text| !text.is_empty()) else { return Ok(()) };
    let level: LevelFilter =
        text.parse().ok().with_context(|| format!("{VARIABLE} is {text:?}; set it to debug, or to off"))?;
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false);
    tracing_subscriber::registry().with(Targets::new().with_target(env!("CARGO_CRATE_NAME"), level)).with(lines).init();
    Ok(())
}

/// A request or a program under way. Its line is written on drop, so one that fails or is given up has a line too.
pub struct Entry {
    /// None while the log is off.
    what: Option<String>,
    outcome: Option<String>,
    began: Instant,
}

impl Entry {
    pub fn begin(what: impl FnOnce() -> String) -> Self {
        Self { what: tracing::enabled!(tracing::Level::DEBUG).then(what), outcome: None, began: Instant::now() }
    }

    pub fn end(mut self, outcome: impl Display) {
        self.outcome = self.what.is_some().then(|| outcome.to_string());
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Some(what) = &self.what {
            let outcome = self.outcome.as_deref().unwrap_or("no result");
            tracing::debug!("{what}: {outcome} after {} ms", self.began.elapsed().as_millis());
        }
    }
}
