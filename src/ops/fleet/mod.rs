//! Reading and planning for many clusters at once, and running a folder of plans one cluster after another.

mod planning;
mod reading;
mod running;
mod saving;
mod selection;

pub use planning::plan_each;
pub use reading::{Notify, ReadingEvent, cause_to_keep, contexts, read_each};
pub use running::{Member, Order, RunEvent, run_each};
pub use saving::Saved;
pub use selection::read;
