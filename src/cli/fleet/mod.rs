//! `--contexts`: planning for many clusters at once, and running a folder of plans one cluster after another.

mod contexts;
mod folder;
mod planning;
mod running;

pub use contexts::ContextArgs;
pub use folder::Folder;
pub use planning::{check_none_failed, findings, outcome, plan_each};
pub use running::{Member, Order, run_each};
