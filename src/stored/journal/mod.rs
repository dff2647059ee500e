//! What a journal says, and how each of its versions is stored.

mod entries;
pub mod format;
mod upgrade;

pub use entries::{
    BackupNote, CrdProgress, Entries, Record, Records, Rollback, Section, State, StoppedOperator, is_done,
};
