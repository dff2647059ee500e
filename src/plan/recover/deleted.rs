//! What the backups have and the cluster lacks: CRDs, their objects, and the dependents of those.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::{Context, Result};

use super::backups::Backups;
use super::recreator::age;
use super::to_recreate::{Export, Exported, Recreate, ToRecreate};
use crate::check::dependents_collected::{self, Origin};
use crate::check::values_not_restored::{self, Obstacle};
use crate::check::{Affected, Finding, objects_deleted};
use crate::crd::{Crd, FieldPath, ObjectName, Unsimulated, object};
use crate::json::Value;
use crate::plan::Request;
use crate::plan::model::recreation::{ObjectFilter, Recreation};

pub struct Deleted<'a> {
    backups: &'a dyn Backups,
    filter: &'a ObjectFilter,
    /// Each CRD of which it is known what the cluster holds, by name.
    crds: BTreeMap<&'a str, DeletedOfCrd<'a>>,
    names_by_kind: HashMap<(&'a str, &'a str), &'a str>,
    /// By the owner's CRD, and the dependent's kind.
    collected: BTreeMap<(&'a str, String, Origin), Affected>,
    max_names: usize,
}

struct DeletedOfCrd<'a> {
    is_installed: bool,
    /// Whether the CRD or all its objects went, rather than some of them one by one.
    is_gone_whole: bool,
    /// The objects that the plan is not asked to create.
    left: Affected,
    being_deleted: Affected,
    to_recreate: Option<ToRecreate<'a>>,
}

impl<'a> Deleted<'a> {
    /// To be called after the scan. `with_survivors` are the CRDs of which a saved object is still there.
    pub fn find(
        request: &Request<'a>,
        backups: &'a dyn Backups,
        asked: &'a Recreate,
        with_survivors: &BTreeSet<&str>,
        unsimulated: &[Unsimulated],
    ) -> Result<Self> {
        // What could not be seen is unknown, not deleted.
        let mut unseen: BTreeSet<_> = unsimulated.iter().filter_map(Unsimulated::crd).collect();
        for gap in unsimulated {
            if let Unsimulated::OutsideSnapshot { crds } = gap {
                unseen.extend(crds.iter().map(String::as_str));
            }
        }
        let sees_everything = request.facts.provenance.coverage.is_complete() || request.facts.is_dump_complete;
        let max_names = request.facts.max_names;
        let mut deleted = Self {
            backups,
            filter: &asked.filter,
            crds: BTreeMap::new(),
            names_by_kind: HashMap::new(),
            collected: BTreeMap::new(),
            max_names,
        };
        let absent = backups.crds().values().filter(|crd| !request.installed.contains_key(&crd.name));
        for crd in request.installed.values().chain(absent) {
            let (name, saved) = (crd.name.as_str(), backups.crds().get(&crd.name));
            let (is_installed, is_asked) = (request.installed.contains_key(name), asked.crds.contains(&crd.name));
            deleted.names_by_kind.insert((&crd.group, &crd.kind), name);
            if unseen.contains(name) || !(is_installed || is_asked || sees_everything) {
                continue;
            }
            let was_created_again = saved.and_then(Crd::uid).zip(crd.uid()).is_some_and(|(old, new)| old != new);
            let of_crd = DeletedOfCrd {
                is_installed,
                is_gone_whole: sees_everything && (was_created_again || !with_survivors.contains(name)),
                left: Affected::naming(max_names),
                being_deleted: Affected::naming(max_names),
                to_recreate: is_asked.then(|| ToRecreate::new(request, crd, backups)),
            };
            deleted.crds.insert(name, of_crd);
        }
        for name in &asked.crds {
            deleted.crds.get(name.as_str()).with_context(|| match unseen.contains(name.as_str()) {
                true => {
                    format!("--recreate {name}: its objects cannot be listed; run recover without --recreate first")
                }
                false => format!("--recreate {name}: neither the cluster nor the backup has a CRD of this name"),
            })?;
        }
        backups.for_each_without_live_object(&mut |copies| {
            deleted.count(copies);
            Ok(())
        })?;
        Ok(deleted)
    }

    /// `holder` is an object or an owner reference.
    fn crd_name_of(&self, holder: &Value) -> Option<&'a str> {
        self.names_by_kind.get(&(object::group_version(holder).0, object::kind(holder))).copied()
    }

    fn recreates(&self, crd: &str) -> bool {
        self.crds.get(crd).is_some_and(|crd| crd.to_recreate.is_some())
    }

    fn is_wanted(&self, saved: &Value) -> bool {
        let is_of_asked_crd = self.crd_name_of(saved).is_some_and(|crd| self.recreates(crd));
        is_of_asked_crd && self.filter.admits(&ObjectName::of(saved)) && !object::is_being_deleted(saved)
    }

    /// For an object that the plan does not create, the CRD of an owner that it does.
    fn recreated_owner(&self, saved: &Value) -> Option<&'a str> {
        let is_unseen = self.crd_name_of(saved).is_some_and(|crd| !self.crds.contains_key(crd));
        if is_unseen || self.is_wanted(saved) || object::is_being_deleted(saved) {
            return None;
        }
        let owners =
            object::meta_list(saved, "ownerReferences").iter().filter(|it| self.filter.admits_owner(saved, it));
        owners.filter_map(|reference| self.crd_name_of(reference)).find(|crd| self.recreates(crd))
    }

    fn count(&mut self, copies: Vec<Value>) {
        let saved = latest(&copies);
        let (name, is_wanted) = (self.crd_name_of(saved), self.is_wanted(saved));
        if let Some(owner) = self.recreated_owner(saved).filter(|_| name.is_none_or(|crd| !self.recreates(crd))) {
            let origin = match name {
                Some(crd) => Origin::Crd(crd.to_owned()),
                None if object::meta(saved, "uid").is_empty() => Origin::NamedInBackup,
                None => Origin::WholeInBackup,
            };
            let collected = self.collected.entry((owner, object::kind(saved).to_owned(), origin));
            collected.or_insert_with(|| Affected::naming(self.max_names)).add_object(saved, None);
        }
        let Some(crd) = name.and_then(|name| self.crds.get_mut(name)) else { return };
        match &mut crd.to_recreate {
            Some(to_recreate) if is_wanted => to_recreate.scan(copies),
            _ if object::is_being_deleted(saved) => crd.being_deleted.add_object(saved, None),
            _ => crd.left.add_object(saved, None),
        }
    }

    /// The CRDs of which the plan creates anything.
    pub fn to_recreate(&self) -> impl Iterator<Item = &ToRecreate<'a>> {
        self.crds.values().filter_map(|crd| crd.to_recreate.as_ref()).filter(|it| it.has_work())
    }

    /// Simulates the creation of each object, under the CRD that `planned` gives for its name.
    pub fn prove(&mut self, planned: impl Fn(&str) -> Option<Crd>, mut export: Option<Export<'_>>) -> Result<()> {
        for (name, crd) in &mut self.crds {
            if let Some((to_recreate, planned)) = crd.to_recreate.as_mut().zip(planned(name)) {
                if let Some(export) = export.as_mut().filter(|_| !crd.is_installed) {
                    export(Exported::Crd, planned.to_manifest())?;
                }
                to_recreate.create_under(&planned);
            }
        }
        if !self.crds.keys().any(|crd| self.recreates(crd)) {
            return Ok(());
        }
        let backups = self.backups;
        backups.for_each_without_live_object(&mut |copies| {
            let saved = latest(&copies);
            let name = self.crd_name_of(saved);
            if name.is_none() && self.recreated_owner(saved).is_some() && !object::meta(saved, "uid").is_empty() {
                return export.as_mut().map_or(Ok(()), |export| export(Exported::Dependent, saved.clone()));
            }
            let wanted = name.filter(|_| self.is_wanted(saved));
            let Some(to_recreate) = wanted.and_then(|name| self.crds.get_mut(name)?.to_recreate.as_mut()) else {
                return Ok(());
            };
            let saved = to_recreate.prove(copies);
            export.as_mut().map_or(Ok(()), |export| export(Exported::Object, to_recreate.manifest(saved)))
        })
    }

    /// None if there is nothing to create.
    pub fn recreation(&self) -> Option<Recreation> {
        let kinds: Vec<_> = self.to_recreate().map(ToRecreate::kind).collect();
        let backups = self.backups.paths().to_vec();
        (!kinds.is_empty()).then(|| Recreation { backups, kinds, filter: self.filter.clone() })
    }

    /// `step` is the id that the plan's `recreate` step has, if there is one.
    pub fn report(&self, step: &str, findings: &mut Vec<Finding>) {
        let root = &FieldPath::root();
        for (name, crd) in &self.crds {
            let mut encrypted = Affected::default();
            encrypted.count = self.backups.encrypted_objects(name);
            let mut left_out = vec![(Obstacle::BeingDeleted, &crd.being_deleted), (Obstacle::Encrypted, &encrypted)];
            if crd.to_recreate.is_none() && crd.is_gone_whole && (!crd.is_installed || crd.left.count > 0) {
                findings.push(objects_deleted::report(name, crd.is_installed, &crd.left, None));
            } else {
                left_out.push((Obstacle::Deleted, &crd.left));
            }
            left_out.retain(|(_, objects)| objects.count > 0);
            findings.extend(left_out.into_iter().map(|(why, it)| values_not_restored::report(name, why, root, it)));
        }
        self.to_recreate().for_each(|to_recreate| to_recreate.report(step, findings));
        for ((owner, kind, origin), objects) in &self.collected {
            findings.push(dependents_collected::report(owner, kind, origin, objects));
        }
    }
}

fn latest(copies: &[Value]) -> &Value {
    copies.iter().max_by_key(|copy| age(copy)).expect("a saved object has a copy")
}
