//! What kube-apiserver does to an object on its way in and out.

pub mod cel;
mod converter;
pub mod crd_validation;
mod default;
pub mod duration;
pub mod equivalent;
pub mod format;
pub mod hidden;
pub mod metadata;
pub mod names;
mod object_size;
pub mod pattern;
mod plain;
pub mod prune;
pub mod quantity;
pub mod round_trip;
mod server;
mod server_side_apply;
mod stored;
mod unsupported_fields;
mod upgrade;
mod url;
pub mod validate;
mod validation_result;

pub use converter::Converter;
pub use default::Defaults;
pub use object_size::{SizeLimit, exceeded_limit};
pub use plain::{PlainApply, Simulated};
pub use server::{Server, set_status};
pub use server_side_apply::{ApplyError, ApplyErrorKind};
pub use stored::Stored;
pub use unsupported_fields::drop_unsupported_fields;
pub use upgrade::{ObjectOutcome, PrunedByVersion, Upgrade, storage_is_migrated};
pub use validation_result::{ValidationResult, Violation, ViolationKind};
