//! What the cluster holds of a run besides its journal: the plan, a key, and the saved values.
//!
//! - `secret_log` appends to a row of Secrets, and `store` keeps the saved values in one.
//! - `originals` are the saved values that a rollback puts back.
//! - `hidden_values` saves what etcd holds and no read shows, and `conversion` what a webhook may drop.

pub mod conversion;
pub mod dropped_by_webhook;
pub mod generations;
pub mod hidden_values;
pub mod originals;
pub mod secret_log;
pub mod store;
