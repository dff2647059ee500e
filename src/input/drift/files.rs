//! The objects of the manifests, from dumps and snapshots.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use rayon::prelude::*;

use crate::check::manifest_not_compared::Obstacle;
use crate::crd::{Crd, KubeVersion, object};
use crate::drift::{Comparer, GroupKind, Kind, ManifestStatus};
use crate::input::Source;
use crate::input::file_set::FileSet;
use crate::input::kinds::kind_defined_by;
use crate::input::releases::parse_crds;
use crate::input::source::Contents;
use crate::input::spool::Spool;
use crate::json::Value;
use crate::manifest::Document;
use crate::plan::releases::by_name;
use crate::progress::Progress;

pub struct DumpedObjects {
    pub kube_version: KubeVersion,
    /// The kinds whose objects were dumped, and whether those objects have namespaces.
    dumped: HashMap<GroupKind, bool>,
    /// The objects that may be a manifest's. They wait here because their CRD can come after them.
    objects: Spool,
}

fn kind_and_name(resource: &Value) -> (GroupKind, String) {
    (GroupKind::of(resource), object::name(resource).to_owned())
}

impl DumpedObjects {
    /// Also returns what the files tell of the manifests' kinds.
    pub fn read(
        source: &Source,
        manifests: &[Document],
        progress: &dyn Progress,
    ) -> Result<(Self, BTreeMap<GroupKind, Kind>)> {
        let wanted: HashSet<_> = manifests.iter().map(|manifest| kind_and_name(&manifest.value)).collect();
        let (mut dumped, mut objects) = (HashMap::new(), Spool::default());
        let mut keep_wanted = |documents: &[Document]| {
            let values = documents.iter().map(|document| &document.value);
            objects.push(values.filter(|value| wanted.contains(&kind_and_name(value))).cloned().collect())
        };
        let given = source.read_crds_alone()?;
        let files = FileSet::open(source.of_objects())?;
        for cause in files.failed_backups() {
            progress.warn(&format!("{cause}, so an object that seems to be missing may exist."));
        }
        let has_snapshot = files.describes_its_cluster();
        let mut beside_objects = Contents::default();
        beside_objects.description = files.read_everything(&mut |mut batch| {
            beside_objects.take_crds(&mut batch);
            // Of objects of other kinds, a snapshot keeps only the name and the owners.
            batch.retain(|document| !has_snapshot || !object::meta(&document.value, "uid").is_empty());
            for Document { value, .. } in &batch {
                *dumped.entry(GroupKind::of(value)).or_default() |= object::namespace(value).is_some();
            }
            keep_wanted(&batch)
        })?;
        let description = &beside_objects.description;
        let provenance = source.provenance(given.as_ref().unwrap_or(&beside_objects), description)?;
        // A snapshot holds every object of its CRDs, even if that is none.
        for Document { value: crd, .. } in beside_objects.crds.iter().filter(|_| description.header.is_some()) {
            if description.undecodable.contains_key(object::name(crd)) {
                dumped.remove(&kind_defined_by(crd));
            } else {
                dumped.entry(kind_defined_by(crd)).or_default();
            }
        }

        let mut kinds = BTreeMap::<_, Kind>::new();
        for (name, _) in &wanted {
            kinds.entry(name.clone()).or_default().is_namespaced = dumped.get(name).copied();
        }
        // The CRDs of `--from` come last, and so take precedence.
        for Contents { mut crds, .. } in [beside_objects].into_iter().chain(given) {
            keep_wanted(&crds)?;
            crds.retain(|crd| kinds.contains_key(&kind_defined_by(&crd.value)));
            for crd in by_name(parse_crds(crds)?)?.into_values() {
                let kind = kinds.entry(GroupKind::defined_by(&crd)).or_default();
                kind.crd = Some(crd);
            }
        }
        Ok((Self { kube_version: provenance.kube_version, dumped, objects }, kinds))
    }

    /// One status for each manifest.
    pub fn compare(mut self, comparer: &Comparer, manifests: &[Document]) -> Result<Vec<ManifestStatus>> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (index, Document { value, .. }) in manifests.iter().enumerate() {
            by_name.entry((GroupKind::of(value), comparer.name_of(value))).or_default().push(index);
        }
        let mut found: Vec<Matches> = manifests.iter().map(|_| Matches::default()).collect();
        self.objects.replay(&mut |batch| {
            let mut pairs = Vec::new();
            for object in &batch {
                let indexes = by_name.get(&(GroupKind::of(object), comparer.name_of(object)));
                pairs.extend(indexes.into_iter().flatten().map(|index| (*index, object)));
            }
            let compare = |(index, object): &(usize, &Value)| comparer.compare(&manifests[*index].value, object);
            let statuses: Vec<_> = pairs.par_iter().map(compare).collect();
            for ((index, object), status) in pairs.into_iter().zip(statuses) {
                found[index].add(status, manifests[index].value["apiVersion"] == object["apiVersion"]);
            }
            Ok(())
        })?;
        let status = |(manifest, matches): (&Document, Matches)| {
            matches.in_own_version.or(matches.in_other_version).unwrap_or_else(|| self.without_object(&manifest.value))
        };
        Ok(manifests.iter().zip(found).map(status).collect())
    }

    fn without_object(&self, manifest: &Value) -> ManifestStatus {
        if self.dumped.contains_key(&GroupKind::of(manifest)) {
            ManifestStatus::NotStored
        } else if Crd::is_crd(manifest) {
            ManifestStatus::NotCompared(Obstacle::CrdNotDumped)
        } else {
            ManifestStatus::NotCompared(Obstacle::KindNotDumped)
        }
    }
}

/// The comparisons of one manifest with the objects of its name. A dump in the manifest's own version shows them best.
#[derive(Default)]
struct Matches {
    in_own_version: Option<ManifestStatus>,
    in_other_version: Option<ManifestStatus>,
}

impl Matches {
    /// Dumps of two clusters can each have an object of this name, and a difference from either counts.
    fn add(&mut self, status: ManifestStatus, is_own_version: bool) {
        let so_far = if is_own_version { &mut self.in_own_version } else { &mut self.in_other_version };
        match (so_far, status) {
            (Some(ManifestStatus::Compared(notes)), ManifestStatus::Compared(more)) => notes.extend(more),
            (Some(ManifestStatus::Compared(_)), _) => {}
            (so_far, status) => *so_far = Some(status),
        }
    }
}
