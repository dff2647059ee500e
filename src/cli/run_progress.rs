//! The one progress display of a run: a bar on a terminal, and a line now and then anywhere else.

use std::cell::{Cell, RefCell};
use std::io::{self, IsTerminal};
use std::rc::Rc;
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};

use super::terminal::log;
use crate::apply::RunProgress;
use crate::progress::Meter;

const LOG_INTERVAL: Duration = Duration::from_secs(10);
const BAR_LENGTH: u64 = 1000;

#[derive(Default)]
pub struct ProgressDisplay(RefCell<State>);

#[derive(Default)]
struct State {
    /// None before the first step, and while the user or another program has the terminal.
    run: Option<RunProgress>,
    /// What the latest pass over objects does.
    label: String,
    /// Over all the passes that are under way.
    objects_done: u64,
    objects: u64,
    bar: Option<ProgressBar>,
    shown_since: Option<Instant>,
    shown_before: Duration,
    last_logged: Option<Instant>,
}

impl ProgressDisplay {
    pub fn log(&self, message: &str) {
        let mut state = self.0.borrow_mut();
        // Any line shows that the run goes on.
        state.last_logged = Some(Instant::now());
        match &state.bar {
            Some(bar) => bar.suspend(|| log(message)),
            None => log(message),
        }
    }

    pub fn show(&self, progress: RunProgress) {
        let mut state = self.0.borrow_mut();
        state.run = Some(progress);
        state.shown_since.get_or_insert_with(Instant::now);
        state.draw();
    }

    pub fn hide(&self) {
        let state = &mut *self.0.borrow_mut();
        state.run = None;
        state.bar = None;
        state.shown_before += state.shown_since.take().map_or(Duration::ZERO, |since| since.elapsed());
    }
}

impl State {
    /// The share of this run's work that is done. Without a run, that of the passes.
    fn share_done(&self) -> f64 {
        let share_of_passes = self.objects_done as f64 / self.objects.max(1) as f64;
        let Some(run) = self.run else { return share_of_passes };
        let done = run.work_done as f64 + share_of_passes * run.work_of_running_steps as f64;
        done / (run.work_done + run.work_left).max(1) as f64
    }

    fn sentence(&self) -> String {
        let mut parts = Vec::new();
        if let Some(run) = self.run {
            parts.push(format!("{} of {} steps done", run.steps_done, run.steps));
        }
        if self.objects > 0 {
            parts.push(format!("{}: {} of {} objects", self.label, self.objects_done, self.objects));
        }
        let share = self.share_done();
        if let Some(since) = self.shown_since
            && let Ok(left) =
                Duration::try_from_secs_f64((self.shown_before + since.elapsed()).as_secs_f64() * (1.0 - share) / share)
        {
            parts.push(format!("about {} left", HumanDuration(left)));
        }
        parts.join(", ")
    }

    fn draw(&mut self) {
        if self.run.is_none() && self.objects == 0 {
            self.bar = None;
        } else if io::stderr().is_terminal() {
            let (position, sentence) = ((self.share_done() * BAR_LENGTH as f64) as u64, self.sentence());
            let bar = self.bar.get_or_insert_with(new_bar);
            bar.set_position(position);
            bar.set_message(sentence);
        } else if self.last_logged.get_or_insert_with(Instant::now).elapsed() >= LOG_INTERVAL {
            self.last_logged = Some(Instant::now());
            log(&format!("  {}", self.sentence()));
        }
    }
}

fn new_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("  {bar:20} {wide_msg}").expect("a valid template");
    ProgressBar::new(BAR_LENGTH).with_style(style).with_finish(ProgressFinish::AndClear)
}

/// One pass over objects, whose counts are in the display for as long as it lasts.
pub struct PassMeter {
    display: Rc<ProgressDisplay>,
    objects_done: Cell<u64>,
    objects: Cell<u64>,
}

impl PassMeter {
    pub fn new(display: Rc<ProgressDisplay>, label: &str) -> Self {
        display.0.borrow_mut().label = label.to_owned();
        Self { display, objects_done: Cell::new(0), objects: Cell::new(0) }
    }

    fn set(&self, objects_done: u64, objects: u64) {
        let mut state = self.display.0.borrow_mut();
        state.objects_done = state.objects_done - self.objects_done.replace(objects_done) + objects_done;
        state.objects = state.objects - self.objects.replace(objects) + objects;
        state.draw();
    }
}

impl Meter for PassMeter {
    fn expect(&self, total: u64) {
        self.set(self.objects_done.get(), total);
    }

    fn advance(&self, count: u64) {
        self.set(self.objects_done.get() + count, self.objects.get());
    }
}

impl Drop for PassMeter {
    fn drop(&mut self) {
        self.set(0, 0);
    }
}

#[test]
fn the_time_left_follows_the_work_that_is_done() {
    let run = RunProgress { steps_done: 1, steps: 4, work_done: 100, work_of_running_steps: 200, work_left: 700 };
    let state = State {
        run: Some(run),
        label: "rewrite".into(),
        objects_done: 50,
        objects: 100,
        shown_since: Some(Instant::now()),
        shown_before: Duration::from_secs(600),
        ..State::default()
    };
    assert_eq!(state.sentence(), "1 of 4 steps done, rewrite: 50 of 100 objects, about 30 minutes left");
}
