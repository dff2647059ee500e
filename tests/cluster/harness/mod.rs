//! Starts throwaway control planes and talks to them. A test fails by panicking.
//!
//! ```ignore
//! pub fn tests() -> Vec<Test> {
//!     vec![
//!         // One API server for all: use an API group that no other test uses.
//!         Test::shared("lists_nothing", |plane| assert!(plane.objects(&plane.install(&crd())).is_empty())),
//!         Test::new("upgrades", &[Release::LEGACY, Release::Current], || {
//!             let mut plane = ControlPlane::start(Release::LEGACY);
//!             plane.restart(Release::Current);
//!         }),
//!     ]
//! }
//! ```

mod api;
mod argocd;
mod binaries;
mod case;
pub mod crd;
mod flux;
mod garbage_collector;
mod helm;
mod network;
mod plane;
mod process;
mod runner;
mod second_server;
mod self_test;
mod services;
mod tls;

pub use api::{APPLY_PATCH, CRDS, Response, Upstream, wait_for};
pub use argocd::ARGO_CD;
pub use binaries::Release;
pub use flux::flux_program;
pub use garbage_collector::GarbageCollector;
pub use helm::Helm;
pub use network::Tunnel;
pub use plane::{ControlPlane, crdplan_offline};
pub use runner::{Test, run};
pub use self_test::tests;
pub use tls::{Certificates, crypto};
