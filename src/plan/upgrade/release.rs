//! The upgrade from the installed CRDs to one release.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use rayon::prelude::*;

use super::crd::CrdUpgrade;
use crate::check::{Context, Contexts, Facts, Fate, Need, crd_write_policy};
use crate::crd::successor::Successors;
use crate::crd::{Crd, ObjectName, admission, object};
use crate::json::Value;
use crate::plan::model::planned::PlannedCrd;
use crate::plan::model::step::OwnerKind;
use crate::plan::releases::{CrdSet, Release};
use crate::plan::route::release_path::Route;
use crate::rules::{Rules, Verb};
use crate::simulate::{Converter, Stored, Upgrade};

pub struct ReleaseUpgrade<'a> {
    pub release: &'a Release,
    pub facts: Arc<Facts>,
    pub show_values: bool,
    /// Calls this release's conversion webhook, if the user has said where it runs.
    pub converter: Option<&'a dyn Converter>,
    /// The installed CRDs, in the order of their names.
    pub crds: Vec<CrdUpgrade>,
    /// The same CRDs as the checks see them.
    pub contexts: Contexts,

    /// The CRDs of the release that are not installed, by name.
    pub new_crds: BTreeMap<String, PlannedCrd>,
    /// Why the operator is upgraded in the middle of the steps, if it is.
    pub gate: Option<String>,
    /// The kinds whose dependents get their `ownerReferences` repaired.
    pub owners: Vec<OwnerKind>,
}

/// An object as a release upgrade finds it.
pub struct ObjectState {
    pub object: Value,
    /// Whether an earlier release's conversion webhook has converted it, so that only its name and kind still hold.
    pub is_converted: bool,
}

impl ObjectState {
    pub fn known(object: Value) -> Self {
        Self { object, is_converted: false }
    }
}

impl<'a> ReleaseUpgrade<'a> {
    /// The upgrade to a stop on the route, before any object is seen.
    pub fn new(installed: &CrdSet, route: &Route<'a>, stop: usize, facts: Arc<Facts>, show_values: bool) -> Self {
        let release = route.release_at(stop);
        let mut rules_by_crd = BTreeMap::<&str, Rules>::new();
        let mut copy_destinations = BTreeSet::new();
        for rule in route.rules_at(stop) {
            rules_by_crd.entry(&rule.crd).or_default().0.push(rule.clone());
            if let Verb::Copy { to, .. } = &rule.verb {
                copy_destinations.insert(to);
            }
        }
        let successors = Successors::new(release.crds.values(), |crd| installed.contains_key(&crd.name));
        let manifests = release.manifests.iter().map(|document| &document.value);
        let policies: Vec<_> =
            manifests.filter(|manifest| object::kind(manifest) == admission::VALIDATING_POLICY).collect();
        let release_groups: BTreeSet<_> = release.crds.values().map(|crd| &crd.group).collect();
        let upgrade = |(name, crd): (&String, &Crd)| {
            let rules = rules_by_crd.get(name.as_str()).cloned().unwrap_or_default();
            let mut target = release.crds.get(name);
            let successor = if target.is_none() { successors.of(crd) } else { None };
            // Rules may name another operator's CRD, to mend the references in its objects. It then stays as it is.
            let is_only_edited = !rules.edits(name).is_empty() && rules.copy_of(name).is_none();
            if target.is_none() && successor.is_none() && is_only_edited && !release_groups.contains(&crd.group) {
                target = Some(crd);
            }
            let context = context(crd, target, route, &facts);
            let mut upgrade = CrdUpgrade::new(context, rules, &release.crds, copy_destinations.contains(name));
            let replacement = upgrade.copy_destination().or(successor.as_ref().map(|successor| successor.crd));
            let helm_release = release
                .packaging
                .helm
                .as_ref()
                .filter(|chart| chart.run.is_some())
                .and_then(|chart| chart.release.as_ref());
            if let Some((helm_release, replacement)) = helm_release.zip(replacement) {
                upgrade.made_by_chart =
                    helm_release.objects_of(replacement, release.manifests.iter().map(|document| &document.value));
            }
            upgrade.successor = successor.map(|successor| successor.crd.name.clone());
            if policies.iter().any(|policy| crd_write_policy::guards(policy, crd)) {
                upgrade.scan.needs.insert(Need::BridgeWithReleaseMetadata);
            }
            upgrade
        };
        let mut crds: Vec<_> = installed.par_iter().map(upgrade).collect();
        let copy_destinations: BTreeSet<_> =
            crds.iter().filter_map(|crd| Some(crd.copy_destination()?.name.clone())).collect();
        let replacing: BTreeSet<_> = crds.iter().filter_map(|crd| crd.successor.clone()).collect();
        for crd in &mut crds {
            // A `copy` rule says which CRD the new one replaces, so a guess that it also replaces another strands nothing.
            let is_successor_taken =
                crd.copy.is_none() && crd.successor.as_ref().is_some_and(|name| copy_destinations.contains(name));
            crd.compares_names = (crd.successor.is_some() && !is_successor_taken) || replacing.contains(crd.name());
        }
        let contexts = crds.iter().map(|crd| Arc::clone(&crd.context)).collect();
        Self {
            release,
            facts,
            show_values,
            converter: None,
            crds,
            contexts,
            new_crds: BTreeMap::new(),
            gate: None,
            owners: Vec::new(),
        }
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.crds.binary_search_by(|crd| crd.name().cmp(name)).ok()
    }

    pub fn crd(&self, name: &str) -> Option<&CrdUpgrade> {
        Some(&self.crds[self.position(name)?])
    }

    /// The position in `crds` of an object's CRD.
    pub fn position_of_object(&self, object: &Value) -> Option<usize> {
        self.contexts.position(object::group_version(object).0, object::kind(object))
    }

    /// What etcd may hold for an object of the CRD at `position`.
    pub fn stored(&self, position: usize, object: Value) -> Stored {
        Stored::of(&self.crds[position].context.upgrade.installed, object, self.facts.provenance.coverage)
    }

    /// The converter, if this CRD's objects are to be sent through it.
    pub fn converter_for(&self, crd: &CrdUpgrade) -> Option<&'a dyn Converter> {
        let has_webhook = crd.fate() == Fate::Upgraded && crd.target().conversion.is_webhook();
        if has_webhook && self.release.crds.contains_key(crd.name()) { self.converter } else { None }
    }

    /// What the plan does with one CRD, installed or new.
    pub fn planned_for(&self, name: &str) -> Option<&PlannedCrd> {
        self.crd(name).map(|crd| &crd.planned).or(self.new_crds.get(name))
    }

    /// What the plan does with each CRD, installed or new.
    pub fn planned(&self) -> BTreeMap<&str, &PlannedCrd> {
        let installed = self.crds.iter().map(|crd| &crd.planned);
        installed.chain(self.new_crds.values()).map(|planned| (planned.result.name.as_str(), planned)).collect()
    }

    /// The CRDs as the upgrade to the next release finds them.
    pub fn end_state(&self) -> CrdSet {
        self.planned().into_iter().map(|(name, planned)| (name.to_owned(), planned.end_state().clone())).collect()
    }

    /// The objects of `source` that its `copy` rule has not copied yet.
    pub fn uncopied<'s>(&self, source: &'s CrdUpgrade) -> Vec<&'s ObjectName> {
        let Some(copier) = source.copier() else { return Vec::new() };
        let existing = self.crd(&copier.destination.name).map(|destination| &destination.scan.existing_in_target);
        let has_copy = |original: &ObjectName| {
            let copy = existing.and_then(|existing| existing.get(&copier.name_of_copy(original))?.as_ref());
            copy.is_some_and(|copy| copy.origin == copier.origin(original))
        };
        source.scan.originals.keys().filter(|original| !has_copy(original)).collect()
    }

    /// Whether an original has been edited since it was copied, as after a rollback, and its copy has not.
    pub fn has_outdated_copies(&self, source: &CrdUpgrade) -> bool {
        let Some(copier) = source.copier() else { return false };
        let Some(destination) = self.crd(&copier.destination.name) else { return false };
        source.scan.originals.iter().any(|(original, content)| {
            let copy = destination.scan.existing_in_target.get(&copier.name_of_copy(original)).and_then(Option::as_ref);
            copy.is_some_and(|copy| !copy.was_edited && copy.content != *content)
        })
    }
}

fn context(installed: &Crd, target: Option<&Crd>, route: &Route<'_>, facts: &Arc<Facts>) -> Context {
    let handoff = target.and_then(|target| route.conversions(installed, target).handoff());
    let fate = match (target, &handoff) {
        (None, _) => Fate::Removed,
        (Some(_), None) => Fate::Stranded,
        (Some(_), Some(_)) => Fate::Upgraded,
    };
    let handoff_version = handoff.map_or_else(|| installed.storage().name.clone(), |handoff| handoff.version);
    let target = target.unwrap_or(installed).clone();
    let upgrade = Upgrade::new(installed.clone(), target, handoff_version, facts.provenance.kube_version);
    Context::new(upgrade, fate, Arc::clone(facts))
}
