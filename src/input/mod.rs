//! Every source of CRDs and objects, each with where it came from.
//!
//! - A [`Proposal`] is the side of `--to`: the new CRDs, and the other manifests of each release. `gitops` renders the
//!   objects of Flux and Argo CD among them.
//!   [`read_chart`] renders a Helm chart in its place.
//! - A [`Source`] opens as an [`Inventory`], the installed side: the CRDs in a [`Scope`], their [`Provenance`](crate::crd::Provenance),
//!   and a stream of their objects. `cluster` fills one from an API server, and `source` from a `file_set`: dumps,
//!   crdplan's own [`snapshot`], an [`etcd`] snapshot or a [`velero`] backup.
//! - [`SavedObjects`] holds the backups of `recover`, for its planning and its run.
//! - [`drift`] finds the object of each manifest, in the same sources.

mod base;
mod cluster;
pub mod drift;
pub mod etcd;
mod file_objects;
mod file_set;
mod git;
mod gitops;
mod helm;
mod identity;
mod inventory;
mod keyed_spool;
mod kinds;
mod kustomize;
mod olm;
mod proposal;
mod reading;
mod related;
mod release_contents;
mod releases;
mod rules;
mod saved;
mod scope;
mod seen;
pub mod snapshot;
mod snapshot_scope;
mod source;
mod spool;
mod targets;
mod unreadable;
pub mod velero;
mod views;
mod webhook_health;

pub use file_set::describe_paths;
pub use gitops::{flux_release_name, render_live};
pub use helm::{find_release_of_render, read_chart, read_helm_records};
pub use identity::identify;
pub use inventory::{Inventory, ObjectSource};
pub use proposal::{Proposal, Proposed};
pub use releases::adapt_to_installer;
pub use rules::RulesFromFile;
pub use saved::{Keep, SavedObjects};
pub use scope::Scope;
pub use source::Source;
pub use spool::Spool;
pub use targets::read_manifests;
pub use webhook_health::failing_webhooks;
