use std::collections::BTreeMap;

use super::field_pruned::reported_path;
use super::{
    Affected, Check, Context, Evidence, Finding, FindingKey, Harm, Hook, Need, ObjectMatches, PreparedObserver, Probe,
    Seen, Severity, StepKind, Test,
};
use crate::additions::{Addition, AdditionKind, AdditionsRecord};
use crate::crd::object::{self, LAST_APPLIED, managed_fields};
use crate::crd::wording::named;
use crate::crd::{Crd, FieldPath, Segment, Version, diff};
use crate::json::Value;
use crate::simulate::hidden::{self, LastChange};
use crate::simulate::prune::{PruneCause, PrunedField};
use crate::simulate::storage_is_migrated;

pub const CHECK: Check = Check {
    id: "values-hidden",
    harm: Some(Harm::Lost),
    title: "etcd probably holds values that the installed schema prunes",
    what: "No client can read the values, and no backup taken through the API has them. The next write of each object erases them, whether it is a label, a status update or a storage version migration.",
    why: "An earlier change of the CRD removed the field, or an installer removed a marker that kept it. The API server prunes on every read, and etcd keeps the value until the object is written. `managedFields`, the last-applied annotation, the CRD's record of additions and the journal of an interrupted run can still show that it is there.",
    example: "`helm upgrade` wrote a CRD without `spec.glaze` last night. An object's `managedFields` still lists `f:glaze`.",
    way_out: "The plan's first step adds a marker that uncovers the values, before the backup and before any write of an object. A `move` rule can then carry them to a new field, and an `accept` rule lets them be erased.",
};

pub const HOOKS: &[Hook] =
    &[Hook::Probes(probes), Hook::PrepareObservers(prepare_observers), Hook::ReportUpgraded(report)];

/// What shows that values are hidden, the strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Sign {
    /// An addition that the CRD's annotation lists is gone.
    AdditionGone,
    ManagedFields,
    LastApplied,
    /// The annotation shows that the additions are gone, and does not list them.
    UnlistedAdditionsGone,
    /// Another client wrote the CRD in the middle of a run. The journal does not say which fields that hid.
    InterruptedRun,
}

/// The signs that the CRD's record of additions gives.
fn probes(context: &Context) -> Vec<Probe> {
    let installed = context.installed();
    let Some(record) = AdditionsRecord::of(installed) else { return Vec::new() };
    if record.kept.is_empty() && record.is_for(installed) {
        let key = FindingKey::for_crd(&CHECK).because(Sign::UnlistedAdditionsGone);
        return vec![Probe { need: Some(Need::UncoverEverything), ..Probe::new(key, Test::Present) }];
    }
    record
        .kept
        .iter()
        .filter(|kept| kept.is_missing_from(installed))
        .flat_map(|kept| probes_for(kept, installed))
        .collect()
}

/// An addition was meant to stay, so even an object that was written since counts, if it has the field's parent.
fn probes_for(kept: &Addition, installed: &Crd) -> Vec<Probe> {
    let paths = match kept.kind {
        AdditionKind::Marker if kept.fields.is_empty() => vec![kept.path.join(Segment::EachValue)],
        AdditionKind::Marker => kept.fields.iter().map(|field| kept.path.field(field)).collect(),
        AdditionKind::Declaration | AdditionKind::Nullable => vec![kept.path.clone()],
    };
    let schema = &installed.version(&kept.version).unwrap_or(installed.storage()).schema;
    let probe = |path: FieldPath| {
        let visible_part = diff::first_undeclared(schema, &path).as_ref().unwrap_or(&path).parent().unwrap_or_default();
        let key = FindingKey::new(&CHECK, "", path.clone()).because(Sign::AdditionGone);
        let need = if kept.kind == AdditionKind::Nullable { Need::UncoverNull(path) } else { Need::Uncover(path) };
        Probe { path: visible_part, need: Some(need), ..Probe::new(key, Test::Present) }
    };
    paths.into_iter().map(probe).collect()
}

/// The signs that the journal and each object's own metadata give.
fn prepare_observers(context: &Context) -> Vec<PreparedObserver> {
    let installed = context.installed();
    let generation = installed.generation();
    let last_run = context.facts.last_runs.get(&installed.name);
    let never_pruned_more = installed.legacy_preserve || generation == Some(1);
    // A run hides nothing, but it leaves names behind: of a parent that its rules emptied, or a field that a webhook renamed.
    let is_as_a_run_left_it = last_run.is_some_and(|run| run.is_finished && generation == Some(run.generation));
    if never_pruned_more || is_as_a_run_left_it {
        return Vec::new();
    }
    let run_was_interrupted = last_run.is_some_and(|run| !run.is_finished && generation > Some(run.generation));
    let last_change = LastChange::of(installed);
    vec![Box::new(move |seen, matches| {
        // `values-unseen` reports a CRD that is not the installed one.
        let is_wrong_crd = !seen.stored.undeclared_fields.is_empty();
        if is_wrong_crd || last_change.precedes(&seen.stored.object) {
            return;
        }
        observe_metadata(seen, matches);
        if run_was_interrupted {
            matches.add(FindingKey::for_crd(&CHECK).because(Sign::InterruptedRun), None);
            matches.need(Need::UncoverEverything);
        }
    })]
}

fn observe_metadata(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let mut add = |version: &Version, path: FieldPath, sign: Sign| {
        let field = PrunedField { path, cause: PruneCause::Undeclared };
        matches.add(FindingKey::new(&CHECK, "", reported_path(&field, &version.schema)).because(sign), None);
        matches.need(Need::Uncover(version.schema.generalise(&field.path)));
    };
    for entry in managed_fields::entries(&seen.stored.object) {
        for version in stored_versions(seen, entry) {
            for path in hidden::in_managed_fields(entry, &version.schema) {
                if !is_kept_by_another_version(seen, &path) {
                    add(version, path, Sign::ManagedFields);
                }
            }
        }
    }
    let Some(manifest) = last_applied(seen) else { return };
    let has_field_managers = !managed_fields::entries(&seen.stored.object).is_empty();
    for version in stored_versions(seen, &manifest) {
        for field in seen.context.upgrade.installed.pruned_fields(version, &manifest) {
            // The annotation also has fields that were pruned on create, or removed since. `managedFields` does not.
            let managers_know_better =
                has_field_managers && hidden::is_tracked_by_field_managers(&field.path, &version.schema);
            let held_a_value = field.cause == PruneCause::Undeclared && seen.context.loss.is_loss(&field, &manifest);
            let has_its_parent = field.path.parent().is_some_and(|parent| parent.get(&seen.stored.object).is_some());
            if held_a_value && has_its_parent && !managers_know_better && !is_kept_by_another_version(seen, &field.path)
            {
                add(version, field.path, Sign::LastApplied);
            }
        }
    }
}

/// The annotation alone is weak evidence, so it counts only if the CRD is known to have changed.
fn last_applied(seen: &Seen<'_>) -> Option<Value> {
    seen.context.installed().generation()?;
    serde_json::from_str(object::annotation(&seen.stored.object, LAST_APPLIED)?).ok()
}

/// The versions that the object may be stored in, and whose field names `source` uses. Under a conversion webhook, only
/// the version that `source` was written through has them.
fn stored_versions<'a>(seen: &'a Seen<'_>, source: &'a Value) -> impl Iterator<Item = &'a Version> {
    let installed = seen.context.installed();
    installed.possibly_stored().filter(move |version| {
        if installed.conversion.is_webhook() {
            version.name == object::group_version(source).1
        } else {
            seen.stored.versions.contains(&version.name)
        }
    })
}

/// Whether the name may stand for a value that is not hidden: one that a webhook has renamed, or one that another stored
/// version keeps and the input cannot show. `values-unseen` is about the latter.
fn is_kept_by_another_version(seen: &Seen<'_>, path: &FieldPath) -> bool {
    let installed = seen.context.installed();
    let read_through = object::group_version(&seen.stored.object).1;
    let mut declaring =
        installed.versions.iter().filter(|version| diff::first_undeclared(&version.schema, path).is_none());
    declaring.any(|version| {
        let was_read = version.name == read_through || (seen.context.sees_everything() && version.served);
        installed.conversion.is_webhook() || (seen.stored.versions.contains(&version.name) && !was_read)
    })
}

/// One finding for each path, with its strongest sign.
fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let mut by_path = BTreeMap::new();
    for (key, sign, affected) in evidence.counts.with_reason::<Sign>(&CHECK) {
        by_path.entry(&key.path).or_insert((key, *sign, affected));
    }
    let mut findings = Vec::new();
    for (path, (key, sign, affected)) in by_path {
        let (severity, cause) = match sign {
            Sign::AdditionGone => (
                Severity::Error,
                "An earlier plan added a marker or declaration that kept them, and the CRD no longer has it.",
            ),
            Sign::ManagedFields => (
                Severity::Error,
                "Their managedFields list it, the installed schema prunes it, and they were not written since the CRD changed.",
            ),
            Sign::LastApplied => (
                Severity::Warning,
                "Their last-applied annotation has it, the installed schema prunes it, and they were not written since the CRD changed.",
            ),
            Sign::UnlistedAdditionsGone => (
                Severity::Error,
                "An earlier plan added markers or declarations that kept values, and the CRD no longer has them.",
            ),
            Sign::InterruptedRun => {
                (Severity::Warning, "The journal has an unfinished run, and another client has written the CRD since.")
            }
        };
        let consequence = if path.is_root() {
            "etcd may hold values of these objects that the installed schema prunes. Each object's next write erases them.".to_owned()
        } else {
            format!(
                "etcd probably holds values at {} that no client can read. Each object's next write erases them.",
                named(path)
            )
        };
        let mut finding = evidence.context.finding_for(&CHECK, severity, key, affected).saying(
            consequence,
            cause,
            "No step uncovers them. To keep them, add a preserve-unknown-fields marker before anything writes.",
        );
        finding.offer_acceptance(path);
        findings.push(with_remedy(finding, path, evidence));
    }
    findings
}

/// For `recover`, whose backups show values that the objects' metadata does not. `step` uncovers them.
pub fn report_from_backup(crd: &str, path: &FieldPath, objects: &Affected, step: Option<&str>) -> Finding {
    let finding = Finding::new(&CHECK, Severity::Error, crd).at(path).affecting(objects).saying(
        format!("etcd holds values at {} that no client can read. Each object's next write erases them.", named(path)),
        "The backup has them, the installed schema prunes them, and the objects were not written since the backup.",
        "No step uncovers them. To keep them, add a preserve-unknown-fields marker before anything writes.",
    );
    finding.remedied_by(step, "The plan uncovers them with a marker, before it writes any object.")
}

fn with_remedy(mut finding: Finding, path: &FieldPath, evidence: &Evidence<'_>) -> Finding {
    let installed = evidence.context.installed();
    let target = evidence.context.target();
    let has_webhook = installed.conversion.is_webhook() || target.conversion.is_webhook();
    if has_webhook && storage_is_migrated(installed, target) && !path.is_root() {
        let uncovering =
            evidence.step(&[StepKind::Uncover]).filter(|_| evidence.step(&[StepKind::RewriteObjects]).is_none());
        finding.remedy = "A storage version migration would send them through a conversion webhook, which may drop them. Uncover them first with the plan from crdplan audit --out, and then plan again.".to_owned();
        return finding.remedied_by(uncovering, "The plan uncovers them, and leaves the storage version migration for later: the conversion webhook may drop them.");
    }
    let afterwards = if path.is_root() {
        "If the new CRD would prune any, the run stops before it is installed: plan again then.".to_owned()
    } else if let Some(rule) = evidence.rule_that_removes(path) {
        format!("Then a rule decides: {}.", rule.summary())
    } else {
        "They stay readable. For values that a write has erased already, see crdplan recover.".to_owned()
    };
    let remedy = format!(
        "The plan uncovers them with a marker, before the backup and before it writes any object. {afterwards}"
    );
    finding.remedied_by(evidence.step(&[StepKind::Uncover]), remedy)
}
