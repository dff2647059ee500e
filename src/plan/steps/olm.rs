//! The order of a plan under OLM, which cannot upgrade an operator without writing its CRDs.
//!
//! The objects are migrated first, and the gate is the approval of the InstallPlan. The old version has to be served
//! until then: a ClusterServiceVersion that names an unserved version goes Pending, and OLM never replaces it.

use crate::installer::Installer;
use crate::plan::model::step::{Action, Rewrite, Step};
use crate::plan::steps::order::StepList;
use crate::plan::upgrade::{CrdUpgrade, ReleaseUpgrade};
use crate::rules::carry_values;

impl StepList {
    /// Reorders the steps from `first` on, which lead to this release, if OLM installs it and they have a gate that can wait.
    pub fn order_for_olm(&mut self, first: usize, upgrade: &ReleaseUpgrade<'_>) {
        let packaging = &upgrade.release.packaging;
        let is_under_olm = |crd: &CrdUpgrade| packaging.installer_of(crd.installed()) == Installer::Olm;
        let Some(gate) = self.steps[first..].iter().position(|step| step.action.is_gate()) else { return };
        let moves_fields = self.steps[first + gate..].iter().any(moves_fields);
        let has_webhook = upgrade.crds.iter().any(|crd| crd.installed().conversion.is_webhook());
        // A field can only move once the old operator has stopped, and its webhook stops with it.
        if !upgrade.crds.iter().any(is_under_olm)
            || upgrade.crds.iter().any(needs_new_webhook)
            || (moves_fields && has_webhook)
        {
            return;
        }

        let mut later = self.steps.split_off(first + gate);
        let release = later.remove(0).release;
        let release = release.as_deref();
        let (after_approval, mut before_approval): (Vec<_>, Vec<_>) =
            later.into_iter().partition(|step| step.action.installs_crd() || step.action.copies());
        let mut repeated = None;
        if moves_fields {
            self.push(Action::StopOperator, None, "The old fields go next, and it still reads them.", release);
        } else {
            for step in &mut before_approval {
                match &step.action {
                    Action::Transform { .. } => step.why = "OLM refuses an object that fails the new schema.".into(),
                    Action::Rewrite(Rewrite::OwnerReferences { .. }) => repeated = Some(step.action.clone()),
                    _ => {}
                }
            }
        }
        self.steps.extend(before_approval);
        let csv = packaging.olm.as_ref().map(|bundle| bundle.name.clone()).filter(|name| !name.is_empty());
        let why = "The objects are ready for the bundle's CRDs, which OLM writes as it upgrades the operator.";
        self.push(Action::ApproveInstallPlan { cluster_service_version: csv }, None, why, release);
        if let Some(action) = repeated {
            self.push(
                action,
                None,
                "The old operator may have written such references until it was replaced.",
                release,
            );
        }
        for mut step in after_approval {
            if step.action.installs_crd() {
                step.what = "Check that OLM has written the new CRD, and write it if not.".into();
            }
            self.steps.push(step);
        }
    }
}

fn moves_fields(step: &Step) -> bool {
    matches!(&step.action, Action::Transform { rules, .. } if carry_values(rules))
}

fn needs_new_webhook(crd: &CrdUpgrade) -> bool {
    let (installed, result) = (crd.installed(), &crd.planned.result);
    let adds_version = result.versions.iter().any(|version| installed.version(&version.name).is_none());
    result.conversion.is_webhook() && (adds_version || !installed.conversion.is_same_as(&result.conversion))
}
