//! Tells the CRDs of one operator from the rest of a cluster's, by their metadata alone.

use std::collections::{HashMap, HashSet};

use crate::crd::{Crd, object, successor};
use crate::json::Value;
use crate::plan::releases::Release;

pub struct Scope<'a> {
    pub releases: &'a [Release],
    /// The CRDs that rules name.
    pub named: Vec<&'a str>,
}

impl Scope<'_> {
    pub(super) fn new_crds(&self) -> impl Iterator<Item = &Crd> {
        self.releases.iter().flat_map(|release| release.crds.values())
    }

    /// The names of the installed CRDs that the upgrade concerns.
    pub(super) fn select<'v>(&self, installed: &[&'v Value]) -> Vec<&'v str> {
        let installed_names: HashSet<_> = installed.iter().map(|crd| object::name(crd)).collect();
        let new_names: HashSet<_> = self.new_crds().map(|crd| crd.name.as_str()).collect();
        let new_groups: HashSet<_> = self.new_crds().map(|crd| crd.group.as_str()).collect();
        let mut new_by_plural = HashMap::<_, Vec<_>>::new();
        for crd in self.new_crds() {
            new_by_plural.entry(crd.plural.as_str()).or_default().push(crd);
        }
        let upgraded = installed.iter().filter(|crd| new_names.contains(object::name(crd)));
        let helm_releases: HashSet<_> = upgraded.filter_map(|crd| helm_release(crd)).collect();

        let mut selected = Vec::new();
        for crd in installed {
            let name = object::name(crd);
            let (plural, group) = name.split_once('.').unwrap_or_default();
            let mut same_plural = new_by_plural.get(plural).into_iter().flatten();
            let may_be_replaced = same_plural
                .any(|new| successor::has_related_group(new, installed_names.contains(new.name.as_str()), group));
            let is_of_same_helm_release = helm_release(crd).is_some_and(|release| helm_releases.contains(&release));
            if new_groups.contains(group) || may_be_replaced || is_of_same_helm_release || self.named.contains(&name) {
                selected.push(name);
            }
        }
        selected
    }
}

/// The name and namespace of the Helm release that owns a CRD.
fn helm_release(crd: &Value) -> Option<(&str, &str)> {
    object::annotation(crd, "meta.helm.sh/release-name").zip(object::annotation(crd, "meta.helm.sh/release-namespace"))
}
