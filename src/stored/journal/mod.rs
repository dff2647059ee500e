//! What a journal says, and how each of its versions is stored.

mod entries;
pub mod format;
mod owners;
mod upgrade;

pub use entries::{
    BackupNote, CrdProgress, Entries, Record, Records, Rollback, Section, State, StoppedOperator, is_done,
};
pub use owners::{Hold, Owner, Pause, Role};

/// Where a journal was by default until `crdplan/v3`. Such a run stays there.
pub const EARLIER_NAMESPACE: &str = "kube-system";
