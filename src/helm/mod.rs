//! The only code that calls Helm or knows its records.
//!
//! `prepare` renders a chart as its release's upgrade would, for planning. `run` does that upgrade, and the rollback.
//! Both go through `program`, with crdplan itself as Helm's post-renderer (`post_renderer`).
//!
//! Helm never changes a CRD's spec during a run: whatever manifest it is given has the live specs put in
//! (`live_specs`). Once crdplan's steps have brought the CRDs to their final state, the release's record (`record`,
//! `store`) is corrected to match, so that it reads as if Helm had made the whole upgrade.

mod arguments;
mod assignments;
mod caller;
mod flux;
mod hooks;
mod input;
mod live_specs;
mod manifest;
mod plugin;
mod post_renderer;
mod prepare;
mod private_arguments;
mod private_folder;
mod program;
mod record;
mod run;
mod secrets;
mod store;
pub mod template;
mod values;
mod version_users;

pub use caller::as_helm_connects;
pub use hooks::hooks_writing_crds;
pub use input::ChartInput;
pub use live_specs::live_crds;
pub use manifest::Manifest;
pub use post_renderer::{COMMAND as POST_RENDERER_COMMAND, follow_instructions};
pub use prepare::prepare;
pub use private_arguments::PrivateArguments;
pub use run::{HelmRun, Position};
pub use version_users::{release_with_crds, releases_naming};
