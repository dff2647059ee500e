//! What is known about an upgrade beyond its CRDs and their objects.

use super::affected::DEFAULT_MAX_NAMES;
use std::collections::BTreeMap;

use crate::crd::Provenance;
use crate::installer::helm::ReleasesByVersion;

/// Plain data that the caller gathers before planning, since checks do no I/O. A check that needs another fact adds a
/// field here, and reads it from `context.facts` or `release.facts`. It is cloned once for each release.
#[derive(Clone)]
pub struct Facts {
    /// Where the installed CRDs and their objects were read.
    pub provenance: Provenance,
    /// Whether the user says that a dump has every object of the installed CRDs.
    pub is_dump_complete: bool,
    /// How many affected objects a finding names.
    pub max_names: usize,
    /// The Helm releases whose stored manifests name a version that goes. None if Helm's records were not read.
    pub helm_records: Option<ReleasesByVersion>,
    /// By CRD, from the journals in the cluster.
    pub last_runs: BTreeMap<String, LastRun>,
    /// By CRD, a sentence on what shows that its conversion webhook fails. An upgrade does not look.
    pub webhook_failures: BTreeMap<String, String>,
    /// Set for an audit, in which the release is the installed CRDs themselves.
    pub audit: Option<Audit>,
}

#[derive(Clone)]
pub struct Audit {
    pub now: jiff::Timestamp,
}

/// The latest run of a plan that had steps for one CRD.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LastRun {
    /// The CRD's generation when the run last saw it as expected.
    pub generation: i64,
    pub is_finished: bool,
}

impl Facts {
    /// With every other fact unknown.
    pub fn new(provenance: Provenance) -> Self {
        Self {
            max_names: DEFAULT_MAX_NAMES,
            is_dump_complete: false,
            provenance,
            helm_records: None,
            last_runs: BTreeMap::new(),
            webhook_failures: BTreeMap::new(),
            audit: None,
        }
    }
}
