//! The versions of what crdplan stores.

/// Rules, snapshots, journals, backups and the JSON report. Plans of this version still open.
pub const API_VERSION: &str = "crdplan/v1";
/// New plans. They keep CRDs as differences and may run Helm, so a crdplan that knows only v1 has to refuse them.
pub const PLAN_API_VERSION: &str = "crdplan/v2";
