//! What a run tells its caller and asks of it, and how it can end.

use std::time::Duration;

use anyhow::Result;
use futures::future::LocalBoxFuture;

use crate::cluster::Permission;
use crate::plan::Step;
use crate::progress::Meter;

pub trait Observer {
    fn notify(&self, event: Event<'_>);
    fn ask<'a>(&'a self, question: Question<'a>) -> LocalBoxFuture<'a, Result<bool>>;
    /// Starts the count of a pass over objects.
    fn meter(&self, label: &str) -> Box<dyn Meter>;
}

pub enum Event<'a> {
    /// Always shown: a warning, something unusual that the run did, or what a person must do.
    Note(&'a str),
    /// Shown only on request.
    Detail(&'a str),
    /// In a dry run, what `Question::RollBack` would ask about.
    RollbackPlanned {
        steps: &'a [Step],
        notes: &'a [String],
    },
    StepsTried(&'a [(NumberedStep<'a>, Trial)]),
    StepBegun(NumberedStep<'a>),
    StepDone {
        step: NumberedStep<'a>,
        took: Duration,
        detail: &'a str,
    },
    Progress(RunProgress),
    /// The time until the next `Progress` does not count for the estimate.
    ProgressPaused,
}

/// What the dry run of a step has found.
#[derive(PartialEq, Eq)]
pub enum Trial {
    /// Holds what was tried.
    Passed(String),
    NotTried,
    /// The run's error has the cause.
    Failed,
}

pub enum Question<'a> {
    /// Whether to run these steps, which go side by side.
    RunPhase(&'a [NumberedStep<'a>]),
    /// Whether to undo the upgrade to one release, with these steps. `notes` say what cannot be undone.
    RollBack { steps: &'a [Step], notes: &'a [String] },
    /// Whether a person has changed the operator's version. The run watches the objects until the answer.
    IsOperatorChanged,
    /// Whether to look at Git again. `reason` says what it held at the last look.
    IsMerged { reason: &'a str, is_revert: bool },
}

#[derive(Clone, Copy)]
pub struct NumberedStep<'a> {
    pub step: &'a Step,
    /// Counted from 1.
    pub number: usize,
    /// How many the plan has.
    pub steps: usize,
    /// Whether its phase has no other step.
    pub is_alone: bool,
}

#[derive(Clone, Copy, Default)]
pub struct RunProgress {
    pub steps_done: usize,
    pub steps: usize,
    /// Of the steps that this run has finished.
    pub work_done: u64,
    pub work_of_running_steps: u64,
    /// Of the steps that this run has yet to finish, the running ones included.
    pub work_left: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Finished,
    /// As `Finished`, and Flux or Argo CD has synced the release.
    Synced,
    /// The run went as far as the user asked, and steps remain.
    Paused,
    Declined,
    /// The user has to change the operator's version, and then run again.
    AtTheGate,
    /// The user has to merge the release, or its revert, and then run again.
    AwaitingMerge,
}

/// Why a run did not go on. It is the root cause of the run's error, unless that is a failed request or program.
#[derive(Debug, thiserror::Error)]
pub enum StopReason {
    #[error("these permissions are missing, so nothing was changed:{}{advice}", lines(.lacking))]
    MissingPermissions { lacking: Vec<Permission>, advice: String },
    /// `is_as_planned` says that every CRD still has the generation that the plan saw.
    #[error("the cluster has no journal of the plan {id}, so nothing was rolled back. Either it never ran here, or its journal was deleted, or its file was replaced. {}", other_runs(.others))]
    NoJournal { id: String, others: Vec<String>, is_as_planned: bool },
    #[error("another run is under way, by {holder}; nothing was changed")]
    LeaseHeld { holder: String },
    #[error("these CRDs changed since planning:{}\n{advice}", lines(.changes))]
    CrdsChanged { changes: Vec<String>, advice: String },
    #[error("{objects}\n{advice}")]
    ObjectsRefused { objects: String, advice: String },
    /// By a signal, or because the Lease was lost. Every step is safe to run again.
    #[error("{0}")]
    Interrupted(String),
}

fn lines(items: &[impl std::fmt::Display]) -> String {
    items.iter().map(|item| format!("\n  {item}")).collect()
}

fn other_runs(ids: &[String]) -> String {
    if ids.is_empty() {
        return "No run has a journal.".to_owned();
    }
    format!("`crdplan rollback ID` undoes one of these runs, which `crdplan status` describes: {}", ids.join(", "))
}
