//! What a finished plan says of a recovery, for reports and runs.

use anyhow::{Result, ensure};

use crate::check::{Finding, objects_deleted};
use crate::plan::model::file::CrdChange;
use crate::plan::{Action, Plan, Purpose, Recreation};
use crate::words::counted;

impl Plan {
    pub fn recreation(&self) -> Option<&Recreation> {
        self.steps.iter().find_map(|step| if let Action::Recreate(it) = &step.action { Some(it) } else { None })
    }

    /// The sentence with which the report begins, if a CRD or all its objects were deleted, and no rule accepts that.
    pub fn deleted_since_backup(&self) -> Option<String> {
        let is_open = |it: &&Finding| it.is(&objects_deleted::CHECK) && (it.step.is_some() || it.decision);
        let deleted: Vec<_> = self.findings.iter().filter(is_open).collect();
        let is_installed = |name: &str| self.crds.iter().any(|crd| crd.name == name && crd.change != CrdChange::Added);
        let crds = deleted.iter().filter(|finding| !is_installed(&finding.crd)).count() as u64;
        let objects = counted(deleted.iter().map(|finding| finding.count).sum(), "object");
        let what = if crds > 0 { format!("{} and {objects}", counted(crds, "CRD")) } else { objects };
        (!deleted.is_empty()).then(|| format!("The backup has {what} that the cluster lacks."))
    }

    /// A finding about objects that the backup has without their CRD.
    pub fn deleted_without_crd(&self) -> Option<&Finding> {
        self.findings.iter().find(|it| it.is(&objects_deleted::CHECK) && it.crd.is_empty())
    }

    /// The findings of a recovery about kinds that clients cannot read today.
    pub fn unreadable_kinds(&self) -> impl Iterator<Item = &Finding> {
        self.findings.iter().filter(|it| self.purpose == Purpose::Recovery && super::keeps_objects_from_being_read(it))
    }

    /// Fails for a plan that has no earlier state worth going back to.
    pub fn check_may_roll_back(&self) -> Result<()> {
        ensure!(
            self.recreation().is_none(),
            "this plan creates deleted objects again, and crdplan deletes none, so it has no rollback. If its run has stopped, finish it with `crdplan apply`"
        );
        ensure!(
            self.purpose != Purpose::Recovery || !self.steps.iter().any(|step| step.action.makes_readable()),
            "this plan starts from objects that cannot be read, so it has no rollback. If its run has stopped, finish it with `crdplan apply`"
        );
        Ok(())
    }
}
