//! What a finding says would go wrong, and who prevents it. The verdict follows from these alone.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What the upgrade would do if it were done as usual, with no plan. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Harm {
    /// Objects are deleted.
    Deleted,
    /// Stored values are erased.
    Lost,
    /// Objects show other values than before, with no write.
    Changed,
    /// Objects or values stay where the new operator does not read them.
    Stranded,
    /// Writes of objects are refused.
    Frozen,
    /// The API server or the installer refuses the upgrade.
    Refused,
    /// A client, a policy or a reference stops working.
    CutOff,
    /// Manifests outside the cluster no longer apply.
    ManifestsFail,
    /// Objects that the upgrade concerns were not looked at, so any of the above may happen to them.
    Unchecked,
    /// One effect cannot be evaluated. It rules out `safe-as-is`, and it alone needs no decision.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Handler {
    /// A step of the plan, or what an earlier run has left in place.
    Plan,
    /// The user, by following the remedy. It is work outside the cluster's objects, which no rule could do.
    User,
}

impl Harm {
    /// Whether it says that something is not known, rather than that something happens.
    pub fn is_gap(self) -> bool {
        matches!(self, Self::Unchecked | Self::Unknown)
    }
}
