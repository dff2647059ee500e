//! Plans and runs Kubernetes CRD upgrades. The command line is the interface.

mod additions;
mod address;
mod apply;
mod check;
mod cli;
mod cluster;
mod crd;
mod diff;
mod drift;
mod fix;
#[cfg(any(fuzzing, test))]
pub mod fuzz;
mod helm;
mod input;
mod installer;
mod json;
mod log;
mod loss;
mod manifest;
mod ops;
mod plan;
mod program;
mod progress;
mod report;
mod rules;
mod runtime;
mod simulate;
mod stored;
mod threads;
mod words;

pub use cli::run;
