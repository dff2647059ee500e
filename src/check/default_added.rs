use super::context::{Evidence, Seen};
use super::tally::{FindingKey, ObjectMatches};
use super::{Check, Finding, Severity};

pub const CHECK: Check = Check {
    id: "default-added",
    title: "Objects gain a default",
    what: "Objects that lack a field will show the new default, and keep it from their next write on.",
    why: "The API server fills in defaults on every read and write, so existing objects change with no new resourceVersion or generation.",
    example: "`spec.shards` gains `default: 1`. Every object without it now reads `shards: 1`.",
    way_out: "Usually nothing. To give existing objects another value, use a `set` rule.",
};

pub fn observe(seen: &Seen<'_>, hits: &mut ObjectMatches) {
    let target = &seen.context.upgrade.target;
    for outcome in seen.outcomes.iter().filter(|_| seen.context.changed) {
        let on_write = (!target.reads_as_it_writes(outcome.stored_as, outcome.through))
            .then(|| target.defaults(outcome.through).missing(&outcome.view.object));
        for path in outcome.view.defaulted.iter().chain(on_write.iter().flatten()) {
            // A default that fills the place of a pruned value is part of that loss.
            if path.get(&seen.stored.object).is_none() {
                hits.add(
                    FindingKey::new(&CHECK, &outcome.through.name, outcome.through.schema.generalise(path), ""),
                    None,
                );
            }
        }
    }
}

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    evidence.each(&CHECK, Severity::Note, |finding, cause| {
        let node = evidence.context.target().version(&cause.version).and_then(|version| version.schema.at(&cause.path));
        let default = node.and_then(|node| node.default.as_ref()).map(|default| format!(" is {default}"));
        finding.saying(
            format!("Objects without {} would gain its default.", cause.path),
            format!(
                "The new default{}.",
                default.as_deref().unwrap_or(" comes from the version that they are stored in")
            ),
            "Nothing, unless they need another value: then use a set rule.",
        )
    })
}
