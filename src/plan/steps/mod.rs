//! Which steps each CRD needs, and their order.

pub mod candidate;
mod guard;
pub mod helm;

pub mod order;
pub mod per_crd;
pub mod rollback;
