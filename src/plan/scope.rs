//! Tells the CRDs of one operator from the rest of a cluster's, by their metadata alone.

use crate::crd::{Crd, object};
use crate::json::Value;
use crate::plan::releases::Release;

pub struct Scope<'a> {
    pub releases: &'a [Release],
    /// Those that rules name.
    pub named: Vec<&'a str>,
}

impl Scope<'_> {
    pub fn select<'v>(&self, installed: &[&'v Value]) -> Vec<&'v str> {
        let wanted = || self.releases.iter().flat_map(|release| release.crds.values());
        let helm_release = |crd: &'v Value| {
            object::annotation(crd, "meta.helm.sh/release-name")
                .zip(object::annotation(crd, "meta.helm.sh/release-namespace"))
        };
        let is_wanted = |crd: &&&Value| wanted().any(|wanted| wanted.name == object::name(crd));
        let charts: Vec<_> = installed.iter().filter(is_wanted).filter_map(|crd| helm_release(crd)).collect();
        let is_related = |crd: &&&'v Value| {
            let (plural, group) = object::name(crd).split_once('.').unwrap_or_default();
            let vendor = |group: &str| group.split('.').next().map(str::to_owned);
            let is_installed = |wanted: &Crd| installed.iter().any(|crd| object::name(crd) == wanted.name);
            let owners = |group: &str| {
                group.rsplit('.').skip(1).filter(|label| !label.ends_with("k8s")).map(str::to_owned).collect::<Vec<_>>()
            };
            let shares_a_label = |wanted: &Crd| owners(&wanted.group).iter().any(|label| owners(group).contains(label));
            // The same plural in another group is a predecessor if the groups start alike, or are akin and this one is new.
            let replaces_it = |wanted: &Crd| {
                wanted.plural == plural
                    && (vendor(&wanted.group) == vendor(group) || !is_installed(wanted) && shares_a_label(wanted))
            };
            wanted().any(|wanted| wanted.group == group || replaces_it(wanted))
                || self.named.contains(&object::name(crd))
                || helm_release(crd).is_some_and(|chart| charts.contains(&chart))
        };
        installed.iter().filter(is_related).map(|crd| object::name(crd)).collect()
    }
}
