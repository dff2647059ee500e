use super::{
    Check, Evidence, Finding, FindingKey, Harm, Hook, ObjectMatches, Severity, StepKind, conversion_respelled,
};
use crate::crd::{FieldPath, Version};
use crate::json::Value;
use crate::simulate::round_trip::{Deviation, deviations};

pub const CHECK: Check = Check {
    id: "conversion-lossy",
    harm: Some(Harm::Lost),
    title: "The conversion webhook loses a value, or refuses an object",
    what: "An object does not come back whole from the other version. Once it is stored in that version, or written through it, the value is gone. One object that is refused fails every list that includes it.",
    why: "With `--conversion-webhook`, planning sends each object to the other version and back, and prunes each result as the server does. The server itself never compares them.",
    example: "The webhook forgets `spec.tolerations`, which one object in a thousand has.",
    way_out: "Correct the webhook, or the objects. If the value may go, accept the finding for that path.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

/// Each holds the version that the objects started in. The key has the other one.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum RoundTripFault {
    Loses { from: String },
    Changes { from: String },
    Refuses { from: String },
}

/// The proof calls this with an object that it has sent from one version to another, and with what came back or with
/// the webhook's refusal.
pub fn count_round_trip(
    sent: &Value,
    returned: Result<&Value, &str>,
    from: &Version,
    to: &str,
    matches: &mut ObjectMatches,
) {
    let name = || from.name.clone();
    match returned {
        Ok(returned) => {
            for (path, deviation) in deviations(&from.schema, sent, returned) {
                let key = FindingKey::new(&CHECK, to, from.schema.generalise(&path));
                let value = path.get(sent);
                match deviation {
                    Deviation::Lost => matches.add(key.because(RoundTripFault::Loses { from: name() }), value),
                    Deviation::Changed => matches.add(key.because(RoundTripFault::Changes { from: name() }), value),
                    other => conversion_respelled::count(&path, value, other, from, to, matches),
                }
            }
        }
        // The message may quote the object, so it is shown only where values are.
        Err(message) => {
            let key = FindingKey::new(&CHECK, to, FieldPath::root()).because(RoundTripFault::Refuses { from: name() });
            matches.add(key, Some(&message.into()));
        }
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let would_stop_the_run = evidence.step(&[StepKind::CheckConversion]).is_some();
    let mut findings = Vec::new();
    for (key, failure, affected) in evidence.after_plan.with_reason(&CHECK) {
        let (path, to) = (&key.path, &key.version);
        let is_stored_there = *to == context.target().storage().name;
        let is_on_storage_path = is_stored_there || would_stop_the_run;
        let severity = if is_on_storage_path { Severity::Error } else { Severity::Warning };
        let finding = context.finding_for(&CHECK, severity, key, affected);
        let when = if is_stored_there {
            format!("once they are stored as {to}")
        } else {
            format!("at any write through {to}")
        };
        let (verb, from) = match failure {
            RoundTripFault::Loses { from } => ("lose", from),
            RoundTripFault::Changes { from } => ("change", from),
            RoundTripFault::Refuses { from } => {
                let finding = finding.saying(
                    format!("These objects could not be read as {to}, and would fail every list that includes them."),
                    format!(
                        "The webhook refused to convert them between {from} and {to}. --show-values shows its answers."
                    ),
                    "Correct the objects or the webhook, and plan again.",
                );
                findings.push(if is_on_storage_path { finding.not_acceptable() } else { finding });
                continue;
            }
        };
        let mut finding = finding.saying(
            format!("These objects would {verb} {path} {when}."),
            format!("The value did not come back when the webhook converted them from {from} to {to} and back."),
            "Correct the webhook, or accept the finding if the value may go.",
        );
        finding.offer_acceptance(path);
        findings.push(finding);
    }
    findings
}
