//! Which steps each CRD needs, and their order.

pub mod candidate;
mod guard;
pub mod helm;
mod olm;
pub mod order;
pub mod per_crd;
pub mod rollback;
