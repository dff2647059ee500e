//! What installs a CRD, and what that installer does to it. Nothing here does I/O.

pub mod helm;
pub mod packaging;
