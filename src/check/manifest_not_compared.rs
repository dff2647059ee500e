use super::{Check, Finding, Hook, Severity};

pub const CHECK: Check = Check {
    id: "manifest-not-compared",
    harm: None,
    title: "A manifest could not be compared",
    what: "crdplan could not see the object as the manifest describes it, or could not judge the manifest by the new CRD. It is neither equal nor different.",
    why: "Files cannot be put through a conversion webhook, a dump may not hold the kind, and a role may not be allowed to read it.",
    example: "The manifest is `v1beta1`, the dump is `v1`, and a webhook converts between them.",
    way_out: "Run `drift` against the cluster with a role that may get these objects, or dump them in the manifests' version. `--fail-on warning` makes this fail a CI job.",
};

/// Planning has no part in this check: `drift` reports it.
pub const HOOKS: &[Hook] = &[];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    Unnamed,
    /// A Helm or Argo CD hook that has no object.
    Hook,
    Encrypted,
    KindNotDumped,
    /// The manifest is a CRD, and the files hold only those that someone chose.
    CrdNotDumped,
    /// Only the API server or a webhook can convert between the manifest's version and this one.
    OtherVersion(String),
    /// The object was read through this version, which does not show the field.
    HiddenBy(String),
    /// With the server's answer.
    Unreadable(String),
    /// A rule of the new CRD that has no known outcome.
    Rule(String),
}

pub fn describe(finding: Finding, obstacle: &Obstacle) -> Finding {
    let finding = Finding { severity: Severity::Warning, ..finding };
    let unknown = "Whether these manifests match their objects is unknown.";
    let dump_again = "Dump the objects in the manifests' version, or move the manifests to a version that the cluster serves and run drift against it.";
    match obstacle {
        Obstacle::Unnamed => finding.saying(
            unknown,
            "They have no metadata.name, so no object can be told to be theirs.",
            "Give them a name, or leave them out of --manifests.",
        ),
        Obstacle::Hook => finding.saying(
            unknown,
            "They are Helm or Argo CD hooks with no object, as is usual between their runs.",
            "Leave hooks out of --manifests, as helm template --no-hooks does.",
        ),
        Obstacle::Encrypted => finding.saying(
            unknown,
            "They are encrypted with SOPS.",
            "Decrypt them on the way in, or leave them out of --manifests.",
        ),
        Obstacle::KindNotDumped => finding.saying(
            unknown,
            "The files hold no object of this kind: either none exists, or the kind was not dumped.",
            "Add the kind to --objects, or run drift against the cluster.",
        ),
        Obstacle::CrdNotDumped => finding.saying(
            unknown,
            "The files do not hold these CRDs: either they are not installed, or they were not dumped.",
            "Add them to --from, or run drift against the cluster.",
        ),
        Obstacle::OtherVersion(version) => finding.saying(
            unknown,
            format!("The objects were read as {version}, and crdplan cannot convert between the two versions."),
            dump_again,
        ),
        Obstacle::HiddenBy(version) => finding.saying(
            "Whether this field matches is unknown. The rest of each manifest was compared.",
            format!("The objects were read as {version}, which does not show it."),
            dump_again,
        ),
        Obstacle::Unreadable(answer) => finding.saying(
            unknown,
            format!("The server did not give the objects: {answer}."),
            "Run drift with a role that may get these objects, once their API answers.",
        ),
        Obstacle::Rule(rule) => finding.saying(
            "Whether the new CRD would accept these manifests is unknown.",
            format!("This was not evaluated: {rule}."),
            "After the upgrade, try them with kubectl apply --dry-run=server.",
        ),
    }
}
