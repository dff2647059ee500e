//! Owner references whose owner has been deleted, and may be created again.
//!
//! The garbage collector deletes a dependent once it has looked its owner up and found it absent. Through a version that
//! no server has it cannot look the owner up, so it leaves the dependent alone.

use super::group_version;
use crate::json::Value;

const AWAITING_VERSION: &str = "awaiting-owner";

pub fn awaits_owner(reference: &Value) -> bool {
    group_version(reference).1 == AWAITING_VERSION
}

/// The reference in the form that keeps its dependent from being deleted.
pub fn awaiting_owner(reference: &Value) -> Value {
    let mut awaiting = reference.clone();
    awaiting["apiVersion"] = match group_version(reference).0 {
        "" => AWAITING_VERSION.into(),
        group => format!("{group}/{AWAITING_VERSION}").into(),
    };
    awaiting
}
