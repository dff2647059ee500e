//! How far a run has come, for an estimate of the time that is left.

use std::collections::HashMap;

use super::context::Run;
use crate::plan::{Action, Rewrite};

/// Work is counted in writes of one object.
const WORK_OF_ANY_STEP: u64 = 25;
/// An API server takes a second or two to load a CRD.
const WORK_OF_A_CRD_UPDATE: u64 = 500;
const READS_PER_WRITE: u64 = 10;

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

/// A rough estimate for each step of the run's plan.
pub fn work_of_steps(run: &Run<'_>) -> Vec<u64> {
    let objects_of: HashMap<_, _> = run.forward_plan.crds.iter().map(|crd| (crd.name.as_str(), crd.objects)).collect();
    let mut work = Vec::new();
    for step in &run.plan.steps {
        let objects = step.crd.as_deref().and_then(|crd| objects_of.get(crd)).copied().unwrap_or_default();
        work.push(match step.action {
            Action::Rewrite(Rewrite::Objects { .. }) => WORK_OF_A_CRD_UPDATE + objects,
            Action::Transform { .. } | Action::Copy { .. } | Action::Restore { .. } => WORK_OF_ANY_STEP + objects,
            Action::Bridge | Action::SwitchStorage { .. } | Action::Install => {
                WORK_OF_A_CRD_UPDATE + objects / READS_PER_WRITE
            }
            _ => WORK_OF_ANY_STEP + objects / READS_PER_WRITE,
        });
    }
    work
}
