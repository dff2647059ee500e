//! Tells the CRDs of one operator from the rest of a cluster's, by their metadata alone.

use std::collections::{HashMap, HashSet};

use crate::crd::{Crd, object};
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
            let may_be_replaced = new_by_plural.get(plural).into_iter().flatten().any(|new| {
                let is_added = !installed_names.contains(new.name.as_str());
                first_label(&new.group) == first_label(group) || (is_added && share_a_label(&new.group, group))
            });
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

fn first_label(group: &str) -> Option<&str> {
    group.split('.').next()
}

/// Whether two API groups have a DNS label in common, apart from the top-level domain and Kubernetes' own.
fn share_a_label(one: &str, other: &str) -> bool {
    fn labels(group: &str) -> impl Iterator<Item = &str> {
        group.rsplit('.').skip(1).filter(|label| !label.ends_with("k8s"))
    }
    labels(one).any(|label| labels(other).any(|other| other == label))
}
