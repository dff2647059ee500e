//! Turns what the checks saw into findings, each with the step that remedies it.

pub mod builder;
pub mod remedies;
