//! Upgrades the findings of a plan of `crdplan/v1` or `crdplan/v2`.

use crate::json::Value;

pub fn upgrade(_plan: &mut Value) {}
