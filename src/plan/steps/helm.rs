//! Where Helm runs in a plan and in its rollback.
//!
//! At a gate, Helm is what changes the operator. Without one, it runs once the new CRDs are in, and on the way back
//! before the old ones are. If the old chart has custom resources of its own, the way back has a gate all the same: Helm
//! writes them in their old form, which only a bridge accepts beside the new.

use crate::plan::model::helm::HelmUpgrade;
use crate::plan::model::step::{Action, UndoAction};
use crate::plan::steps::order::StepList;

const RECORD_WHY: &str =
    "Helm recorded the CRDs as they were when it ran, and its next upgrade starts from that record.";

impl StepList {
    /// To be called after the steps of the CRDs, and before those that verify.
    pub fn add_helm_upgrade(&mut self, helm: &HelmUpgrade) {
        let has_gate = self.steps.iter().any(|step| step.action == Action::UpgradeOperator);
        if !has_gate {
            self.push(Action::HelmUpgrade, None, "The CRDs are ready for the new operator.", None);
        } else if !helm.templates.is_empty() {
            self.push(Action::UpdateHelmRecord, None, RECORD_WHY, None);
        }
        for step in self.steps.iter_mut().filter(|step| step.action.changes_operator()) {
            let verb = if helm.from.is_some() { "upgrade" } else { "upgrade --install" };
            let HelmUpgrade { release, to, .. } = helm;
            step.what = format!(
                "Run helm {verb} of {release} to {} {}, with each CRD's spec held as it is.",
                to.name, to.version
            );
            step.undo = match helm.from {
                Some(_) => {
                    format!("A rollback of the whole plan runs helm rollback to revision {}.", helm.deployed_revision)
                }
                None => "A rollback of the whole plan runs helm uninstall, and leaves the CRDs in place.".into(),
            };
        }
    }

    /// To be called once the rollback's other steps are worded, and only if the run has reached Helm.
    pub fn add_helm_rollback(&mut self, helm: &HelmUpgrade) {
        if !self.steps.iter().any(|step| step.action.changes_operator()) {
            self.push(Action::Undo(UndoAction::HelmUpgrade), None, "The new operator may need the new CRDs.", None);
            self.steps.rotate_right(1);
        }
        if helm.from.is_some() {
            self.push(Action::Undo(UndoAction::UpdateHelmRecord), None, RECORD_WHY, None);
        }
        for step in self.steps.iter_mut().filter(|step| step.action.changes_operator()) {
            step.what = match &helm.from {
                Some(from) => format!(
                    "Run helm rollback of {} to revision {} ({} {}), with each CRD's spec held as it is.",
                    helm.release, helm.deployed_revision, from.name, from.version
                ),
                None => format!("Run helm uninstall of {}, and leave its CRDs in place.", helm.release),
            };
        }
    }
}
