//! The installed CRDs and their objects, from `--from` and `--objects`.

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::file_objects::{FileObjects, Store, values_of};
use super::file_set::{Backups, FileSet, describe_paths};
use super::inventory::{ObjectSource, Origin};
use super::kinds::KindCheck;
use super::releases::parse_crds;
use super::snapshot::Description;
use super::spool::Spool;
use super::{Inventory, Scope};
use crate::crd::{Coverage, Crd, Provenance, object};
use crate::manifest::Document;
use crate::plan::releases::{CrdSet, by_name};
use crate::progress::Progress;

/// The paths of `--from` and `--objects`. One of the two may be empty, and the other then has both roles.
#[derive(Clone, Copy)]
pub struct FilePaths<'a> {
    pub from: &'a [PathBuf],
    pub objects: &'a [PathBuf],
}

impl<'a> FilePaths<'a> {
    /// The files that hold CRDs alone, if they are not those of the objects.
    pub(super) fn of_crds_alone(self) -> Option<&'a [PathBuf]> {
        let is_apart = !self.from.is_empty() && !self.objects.is_empty() && self.from != self.objects;
        is_apart.then_some(self.from)
    }

    pub(super) fn of_objects(self) -> &'a [PathBuf] {
        if self.objects.is_empty() { self.from } else { self.objects }
    }

    /// An empty snapshot says that no CRD is installed. Any other `--from` without a CRD is the wrong file.
    pub(super) fn check_has_crds(self, crds: usize, description: &Description) -> Result<()> {
        ensure!(
            self.from.is_empty() || crds > 0 || description.header.is_some(),
            "{}: there is no CustomResourceDefinition in it",
            describe_paths(self.from)
        );
        Ok(())
    }
}

/// Where the CRDs and the objects came from, given what the files of each say.
pub(super) fn provenance_of(crds: &Description, objects: &Description) -> Result<Provenance> {
    if let (Some(of_crds), Some(of_objects)) = (&crds.header, &objects.header) {
        of_crds.check_same_cluster(of_objects)?;
    }
    let Some(header) = objects.header.as_ref().or(crds.header.as_ref()) else { return Ok(Provenance::UNKNOWN) };
    Ok(Provenance {
        // A plan is bound to the cluster whose objects it has checked.
        cluster: objects.header.as_ref().and_then(|header| header.provenance.cluster.clone()),
        context: objects.header.as_ref().and_then(|header| header.provenance.context.clone()),
        kube_version: header.provenance.kube_version,
        coverage: match &objects.header {
            Some(header) if !objects.has_dumps => header.provenance.coverage,
            _ => Coverage::Dump,
        },
    })
}

/// What one pass over a set of files has found, apart from its objects.
#[derive(Default)]
struct Contents {
    crds: Vec<Document>,
    description: Description,
}

impl Contents {
    fn read(files: FileSet, mut keep: impl FnMut(Vec<Document>) -> Result<()>) -> Result<(Self, Backups)> {
        let mut crds = Vec::new();
        let (description, backups) = files.read_crds(&mut |mut batch| {
            crds.extend(batch.extract_if(.., |document| Crd::is_crd(&document.value)));
            keep(batch)
        })?;
        Ok((Self { crds, description }, backups))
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

impl Inventory {
    pub fn from_files(paths: FilePaths<'_>, scope: &Scope<'_>, progress: Arc<dyn Progress>) -> Result<Self> {
        let mut given = None;
        if let Some(from) = paths.of_crds_alone() {
            let (contents, _) = Contents::read(FileSet::open(from)?, |_| Ok(()))?;
            paths.check_has_crds(contents.crds.len(), &contents.description)?;
            given = Some(contents);
        }

        let files = FileSet::open(paths.of_objects())?;
        let may_hold_several_views = files.may_hold_several_views();
        let mut beside_objects = Contents::default();
        let store = if given.is_none() || files.describes_its_cluster() {
            let mut spool = Spool::default();
            let (contents, backups) = Contents::read(files, |batch| spool.push(values_of(batch)))?;
            beside_objects = contents;
            Store::ReadForCrds(Box::new((spool, backups)))
        } else {
            Store::Unread(files)
        };

        let (crds, provenance) = match given {
            Some(given) => reconcile(given, &mut beside_objects, scope)?,
            None => {
                paths.check_has_crds(beside_objects.crds.len(), &beside_objects.description)?;
                let description = &beside_objects.description;
                let provenance = provenance_of(description, description)?;
                (beside_objects.crds_in(scope)?, provenance)
            }
        };
        let kinds = KindCheck::new(crds.values().chain(scope.new_crds()));
        let name = describe_paths(paths.of_objects());
        let files = FileObjects { name, store: Some(store), may_hold_several_views, kinds };
        let mut objects = ObjectSource::new(Origin::Files(files), progress);
        objects.unlisted = beside_objects.description.unlisted;
        Ok(Self { crds, provenance, objects })
    }
}

/// The CRDs of `--from`, when the objects are in other files.
///
/// A snapshot is complete only for the CRDs that it was taken with. Where `--from` has the same spec, the
/// snapshot's copy is used, since it also has `status.storedVersions`.
fn reconcile(mut given: Contents, beside_objects: &mut Contents, scope: &Scope<'_>) -> Result<(CrdSet, Provenance)> {
    let mut provenance = provenance_of(&given.description, &beside_objects.description)?;
    let mut crds = given.crds_in(scope)?;
    if provenance.coverage.is_complete() {
        let mut in_snapshot = beside_objects.crds_in(scope)?;
        for crd in crds.values_mut() {
            match in_snapshot.remove(&crd.name) {
                Some(installed) if installed.same_spec(crd) => *crd = installed,
                _ => provenance.coverage = Coverage::Dump,
            }
        }
    }
    Ok((crds, provenance))
}
