//! Reads what any release of crdplan has stored, and returns today's types. No other folder knows an earlier format.

pub mod annotations;
pub mod file;
pub mod fleet;
pub mod journal;
pub mod plan;
pub mod saved_plan;
pub mod saved_values;
pub mod snapshot;
