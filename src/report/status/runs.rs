//! The runs that a cluster has a journal of, as text and as JSON.

use jiff::Timestamp;
use serde::Serialize;

use super::RunState;
use crate::apply::journal::Listed;
use crate::apply::run_id::DEFAULT_NAMESPACE;
use crate::plan::API_VERSION;
use crate::report::terminal_safe;
use crate::stored::journal::{Entries, State};
use crate::words::{counted, listed};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Runs {
    api_version: &'static str,
    kind: &'static str,
    namespace: String,
    /// Who holds the Lease.
    running: Option<String>,
    /// The latest first.
    runs: Vec<Run>,
}

#[derive(Serialize)]
struct Run {
    plan: String,
    journal: String,
    #[serde(flatten)]
    progress: Option<Progress>,
    /// Why the journal cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Progress {
    state: RunState,
    steps_done: usize,
    /// None in a journal that an earlier release wrote.
    steps: Option<usize>,
    /// The step that is under way, has failed or waits for the operator.
    open_step: Option<String>,
    /// The CRDs that the run has backed up.
    crds: Vec<String>,
    /// The objects of Flux and Argo CD that it keeps from syncing.
    paused: Vec<String>,
    /// Who wrote the latest record, and when by their clock.
    by: Option<String>,
    at: Option<Timestamp>,
}

impl Progress {
    fn of(entries: &Entries) -> Self {
        let state = match &entries.rollback {
            Some(_) if entries.is_finished() => RunState::RolledBack,
            Some(_) => RunState::RollingBack,
            None if entries.is_finished() => RunState::Finished,
            None => RunState::InProgress,
        };
        let of_steps = entries.steps.values().map(|record| (record.at, record.by.as_str()));
        let latest = entries.rollback.as_ref().map(|rollback| (rollback.at, rollback.by.as_str())).or(of_steps.max());
        let open_step = entries.steps.iter().find(|(_, record)| record.state != State::Done);
        Self {
            state,
            steps_done: entries.steps.values().filter(|record| record.state == State::Done).count(),
            steps: entries.step_count,
            open_step: open_step.map(|(id, _)| id.clone()),
            crds: entries.backups.keys().cloned().collect(),
            paused: entries.paused(),
            by: latest.map(|(_, by)| by.to_owned()),
            at: latest.map(|(at, _)| at),
        }
    }

    fn lines(&self) -> Vec<String> {
        let mut headline = self.state.words().to_owned();
        if self.state == RunState::InProgress {
            headline += &match self.steps {
                Some(steps) => format!(", {} of {steps} steps done", self.steps_done),
                None => format!(", {} done", counted(self.steps_done as u64, "step")),
            };
            headline.extend(self.open_step.as_ref().map(|id| format!(", at {id}")));
        }
        let mut lines = vec![headline];
        if let (Some(at), Some(by)) = (self.at, &self.by) {
            lines.push(format!("{}, {by}", super::utc(at)));
        }
        if !self.crds.is_empty() {
            lines.push(listed(&self.crds));
        }
        lines.extend(self.paused.iter().map(|owner| format!("paused: {owner}")));
        lines
    }
}

impl Runs {
    pub fn new(namespace: &str, journals: &[Listed], running: Option<String>) -> Self {
        let run = |journal: &Listed| Run {
            plan: journal.run.id.clone(),
            journal: journal.place.clone(),
            progress: journal.entries.as_ref().ok().map(Progress::of),
            error: journal.entries.as_ref().err().map(|error| format!("{error:#}")),
        };
        let mut runs: Vec<_> = journals.iter().map(run).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.progress.as_ref().and_then(|progress| progress.at)));
        Self { api_version: API_VERSION, kind: "Runs", namespace: namespace.to_owned(), running, runs }
    }

    pub fn text(&self) -> String {
        let place = if self.namespace == DEFAULT_NAMESPACE { "this cluster" } else { &self.namespace };
        let mut lines = vec![format!("{} with a journal in {place}.", counted(self.runs.len() as u64, "run"))];
        lines.extend(self.running.as_ref().map(|holder| format!("A run is under way: {holder}.")));
        for run in &self.runs {
            lines.push(String::new());
            let described = run.progress.iter().flat_map(Progress::lines).chain(run.error.clone());
            for (position, line) in described.enumerate() {
                lines.push(format!("  {:<14}{line}", if position == 0 { &run.plan } else { "" }));
            }
        }
        lines.iter().map(|line| format!("{}\n", terminal_safe(line))).collect()
    }
}
