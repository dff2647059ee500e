//! Which steps each CRD needs, and their order.

pub mod candidate;
pub mod helm;
mod operator;
pub mod order;
pub mod per_crd;
pub mod rollback;
