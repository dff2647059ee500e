use super::{Check, Evidence, Finding, FindingKey, Hook, ObjectMatches, Seen, Severity};

pub const CHECK: Check = Check {
    id: "default-added",
    harm: None,
    title: "Objects gain a default",
    what: "Objects that lack a field will show the new default, and keep it from their next write on.",
    why: "The API server fills in defaults on every read and write, so existing objects change with no new resourceVersion or generation.",
    example: "`spec.shards` gains `default: 1`. Every object without it now reads `shards: 1`.",
    way_out: "Usually nothing. To give existing objects another value, use a `set` rule.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveObject(observe), Hook::ReportUpgraded(report)];

fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    if !seen.context.changed {
        return;
    }
    let target = &seen.context.upgrade.target;
    for outcome in seen.outcomes {
        let version = outcome.through;
        let defaulted_on_write = if target.reads_as_it_writes(outcome.stored_as, version) {
            Vec::new()
        } else {
            target.defaults(version).missing(&outcome.view.object)
        };
        for path in outcome.view.defaulted.iter().chain(&defaulted_on_write) {
            // A default that fills the place of a pruned value is part of that loss.
            if path.get(&seen.stored.object).is_none() {
                matches.add(FindingKey::new(&CHECK, &version.name, version.schema.generalise(path)), None);
            }
        }
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    evidence.each(&CHECK, Severity::Note, |finding, key| {
        let node = evidence.context.target().version(&key.version).and_then(|version| version.schema.at(&key.path));
        let cause = match node.and_then(|node| node.default.as_ref()) {
            Some(default) => format!("The new default is {default}."),
            None => "The new default comes from the version that they are stored in.".to_owned(),
        };
        finding.saying(
            format!("Objects without {} would gain its default.", key.path),
            cause,
            "Nothing, unless they need another value: then use a set rule.",
        )
    })
}
