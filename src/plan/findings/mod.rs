//! Has the checks report, once the steps are known, and finishes their findings.

mod accept;
mod collect;
mod dry_run;
mod locate;

pub use accept::accept;
pub use collect::add_release;
pub use dry_run::ask_the_server;
pub use locate::locate;
