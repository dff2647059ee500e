//! The additions that must outlive the run, as a Kustomize component.

use std::collections::BTreeSet;

use super::escape::terminal_safe;
use super::outline::{addition_effect, addition_place};
use crate::crd::CRD_KIND;
use crate::json::{Value, json};
use crate::plan::model::file::CrdSummary;

pub fn render(crds: &[CrdSummary]) -> String {
    let patches: String = crds.iter().filter(|crd| !crd.additions.is_empty()).map(patch).collect();
    let (purpose, patches) = match patches.is_empty() {
        true => ("This plan adds nothing to the CRDs.", " []\n".to_owned()),
        false => ("What crdplan adds to the CRDs so that stored values survive.", format!("\n{patches}")),
    };
    format!(
        "# {purpose}\n\
         # Save this as kustomization.yaml in a folder of its own, and list the folder under `components`.\n\
         apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\npatches:{patches}"
    )
}

fn patch(crd: &CrdSummary) -> String {
    // Kustomize reads a target's name as a regular expression.
    let name = Value::from(regex::escape(&crd.name).replace("\\-", "-"));
    let mut lines = vec![
        "- target:".to_owned(),
        "    group: apiextensions.k8s.io".to_owned(),
        format!("    kind: {CRD_KIND}"),
        format!("    name: {name}"),
        "  patch: |-".to_owned(),
    ];
    let mut guarded = BTreeSet::new();
    for addition in &crd.additions {
        // A later release may reorder its versions. The build then fails, rather than patch the wrong one.
        if guarded.insert(addition.version_index) {
            let path = format!("/spec/versions/{}/name", addition.version_index);
            lines.push(format!("    - {}", json!({"op": "test", "path": path, "value": addition.version})));
        }
        lines.push(format!("    # {} {}", addition_place(addition), addition_effect(addition)));
        lines.extend(addition.patch.iter().map(|operation| format!("    - {operation}")));
    }
    lines.iter().map(|line| terminal_safe(line) + "\n").collect()
}
