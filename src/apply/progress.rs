//! How far a run has come, for an estimate of the time that is left.

use super::context::Run;
use crate::plan::{Action, Rewrite};

/// Work is counted in writes of one object.
const WORK_OF_ANY_STEP: u64 = 25;
/// An API server takes a second or two to load a CRD.
const WORK_OF_A_CRD_UPDATE: u64 = 500;
const READS_PER_WRITE: u64 = 10;

/// A rough estimate for each step of the run's plan.
pub fn work_of_steps(run: &Run<'_>) -> Vec<u64> {
    let mut work = Vec::new();
    for step in run.steps {
        let objects =
            step.crd.as_deref().and_then(|crd| run.upgrade.timeline.crd(crd).summary).map_or(0, |crd| crd.objects);
        work.push(match step.action {
            Action::Recreate(ref recreation) => WORK_OF_ANY_STEP + recreation.objects(),
            Action::Rewrite(Rewrite::Objects { .. }) => WORK_OF_A_CRD_UPDATE + objects,
            Action::Transform { .. } | Action::Copy { .. } | Action::Restore { .. } => WORK_OF_ANY_STEP + objects,
            ref action if action.crd_role().is_some() => WORK_OF_A_CRD_UPDATE + objects / READS_PER_WRITE,
            _ => WORK_OF_ANY_STEP + objects / READS_PER_WRITE,
        });
    }
    work
}
