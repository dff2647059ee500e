//! Where the installed CRDs and their objects are: in a cluster, or in files.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::file_objects::{FileObjects, Store, values_of};
use super::file_set::{FileSet, describe_paths};
use super::inventory::{ObjectSource, Origin};
use super::kinds::{KindCheck, kind_defined_by};
use super::reading::Gaps;
use super::releases::parse_crds;
use super::snapshot::Description;
use super::snapshot_scope::SnapshotScopes;
use super::spool::Spool;
use super::{Inventory, Scope};
use crate::cluster::Connection;
use crate::crd::{Coverage, Crd, KubeVersion, Provenance, Unsimulated, object};
use crate::manifest::Document;
use crate::plan::releases::{CrdSet, by_name};

/// The paths of `--from` and `--objects`. If one is empty the other has both roles, and with neither it is the cluster.
pub struct Source {
    pub from: Vec<PathBuf>,
    pub objects: Vec<PathBuf>,
    /// The server to simulate, in place of the source's own.
    pub kube_version: Option<KubeVersion>,
}

impl Source {
    pub fn is_cluster(&self) -> bool {
        self.from.is_empty() && self.objects.is_empty()
    }

    pub async fn open(&self, connection: &Connection, scope: &Scope<'_>) -> Result<Inventory> {
        let mut inventory = if self.is_cluster() {
            Inventory::from_cluster(connection, scope).await?.0
        } else {
            open_files(self, scope)?
        };
        inventory.provenance.kube_version = self.kube_version.unwrap_or(inventory.provenance.kube_version);
        Ok(inventory)
    }

    /// Whether the input is a dump of objects alone, which does not say which CRDs are installed.
    pub fn lacks_crds(&self, inventory: &Inventory) -> bool {
        inventory.crds.is_empty() && self.from.is_empty() && !inventory.provenance.coverage.is_complete()
    }

    pub(super) fn of_objects(&self) -> &[PathBuf] {
        if self.objects.is_empty() { &self.from } else { &self.objects }
    }

    /// What `--from` holds, if its files are not those of the objects.
    pub(super) fn read_crds_alone(&self) -> Result<Option<Contents>> {
        if self.from.is_empty() || self.from == self.of_objects() {
            return Ok(None);
        }
        let mut contents = Contents::default();
        (contents.description, _) = FileSet::open(&self.from)?.read_crds(&mut |mut batch| {
            contents.take_crds(&mut batch);
            Ok(())
        })?;
        Ok(Some(contents))
    }

    /// Where the CRDs and the objects came from, given what the files of each say.
    pub(super) fn provenance(&self, of_crds: &Contents, objects: &Description) -> Result<Provenance> {
        let crds = &of_crds.description;
        // An empty snapshot says that no CRD is installed. Any other `--from` without a CRD is the wrong file.
        ensure!(
            self.from.is_empty() || !of_crds.crds.is_empty() || crds.header.is_some(),
            "{}: there is no CustomResourceDefinition in it",
            describe_paths(&self.from)
        );
        let Some(header) = &objects.header else {
            let kube_version = crds.header.as_ref().map_or(KubeVersion::NEWEST, |it| it.provenance.kube_version);
            return Ok(Provenance { kube_version, ..Provenance::UNKNOWN });
        };
        if let Some(of_crds) = &crds.header {
            of_crds.check_same_cluster(header)?;
        }
        // A plan is bound to the cluster whose objects it has checked.
        let coverage = if objects.has_dumps { Coverage::Dump } else { header.provenance.coverage };
        Ok(Provenance { coverage, ..header.provenance.clone() })
    }
}

/// What one pass over a set of files has found, apart from its objects.
#[derive(Default)]
pub(super) struct Contents {
    pub crds: Vec<Document>,
    pub description: Description,
}

impl Contents {
    pub fn take_crds(&mut self, batch: &mut Vec<Document>) {
        self.crds.extend(batch.extract_if(.., |document| Crd::is_crd(&document.value)));
    }

    /// A dump may hold every CRD of a cluster, so only those in scope count. A manifest, which has no uid, was
    /// given on purpose.
    fn crds_in(&mut self, scope: &Scope<'_>) -> Result<CrdSet> {
        let mut documents = std::mem::take(&mut self.crds);
        let values: Vec<_> = documents.iter().map(|document| &document.value).collect();
        let in_scope: HashSet<String> = scope.select(&values).into_iter().map(str::to_owned).collect();
        documents.retain(|Document { value, .. }| {
            object::meta(value, "uid").is_empty() || in_scope.contains(object::name(value))
        });
        by_name(parse_crds(documents)?)
    }
}

fn open_files(paths: &Source, scope: &Scope<'_>) -> Result<Inventory> {
    let given = paths.read_crds_alone()?;
    let files = FileSet::open(paths.of_objects())?;
    let may_hold_several_views = files.may_hold_several_views();
    let failed_backups = files.failed_backups();
    let mut beside_objects = Contents::default();
    let store = if given.is_none() || files.describes_its_cluster() {
        let mut spool = Spool::default();
        let (description, backups) = files.read_crds(&mut |mut batch| {
            beside_objects.take_crds(&mut batch);
            spool.push(values_of(batch))
        })?;
        beside_objects.description = description;
        Store::ReadForCrds(Box::new((spool, backups)))
    } else {
        Store::Unread(files)
    };

    let mut provenance = paths.provenance(given.as_ref().unwrap_or(&beside_objects), &beside_objects.description)?;
    let all_contents = || given.iter().chain([&beside_objects]);
    let all_scopes = SnapshotScopes(all_contents().flat_map(|it| it.description.scopes.0.clone()).collect());
    // A CRD that is out of scope still defines its kind.
    let defined: Vec<_> = all_contents().flat_map(|it| &it.crds).map(|crd| kind_defined_by(&crd.value)).collect();
    let crds = match given {
        Some(mut given) => reconcile(given.crds_in(scope)?, &mut beside_objects, scope, &mut provenance.coverage)?,
        None => beside_objects.crds_in(scope)?,
    };
    let kinds = KindCheck::new(crds.values().chain(scope.new_crds()), defined);
    let name = describe_paths(paths.of_objects());
    let mut unsimulated = all_scopes.check_crds(&crds, scope).with_context(|| name.clone())?;
    unsimulated
        .extend(failed_backups.into_iter().map(|cause| Unsimulated::BackupFailed { cause, is_installed_side: true }));
    let scopes = beside_objects.description.scopes;
    let is_as_stored = provenance.coverage == Coverage::Etcd;
    let files = FileObjects { name, store: Some(store), may_hold_several_views, is_as_stored, kinds, scopes };
    let gaps = Gaps { unlisted: beside_objects.description.unlisted, unsimulated };
    Ok(Inventory { crds, provenance, objects: ObjectSource { origin: Origin::Files(files), gaps } })
}

/// The CRDs of `--from`, when the objects are in other files.
///
/// A snapshot is complete only for the CRDs that it was taken with. Where `--from` has the same spec, the
/// snapshot's copy is used, since it also has `status.storedVersions`.
fn reconcile(mut crds: CrdSet, beside: &mut Contents, scope: &Scope<'_>, coverage: &mut Coverage) -> Result<CrdSet> {
    if coverage.is_complete() {
        let mut in_snapshot = beside.crds_in(scope)?;
        for crd in crds.values_mut() {
            match in_snapshot.remove(&crd.name) {
                Some(installed) if installed.same_spec(crd) => *crd = installed,
                _ => *coverage = Coverage::Dump,
            }
        }
    }
    Ok(crds)
}
