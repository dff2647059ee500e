use super::{Check, Finding, Hook, Severity};

pub const CHECK: Check = Check {
    id: "zero-value-dropped",
    harm: None,
    title: "Git has a zero value that the object has lost",
    what: "The manifest says `false`, `0` or `\"\"`, and the object lacks the field or holds its default. Each sync puts the value back, so the object never stays in sync.",
    why: "A Go client omits zero values of fields marked `omitempty` that are not pointers. When it replaces the whole object, the field goes, and the API server fills in any default.",
    example: "Git says `suspend: false`. The controller adds a finalizer with a full update, and `spec.suspend` is gone.",
    way_out: "Where absent means the same as zero, take the field out of the manifest, or make zero its default in the CRD. Where another default takes its place, only the operator can fix it: the field must be a pointer, or lose `omitempty`.",
};

/// Planning has no part in this check: `drift` reports it.
pub const HOOKS: &[Hook] = &[];

/// `default` is the schema's, where it has taken the zero value's place.
pub fn describe(finding: Finding, default: Option<&str>) -> Finding {
    let path = finding.path.as_ref().map(ToString::to_string).unwrap_or_default();
    match default {
        None => Finding { severity: Severity::Warning, ..finding }.saying(
            format!("Each sync would put {path} back, and the object would not stay in sync."),
            "The manifest has a zero value there and the object has none, as after a write by a Go client with omitempty.",
            "Take the field out of the manifest, or give it that zero value as its default in the CRD, or make it a pointer in the operator.",
        ),
        Some(default) => Finding { severity: Severity::Error, ..finding }.saying(
            format!("{path} holds its default, {default}, in place of the zero value that Git asks for."),
            "That is what a write by a Go client with omitempty leaves. It is also what a manifest that was never applied leaves.",
            "Apply the manifest. If the default comes back, make the field a pointer in the operator, or remove its omitempty.",
        ),
    }
}
