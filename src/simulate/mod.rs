//! What kube-apiserver does to an object on its way in and out.

pub mod cel;
pub mod crd_validation;
mod default;
pub mod metadata;
mod plain;
pub mod prune;
mod server;
mod stored;
mod upgrade;
pub mod validate;
mod verdict;

pub use default::Defaults;
pub use plain::{PlainApply, Simulated};
pub use server::{Server, set_status};
pub use stored::Stored;
pub use upgrade::{Outcome, PrunedByVersion, Upgrade, storage_is_migrated};
pub use verdict::{Verdict, Violation, ViolationKind};
