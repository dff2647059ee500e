//! Checks the live objects again just before a CRD is written, since they may have changed after planning.

pub mod loss;
pub mod objects;
pub mod unwatched;
pub mod watch;
