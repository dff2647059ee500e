//! The names that a CRD claims in its API group, and which CRDs claim the same ones.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;

use super::Crd;

/// The API server keeps kinds apart from resource names, so one text may be both.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Name<'a> {
    Kind(&'a str),
    Resource(&'a str),
}

fn names(crd: &Crd) -> impl Iterator<Item = Name<'_>> {
    let text = |key: &str| crd.names.get(key)?.as_str();
    let kinds = ["kind", "listKind"].into_iter().filter_map(text).map(Name::Kind);
    let resources = ["plural", "singular"].into_iter().filter_map(text).chain(crd.short_names());
    kinds.chain(resources.map(Name::Resource))
}

/// The names that two different CRDs both claim.
pub fn shared<'a>(claimant: &'a Crd, holder: &Crd) -> BTreeSet<&'a str> {
    if claimant.group != holder.group || claimant.name == holder.name {
        return BTreeSet::new();
    }
    let claimed_by_both = names(claimant).filter(|name| names(holder).any(|held| held == *name));
    claimed_by_both.map(|(Name::Kind(text) | Name::Resource(text))| text).collect()
}

/// Whether both CRDs can be established at once, if `old` gives up its short names.
pub fn can_be_served_together(old: &Crd, new: &Crd) -> bool {
    shared(new, old).iter().all(|name| old.short_names().any(|short| short == *name))
}

/// CRDs by API group and name, so that finding conflicts does not compare every pair.
pub struct NameIndex<'a>(HashMap<(&'a str, Name<'a>), Vec<&'a Crd>>);

impl<'a> NameIndex<'a> {
    pub fn new(crds: impl IntoIterator<Item = &'a Crd>) -> Self {
        let mut holders = HashMap::<_, Vec<_>>::default();
        for crd in crds {
            for name in names(crd) {
                holders.entry((crd.group.as_str(), name)).or_default().push(crd);
            }
        }
        Self(holders)
    }

    /// The other CRDs that hold one of the claimant's names, in the order of their own names.
    pub fn rivals_of(&self, claimant: &'a Crd) -> Vec<&'a Crd> {
        let holders = names(claimant).filter_map(|name| self.0.get(&(claimant.group.as_str(), name))).flatten();
        let rivals: BTreeMap<_, _> =
            holders.filter(|holder| holder.name != claimant.name).map(|holder| (&holder.name, *holder)).collect();
        rivals.into_values().collect()
    }
}
