//! What a plan is for.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Each has its own step builder: `steps/candidate.rs`, `audit.rs` and `recover/`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(from = "PurposeFields", into = "PurposeFields")]
pub enum Purpose {
    Upgrade,
    Audit,
    Recovery,
}

impl Purpose {
    /// Whether the run finds the additions for objects that planning could not read. Those of an upgrade have to be in
    /// its plan, since its installer writes them too.
    pub fn leaves_additions_to_run(self) -> bool {
        self != Self::Upgrade
    }
}

/// A purpose as the plan file spells it.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct PurposeFields {
    /// Whether `crdplan audit` made the plan. It then writes no object of a CRD with an open decision, and can run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_audit: bool,
    /// Whether `crdplan recover` made the plan.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_recovery: bool,
}

impl From<PurposeFields> for Purpose {
    fn from(fields: PurposeFields) -> Self {
        match fields {
            PurposeFields { is_audit: true, .. } => Self::Audit,
            PurposeFields { is_recovery: true, .. } => Self::Recovery,
            _ => Self::Upgrade,
        }
    }
}

impl From<Purpose> for PurposeFields {
    fn from(purpose: Purpose) -> Self {
        Self { is_audit: purpose == Purpose::Audit, is_recovery: purpose == Purpose::Recovery }
    }
}
