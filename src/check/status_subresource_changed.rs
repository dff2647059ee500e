use super::{Check, Context, Evidence, Finding, FindingKey, Harm, Hook, Probe, Severity, Test};
use crate::crd::{FieldPath, Version};

pub const CHECK: Check = Check {
    id: "status-subresource-changed",
    harm: Some(Harm::CutOff),
    title: "The status subresource is switched on or off",
    what: "Switched on, a controller that writes status through the main resource gets 200 and changes nothing. Switched off, `/status` gives 404, and any apply can overwrite status. Stored status is kept either way.",
    why: "The subresource decides which endpoint may write `status`, and no CRD can offer both.",
    example: "`subresources.status` is added while the old operator runs. Its progress reports are silently ignored.",
    way_out: "Stop the old operator before the CRD is installed, and start the new one afterwards.",
};

pub const HOOKS: &[Hook] = &[Hook::Probes(probes), Hook::ReportUpgraded(report)];

/// Each version of the new CRD that was served before, and whose status subresource changes.
fn switched(context: &Context) -> impl Iterator<Item = &Version> {
    context.target().served().filter(|new| {
        let old = context.installed().version(&new.name).filter(|old| old.served);
        old.is_some_and(|old| old.has_status_subresource() != new.has_status_subresource())
    })
}

fn key(version: &Version) -> FindingKey {
    FindingKey::new(&CHECK, &version.name, FieldPath::of(&["status"]))
}

fn probes(context: &Context) -> Vec<Probe> {
    switched(context).map(|version| Probe::new(key(version), Test::Present)).collect()
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let finding = |version: &Version| match evidence.counts.get(&key(version)) {
        Some(with_status) => evidence.context.finding_for(&CHECK, Severity::Warning, &key(version), with_status),
        None => evidence.context.finding(&CHECK, Severity::Note).in_version(&version.name),
    };
    switched(evidence.context).map(|version| describe(finding(version), version)).collect()
}

pub fn describe(finding: Finding, new: &Version) -> Finding {
    let (consequence, change) = if new.has_status_subresource() {
        ("Status written through the main resource would be silently ignored.", "gains")
    } else {
        ("Writes to /status would get 404, and any apply could overwrite status.", "loses")
    };
    finding.left_to_user().because(new.has_status_subresource()).saying(
        consequence,
        format!("{} {change} the status subresource.", new.name),
        "Stop the old operator before the CRD is installed, and start the new one after it.",
    )
}
