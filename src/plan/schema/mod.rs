//! The CRDs that a plan writes: the bridge, and the target with what preserves stored values.

pub mod bridge;
pub mod merge;
pub mod preserve;
