//! The versions of what crdplan stores.

/// Rules, snapshots, backups and the JSON report.
pub const API_VERSION: &str = "crdplan/v1";
pub const PLAN_API_VERSION: &str = "crdplan/v3";
