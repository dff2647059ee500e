//! The operator upgrade of a release that needs no gate. A plan has no step for it, as it can come after all the
//! CRD's steps, but a run that is given a command for it has to run that command.

use crate::plan::model::wording;
use crate::plan::{Action, Plan, Step};

impl Plan {
    /// Adds an `upgrade-operator` step after the steps of each release that has none. Returns the added steps' ids.
    pub fn add_operator_upgrades(&mut self) -> Vec<String> {
        let mut releases: Vec<_> =
            self.steps.iter().filter(|step| leads_to_release(step)).map(|step| step.release.clone()).collect();
        releases.dedup();
        let last_release = releases.pop().flatten();
        let mut added = Vec::new();
        for release in releases.iter().chain([&last_release]) {
            if self.has_gate_for(release.as_deref()) {
                continue;
            }
            let mut position = self.steps.len();
            if *release != last_release {
                position =
                    self.steps.iter().rposition(|step| step.release == *release).map_or(position, |last| last + 1);
            }
            let why = "The CRDs of this release are in place, so its operator can follow.";
            let mut step = operator_step(release.as_deref(), why);
            step.what = "Upgrade the operator, with --operator-command.".into();
            added.push(step.id.clone());
            self.steps.insert(position, step);
        }
        added
    }

    pub fn has_gate_for(&self, release: Option<&str>) -> bool {
        self.steps.iter().any(|step| step.action == Action::UpgradeOperator && step.release.as_deref() == release)
    }

    /// In a rollback's plan: makes the downgrade of the operator the first step.
    pub fn add_operator_downgrade(&mut self, release: Option<&str>) {
        let mut step = operator_step(release, "The old CRDs must not go in under the new operator.");
        step.what = "Downgrade the operator, with --operator-command.".into();
        self.steps.insert(0, step);
    }
}

fn leads_to_release(step: &Step) -> bool {
    !matches!(step.action, Action::Backup | Action::Verify)
}

/// The ids of a plan's own gates are numbered, so the release's name keeps this one apart from them.
fn operator_step(release: Option<&str>, why: &str) -> Step {
    let id = match release {
        Some(release) => format!("{}/{release}", Action::UpgradeOperator),
        None => Action::UpgradeOperator.to_string(),
    };
    wording::step(id, Action::UpgradeOperator, None, why, release)
}
