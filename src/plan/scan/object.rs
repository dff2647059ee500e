//! Scans one object of an installed CRD.

use crate::check::{Fate, Need, ObjectMatches, REGISTRY, Seen, served_version_narrower};
use crate::crd::{FieldPath, ObjectName, object};
use crate::json::Value;
use crate::plan::upgrade::{CrdUpgrade, ObjectScan, SampleInterest};
use crate::rules::Verb;
use crate::rules::copy::{self, ExistingCopy, content_hash};
use crate::simulate::{PrunedByVersion, Stored};

/// Adds the object to `scan`. Returns whether it has to be proved itself, and not just another object of its shape.
pub fn scan(crd: &CrdUpgrade, stored: &Stored, show_values: bool, scan: &mut ObjectScan) -> bool {
    let object = &stored.object;
    for entry in object::meta_list(object, "managedFields") {
        let version = object::group_version(entry).1;
        if !scan.manager_versions.contains(version) {
            scan.manager_versions.insert(version.to_owned());
        }
    }
    if crd.compares_names && !object::is_being_deleted(object) && !crd.is_replaced_by_chart(object) {
        scan.names.insert(ObjectName::of(object));
    }
    if crd.receives_copies {
        scan.existing_in_target.insert(ObjectName::of(object), ExistingCopy::of(object));
    }
    scan_copy(crd, object, scan);
    let is_copied = crd.copy.is_some();
    if crd.fate() != Fate::Upgraded {
        return is_copied;
    }

    let upgrade = &crd.context.upgrade;
    let outcomes = upgrade.outcomes(stored);
    let pruned_fields = upgrade.pruned_after(&outcomes, stored);
    let seen = Seen { context: &crd.context, stored, outcomes: &outcomes, pruned_fields: &pruned_fields };
    let mut matches = ObjectMatches::new(show_values);
    REGISTRY.observe_object(&seen, &crd.probes, &mut matches);
    for observe in &crd.observers {
        observe(&seen, &mut matches);
    }
    let a_check_needs_proof = matches.needs().contains(&Need::ProveObject);
    let shows_changing_default = matches.needs().iter().any(|need| matches!(need, Need::PersistDefault(_)));
    for need in matches.needs() {
        if let Need::Uncover(hidden) = need {
            scan.matched_rules.extend(rules_touching(crd, hidden));
        }
    }
    scan.record(object, matches, &crd.scan);
    let rules_matter = scan_after_rules(crd, &seen, scan);
    if let Some(view) = outcomes.first().map(|outcome| &outcome.view) {
        if rules_matter || !view.pruned_fields.is_empty() {
            scan.add_sample(SampleInterest::ValuesChange, object);
        } else if !view.defaulted.is_empty() {
            scan.add_sample(SampleInterest::GainsDefaults, object);
        }
    }
    is_copied || rules_matter || a_check_needs_proof || is_affected(crd, &seen, shows_changing_default)
}

/// The positions of the rules that will match a hidden field once it is uncovered.
fn rules_touching(crd: &CrdUpgrade, hidden: &FieldPath) -> Vec<usize> {
    let touches = |rule: &Verb| rule.subject().is_some_and(|path| path.touches(hidden));
    crd.own_edits().iter().enumerate().filter(|(_, rule)| touches(rule)).map(|(position, _)| position).collect()
}

/// Whether the object's own values can decide how the steps end, so that its shape does not stand for it.
fn is_affected(crd: &CrdUpgrade, seen: &Seen<'_>, shows_changing_default: bool) -> bool {
    let stored = seen.stored;
    let is_pruned = seen.pruned_fields.iter().any(|by| !by.pruned_fields.is_empty());
    let has_violations = seen.outcomes.iter().any(|outcome| !outcome.verdict.is_clean());
    let is_stored_in_another_version = !stored.versions.contains(&crd.context.handoff_version().name);
    if is_pruned || has_violations || is_stored_in_another_version {
        return true;
    }
    let may_be_written_under_installed_crd = shows_changing_default || may_rewrite_without_bridge(crd);
    let is_frozen_today =
        |stored_as: &String| !crd.context.upgrade.verdict_before(stored, stored_as).blocking.is_empty();
    may_be_written_under_installed_crd && stored.versions.iter().any(is_frozen_today)
}

/// A storage version that moves under strategy None always brings a bridge before any rewrite.
fn may_rewrite_without_bridge(crd: &CrdUpgrade) -> bool {
    let keeps_storage_version = crd.installed().storage().name == crd.target().storage().name;
    let has_webhook = crd.installed().conversion.is_webhook() || crd.target().conversion.is_webhook();
    crd.context.changed && (keeps_storage_version || has_webhook)
}

/// Records what the new CRD must preserve of the object once the rules are applied. Returns whether the rules change
/// the object or fail on it.
fn scan_after_rules(crd: &CrdUpgrade, seen: &Seen<'_>, scan: &mut ObjectScan) -> bool {
    let upgrade = &crd.context.upgrade;
    let stored = seen.stored;
    let handoff = crd.context.handoff_version();
    let awaits_conversion = seen.outcomes.is_empty() && !stored.versions.contains(&handoff.name);
    if crd.own_edits().is_empty() || awaits_conversion {
        preserve(crd, &stored.object, seen.pruned_fields, scan);
        return false;
    }
    let mut transformed = stored.object.clone();
    let matched = match crd.transform().simulate(&mut transformed) {
        Ok(matched) => matched,
        Err(error) => {
            scan.matched_rules.insert(error.rule);
            return true;
        }
    };
    preserve(crd, &transformed, &upgrade.pruned_by_version(stored, &transformed), scan);
    // Removing a value that its default then puts back is no change.
    upgrade.installed.defaults(handoff).apply(&mut transformed);
    let is_changed = !matched.is_empty() && transformed != stored.object;
    if is_changed {
        scan.matched_rules.extend(matched);
    }
    is_changed
}

fn preserve(crd: &CrdUpgrade, content: &Value, pruned: &[PrunedByVersion<'_>], scan: &mut ObjectScan) {
    for by in pruned {
        for field in &by.pruned_fields {
            let narrower_version_is_accepted =
                !by.on_storage_path && crd.context.accepts(&served_version_narrower::CHECK, Some(&field.path));
            if !narrower_version_is_accepted
                && crd.must_preserve(crd.own_loss(), field, content, crd.target(), by.version)
            {
                scan.preserve.add(&by.version.name, &by.version.schema, field);
            }
        }
    }
}

fn scan_copy(crd: &CrdUpgrade, original: &Value, scan: &mut ObjectScan) {
    let Some(target) = &crd.copy else { return };
    if object::is_being_deleted(original) || crd.is_replaced_by_chart(original) {
        return;
    }
    // The proof reports a condition that fails.
    if copy::is_copied(target.when.as_ref(), original) == Ok(false) {
        scan.not_copied.insert(ObjectName::of(original));
        return;
    }
    let mut copy = original.clone();
    let applied = crd.transform().contract(&mut copy);
    scan.originals.insert(ObjectName::of(original), content_hash(&copy));
    match applied {
        Ok(matched) => scan.matched_rules.extend(matched),
        Err(error) => {
            scan.matched_rules.insert(error.rule);
            return;
        }
    }
    let destination = &target.server.crd;
    for version in &destination.versions {
        let sees_it_unconverted = !destination.conversion.is_webhook() && (version.served || version.storage);
        if version.name != destination.request_version().name && !sees_it_unconverted {
            continue;
        }
        for field in target.server.pruned_fields(version, &copy) {
            if crd.must_preserve(&crd.loss_after_edits, &field, &copy, destination, version) {
                scan.preserve_in_copies.add(&version.name, &version.schema, &field);
            }
        }
    }
}
