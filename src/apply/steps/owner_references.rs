//! The `rewrite/owner-references` step: points `ownerReferences` at a version that stays served.

use anyhow::Result;

use super::unit::{EarlierChanges, StepUnit};
use crate::apply::context::{Outcome, StepContext};
use crate::apply::dependents::ReferenceChange;
use crate::cluster::WriteMode;
use crate::json::Value;
use crate::plan::OwnerKind;
use crate::words::counted;

pub struct RepairOwnerReferences<'a> {
    pub owners: &'a [OwnerKind],
}

impl StepUnit for RepairOwnerReferences<'_> {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        self.repair_all(cx, WriteMode::Persist).await.map(Outcome::done)
    }

    async fn dry_run(&self, cx: &StepContext<'_>, _: EarlierChanges) -> Result<Option<String>> {
        Ok(Some(format!("as a dry run, {}", self.repair_all(cx, WriteMode::DryRun).await?)))
    }
}

impl RepairOwnerReferences<'_> {
    async fn repair_all(&self, cx: &StepContext<'_>, mode: WriteMode) -> Result<String> {
        let is_stale = |reference: &Value| self.owners.iter().any(|owner| owner.is_stale(reference));
        let repaired = async |_: &Value, reference: &Value| {
            let mut repaired = reference.clone();
            if let Some(owner) = self.owners.iter().find(|owner| owner.is_stale(reference)) {
                repaired["apiVersion"] = format!("{}/{}", owner.group, owner.versions[0]).into();
            }
            Ok(repaired)
        };
        let written =
            ReferenceChange { session: cx.session, mode, selects: &is_stale, exempt: &[], must_reach_every_api: false }
                .apply(repaired)
                .await?;
        Ok(format!("{} changed", counted(written, "dependent")))
    }
}
