//! What installs a CRD, and what that installer does to it. Nothing here does I/O.

pub mod field_manager;
pub mod helm;
mod model;
pub mod owner;
pub mod packaging;
mod source;

pub use model::{Installer, Pruning, forced_by};
pub use source::CrdSource;
