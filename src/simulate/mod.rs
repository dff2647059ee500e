//! What kube-apiserver does to an object on its way in and out.
//!
//! What depends on the Kubernetes release is marked where it is simulated, and `tests/cluster/kubernetes` holds each such
//! case against the releases on both sides. Besides those in `docs/simulation.md`, these differences are known:
//!
//! | Case | The server | crdplan |
//! |---|---|---|
//! | An embedded resource whose `metadata` is not an object | Fails the read, and any list that includes it | Reports a value of the wrong type that freezes the object |
//! | Badly typed embedded metadata, where only the version read through marks the resource as embedded | Fails the read and the list | Reports the bad key as pruned |
//! | A failed `anyOf` or `oneOf` | Adds the errors of one branch, and may then skip the CEL rules | Reports one error at the node, and the rules that fail. The verdict is the same |
//! | `format: email` | Reads nested comments and encoded words in full | Reads comments two deep, and encoded words as plain text |
//! | Unicode classes in patterns | Uses its Go release's tables and names | Uses those of `regex`, and accepts short script names such as `\p{Grek}` |
//! | A pattern with groups nested over 100 deep, or too large to compile | Runs it | May report it as not evaluated |
//! | A `caBundle` | Parses each certificate | Reads only a certificate's outer structure |
//! | A CRD over 1.5 MiB | Depends on etcd's settings | Reports it as unchecked |
//! | Quirks of old releases, in `KNOWN_DIFFERENCES` of `tests/cluster/kubernetes` | Has them | Follows later releases |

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
