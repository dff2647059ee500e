//! From installed CRDs, releases, rules and objects to a proved plan. Nothing here does I/O.
//!
//! `pipeline.rs` runs these stages. `docs/glossary.md` has the users' terms. Besides those, a CRD is *installed* as the
//! cluster has it, the *target* as the new release has it, and the *result* as the plan leaves it. The *request version* is the
//! one that crdplan reads and writes through: the storage version, if it is served.
//!
//! 1. `route/` chooses the releases to stop at, and for each CRD the version in which objects pass to the next one.
//!    `upgrade/` then holds one `ReleaseUpgrade` for each stop, with one `CrdUpgrade` for each installed CRD.
//! 2. `scan/` simulates a plain apply for every object. The checks count what they see, and record what the object
//!    requires of the plan.
//! 3. `steps/` derives a candidate plan from those needs. `schema/` builds the CRDs that it writes.
//! 4. `prove/` simulates the candidate's steps for the objects that the scan kept. If a marker would freeze an object,
//!    stage 3 runs again and declares the field instead.
//! 5. `findings/` has the checks report, now that the steps are known, and applies the user's `accept` rules.
//! 6. `summary.rs`, `samples.rs` and `model/` put it all in a [`Plan`], with its verdict and checksum.
//!
//! `audit.rs` and `recover/` run the same stages, each with its own steps. In all three, `unreadable.rs` adds the cure
//! of a kind that cannot be listed. Whether a pruned field is a loss is answered
//! in [`crate::loss`].

pub mod at_risk;
mod audit;
mod check_rules;
mod findings;
mod format;
pub mod model;
mod pipeline;
mod prove;
mod purpose;
pub mod recover;
pub mod releases;
mod removals;
mod request;
mod route;
mod samples;
mod scan;
pub mod schema;
pub mod steps;
mod summary;
pub mod timeline;
mod unreadable;
mod upgrade;
mod work_left;

pub use crate::rules::Stage;
pub use check_rules::check_rules;
pub use findings::{accept, locate};
pub use format::{API_VERSION, PLAN_API_VERSION};
pub use model::file::Plan;
pub use model::recreation::{ObjectFilter, Recreation};
pub use model::step::{Action, CrdRole, OwnerKind, RestoreSource, Rewrite, Step, UndoAction};
pub use pipeline::objects_needed;
pub use purpose::Purpose;
pub use request::{DryRun, Input, ObjectRequest, Request};
pub use route::version_graph::Conversions;
pub use schema::injected::with_injected_settings;
pub use steps::per_crd::Transition;
pub use steps::rollback::{Reached, RollbackPlan};

/// The finished plan of an upgrade, or of an audit if the request has an audit's facts.
pub fn plan(request: Request<'_>, input: &mut dyn Input) -> anyhow::Result<Plan> {
    if request.facts.audit.is_some() { audit::plan(request, input) } else { pipeline::plan_upgrade(request, input) }
}
