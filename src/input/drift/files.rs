//! The objects of the manifests, from dumps and snapshots.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use rayon::prelude::*;

use crate::check::manifest_not_compared::Obstacle;
use crate::crd::{Crd, Provenance, object};
use crate::drift::{Comparison, GroupKind, Kind, ManifestStatus};
use crate::input::FilePaths;
use crate::input::file_set::FileSet;
use crate::input::files::provenance_of;
use crate::input::releases::parse_crds;
use crate::input::snapshot::Description;
use crate::input::spool::Spool;
use crate::json::Value;
use crate::manifest::Document;
use crate::plan::releases::by_name;

pub struct DumpedObjects {
    pub provenance: Provenance,
    /// The kind and name of each manifest.
    wanted: HashSet<(GroupKind, String)>,
    /// The CRDs of the manifests' kinds.
    crds: BTreeMap<GroupKind, Vec<Document>>,
    /// The kinds whose objects were dumped, and whether those objects have namespaces.
    dumped: HashMap<GroupKind, bool>,
    /// The objects that may be a manifest's. They wait here because their CRD can come after them.
    objects: Spool,
}

#[derive(Clone, Copy, PartialEq)]
enum Holding {
    CrdsAlone,
    CrdsAndObjects,
}

fn kind_and_name(resource: &Value) -> (GroupKind, String) {
    (GroupKind::of(resource), object::name(resource).to_owned())
}

fn kind_defined_by(crd: &Value) -> GroupKind {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    GroupKind { group: text(&crd["spec"]["group"]), kind: text(&crd["spec"]["names"]["kind"]) }
}

impl DumpedObjects {
    pub fn read(paths: FilePaths<'_>, manifests: &[Document]) -> Result<Self> {
        let mut dump = Self {
            provenance: Provenance::UNKNOWN,
            wanted: manifests.iter().map(|manifest| kind_and_name(&manifest.value)).collect(),
            crds: BTreeMap::new(),
            dumped: HashMap::new(),
            objects: Spool::default(),
        };
        let mut of_crds = Description::default();
        if let Some(from) = paths.of_crds_alone() {
            let (crds, description) = dump.read_files(from, Holding::CrdsAlone)?;
            paths.check_has_crds(crds, &description)?;
            of_crds = description;
        }
        let (crds, of_objects) = dump.read_files(paths.of_objects(), Holding::CrdsAndObjects)?;
        if paths.of_crds_alone().is_none() {
            paths.check_has_crds(crds, &of_objects)?;
        }
        dump.provenance = provenance_of(&of_crds, &of_objects)?;
        Ok(dump)
    }

    /// Also returns the number of CRDs in the files. A CRD from earlier files takes precedence.
    fn read_files(&mut self, paths: &[PathBuf], holding: Holding) -> Result<(usize, Description)> {
        let mut undefined: HashSet<_> = self.wanted.iter().map(|(kind, _)| kind.clone()).collect();
        undefined.retain(|kind| !self.crds.contains_key(kind));
        let files = FileSet::open(paths)?;
        let has_snapshot = files.describes_its_cluster();
        let mut defined = Vec::new();
        let description = files.read_everything(&mut |batch| {
            let mut objects = Vec::new();
            for document in batch {
                let value = &document.value;
                // Of objects of other kinds, a snapshot keeps only the name and the owners.
                let is_partial = has_snapshot && object::meta(value, "uid").is_empty();
                if Crd::is_crd(value) {
                    let kind = kind_defined_by(value);
                    if undefined.contains(&kind) {
                        self.crds.entry(kind.clone()).or_default().push(document.clone());
                    }
                    defined.push((object::name(value).to_owned(), kind));
                } else if holding == Holding::CrdsAlone || is_partial {
                    continue;
                } else {
                    *self.dumped.entry(GroupKind::of(value)).or_default() |= object::namespace(value).is_some();
                }
                if self.wanted.contains(&kind_and_name(value)) {
                    objects.push(document.value);
                }
            }
            self.objects.push(objects)
        })?;
        if description.header.is_some() && holding == Holding::CrdsAndObjects {
            // A snapshot holds every object of its CRDs, even if that is none.
            for (crd, kind) in &defined {
                if description.undecodable.contains_key(crd) {
                    self.dumped.remove(kind);
                } else {
                    self.dumped.entry(kind.clone()).or_default();
                }
            }
        }
        Ok((defined.len(), description))
    }

    pub fn kinds(&self) -> Result<BTreeMap<GroupKind, Kind>> {
        let names: BTreeSet<_> = self.wanted.iter().map(|(kind, _)| kind).collect();
        let mut kinds = BTreeMap::new();
        for name in names {
            let crds = parse_crds(self.crds.get(name).cloned().unwrap_or_default())?;
            let crd = by_name(crds)?.into_values().next();
            kinds.insert(name.clone(), Kind { crd, is_namespaced: self.dumped.get(name).copied(), ..Kind::default() });
        }
        Ok(kinds)
    }

    /// One status for each manifest.
    pub fn compare(mut self, comparison: &Comparison, manifests: &[Document]) -> Result<Vec<ManifestStatus>> {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for (index, Document { value, .. }) in manifests.iter().enumerate() {
            by_name.entry((GroupKind::of(value), comparison.name_of(value))).or_default().push(index);
        }
        let mut found: Vec<Matches> = manifests.iter().map(|_| Matches::default()).collect();
        self.objects.replay(&mut |batch| {
            let mut pairs = Vec::new();
            for object in &batch {
                let indexes = by_name.get(&(GroupKind::of(object), comparison.name_of(object)));
                pairs.extend(indexes.into_iter().flatten().map(|index| (*index, object)));
            }
            let compare = |(index, object): &(usize, &Value)| comparison.compare(&manifests[*index].value, object);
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
