use super::{Check, Finding, Harm, Hook, Severity};
use crate::installer::packaging::{NotRendered, Packaging};

pub const CHECK: Check = Check {
    id: "source-not-rendered",
    harm: Some(Harm::Unknown),
    title: "What Flux or Argo CD would install is not fully known",
    what: "A Kustomization, HelmRelease or Application could not be rendered, or only without some of its values. Its CRDs may differ from those that were checked.",
    why: "A plugin runs only inside Argo CD. Values may be encrypted, or exist only in the cluster. A repository may be out of reach.",
    example: "A HelmRelease takes `installCRDs` from a Secret that SOPS has encrypted.",
    way_out: "Plan with a cluster, from which such values are read. Or render the source yourself, and give the result as `--to`.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportRelease(|release| findings(release.packaging))];

/// `diff` reports these too.
pub fn findings(packaging: &Packaging) -> Vec<Finding> {
    let finding = |NotRendered { object, cause, is_changed }: &NotRendered| {
        let harm = if *is_changed { Harm::Unchecked } else { Harm::Unknown };
        let finding = Finding::new(&CHECK, Severity::Warning, "").harming(harm).not_acceptable();
        finding.because((object.clone(), cause.clone())).saying(
            format!("{object} may install CRDs that were not checked."),
            format!("Its result is not known for certain: {cause}."),
            "Mend the cause, or render it yourself and give the result as --to.",
        )
    };
    packaging.not_rendered.iter().map(finding).collect()
}
