//! Standard output, standard error and progress bars.

use std::io::{self, Write};

use anyhow::{Context, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::progress::{Meter, Progress};
use crate::report::terminal_safe;

const MAX_WIDTH: usize = 120;

pub fn width() -> usize {
    terminal_size::terminal_size_of(io::stdout()).map_or(MAX_WIDTH, |(width, _)| usize::from(width.0).min(MAX_WIDTH))
}

/// Text with styles, which are stripped where there is no colour. A reader that has gone is not an error.
pub fn print(text: &str) -> Result<()> {
    written(anstream::stdout().write_all(text.as_bytes())).map(drop)
}

/// Bytes as they are. Says whether anyone still reads them.
pub fn print_data(bytes: &[u8]) -> Result<bool> {
    let mut stdout = io::stdout().lock();
    written(stdout.write_all(bytes).and_then(|()| stdout.flush()))
}

fn written(result: io::Result<()>) -> Result<bool> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        other => other.map(|()| true).context("cannot write to standard output"),
    }
}

/// A message on standard error. It may hold users' text, and addresses with their credentials.
pub fn log(message: &str) {
    let message = crate::address::scrub(message);
    let lines: Vec<_> = message.lines().map(terminal_safe).collect();
    writeln!(io::stderr(), "{}", lines.join("\n")).ok();
}

/// A progress bar on standard error, drawn only on a terminal.
pub struct Bar(pub ProgressBar);

impl Bar {
    pub fn new(label: &str) -> Self {
        let bar = ProgressBar::no_length()
            .with_prefix(terminal_safe(label).into_owned())
            .with_finish(ProgressFinish::AndClear);
        Self(bar.with_style(style("{prefix} {human_pos} ({rate}/s)")))
    }
}

impl Meter for Bar {
    fn expect(&self, total: u64) {
        self.0.set_style(style("{prefix} {wide_bar} {human_pos}/{human_len}, {rate}/s, {eta} left"));
        self.0.set_length(total);
    }

    fn advance(&self, count: u64) {
        self.0.inc(count);
    }
}

/// Shows the reading of the input on standard error.
pub struct ReadingProgress;

impl Progress for ReadingProgress {
    fn meter(&self, label: &str) -> Box<dyn Meter> {
        Box::new(Bar::new(label))
    }

    fn warn(&self, message: &str) {
        log(&format!("warning: {message}"));
    }
}

fn style(template: &str) -> ProgressStyle {
    let rate = |state: &indicatif::ProgressState, out: &mut dyn std::fmt::Write| {
        write!(out, "{:.0}", state.per_sec()).unwrap_or_default()
    };
    ProgressStyle::with_template(template).expect("a valid template").with_key("rate", rate)
}
