//! Planning for many clusters at once, and running a folder of plans one cluster after another.

mod planning;
mod running;
mod saving;
mod selection;

pub use planning::{PlanningEvent, plan_each};
pub use running::{Member, Order, RunEvent, run_each};
pub use saving::Saved;
pub use selection::read;
