//! Tells the CRDs of one operator from the rest of a cluster's, by their metadata alone.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::crd::{Crd, object, successor};
use crate::installer::helm::HelmRelease;
use crate::json::{Value, json};
use crate::plan::releases::Release;
use crate::rules::Rules;

pub struct Scope<'a> {
    pub releases: &'a [Release],
    /// The CRDs that rules name.
    named: Vec<&'a str>,
}

impl<'a> Scope<'a> {
    /// With no release to tell CRDs apart by, all are in scope.
    pub fn new(releases: &'a [Release], rules: &'a Rules) -> Self {
        Self { releases, named: rules.0.iter().map(|rule| rule.crd.as_str()).collect() }
    }

    /// Adds CRDs that the releases lack, and that the upgrade is known to concern.
    pub fn with(mut self, names: &'a [String]) -> Self {
        self.named.extend(names.iter().map(String::as_str));
        self
    }

    pub(super) fn is_every_crd(&self) -> bool {
        self.releases.is_empty()
    }

    pub(super) fn new_crds(&self) -> impl Iterator<Item = &Crd> {
        self.releases.iter().flat_map(|release| release.crds.values())
    }

    /// The names of the installed CRDs that the upgrade concerns.
    pub(super) fn select<'v>(&self, installed: &[&'v Value]) -> Vec<&'v str> {
        if self.is_every_crd() {
            return installed.iter().map(|crd| object::name(crd)).collect();
        }
        let installed_names: HashSet<_> = installed.iter().map(|crd| object::name(crd)).collect();
        let new_names: HashSet<_> = self.new_crds().map(|crd| crd.name.as_str()).collect();
        let new_groups: HashSet<_> = self.new_crds().map(|crd| crd.group.as_str()).collect();
        let mut new_by_plural = HashMap::<_, Vec<_>>::new();
        for crd in self.new_crds() {
            new_by_plural.entry(crd.plural.as_str()).or_default().push(crd);
        }
        let charts = || self.releases.iter().filter_map(|release| release.packaging.helm.as_ref());
        let mut own_releases: BTreeSet<_> = charts().filter_map(|chart| chart.release.clone()).collect();
        if own_releases.is_empty() {
            let upgraded = installed.iter().filter(|crd| new_names.contains(object::name(crd)));
            own_releases.extend(upgraded.filter_map(|crd| HelmRelease::owning(crd)));
        }

        let mut selected = Vec::new();
        for crd in installed {
            let name = object::name(crd);
            let (plural, group) = name.split_once('.').unwrap_or_default();
            let mut same_plural = new_by_plural.get(plural).into_iter().flatten();
            let may_be_replaced = same_plural
                .any(|new| successor::has_related_group(new, installed_names.contains(new.name.as_str()), group));
            let owner = HelmRelease::owning(crd);
            let is_in_record =
                charts().filter_map(|chart| chart.run.as_ref()).any(|run| run.recorded_crds.contains(name));
            let is_of_own_release = is_in_record || owner.as_ref().is_some_and(|owner| own_releases.contains(owner));
            let is_of_other_release = owner.is_some() && !own_releases.is_empty() && !is_of_own_release;
            let is_of_same_group = new_groups.contains(group) && !is_of_other_release;
            let is_named = new_names.contains(name) || self.named.contains(&name);
            if is_named || is_of_same_group || may_be_replaced || is_of_own_release {
                selected.push(name);
            }
        }
        selected
    }
}

/// As much of a CRD as [`Scope::select`] reads.
pub(super) fn what_selects(crd: &Value) -> Value {
    let mut metadata = json!({"name": object::name(crd)});
    if let Some(release) = HelmRelease::owning(crd) {
        release.claim(&mut metadata);
    }
    json!({"metadata": metadata})
}
