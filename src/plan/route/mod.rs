//! Which releases and API versions the stored objects pass through.

pub mod release_path;
pub mod version_graph;
