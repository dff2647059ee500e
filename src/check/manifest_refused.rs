use super::{Check, Finding, Hook, Severity};

pub const CHECK: Check = Check {
    id: "manifest-refused",
    harm: None,
    title: "The new CRD would refuse a manifest",
    what: "After pruning and defaulting, the manifest fails the validation of the CRD in `--to`.",
    why: "Ratcheting may let an existing object keep an invalid value, but a new cluster, a restore or a deleted object needs a create, and a create is validated in full.",
    example: "`spec.region` becomes required, and a manifest in Git has none.",
    way_out: "Correct the manifest in Git, before the upgrade if the installed CRD allows it, or else in the same change.",
};

/// Planning has no part in this check: `drift` reports it.
pub const HOOKS: &[Hook] = &[];

pub fn describe(finding: Finding, rule: &str) -> Finding {
    let path = finding.path.as_ref().map_or("The object".into(), ToString::to_string);
    Finding { severity: Severity::Error, ..finding }.saying(
        "After the upgrade, objects could not be created from these manifests, and updates may be refused too.",
        format!("{path}: {rule}."),
        "Correct the manifests in Git, before the upgrade or together with it.",
    )
}
