//! What a snapshot leaves out. It was taken for one upgrade, and may be used for another.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::Scope;
use crate::crd::{Crd, Unsimulated, object};
use crate::json::Value;
use crate::plan::OwnerKind;
use crate::plan::releases::CrdSet;
use crate::stored::snapshot::SnapshotScope;
use crate::words::listed;

/// One entry for each snapshot in the input. It is None for a snapshot that does not state its scope.
#[derive(Clone, Default)]
pub(super) struct SnapshotScopes(pub Vec<Option<SnapshotScope>>);

impl SnapshotScopes {
    /// Refuses an upgrade that concerns an installed CRD which the input lacks, as that would pass for a new one.
    /// `known` are the CRDs in scope that it has.
    pub fn check_crds(&self, known: &CrdSet, scope: &Scope<'_>) -> Result<Vec<Unsimulated>> {
        let others = self.0.iter().flatten().flat_map(|snapshot| &snapshot.other_crds);
        let mut left_out: BTreeMap<_, _> = others.map(|crd| (object::name(crd), crd)).collect();
        left_out.retain(|name, _| !known.contains_key(*name));
        if scope.is_every_crd() {
            let crds: Vec<_> = left_out.into_keys().map(str::to_owned).collect();
            return Ok(Vec::from_iter((!crds.is_empty()).then_some(Unsimulated::OutsideSnapshot { crds })));
        }
        let metadata: Vec<_> =
            known.values().map(|crd| Value::from_iter([("metadata", Value::from(crd.metadata.clone()))])).collect();
        let mut concerned = scope.select(&left_out.values().copied().chain(&metadata).collect::<Vec<_>>());
        concerned.retain(|name| left_out.contains_key(name));
        ensure!(
            concerned.is_empty(),
            "the snapshot was taken for another upgrade, and lacks installed CRDs that this one concerns: {}; \
             take one with this --to",
            listed(concerned)
        );
        let new_crds = scope.releases.last().into_iter().flat_map(|release| release.crds.values());
        let doubtful = new_crds.filter(|new| self.0.iter().any(Option::is_none) && !known.contains_key(&new.name));
        let gap = |new: &Crd| Unsimulated::MayBeInstalled {
            crd: new.name.clone(),
            has_relative: known.values().any(|crd| crd.group == new.group || crd.plural == new.plural),
        };
        Ok(doubtful.map(gap).collect())
    }

    /// The kinds among `owners` whose dependents no snapshot has looked for.
    pub fn unsearched<'a>(&'a self, owners: &'a [OwnerKind]) -> impl Iterator<Item = &'a OwnerKind> {
        let stated = || self.0.iter().flatten();
        owners.iter().filter(move |owner| {
            let covers = |searched: &OwnerKind| {
                (&searched.group, &searched.kind) == (&owner.group, &owner.kind)
                    && searched.versions.iter().all(|version| owner.versions.contains(version))
            };
            stated().next().is_some() && !stated().flat_map(|snapshot| &snapshot.dependents_of).any(covers)
        })
    }
}
