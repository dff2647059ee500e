//! For `drift`: finds the object of each manifest, in a cluster or in files.

mod cluster;
mod files;

pub use cluster::LiveObjects;
pub use files::DumpedObjects;
