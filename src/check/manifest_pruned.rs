use super::{Check, Finding, Hook, Severity};

pub const CHECK: Check = Check {
    id: "manifest-pruned",
    harm: None,
    title: "The CRD does not keep a field of a manifest",
    what: "The manifest sets a field that the schema does not declare. With `--to`, it is an error where the new CRD is the first to prune it. Where the installed CRD prunes it already, it is a note.",
    why: "A server-side apply, or a client that asks for strict field validation, is refused. Any other write succeeds without the field.",
    example: "`spec.reDelivery` is renamed to `spec.redelivery`. The plan moves the stored values, and the manifests in Git still have the old name.",
    way_out: "Rename or remove the field in Git, in the same change as the upgrade.",
};

/// Planning has no part in this check: `drift` reports it.
pub const HOOKS: &[Hook] = &[];

pub fn describe(finding: Finding, is_new: bool, rename: Option<&str>) -> Finding {
    let path = finding.path.as_ref().map(ToString::to_string).unwrap_or_default();
    let guess = rename.map(|to| format!(" It may have become {to}.")).unwrap_or_default();
    if is_new {
        Finding { severity: Severity::Error, ..finding }.saying(
            format!("After the upgrade, an apply of these manifests would be refused or would lose {path}."),
            format!("The new CRD does not declare it in this version, or not in its storage version.{guess}"),
            "Rename or remove the field in Git, in the same change as the upgrade.",
        )
    } else {
        finding.saying(
            format!("{path} never reaches the objects, and a strict apply is refused."),
            "The installed CRD does not declare it in this version, or not in its storage version.",
            "Correct or remove the field in Git.",
        )
    }
}
