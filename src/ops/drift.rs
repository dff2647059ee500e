//! `drift`: compares manifests with their objects, and with new CRDs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::planning::Target;
use crate::check::Finding;
use crate::cluster::Connection;
use crate::crd::{Crd, KubeVersion};
use crate::drift::{self, Comparer, GroupKind, Kind, Settings};
use crate::input::drift::{DumpedObjects, LiveObjects};
use crate::input::{RulesFromFile, Source, describe_paths, read_manifests};
use crate::manifest::Document;
use crate::plan::releases::CrdSet;
use crate::progress::Progress;
use crate::rules::Rules;
use crate::runtime::block_on;

pub struct DriftRequest {
    /// From [`read`], since standard input has to serve for every cluster.
    pub manifests: Vec<Document>,
    /// The new CRDs, if any.
    pub target: Option<Target>,
    pub source: Source,
    /// Applied to each manifest before the new CRDs judge it.
    pub rules: RulesFromFile,
    /// For manifests that name none, in place of the context's.
    pub namespace: Option<String>,
    pub show_values: bool,
}

/// The manifests of custom resources and of built-in kinds among the files at `paths`.
pub fn read(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let mut manifests = block_on(read_manifests(paths))?;
    manifests.retain(|document| drift::is_manifest(&document.value));
    ensure!(!manifests.is_empty(), "{}: there is no manifest in it", describe_paths(paths));
    Ok(manifests)
}

/// The findings, and how many manifests were compared.
pub fn find(request: &DriftRequest, connection: &Connection, progress: &dyn Progress) -> Result<(Vec<Finding>, u64)> {
    let &DriftRequest { ref manifests, ref target, ref source, ref rules, ref namespace, show_values } = request;
    let releases = target.as_ref().map_or(Ok(Vec::new()), |target| target.releases(connection, progress))?;
    let targets: Vec<_> = releases.last().into_iter().flat_map(|release| release.crds.values()).collect();

    // Files need no kubeconfig, and for a cluster the connection reports what is wrong with it.
    let namespace = namespace.clone().or_else(|| connection.default_namespace()).unwrap_or_else(|| "default".into());
    let begin = |kinds: BTreeMap<GroupKind, Kind>, found: KubeVersion| {
        rules.check_against(&known_crds(&kinds, &targets, &rules.rules), &releases)?;
        let kube_version = source.kube_version.unwrap_or(found);
        anyhow::Ok(Comparer::new(kinds, &targets, &rules.rules, Settings { namespace, kube_version, show_values }))
    };
    let (statuses, comparer) = if source.is_cluster() {
        let (live, kinds) = block_on(LiveObjects::discover(connection, manifests, progress))?;
        let comparer = begin(kinds, live.kube_version)?;
        (block_on(live.compare(&comparer, manifests, progress))?, comparer)
    } else {
        let (dump, kinds) = DumpedObjects::read(source, manifests, progress)?;
        let comparer = begin(kinds, dump.kube_version)?;
        (dump.compare(&comparer, manifests)?, comparer)
    };
    Ok(comparer.conclude(manifests, statuses))
}

/// Only the CRDs of the manifests' kinds are read. For each other CRD that a rule may name, its new form stands in.
fn known_crds(kinds: &BTreeMap<GroupKind, Kind>, targets: &[&Crd], rules: &Rules) -> CrdSet {
    let stand_in = |name: &String| {
        let new = targets.iter().find(|new| new.name == rules.copy_of(name).map_or(name.as_str(), |(to, _)| to))?;
        Some(Crd { name: name.clone(), ..(*new).clone() })
    };
    let names: BTreeSet<_> = rules.0.iter().map(|rule| &rule.crd).collect();
    let installed = kinds.values().filter_map(|kind| kind.crd.clone());
    names.into_iter().filter_map(stand_in).chain(installed).map(|crd| (crd.name.clone(), crd)).collect()
}
