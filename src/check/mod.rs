//! The checks: one file each, with its id and its explanation.

pub mod ca_bundle_overwritten;
pub mod context;
pub mod conversion_webhook_removed;
pub mod conversion_webhook_unverified;
pub mod crd_managed;
pub mod crd_missing;
pub mod crd_refusal_unchecked;
pub mod crd_refused;
pub mod crd_too_large;
pub mod default_added;
pub mod default_changed;
pub mod default_unreachable;
pub mod field_pruned;
pub mod field_type_changed;
mod finding;
pub mod legacy_preserve_unknown_fields;
pub mod managed_fields_stale;
pub mod manifest_drift;
pub mod manifest_not_compared;
pub mod manifest_pruned;
pub mod manifest_refused;
pub mod manifest_sets_status;
pub mod manifest_version_unserved;
pub mod name_conflict;
pub mod object_frozen;
pub mod object_invalid;
pub mod objects_absent;
pub mod owner_reference_stale;
pub mod probe;
pub mod rule_failed;
pub mod rule_unused;
pub mod schema_change_unrecognised;
pub mod schema_changed;
pub mod served_version_narrower;
pub mod status_subresource_changed;
pub mod step_unproved;
pub mod storage_migration_pending;
pub mod stored_version_dropped;
pub mod suggest;
pub mod tally;
pub mod validation_not_evaluated;
pub mod validity;
pub mod values_unseen;
pub mod version_stranded;
pub mod version_unserved;
pub mod zero_value_defaulted;
pub mod zero_value_dropped;

use context::{Context, Evidence, Seen};
pub use finding::{Example, Finding, Severity};
use probe::Probe;
use tally::ObjectMatches;

/// A check's id and explanation. `explain`, SARIF and the reference page are all made from these.
#[derive(Debug)]
pub struct Check {
    pub id: &'static str,
    /// One line.
    pub title: &'static str,
    pub what: &'static str,
    pub why: &'static str,
    pub example: &'static str,
    pub way_out: &'static str,
}

pub const ALL: &[&Check] = &[
    &ca_bundle_overwritten::CHECK,
    &conversion_webhook_removed::CHECK,
    &conversion_webhook_unverified::CHECK,
    &crd_managed::CHECK,
    &crd_missing::CHECK,
    &crd_refusal_unchecked::CHECK,
    &crd_refused::CHECK,
    &crd_too_large::CHECK,
    &default_added::CHECK,
    &default_changed::CHECK,
    &default_unreachable::CHECK,
    &field_pruned::CHECK,
    &field_type_changed::CHECK,
    &legacy_preserve_unknown_fields::CHECK,
    &managed_fields_stale::CHECK,
    &manifest_drift::CHECK,
    &manifest_not_compared::CHECK,
    &manifest_pruned::CHECK,
    &manifest_refused::CHECK,
    &manifest_sets_status::CHECK,
    &manifest_version_unserved::CHECK,
    &name_conflict::CHECK,
    &object_frozen::CHECK,
    &object_invalid::CHECK,
    &objects_absent::CHECK,
    &owner_reference_stale::CHECK,
    &rule_failed::CHECK,
    &rule_unused::CHECK,
    &schema_change_unrecognised::CHECK,
    &schema_changed::CHECK,
    &served_version_narrower::CHECK,
    &status_subresource_changed::CHECK,
    &step_unproved::CHECK,
    &storage_migration_pending::CHECK,
    &stored_version_dropped::CHECK,
    &validation_not_evaluated::CHECK,
    &values_unseen::CHECK,
    &version_stranded::CHECK,
    &version_unserved::CHECK,
    &zero_value_defaulted::CHECK,
    &zero_value_dropped::CHECK,
];

pub fn find(id: &str) -> Option<&'static Check> {
    ALL.iter().copied().find(|check| check.id == id)
}

/// The questions that the checks put to every object of one CRD.
pub fn probes(context: &Context) -> Vec<Probe> {
    let makers = [
        default_changed::probes,
        default_unreachable::probes,
        schema_change_unrecognised::probes,
        status_subresource_changed::probes,
        values_unseen::probes,
        zero_value_defaulted::probes,
    ];
    makers.iter().flat_map(|probes| probes(context)).collect()
}

/// Shows one object to every check.
pub fn observe(seen: &Seen<'_>, probes: &[Probe], hits: &mut ObjectMatches) {
    let observers = [
        conversion_webhook_unverified::observe,
        default_added::observe,
        field_pruned::observe,
        managed_fields_stale::observe,
        served_version_narrower::observe,
        values_unseen::observe,
        version_unserved::observe,
    ];
    observers.iter().for_each(|observe| observe(seen, hits));
    for outcome in seen.outcomes {
        let before = || seen.context.upgrade.verdict_before(seen.stored, outcome.stored_as);
        validity::observe(&outcome.verdict, before, outcome.through, &seen.stored.object, hits);
    }
    for probe in probes {
        if let Some(value) = probe.ask(seen.stored) {
            hits.add(probe.cause.clone(), Some(value).filter(|_| matches!(probe.test, probe::Test::Equals(_))));
        }
    }
}

/// What a plain apply would do to one installed CRD and its objects, validity aside.
pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let reporters = [
        ca_bundle_overwritten::report,
        conversion_webhook_removed::report,
        conversion_webhook_unverified::report,
        default_added::report,
        default_changed::report,
        default_unreachable::report,
        field_pruned::report,
        legacy_preserve_unknown_fields::report,
        managed_fields_stale::report,
        owner_reference_stale::report,
        schema_change_unrecognised::report,
        schema_changed::report,
        served_version_narrower::report,
        status_subresource_changed::report,
        storage_migration_pending::report,
        stored_version_dropped::report,
        values_unseen::report,
        version_unserved::report,
        zero_value_defaulted::report,
    ];
    reporters.iter().flat_map(|report| report(evidence)).collect()
}
