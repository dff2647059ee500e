//! The verdict on an upgrade, from the harm of its findings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::finding::Finding;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// The upgrade can be done as usual: no finding has a harm. The plan may have no steps at all.
    SafeAsIs,
    /// Each harm is removed by a step, left to the user as a task, or accepted by a rule.
    SafeWithPlan,
    /// Harm remains that nothing removes.
    NeedsDecision,
}

impl Verdict {
    /// `departs_from_release` says whether the plan changes objects by rules, or adds to the release's CRDs.
    pub fn of(findings: &[Finding], departs_from_release: bool) -> Self {
        // Whoever accepts a gap in what is known vouches that nothing is there.
        let is_harmful = |it: &Finding| it.harm.is_some_and(|harm| !harm.is_gap() || it.accepted.is_none());
        if findings.iter().any(Finding::needs_decision) {
            Self::NeedsDecision
        } else if departs_from_release || findings.iter().any(is_harmful) {
            Self::SafeWithPlan
        } else {
            Self::SafeAsIs
        }
    }
}
