//! What a plan leaves to the user once it has run.

use std::collections::{BTreeMap, BTreeSet};

use crate::check::{Finding, Harm};
use crate::plan::model::file::Plan;
use crate::words::{counted, listed};

impl Plan {
    /// Sentences for the end of a run. Empty if the run is all that the upgrade needs, the operator aside.
    pub fn work_left(&self) -> Vec<String> {
        let is_other_harm = |it: &&Finding| it.is_task() && it.harm.is_some_and(|harm| harm != Harm::ManifestsFail);
        let checks: BTreeSet<_> = self.findings.iter().filter(is_other_harm).map(|it| &it.check).collect();
        let others = (!checks.is_empty()).then(|| format!("Follow the report's remedy for {}.", listed(checks)));
        self.manifests_to_change().into_iter().chain(others).collect()
    }

    pub fn findings_on_manifests(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|finding| finding.is_task() && finding.harm == Some(Harm::ManifestsFail))
    }

    /// One sentence for all the manifests that no longer apply once the plan has run.
    pub fn manifests_to_change(&self) -> Option<String> {
        let mut by_crd = BTreeMap::<&str, (u64, BTreeSet<_>)>::new();
        let mut outdated = BTreeSet::new();
        for finding in self.findings_on_manifests() {
            let (largest, names) = by_crd.entry(&finding.crd).or_default();
            *largest = finding.count.max(*largest);
            names.extend(finding.examples.iter().map(|example| &example.object));
            outdated.extend(finding.path.as_ref().map(ToString::to_string).or_else(|| finding.version.clone()));
        }
        let objects: u64 = by_crd.values().map(|(largest, names)| (names.len() as u64).max(*largest)).sum();
        (objects > 0).then(|| {
            format!(
                "Change the manifests of {}, which no longer apply with {}.",
                counted(objects, "object"),
                listed(outdated)
            )
        })
    }
}
