use super::{Check, Finding, Hook, Severity};

pub const CHECK: Check = Check {
    id: "manifest-version-unserved",
    harm: None,
    title: "A manifest's apiVersion is not served",
    what: "The manifest is written in a version that the CRD in `--to` does not serve, or that the cluster does not serve today.",
    why: "Stored objects move to a new version with the upgrade. Manifests in Git do not, and an apply in an unserved version fails with \"no matches for kind\".",
    example: "The release serves only `v1`, and Git still says `apiVersion: example.com/v1beta1`.",
    way_out: "Change `apiVersion` in Git, with any fields that differ. Where both releases serve the newer version, do that before the upgrade.",
};

/// Planning has no part in this check: `drift` reports it.
pub const HOOKS: &[Hook] = &[];

/// `instead` is an apiVersion that is served. `is_new` tells a version that goes from one that has gone.
pub fn describe(finding: Finding, is_new: bool, instead: Option<&str>) -> Finding {
    let version = finding.version.clone().unwrap_or_default();
    let remedy = match instead {
        Some(instead) => {
            format!("Change apiVersion to {instead} in Git, with any fields that differ: `crdplan fix` does both.")
        }
        None => "Take the manifests out of Git, or keep a CRD that serves them.".into(),
    };
    let (consequence, evidence) = if is_new {
        (
            "After the upgrade, every apply of these manifests would fail.",
            format!("The new CRDs do not serve {version}."),
        )
    } else {
        ("Every apply of these manifests fails.", format!("The cluster does not serve {version}."))
    };
    Finding { severity: Severity::Error, ..finding }.saying(consequence, evidence, remedy)
}
