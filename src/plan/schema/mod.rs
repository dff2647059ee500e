//! The CRDs that a plan writes: the bridge, and the target with what preserves stored values.

pub mod bridge;
pub mod injected;
pub mod merge;
pub mod preserve;
pub mod readable;
mod selectable;
pub mod uncover;
