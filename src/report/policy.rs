//! The guard of each CRD with additions, for those who install it themselves.

use crate::additions::guard::Guard;
use crate::manifest;
use crate::plan::model::file::CrdSummary;

pub fn render(crds: &[CrdSummary]) -> String {
    let with_additions = crds.iter().filter(|crd| !crd.additions.is_empty());
    let manifests =
        with_additions.flat_map(|crd| Guard { crd: &crd.name, uid: None, additions: &crd.additions }.manifests());
    let documents: String = manifests.map(|resource| format!("---\n{}", manifest::to_yaml(&resource))).collect();
    if documents.is_empty() {
        return "# This plan adds nothing to the CRDs, so there is nothing to guard.\n".to_owned();
    }
    format!(
        "# Guards what crdplan adds to the CRDs so that stored values survive. It needs Kubernetes 1.30.\n{documents}"
    )
}
