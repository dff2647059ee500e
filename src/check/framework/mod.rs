//! What every check is built from. The checks themselves are the files one folder up.

pub mod affected;
pub mod context;
pub mod counts;
pub mod evidence;
pub mod facts;
pub mod finding;
pub mod harm;
pub mod hook;
pub mod metadata;
pub mod need;
pub mod probe;
pub mod reason;
pub mod registry;
pub mod renames;
pub mod steps;
pub mod suggest;
pub mod validity;
pub mod verdict;
pub mod violation;
