//! From CRDs, objects and rules to an ordered plan.

mod crd_upgrade;
mod findings;
pub mod model;
mod objects;
mod planner;
mod prove;
mod release_upgrade;
pub mod releases;
mod route;
pub mod rules;
mod scan;
pub mod schema;
mod scope;
pub mod steps;

pub use crd_upgrade::Settings;
pub use model::file::{API_VERSION, Plan};
pub use model::step::{Action, OwnerKind, Stage, Step};
pub use objects::{Distinct, Objects};
pub use planner::Planner;
pub use scope::Scope;
pub use steps::candidate::with_live_ca_bundle;
pub use steps::per_crd::Transition;
pub use steps::rollback::{Reversal, superseded_key};
