use super::{
    Check, Constraint, Context, EndState, Evidence, Finding, FindingKey, Harm, Hook, Need, ObjectMatches, Seen,
    Severity, object_invalid, violation,
};
use crate::crd::Version;
use crate::crd::object::{self, managed_fields};
use crate::crd::wording::named;
use crate::json::Value;
use crate::simulate::{Server, Stored, ValidationResult, Violation};

pub const CHECK: Check = Check {
    id: "served-version-stricter",
    harm: Some(Harm::Frozen),
    title: "Objects break a new rule of another served version",
    what: "A client that uses that version can no longer create these objects or change the invalid part. If ratcheting does not cover the error, it cannot write them at all. OLM refuses such an upgrade.",
    why: "A write is validated against the schema of the version in its URL, whichever version is stored.",
    example: "`v1alpha1` is served but not stored, and its `spec.label` gains `maxLength`. A manifest in Git that says `v1alpha1` can no longer be applied to a new cluster.",
    way_out: "Move those clients to the storage version, or correct the objects with a rule.",
};

pub const HOOKS: &[Hook] =
    &[Hook::ObserveObject(observe), Hook::ObserveEndState(observe_end_state), Hook::ReportUpgraded(report)];

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct NewError {
    constraint: Constraint,
    blocks_every_write: bool,
    /// Whether `managedFields` shows a write of the object through the version.
    has_writer: bool,
}

/// An object in etcd, under one CRD.
struct Held<'a> {
    server: &'a Server,
    content: &'a Value,
    stored_as: &'a str,
}

impl Held<'_> {
    fn validate(&self, through: &Version) -> ValidationResult {
        self.server.validate_noop_update(&self.server.read(self.content, self.stored_as, through).object, through)
    }
}

/// The report is made from the end state, after the rules.
fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let Some(outcome) = seen.outcomes.first() else { return };
    let held =
        Held { server: &seen.context.upgrade.target, content: &seen.stored.object, stored_as: outcome.stored_as };
    if !new_errors(seen.context, seen.stored, &held).is_empty() {
        matches.need(Need::ProveObject);
    }
}

fn observe_end_state(end: &EndState<'_>, matches: &mut ObjectMatches) {
    let held = Held { server: end.server, content: end.in_etcd, stored_as: end.stored_as };
    for key in new_errors(end.context, end.stored, &held) {
        matches.add(key, None);
    }
}

fn new_errors(context: &Context, stored: &Stored, held: &Held<'_>) -> Vec<FindingKey> {
    let mut keys = Vec::new();
    // Under a webhook, what another version shows is unknown.
    if context.installed().conversion.is_webhook() || context.target().conversion.is_webhook() {
        return keys;
    }
    for name in context.other_changed_versions() {
        let (Some(old), Some(new)) = (context.installed().version(name), held.server.crd.version(name)) else {
            continue;
        };
        let after = held.validate(new);
        if after.invalid.is_empty() && after.blocking.is_empty() {
            continue;
        }
        let stored_as = stored.versions.first().unwrap_or(name);
        let before = Held { server: &context.upgrade.installed, content: &stored.object, stored_as }.validate(old);
        let in_storage_version = held.validate(held.server.crd.request_version());
        let entries = managed_fields::entries(&stored.object);
        let has_writer = entries.iter().any(|entry| object::group_version(entry).1 == name);
        for error in after.blocking.iter().chain(&after.invalid) {
            let blocks_every_write = has_same(&after.blocking, error);
            let is_known = [&before, &in_storage_version]
                .iter()
                .any(|other| has_same(if blocks_every_write { &other.blocking } else { &other.invalid }, error));
            if !is_known {
                let reason = NewError { constraint: Constraint::of(error), blocks_every_write, has_writer };
                keys.push(violation::key_at(&CHECK, new, error).because(reason));
            }
        }
    }
    keys
}

fn has_same(errors: &[Violation], error: &Violation) -> bool {
    errors.iter().any(|other| other.path == error.path && other.rule == error.rule)
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    for (key, error, affected) in evidence.after_plan.with_reason::<NewError>(&CHECK) {
        let version = &key.version;
        let cuts_off_a_writer = error.blocks_every_write && error.has_writer;
        let consequence = if error.blocks_every_write {
            format!(
                "These objects would be frozen through {version}: an error at {} refuses every write there.",
                named(&key.path)
            )
        } else {
            format!(
                "These objects would be invalid through {version}: changing {}, or creating them again, would be refused there.",
                named(&key.path)
            )
        };
        let writers =
            if error.has_writer { format!(" managedFields shows writes through {version}.") } else { String::new() };
        let severity = if cuts_off_a_writer { Severity::Error } else { Severity::Warning };
        let mut finding = context.finding_for(&CHECK, severity, key, affected).saying(
            consequence,
            format!("The schema of {version} changes. {}{writers}", error.constraint.sentence(&key.path)),
            format!(
                "Move the clients of {version} to {}, or correct the objects.",
                context.target().request_version().name
            ),
        );
        finding.offer_acceptance(&key.path);
        findings.push(object_invalid::refused_by_installer(finding.harmless_if(!cuts_off_a_writer), evidence));
    }
    findings
}
