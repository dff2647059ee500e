//! The additions that must outlive the run, as Kustomize patches: in a component, a Flux HelmRelease or an Argo CD
//! Application.

use std::collections::BTreeSet;

use super::escape::terminal_safe;
use super::outline::{addition_effect, addition_place};
use crate::crd::CRD_KIND;
use crate::json::{Value, json};
use crate::plan::model::file::CrdSummary;

pub fn component(crds: &[CrdSummary]) -> String {
    let usage = "# Save this as kustomization.yaml in a folder of its own, and list the folder under `components`.\n";
    render(crds, usage, "apiVersion: kustomize.config.k8s.io/v1alpha1\nkind: Component\n", "")
}

pub fn flux_helm_release(crds: &[CrdSummary]) -> String {
    let usage = "# Add this to the HelmRelease, after any post-renderers that it has.\n\
                 # It reaches CRDs that are templates. For those in crds/, set spec.upgrade.crds to Skip.\n";
    render(crds, usage, "spec:\n  postRenderers:\n  - kustomize:\n", "      ")
}

pub fn argo_cd_application(crds: &[CrdSummary]) -> String {
    let usage = "# Add this to the Application. Its source must be a Kustomize folder, which can hold a chart under\n\
                 # `helmCharts`: Argo CD runs no post-renderer on a Helm source.\n";
    render(crds, usage, "spec:\n  source:\n    kustomize:\n", "      ")
}

/// `opening` is the YAML down to the mapping that takes `patches`, and `indent` is that mapping's indentation.
fn render(crds: &[CrdSummary], usage: &str, opening: &str, indent: &str) -> String {
    let patches: String = crds.iter().filter(|crd| !crd.additions.is_empty()).map(patch).collect();
    if patches.is_empty() {
        return format!("# This plan adds nothing to the CRDs.\n{usage}{opening}{indent}patches: []\n");
    }
    let patches = textwrap::indent(&format!("patches:\n{patches}"), indent);
    format!("# What crdplan adds to the CRDs so that stored values survive.\n{usage}{opening}{patches}")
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
        if let Some(index) = addition.version_index.filter(|index| guarded.insert(*index)) {
            let path = format!("/spec/versions/{index}/name");
            lines.push(format!("    - {}", json!({"op": "test", "path": path, "value": addition.version})));
        }
        lines.push(format!("    # {} {}", addition_place(addition), addition_effect(addition)));
        lines.extend(addition.patch.iter().map(|operation| format!("    - {operation}")));
    }
    lines.iter().map(|line| terminal_safe(line) + "\n").collect()
}
