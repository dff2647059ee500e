use super::context::{Context, Evidence};
use super::probe::{Probe, Test};
use super::tally::FindingKey;
use super::{Check, Finding, Severity};
use crate::crd::FieldPath;

pub const CHECK: Check = Check {
    id: "status-subresource-changed",
    title: "The status subresource is switched on or off",
    what: "Switched on, a controller that writes status through the main resource gets 200 and changes nothing. Switched off, `/status` gives 404, and any apply can overwrite status. Stored status is kept either way.",
    why: "The subresource decides which endpoint may write `status`, and no CRD can offer both.",
    example: "`subresources.status` is added while the old controller runs. Its progress reports are silently ignored.",
    way_out: "Stop the old controller before the CRD is installed, and start the new one afterwards.",
};

/// Each version whose subresource changes, and whether it is then on.
fn switched(context: &Context) -> impl Iterator<Item = (&str, bool)> {
    context.old().served().filter_map(|old| {
        let on = context.target().version(&old.name).filter(|new| new.served)?.has_status_subresource();
        (on != old.has_status_subresource()).then_some((old.name.as_str(), on))
    })
}

pub fn probes(context: &Context) -> Vec<Probe> {
    switched(context)
        .map(|(version, _)| Probe::new(FindingKey::new(&CHECK, version, FieldPath::of(&["status"]), ""), Test::Present))
        .collect()
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let finding = |(version, on): (&str, bool)| {
        let finding = match evidence.tally.of(&CHECK).find(|(cause, _)| cause.version == version) {
            Some((cause, affected)) => evidence.context.finding_for(&CHECK, Severity::Warning, cause, affected),
            None => evidence.context.finding(&CHECK, Severity::Note).in_version(version),
        };
        let (consequence, change) = match on {
            true => ("Status written through the main resource would be silently ignored.", "gains"),
            false => ("Writes to /status would get 404, and any apply could overwrite status.", "loses"),
        };
        finding.saying(
            consequence,
            format!("{version} {change} the status subresource."),
            "Stop the old controller before the CRD is installed, and start the new one after it.",
        )
    };
    switched(evidence.context).map(finding).collect()
}
