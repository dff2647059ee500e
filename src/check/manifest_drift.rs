use super::{Check, Finding, Hook, Severity};

pub const CHECK: Check = Check {
    id: "manifest-drift",
    harm: None,
    title: "An object differs from its manifest",
    what: "After pruning and defaulting, the object holds another value than its manifest, lacks one, still holds one that an earlier apply of the manifest set, or does not exist.",
    why: "Someone changed the object or the manifest, and not the other. After a migration this is the usual state: the objects have moved on, and the next sync would move them back.",
    example: "Git says `maxUnavailable: 25%`, and the object holds `2`.",
    way_out: "If the object is right, change the manifest before the next sync. If Git is right, apply it. Leave a field out of the manifest if a controller is meant to set it.",
};

/// Planning has no part in this check: `drift` reports it.
pub const HOOKS: &[Hook] = &[];

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Drift {
    NotStored,
    /// With the manager that last set the value, where `managedFields` names one that does not apply manifests.
    Changed {
        by: Option<String>,
    },
    Lacking,
    /// The object has list items that the manifest lacks, and no other manager answers for them.
    ExtraItems,
    /// The manifest gives a list or map whole, and the object has more in it.
    ExtraField,
    /// An earlier apply set the value, and the manifest no longer does.
    LeftOver,
}

pub fn describe(finding: Finding, drift: &Drift) -> Finding {
    let path = finding.path.as_ref().map(ToString::to_string).unwrap_or_default();
    let either = "If the object is right, change the manifest before the next sync. If Git is right, apply it.";
    let finding = Finding { severity: Severity::Error, ..finding };
    match drift {
        Drift::NotStored => finding.saying(
            "The next sync would create the object.",
            "Git has its manifest, and no object of that kind, namespace and name was found.",
            "Apply the manifest, or take it out of Git. If it names no namespace, check --namespace.",
        ),
        Drift::Changed { by } => finding.saying(
            format!("The next sync would change {path}."),
            match by {
                Some(manager) => format!("The object holds another value, which {manager} set."),
                None => "The object holds another value than the manifest, after pruning and defaulting.".into(),
            },
            either,
        ),
        Drift::Lacking => finding.saying(
            format!("The next sync would add {path}."),
            "The manifest has a value there, and the object has none.",
            either,
        ),
        Drift::ExtraItems => finding.saying(
            format!("The next sync would take items out of {path}."),
            "The object's list has items that the manifest's lacks.",
            either,
        ),
        Drift::ExtraField => finding.saying(
            format!("The next sync would remove {path}, or return it to its default."),
            "The manifest lacks it, and it lies in a list or map that an apply replaces whole.",
            either,
        ),
        Drift::LeftOver => finding.saying(
            format!("The next sync would remove {path}, or return it to its default."),
            "An earlier apply set it and no other manager owns it, but the manifest no longer has it.",
            either,
        ),
    }
}
