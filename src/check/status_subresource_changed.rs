use super::{Check, Context, Evidence, Finding, FindingKey, Hook, Probe, Severity, Test};
use crate::crd::FieldPath;

pub const CHECK: Check = Check {
    id: "status-subresource-changed",
    title: "The status subresource is switched on or off",
    what: "Switched on, a controller that writes status through the main resource gets 200 and changes nothing. Switched off, `/status` gives 404, and any apply can overwrite status. Stored status is kept either way.",
    why: "The subresource decides which endpoint may write `status`, and no CRD can offer both.",
    example: "`subresources.status` is added while the old controller runs. Its progress reports are silently ignored.",
    way_out: "Stop the old controller before the CRD is installed, and start the new one afterwards.",
};

pub const HOOKS: &[Hook] = &[Hook::Probes(probes), Hook::ReportUpgraded(report)];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Switched {
    On,
    Off,
}

/// Each version that stays served and whose status subresource changes.
fn switched(context: &Context) -> impl Iterator<Item = (&str, Switched)> {
    context.installed().served().filter_map(|old| {
        let new = context.target().version(&old.name).filter(|new| new.served)?;
        let switched = if new.has_status_subresource() { Switched::On } else { Switched::Off };
        (new.has_status_subresource() != old.has_status_subresource()).then_some((old.name.as_str(), switched))
    })
}

fn key(version: &str) -> FindingKey {
    FindingKey::new(&CHECK, version, FieldPath::of(&["status"]))
}

fn probes(context: &Context) -> Vec<Probe> {
    switched(context).map(|(version, _)| Probe::new(key(version), Test::Present)).collect()
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let finding = |(version, switched): (&str, Switched)| {
        let key = key(version);
        let finding = match evidence.counts.get(&key) {
            Some(with_status) => evidence.context.finding_for(&CHECK, Severity::Warning, &key, with_status),
            None => evidence.context.finding(&CHECK, Severity::Note).in_version(version),
        };
        let (consequence, change) = match switched {
            Switched::On => ("Status written through the main resource would be silently ignored.", "gains"),
            Switched::Off => ("Writes to /status would get 404, and any apply could overwrite status.", "loses"),
        };
        finding.because(switched).saying(
            consequence,
            format!("{version} {change} the status subresource."),
            "Stop the old controller before the CRD is installed, and start the new one after it.",
        )
    };
    switched(evidence.context).map(finding).collect()
}
