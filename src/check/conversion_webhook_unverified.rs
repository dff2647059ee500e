use super::context::{Evidence, Seen};
use super::tally::{FindingKey, ObjectMatches};
use super::{Check, Finding, Severity};
use crate::crd::FieldPath;

pub const CHECK: Check = Check {
    id: "conversion-webhook-unverified",
    title: "What a webhook makes of the objects is unknown until it runs",
    what: "Objects pass through a conversion webhook on their way to the new storage version. Whether they arrive whole and valid cannot be simulated, and a renamed field is not a loss.",
    why: "The webhook is a program. The server accepts the CRD even if nothing answers, and lists the new version as stored at once, which rules out going back.",
    example: "`v1beta2` renames `spec.topology.class`. Only the new operator's webhook knows to what.",
    way_out: "The plan leaves storage where it is until `check-conversion` has sent every object through the live webhook and back.",
};

pub fn observe(seen: &Seen<'_>, hits: &mut ObjectMatches) {
    let storage = &seen.context.target().storage().name;
    let is_converted = seen.context.target().conversion.is_webhook() && !seen.stored.versions.contains(storage);
    if seen.outcomes.is_empty() || is_converted {
        hits.add(FindingKey::new(&CHECK, storage, FieldPath::root(), ""), None);
    }
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let (context, storage) = (evidence.context, &evidence.context.target().storage().name);
    let moves = context.old().storage().name != *storage;
    evidence.each(&CHECK, if context.changed { Severity::Warning } else { Severity::Note }, |finding, _| {
        let remedy = match moves {
            true => "The plan checks every object against the live webhook before storage moves, and simulates each again before the CRD is installed.".to_owned(),
            false => format!("Plan from the cluster or a snapshot, which reads them as {}.", context.entry().name),
        };
        finding.saying(
            format!("What these objects hold as {storage} is unknown, so they were not checked against its schema."),
            "A conversion webhook lies between the version that was read and that one.",
            remedy,
        )
    })
}
