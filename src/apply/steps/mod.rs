//! One file for each kind of step.

pub mod check_conversion;
pub mod copy;
pub mod owner_references;
pub mod rewrite;
pub mod transform;
pub mod verify;
pub mod write_crd;
