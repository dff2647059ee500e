//! Brings the manifests of a repository in line with an upgrade. Nothing here does I/O.
//!
//! `changes` says what the upgrade changes. `file` takes a file's documents one by one: `document` works out the value that
//! each should have, with `selectors` for references and `json_patch` for Kustomize's patches, `additions` puts a plan's
//! additions in, and [`crate::manifest::edit`] writes the result and proves it.

mod additions;
mod changes;
mod document;
mod file;
mod json_patch;
mod kustomization;
mod outcome;
mod selectors;
pub mod take_over;
#[cfg(test)]
mod tests;
mod variables;

pub use additions::{AdditionsOfCrd, Place};
pub use changes::Changes;
pub use file::fix_text;
pub use kustomization::{listed_under, patch_files};
pub use outcome::{FixedText, Left, Role};
