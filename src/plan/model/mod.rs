//! The plan file and its steps, as they are stored and shown.

pub mod bodies;
pub mod file;
pub mod helm;
pub mod identity;
pub mod planned;
pub mod recreation;
pub mod step;
pub mod wording;
