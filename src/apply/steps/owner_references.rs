//! The `rewrite/owner-references` step: points `ownerReferences` at a version that stays served.

use anyhow::Result;

use crate::apply::context::StepContext;
use crate::apply::dependents::ReferenceChange;
use crate::cluster::WriteMode;
use crate::crd::object::owners::awaits_owner;
use crate::json::Value;
use crate::plan::OwnerKind;
use crate::words::counted;

pub async fn repair(cx: &StepContext<'_>, owners: &[OwnerKind], mode: WriteMode) -> Result<String> {
    // A served version would have the garbage collector delete a dependent that awaits its owner.
    let is_stale = |reference: &Value| !awaits_owner(reference) && owners.iter().any(|owner| owner.is_stale(reference));
    let repaired = async |_: &Value, reference: &Value| {
        let mut repaired = reference.clone();
        if let Some(owner) = owners.iter().find(|owner| owner.is_stale(reference)) {
            repaired["apiVersion"] = format!("{}/{}", owner.group, owner.versions[0]).into();
        }
        Ok(repaired)
    };
    let written = ReferenceChange { cx, mode, selects: &is_stale, exempt: &[], must_reach_every_api: false }
        .apply(repaired)
        .await?;
    Ok(format!("{} changed", counted(written, "dependent")))
}
