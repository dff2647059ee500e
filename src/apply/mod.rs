//! Runs a plan on a cluster, and rolls it back.
//!
//! [`apply`] and [`rollback`] check what they can before the first write (`preflight`), take the Lease, and hand the
//! steps to `runner`, which runs them a `phase` at a time and records each in the `journal`. Each kind of step is one
//! file of `steps/`. A step gets a `context::StepContext`, and writes objects through `writer`. Before a CRD is
//! written, `revalidate/` simulates the objects again as they are at that moment. `catch_up/` puts back what other
//! clients erase during the run. The installer is reached through a `driver`.

pub mod additions;
mod api_servers;
mod backup;
mod catch_up;
mod context;
mod crd_writer;
mod dependent_permissions;
mod dependents;
pub mod driver;
mod dry_run;
mod events;
mod expected_crd;
mod field_managers;
mod for_each_object;
mod forward;
mod hand_back;

pub mod journal;
mod last_runs;
mod lease;
mod object_client;
pub mod permissions;
mod phase;
mod preflight;
mod progress;
mod rehearsal;
mod revalidate;
mod rollback;
pub mod run_id;
pub mod run_state;
mod runner;
pub mod saved;
mod session;
mod steps;
mod unchanged_crd;
mod webhook_probe;
mod writer;

pub use dependent_permissions::DependentPermissions;
pub use events::{Ending, Event, NumberedStep, Observer, Question, RunProgress, StopReason, Trial};
pub use forward::{Extent, apply, dry_run};
pub use last_runs::last_runs;
pub use lease::Lease;
pub use preflight::check_cluster;
pub use rollback::{WithoutBackup, rollback, try_rollback};
pub use session::{InstallerOptions, Options, Session, Stop};
