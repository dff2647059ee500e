//! Where Helm runs in a plan and in its rollback.
//!
//! At a gate, Helm is what changes the operator. Without one, it runs once the new CRDs are in, and on the way back
//! before the old ones are.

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
            step.what = format!(
                "Run helm upgrade of {} to {} {}, with each CRD's spec held as it is.",
                helm.release, helm.to.name, helm.to.version
            );
            step.undo =
                format!("A rollback of the whole plan runs helm rollback to revision {}.", helm.deployed_revision);
        }
    }

    /// To be called once the rollback's other steps are worded, and only if the run has reached Helm.
    pub fn add_helm_rollback(&mut self, helm: &HelmUpgrade) {
        if !self.steps.iter().any(|step| step.action.changes_operator()) {
            self.push(Action::Undo(UndoAction::HelmUpgrade), None, "The new operator may need the new CRDs.", None);
            self.steps.rotate_right(1);
        }
        self.push(Action::Undo(UndoAction::UpdateHelmRecord), None, RECORD_WHY, None);
        for step in self.steps.iter_mut().filter(|step| step.action.changes_operator()) {
            step.what = format!(
                "Run helm rollback of {} to revision {} ({} {}), with each CRD's spec held as it is.",
                helm.release, helm.deployed_revision, helm.from.name, helm.from.version
            );
        }
    }
}
