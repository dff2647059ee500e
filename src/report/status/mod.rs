//! How far a plan has got, as text and as JSON.

mod fleet;
mod runs;

use anstyle::{AnsiColor, Style};
use jiff::Timestamp;
use serde::Serialize;

pub use self::runs::Runs;
use super::terminal_safe;
use crate::apply::additions::MissingAddition;
use crate::plan::{API_VERSION, Action, Step};
use crate::stored::journal::{Entries, Rollback, State, is_done};
pub use fleet::FleetStatus;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    api_version: &'static str,
    kind: &'static str,
    plan: String,
    state: RunState,
    /// The id of the step that `apply` would run next.
    next: Option<String>,
    /// Who holds the Lease, for this plan or another.
    running: Option<String>,
    journal: String,
    /// The objects of Flux and Argo CD that the run keeps from syncing.
    paused: Vec<String>,
    rollback: Option<Rollback>,
    steps: Vec<StepStatus>,
    /// What a finished plan added to the CRDs, and they no longer have.
    pub missing_additions: Vec<MissingAddition>,
}

#[derive(Serialize)]
struct StepStatus {
    id: String,
    action: &'static str,
    crd: Option<String>,
    #[serde(skip)]
    recorded: Option<State>,
    state: &'static str,
    by: Option<String>,
    at: Option<Timestamp>,
    detail: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum RunState {
    NotStarted,
    InProgress,
    Finished,
    RollingBack,
    RolledBack,
}

impl RunState {
    fn words(self) -> &'static str {
        match self {
            Self::NotStarted => "not started",
            Self::InProgress => "in progress",
            Self::Finished => "finished",
            Self::RollingBack => "rolling back",
            Self::RolledBack => "rolled back",
        }
    }
}

fn word_and_style(state: Option<State>) -> (&'static str, Style) {
    match state {
        None => ("pending", Style::new()),
        Some(State::Started) => ("started", AnsiColor::Yellow.on_default()),
        Some(State::Failed) => ("failed", AnsiColor::Red.on_default()),
        Some(State::Waiting) => ("waiting", AnsiColor::Yellow.on_default()),
        Some(State::Done) => ("done", AnsiColor::Green.on_default()),
    }
}

impl Status {
    /// `journal` says where the entries are kept.
    pub fn new(plan: &str, steps: &[Step], entries: Entries, journal: String, running: Option<String>) -> Self {
        let (records, paused) = (&entries.steps, entries.paused());
        let awaits_sync = !entries.owners.is_empty();
        let rollback = entries.rollback;
        let next = steps.iter().find(|step| !is_done(records, step)).map(|step| step.id.clone());
        let state = match (&rollback, &next) {
            (Some(rollback), _) if rollback.is_finished => RunState::RolledBack,
            (Some(_), _) => RunState::RollingBack,
            (None, _) if awaits_sync => RunState::InProgress,
            (None, None) => RunState::Finished,
            (None, Some(_)) if records.is_empty() => RunState::NotStarted,
            (None, Some(_)) => RunState::InProgress,
        };
        let steps = steps.iter().map(|step| {
            let record = records.get(&step.id);
            StepStatus {
                id: step.id.clone(),
                action: step.action.name(),
                crd: step.crd.clone(),
                recorded: record.map(|record| record.state),
                state: word_and_style(record.map(|record| record.state)).0,
                by: record.map(|record| record.by.clone()),
                at: record.map(|record| record.at),
                detail: record.map(|record| record.detail.clone()).filter(|detail| !detail.is_empty()),
            }
        });
        Self {
            api_version: API_VERSION,
            kind: "Status",
            plan: plan.to_owned(),
            state,
            next: if state == RunState::RollingBack { None } else { next },
            running,
            journal,
            paused,
            rollback,
            steps: steps.collect(),
            missing_additions: Vec::new(),
        }
    }

    fn steps_done(&self) -> usize {
        self.steps.iter().filter(|step| step.recorded == Some(State::Done)).count()
    }

    pub fn has_steps_in_effect(&self) -> bool {
        !matches!(self.state, RunState::NotStarted | RunState::RolledBack)
    }

    /// Whether the plan or its rollback has reached a gate, and has not passed it.
    pub fn is_at_a_gate(&self) -> bool {
        let gate = Action::UpgradeOperator.name();
        let gates = [gate, Action::ApproveInstallPlan { cluster_service_version: None }.name()];
        match &self.rollback {
            Some(rollback) => {
                rollback.steps.iter().any(|(id, record)| id.starts_with(gate) && record.state != State::Done)
            }
            None => self
                .steps
                .iter()
                .any(|step| gates.contains(&step.action) && step.recorded.is_some_and(|state| state != State::Done)),
        }
    }

    pub fn is_finished(&self) -> bool {
        self.state == RunState::Finished
    }

    pub fn text(&self) -> String {
        let bold = Style::new().bold();
        let done = self.steps_done();
        let headline = format!("{bold}Plan {}: {}{bold:#}", self.plan, self.state.words());
        let mut lines = vec![format!("{headline}, {done} of {} steps done.", self.steps.len())];
        if let Some(rollback) = &self.rollback {
            lines.push(format!("Rollback by {}, at {}.", terminal_safe(&rollback.by), utc(rollback.at)));
        }
        if !self.missing_additions.is_empty() {
            lines.push("Error: additions that it made to the CRDs have been removed since.".to_owned());
        }
        if let Some(holder) = &self.running {
            lines.push(format!("A run is under way: {}.", terminal_safe(holder)));
        }
        lines.extend(self.paused.iter().map(|owner| format!("Paused by this run: {}", terminal_safe(owner))));
        lines.push(String::new());
        for step in &self.steps {
            let (word, style) = word_and_style(step.recorded);
            lines.push(format!("  {style}{word:<8}{style:#}{}", terminal_safe(&step.id)));
            if let (Some(by), Some(at)) = (&step.by, step.at) {
                let detail = step.detail.as_ref().map(|detail| format!(": {detail}")).unwrap_or_default();
                lines.push(format!("          {}", terminal_safe(&format!("{}, {by}{detail}", utc(at)))));
            }
        }
        lines.push(String::new());
        if let Some(next) = &self.next {
            lines.push(format!("Next: {}", terminal_safe(next)));
        } else if self.state == RunState::InProgress {
            lines.push("Next: crdplan apply waits for Git and for the installer's sync".to_owned());
        }
        if self.state == RunState::RollingBack {
            lines.push("Next: finish with crdplan rollback".to_owned());
        }
        lines.push(format!("Journal: {}\n", terminal_safe(&self.journal)));
        lines.join("\n")
    }
}

fn utc(at: Timestamp) -> String {
    at.strftime("%Y-%m-%d %H:%M:%S UTC").to_string()
}
