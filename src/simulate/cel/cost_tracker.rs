//! Counts the run-time cost of a rule, and stops a rule that exceeds the limit.

use super::error::EvalError;
use crate::crd::KubeVersion;

/// The server's limit on the cost of one rule.
pub const RULE_COST_LIMIT: u64 = 1_000_000;
/// A rule is run on to this cost, past which the server has surely stopped it.
const CERTAINLY_TOO_COSTLY: u64 = 2 * RULE_COST_LIMIT;
/// Bounds the elements and bytes that one rule compares or builds, much of which costs nothing on the server.
const WORK_LIMIT: u64 = 10_000_000;

/// What one evaluation has used so far.
#[derive(Default)]
pub struct CostTracker {
    /// In the server's units.
    pub cost: u64,
    work: u64,
    is_older_server: bool,
    /// From 1.37, `+` and `==` on sets and map lists work on converted elements, and no longer on the stored ones.
    pub converts_list_elements: bool,
}

impl CostTracker {
    pub fn on(server: KubeVersion) -> Self {
        Self {
            is_older_server: server < KubeVersion(34),
            converts_list_elements: server >= KubeVersion(37),
            ..Self::default()
        }
    }

    /// Marks a corner case that Kubernetes fixed by 1.34. An older server may or may not have the fix.
    pub fn varies_by_release(&self, case: &str) -> Result<(), EvalError> {
        if self.is_older_server {
            Err(EvalError::unknown(format!("servers before 1.34 differ on {case}")))
        } else {
            Ok(())
        }
    }

    /// Charges for reading a variable or field, which cannot run long without a call or a loop to check the tracker.
    #[inline]
    pub fn tick(&mut self) {
        self.cost = self.cost.saturating_add(1);
    }

    #[inline]
    pub fn charge(&mut self, cost: u64) -> Result<(), EvalError> {
        self.cost = self.cost.saturating_add(cost);
        self.check()
    }

    /// Call it before doing the work, so that nothing huge is ever allocated.
    #[inline]
    pub fn work(&mut self, amount: usize) -> Result<(), EvalError> {
        self.work = self.work.saturating_add(amount as u64);
        self.check()
    }

    #[inline]
    pub fn check(&self) -> Result<(), EvalError> {
        if self.cost > CERTAINLY_TOO_COSTLY || self.work > WORK_LIMIT { Err(self.exceeded_limit()) } else { Ok(()) }
    }

    #[cold]
    fn exceeded_limit(&self) -> EvalError {
        if self.cost > CERTAINLY_TOO_COSTLY {
            EvalError::fatal("operation cancelled: actual cost limit exceeded")
        } else {
            EvalError::unknown("it compares or builds too much data")
        }
    }
}
