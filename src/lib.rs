//! Plans and runs Kubernetes CRD upgrades. The command line is the interface.

mod apply;
mod check;
mod cli;
mod cluster;
mod crd;
mod diff;
mod drift;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod helm;
mod input;
mod json;
mod loss;
mod manifest;
mod plan;
mod report;
mod runtime;
mod simulate;
mod threads;
mod words;

pub use cli::run;
