//! Makes up for what other clients do to objects during a run.
//!
//! A typed client drops every field that it does not know at each update, and any write erases the fields that a
//! narrower CRD prunes. The object's annotation, its earlier revisions and the saved values say what was there.
//!
//! - `history` reads earlier revisions from etcd, and `replay` from the watch cache.
//! - `observed`, `decisions` and `removals` say what those revisions mean for an object, with no I/O.
//! - `transformer` applies rules to one object, with its latest values.
//! - `moved_values` is the pass that does so for every object.
//! - `erased_values` is the pass that puts back the values which no rule concerns.
//! - `follow` does both continuously, while the operator is upgraded.

pub mod decisions;
pub mod erased_values;
pub mod follow;
pub mod history;
pub mod moved_values;
mod observed;
mod removals;
mod replay;
pub mod transformer;
