//! Derives a candidate plan for one release from what the scan found: the CRDs as they will be, and the steps.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::order::StepGraph;
use super::per_crd::Transition;
use crate::check::version_unserved::departing;
use crate::check::{Fate, Need, default_changed, values_hidden, version_in_use};
use crate::crd::names::{self, NameIndex};
use crate::crd::{Crd, FieldPath};
use crate::json::Value;
use crate::plan::model::planned::{Phase, PlannedCrd, PlannedStep};
use crate::plan::model::step::{Action, OwnerKind};
use crate::plan::schema::bridge::Direction;
use crate::plan::schema::injected::with_injected_settings;
use crate::plan::schema::preserve::FieldsToPreserve;
use crate::plan::schema::uncover::HiddenFields;
use crate::plan::upgrade::{CrdUpgrade, ReleaseUpgrade};
use crate::words::listed;

/// The steps of an upgrade. `operator_must_run` forces a gate, for a route of several releases, each of whose operators
/// has to run.
pub fn upgrade_steps(upgrade: &mut ReleaseUpgrade<'_>, operator_must_run: bool) {
    let owner = |crd: &CrdUpgrade| {
        stale_owner(crd).filter(|_| crd.context.changed).or_else(|| transition(crd).departing_owner())
    };
    upgrade.owners = upgrade.crds.iter().filter_map(owner).collect();
    migration_steps(upgrade, operator_must_run, |_| true);
}

/// Sets the gate, and the steps that take each chosen CRD to its result. The others get none.
pub fn migration_steps(
    upgrade: &mut ReleaseUpgrade<'_>,
    operator_must_run: bool,
    is_chosen: impl Fn(&CrdUpgrade) -> bool + Sync,
) {
    upgrade.gate = gate(upgrade, operator_must_run, &is_chosen);
    let steps: Vec<_> =
        upgrade.crds.par_iter().map(|crd| if is_chosen(crd) { steps(crd, upgrade) } else { Vec::new() }).collect();
    for (crd, steps) in upgrade.crds.iter_mut().zip(steps) {
        crd.planned.steps = steps;
    }
}

/// The steps of all CRDs, with what constrains their order.
pub fn step_graph<'a>(upgrade: &'a ReleaseUpgrade<'_>, release: Option<&'a str>) -> StepGraph<'a> {
    let planned = upgrade.planned();
    let claimants = NameIndex::new(planned.values().map(|&planned| &planned.result));
    let mut name_transfers = Vec::new();
    for holder in upgrade.crds.iter().map(CrdUpgrade::installed) {
        name_transfers.extend(claimants.rivals_of(holder).into_iter().map(|claimant| (&*holder.name, &*claimant.name)));
    }
    StepGraph {
        chains: planned.values().map(|&planned| planned.steps.as_slice()).collect(),
        gate: upgrade.gate.clone(),
        owners: upgrade.owners.clone(),
        name_transfers,
        release,
    }
}

/// Sets the CRD that each one ends as. A new CRD gets its one step here too.
pub fn plan_results(upgrade: &mut ReleaseUpgrade<'_>) {
    let mut copy_sources = BTreeMap::<&str, Vec<&CrdUpgrade>>::new();
    for crd in &upgrade.crds {
        if let Some(destination) = crd.copy_destination() {
            copy_sources.entry(&destination.name).or_default().push(crd);
        }
    }
    let with_additions = |(name, target): (&String, &Crd)| {
        let sources = copy_sources.get(name.as_str()).map_or(&[][..], Vec::as_slice);
        (name.clone(), with_additions(target, upgrade.crd(name), sources))
    };
    let mut results: BTreeMap<_, _> = upgrade.release.crds.par_iter().map(with_additions).collect();
    for crd in &mut upgrade.crds {
        crd.planned =
            results.remove(crd.name()).unwrap_or_else(|| PlannedCrd::unchanged(&without_claimed_short_names(crd)));
    }
    upgrade.new_crds = results.into_iter().map(|(name, new)| (name, new.installed_anew("The CRD is new."))).collect();
}

/// The release's CRD, with what it needs to preserve the values of its own objects and of the copies that it receives.
fn with_additions(target: &Crd, own: Option<&CrdUpgrade>, copy_sources: &[&CrdUpgrade]) -> PlannedCrd {
    let mut preserve = own.map(fields_to_preserve).unwrap_or_default();
    for source in copy_sources {
        preserve.merge(source.scan.preserve_in_copies.clone());
    }
    let mut old_schemas = Vec::new();
    for source in own.iter().chain(copy_sources) {
        old_schemas.push(&*source.context.handoff_version().schema);
        old_schemas.extend(source.installed().versions.iter().map(|version| &*version.schema));
    }
    let (result, additions) = preserve.apply(target, &old_schemas);
    let live = own.map(CrdUpgrade::installed);
    let stored_versions = live.and_then(|live| live.stored_versions.clone());
    PlannedCrd {
        result: Crd { stored_versions, ..with_injected_settings(result, live) },
        additions,
        uncovered: own.and_then(|crd| crd.readable.clone().or_else(|| hidden_fields(crd).uncover(crd.installed()))),
        steps: Vec::new(),
    }
}

/// The fields that are probably hidden, but for those that an `accept` rule lets be erased.
fn hidden_fields(crd: &CrdUpgrade) -> HiddenFields {
    let is_accepted = |path| crd.context.accepts(&values_hidden::CHECK, path);
    let mut hidden = HiddenFields::default();
    for need in &crd.scan.needs {
        match need {
            Need::Uncover(path) if !is_accepted(Some(path)) => hidden.fields.push(path.clone()),
            Need::UncoverNull(path) if !is_accepted(Some(path)) => hidden.nulls.push(path.clone()),
            Need::UncoverEverything if !is_accepted(None) => hidden.has_unknown_paths = true,
            _ => {}
        }
    }
    hidden
}

fn fields_to_preserve(crd: &CrdUpgrade) -> FieldsToPreserve {
    let mut preserve = crd.scan.preserve.clone();
    preserve.add_recorded_unseen(crd.installed(), crd.target());
    // Helm's own upgrade may have taken the values out of the chart's objects. Planning the same chart again should
    // still find nothing to do, so the additions stay until the CRD changes.
    if crd.target().helm_source.is_some() {
        preserve.add_recorded(crd.installed(), crd.target(), |path| crd.own_edits_remove(path));
    }
    for need in &crd.scan.needs {
        if let Need::PreserveUnseen { version, path } = need
            && !crd.own_edits_remove(path)
        {
            preserve.add_unseen(version, path);
        }
    }
    let mut hidden = hidden_fields(crd);
    hidden.fields.retain(|path| !crd.own_edits_remove(path));
    hidden.preserve_in(crd.target(), &mut preserve);
    preserve.declare_at(crd.declare_at.clone());
    preserve
}

/// A CRD that the release lacks stays as it is, but gives up the short names of the CRD that its objects are copied to.
fn without_claimed_short_names(crd: &CrdUpgrade) -> Crd {
    let mut remaining = crd.installed().clone();
    let Some(destination) = crd.copy_destination() else { return remaining };
    let claimed = names::shared(destination, crd.installed());
    if let Some(Value::Array(short_names)) = remaining.names.get_mut("shortNames") {
        short_names.retain(|name| !name.as_str().is_some_and(|name| claimed.contains(name)));
    }
    remaining.names.retain(|_, names| !names.as_array().is_some_and(Vec::is_empty));
    remaining
}

fn gate(
    upgrade: &ReleaseUpgrade<'_>,
    operator_must_run: bool,
    is_chosen: impl Fn(&CrdUpgrade) -> bool,
) -> Option<String> {
    let mut reasons = Vec::new();
    for crd in upgrade.crds.iter().filter(|crd| is_chosen(crd)) {
        let kind = &crd.installed().kind;
        if let Some(reason) = transition(crd).gate_reason() {
            reasons.push(format!("{kind} {reason}"));
        } else if has_copies_to_make(crd, upgrade) {
            reasons.push(format!("{kind} is replaced by another CRD"));
        }
    }
    if !reasons.is_empty() {
        Some(format!("The rest would break the old operator, or needs the new one: {}.", listed(reasons)))
    } else if operator_must_run {
        Some("This release has to run before the next steps.".into())
    } else {
        None
    }
}

fn has_copies_to_make(crd: &CrdUpgrade, upgrade: &ReleaseUpgrade<'_>) -> bool {
    let Some(destination) = crd.copy_destination() else { return false };
    // Until the new CRD is installed, objects can only be created in the old one.
    let destination_is_new = upgrade.crd(&destination.name).is_none();
    destination_is_new || !upgrade.uncopied(crd).is_empty() || upgrade.has_outdated_copies(crd)
}

/// The CRD's kind, if the scan found dependents that name it through a version which is not served afterwards.
pub fn stale_owner(crd: &CrdUpgrade) -> Option<OwnerKind> {
    OwnerKind::of(&crd.planned.result).filter(|_| crd.scan.needs.contains(&Need::RepairOwnerReferences))
}

fn steps(crd: &CrdUpgrade, upgrade: &ReleaseUpgrade<'_>) -> Vec<PlannedStep> {
    let is_left_alone = match crd.fate() {
        Fate::Upgraded => false,
        Fate::Stranded => crd.scan.objects.count > 0,
        Fate::Removed => crd.installed().same_spec(&crd.planned.result),
    };
    let mut steps = if is_left_alone { Vec::new() } else { transition(crd).steps(upgrade.gate.is_some()) };
    if crd.scan.needs.contains(&Need::BridgeWithReleaseMetadata) {
        for bridge in steps.iter_mut().filter(|step| step.action == Action::Bridge) {
            add_labels_and_annotations(&mut bridge.crd, crd.target());
        }
    }
    if has_copies_to_make(crd, upgrade) {
        add_copy_steps(&mut steps, crd);
    }
    steps
}

fn add_labels_and_annotations(bridge: &mut Crd, target: &Crd) {
    let released = target.to_manifest()["metadata"].take();
    for field in ["labels", "annotations"] {
        for (key, value) in released[field].as_object().into_iter().flatten() {
            bridge.metadata.get_or_insert_with(field, Value::default)[key.as_str()] = value.clone();
        }
    }
}

fn transition(crd: &CrdUpgrade) -> Transition<'_> {
    let installed = crd.planned.uncovered.as_ref().unwrap_or(crd.installed());
    let writes_crd = !installed.same_spec(&crd.planned.result);
    // Rules go with a change of the CRD even if no object needs them yet. After that change, only if one still does.
    let applies_rules = writes_crd || !crd.scan.matched_rules.is_empty();
    let managers_are_known = !crd.scan.needs.contains(&Need::AssumeAnyManagerVersion);
    Transition {
        installed,
        result: &crd.planned.result,
        handoff_version: &crd.context.handoff_version().name,
        rules: if applies_rules { crd.own_edits() } else { &[] },
        rules_after_conversion: if writes_crd { &crd.edits_after_conversion } else { &[] },
        defaults_to_persist: if writes_crd { defaults_to_persist(crd) } else { Vec::new() },
        manager_versions: managers_are_known.then_some(&crd.scan.manager_versions),
        has_stale_managers: has_stale_managers(crd, writes_crd),
        outdated_manager_versions: version_in_use::versions_to_replace_in_managed_fields(&crd.context),
        direction: Direction::Forward,
    }
}

fn defaults_to_persist(crd: &CrdUpgrade) -> Vec<FieldPath> {
    let mut paths = Vec::new();
    for need in &crd.scan.needs {
        let Need::PersistDefault(path) = need else { continue };
        let may_follow_new_default = crd.context.accepts(&default_changed::CHECK, Some(path));
        if !may_follow_new_default && !crd.own_edits_remove(path) {
            paths.push(path.clone());
        }
    }
    paths
}

fn has_stale_managers(crd: &CrdUpgrade, writes_crd: bool) -> bool {
    let needs = |need: Need| crd.scan.needs.contains(&need);
    let names_removed_version = needs(Need::RepairManagersOfRemovedVersion);
    if !crd.context.changed {
        // A CRD that the release does not change is left alone, unless a version is gone.
        return names_removed_version;
    }
    // If the CRD already is the target with its additions, an earlier run has done the repair.
    writes_crd
        && (names_removed_version
            || needs(Need::RepairManagersOfNarrowerVersion)
            || (needs(Need::AssumeAnyManagerVersion)
                && could_have_stale_managers(crd.installed(), &crd.planned.result)))
}

/// Whether any version that `managedFields` could name today cannot describe the objects under `result`.
fn could_have_stale_managers(installed: &Crd, result: &Crd) -> bool {
    let sound = Transition::sound_manager_versions(result);
    let becomes_unsound = |version: &crate::crd::Version| {
        result.version(&version.name).is_none() || (version.served && !sound.contains(&version.name))
    };
    departing(installed, result).next().is_some() || installed.versions.iter().any(becomes_unsound)
}

/// Copies once for the new operator to find, and once more for what was written to the originals meanwhile.
fn add_copy_steps(steps: &mut Vec<PlannedStep>, crd: &CrdUpgrade) {
    let Some(copy) = &crd.copy else { return };
    let action = Action::Copy {
        to: copy.server.crd.name.clone(),
        namespace: copy.namespace.clone(),
        when: copy.when.clone(),
        rules: crd.edits.clone(),
    };
    let passes = [
        (false, "The new operator looks only at the new CRD."),
        (true, "Originals may have been created or edited while the operator was upgraded."),
    ];
    for (after_gate, why) in passes {
        let position = steps.iter().take_while(|step| after_gate || !step.after_gate).count();
        let crd = steps[..position].last().map_or(crd.installed(), |step| &step.crd).clone();
        steps.insert(
            position,
            PlannedStep { action: action.clone(), phase: Phase::Copy, after_gate, crd, why: why.into() },
        );
    }
}
