//! The only code that builds and sends requests to an API server.
//!
//! `connection` turns flags and kubeconfig files into a cluster and a user, `transport` connects to it, and `client`
//! adds deadlines and retries. The other files each give `Cluster` the methods for one kind of request.

mod access;
mod api_servers;
mod client;
mod concurrency;
mod conflict;
mod connection;
mod crds;
mod credentials;
mod dependents;
mod discovery;
mod download;
mod error;
mod kubeconfig;
mod list;
mod marked_crds;
mod migration_mark;
mod objects;
mod permission;
mod proxy;
mod rate_limiter;
mod refusal;
mod request;
mod resource;
mod revisions;
mod tls;
mod transport;
mod warnings;
mod watch;
mod webhook;

pub use api_servers::permission_to_count_api_servers;
pub use client::Cluster;
pub use conflict::{MAX_CONFLICTS, Tried, retry_on_conflict};
pub use connection::{Connection, duration};
pub use crds::{LiveCrd, Trial, crd_resource};
pub use download::download;
pub use error::Error;
pub use list::{Cursor, WholeObjects, storage_key, wider_versions};
pub use migration_mark::MigrationMark;
pub use permission::Permission;
use request::ApiRequest;
pub use request::{FIELD_MANAGER, WriteMode};
pub use resource::{BuiltIn, Resource, url_encode};
pub use revisions::{Past, Revision, revision_of};
pub use watch::{Event, Watch};
pub use webhook::{ConversionRefused, ConversionWebhook, permissions_to_call_webhook};
