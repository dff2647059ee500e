use super::{Check, Evidence, Finding, FindingKey, Hook, ObjectMatches, Severity};
use crate::crd::{FieldPath, Version};
use crate::json::Value;
use crate::simulate::round_trip::Deviation;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "conversion-respelled",
    harm: None,
    title: "The conversion webhook returns a value in another form",
    what: "A value comes back from the other version at another path, as an equal quantity, duration or time, or not at all because it is zero. The operator reads the same, but a tool that compares the object with its manifest sees a difference.",
    why: "A webhook decodes each object into Go types and encodes it again. That gives values their canonical form, omits zero values, and may fold a deprecated field into its successor.",
    example: "`cpu: \"0.5\"` comes back as `500m`, and `spec.timeout` as `spec.timeouts.pipeline`.",
    way_out: "Nothing has to be accepted, and a real loss at the same path is still a decision. Write the manifests in the new form. Check that the operator takes an absent field for its zero value.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

/// All zero values of one version share a finding, so that they hide no other.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct AnyZero;

/// `path` is that of `value` in an object that went from one version to `to` and back.
pub fn count(
    path: &FieldPath,
    value: Option<&Value>,
    deviation: Deviation,
    from: &Version,
    to: &str,
    matches: &mut ObjectMatches,
) {
    if deviation == Deviation::ZeroOmitted {
        matches.add(FindingKey::new(&CHECK, to, FieldPath::root()).because(AnyZero), None);
    }
    let deviation = match deviation {
        Deviation::Moved(place) => Deviation::Moved(from.schema.generalise(&place)),
        other => other,
    };
    matches.add(FindingKey::new(&CHECK, to, from.schema.generalise(path)).because(deviation), value);
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let deviations = || evidence.after_plan.with_reason::<Deviation>(&CHECK);
    let cause = |key: &FindingKey| format!("The webhook converted these objects to {} and back.", key.version);
    let mut findings = Vec::new();
    for (key, deviation, affected) in deviations() {
        let consequence = match deviation {
            Deviation::Moved(place) => format!("{} comes back at {place}.", key.path),
            Deviation::Respelled => format!("{} comes back as an equal quantity, duration or time.", key.path),
            _ => continue,
        };
        let finding = evidence.context.finding_for(&CHECK, Severity::Note, key, affected);
        findings.push(finding.saying(
            consequence,
            cause(key),
            "Nothing. Write the manifests in that form to avoid drift.",
        ));
    }
    for (key, AnyZero, affected) in evidence.after_plan.with_reason(&CHECK) {
        let zeros = deviations()
            .filter(|(of, deviation, _)| of.version == key.version && **deviation == Deviation::ZeroOmitted);
        findings.push(evidence.context.finding_for(&CHECK, Severity::Warning, key, affected).saying(
            format!("A value of false, 0 or empty text comes back absent at {}.", listed(zeros.map(|(of, ..)| &of.path))),
            cause(key),
            "Nothing, if the operator takes an absent field for its zero value, as it does for a Go field that is no pointer.",
        ));
    }
    findings
}
