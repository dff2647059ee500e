//! The points at which planning calls a check. Each check lists its own in `HOOKS`.

use super::context::{Context, Contexts, EndState, Seen};
use super::counts::{MatchesByCrd, ObjectMatches};
use super::evidence::{Evidence, InputEvidence, ReleaseEvidence, WrittenCrd};
use super::finding::Finding;
use super::probe::Probe;
use super::validity::Validity;
use crate::json::Value;

pub type PreparedObserver = Box<dyn Fn(&Seen<'_>, &mut ObjectMatches) + Send + Sync>;

/// In the order in which they are called. Observers run for every object, on several threads, and only count. Reports
/// run once the plan's steps are known and proved, and turn the counts into findings.
#[derive(Clone, Copy)]
pub enum Hook {
    /// Makes, from the two schemas, tests that are then put to each object of an upgraded CRD.
    Probes(fn(&Context) -> Vec<Probe>),
    /// Sees each object of an upgraded CRD, simulated under a plain apply.
    ObserveObject(fn(&Seen<'_>, &mut ObjectMatches)),
    /// Makes, from the two schemas, observers that then see each object of an upgraded CRD as `ObserveObject` does.
    PrepareObservers(fn(&Context) -> Vec<PreparedObserver>),
    /// Sees every object of the input, whatever its kind, and may count it for any installed CRD.
    ObserveAnyObject(fn(&Value, &Contexts, &mut MatchesByCrd)),
    /// Counts the validation errors of one class, under a plain apply and after the plan's steps.
    CountViolations(Validity),
    /// Sees each object that the proof simulates, as the plan's steps leave it. What it counts is `after_plan`.
    ObserveEndState(fn(&EndState<'_>, &mut ObjectMatches)),
    /// Reports on each installed CRD that the release upgrades.
    ReportUpgraded(fn(&Evidence<'_>) -> Vec<Finding>),
    /// Reports on each installed CRD, whatever its [`Fate`](super::context::Fate).
    ReportInstalled(fn(&Evidence<'_>) -> Vec<Finding>),
    /// Reports on each CRD of the release that is new, or differs from the installed one.
    ReportWritten(fn(&WrittenCrd<'_>) -> Vec<Finding>),
    /// Reports once for each release on the route.
    ReportRelease(fn(&ReleaseEvidence<'_>) -> Vec<Finding>),
    /// Sees the findings of all checks about a release, to report what follows from them.
    Amend(fn(&ReleaseEvidence<'_>, &mut Vec<Finding>)),
    /// Reports once for the whole plan.
    ReportInput(fn(&InputEvidence<'_>) -> Vec<Finding>),
}
