use super::{Check, Finding, Hook};

pub const CHECK: Check = Check {
    id: "manifest-sets-status",
    harm: None,
    title: "Git holds a status that the server ignores",
    what: "The manifest has a `status`, which an apply cannot set. It is not drift and needs no write, but a tool that compares whole objects may show it as out of sync.",
    why: "With the status subresource, the API server discards `status` in every write to the main resource. Manifests that are generated from Go types, or saved from a cluster, often carry one.",
    example: "A generated PodDisruptionBudget has `status: {currentHealthy: 0}`, and the object says 2.",
    way_out: "Take `status` out of the manifest.",
};

/// Planning has no part in this check: `drift` reports it.
pub const HOOKS: &[Hook] = &[];

pub fn describe(finding: Finding) -> Finding {
    finding.saying(
        "A tool that compares whole objects may show these as out of sync. No write is needed.",
        "The manifest has a status, and the server discards status in a write to the main resource.",
        "Take status out of the manifest.",
    )
}
