//! What is known about an upgrade beyond its CRDs and their objects.

use super::affected::DEFAULT_MAX_NAMES;
use crate::crd::Provenance;
use crate::crd::installer::ReleasesByVersion;

/// Plain data that the caller gathers before planning, since checks do no I/O. A check that needs another fact adds a
/// field here, and reads it from `context.facts` or `release.facts`. It is cloned once for each release.
#[derive(Clone)]
pub struct Facts {
    /// Where the installed CRDs and their objects were read.
    pub provenance: Provenance,
    /// How many affected objects a finding names.
    pub max_names: usize,
    /// The Helm releases whose stored manifests name a version that goes. None if Helm's records were not read.
    pub helm_records: Option<ReleasesByVersion>,
}

impl Facts {
    /// With every other fact unknown.
    pub fn new(provenance: Provenance) -> Self {
        Self { max_names: DEFAULT_MAX_NAMES, provenance, helm_records: None }
    }
}
