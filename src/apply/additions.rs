//! Whether the live CRDs still have the additions that a finished plan made.

use anyhow::Result;
use serde::Serialize;

use crate::additions::{Addition, AdditionsRecord};
use crate::cluster::Cluster;
use crate::plan::Plan;

#[derive(Serialize)]
pub struct MissingAddition {
    pub crd: String,
    #[serde(flatten)]
    pub addition: Addition,
}

pub async fn find_missing(cluster: &Cluster, plan: &Plan) -> Result<Vec<MissingAddition>> {
    let mut missing = Vec::new();
    for summary in plan.crds.iter().filter(|summary| !summary.additions.is_empty()) {
        let Some(live) = cluster.crd(&summary.name).await? else { continue };
        // A later plan may have recorded other additions. An installer that replaces the CRD leaves no record at all.
        let expected = match AdditionsRecord::of(&live.crd) {
            Some(record) if !record.kept.is_empty() => record.kept,
            _ => summary.additions.clone(),
        };
        let gone = expected.into_iter().filter(|kept| kept.is_missing_from(&live.crd));
        missing.extend(gone.map(|addition| MissingAddition { crd: summary.name.clone(), addition }));
    }
    Ok(missing)
}

/// What has gone, what that means, and what to do.
pub fn describe(missing: &[MissingAddition]) -> String {
    let lines: String = missing.iter().map(|gone| format!("  {}: {}\n", gone.crd, gone.addition)).collect();
    format!(
        "these additions have been removed from the CRDs:\n{lines}\
         Unless a later plan dropped them, the values that they kept are hidden now, and each object's next write erases them. \
         Run crdplan plan for the installed release at once, and apply that plan. \
         `crdplan report PLAN --format policy` prints a policy that prevents this."
    )
}
