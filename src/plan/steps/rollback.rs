//! The way back from wherever a plan has got to, as a plan of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::check::{Finding, conversion_lossy};
use crate::crd::{Crd, diff};
use crate::plan::model::bodies::Bodies;
use crate::plan::model::file::Plan;
use crate::plan::model::planned::{Phase, PlannedStep};
use crate::plan::model::step::{Action, OwnerKind, Step};
use crate::plan::model::wording;
use crate::plan::releases::CrdSet;
use crate::plan::schema::bridge::{Bridge, Direction, opened_root};
use crate::plan::schema::injected::with_injected_settings;

use crate::plan::steps::order::{StepGraph, StepList};
use crate::plan::steps::per_crd::Transition;
use crate::plan::timeline::{CrdTimeline, Timeline};
use crate::rules::{Undo, Verb};

/// Undoes the steps towards one release.
pub struct RollbackPlan {
    pub steps: Vec<Step>,
    bodies: Bodies,
    /// What to take back in each CRD's objects.
    undo: BTreeMap<String, Undo>,
    /// A conversion that may lose a value on the way forward may lose it on the way back.
    lossy_conversions: Vec<Finding>,
    /// The index of the first step that it undoes.
    pub from: usize,
}

/// How far the run of a plan has come.
pub struct Reached<'a> {
    pub live: &'a CrdSet,
    pub is_begun: &'a dyn Fn(&Step) -> bool,
    /// Whether the operator of a plan that has no gate is to be downgraded first.
    pub downgrades_operator: bool,
}

/// One CRD's way back.
struct CrdRollback {
    steps: Vec<PlannedStep>,
    undo: Undo,
    departing_owner: Option<OwnerKind>,
}

impl Plan {
    /// The first step towards the latest release for which anything has been changed. A kind stays readable.
    pub fn last_stretch_begun(&self, is_begun: impl Fn(&Step) -> bool) -> Option<usize> {
        let changes =
            |step: &Step| !matches!(step.action, Action::MakeReadable { .. } | Action::Backup | Action::Verify);
        let latest = self.steps.iter().rfind(|step| changes(step) && is_begun(step))?;
        self.steps.iter().position(|step| changes(step) && step.release == latest.release)
    }
}

impl RollbackPlan {
    /// Leads from the live CRDs back to those before step `from`. A CRD that did not exist then stays.
    pub fn new(plan: &Plan, from: usize, reached: &Reached<'_>) -> Self {
        let upgrade = Timeline::of(plan);
        // The operator may have been upgraded although the gate is still waiting.
        let needs_bridge = |step: &Step| {
            step.action == Action::HelmUpgrade && plan.helm.as_ref().is_some_and(|helm| helm.has_own_objects)
        };
        let has_gate = plan.steps[from..]
            .iter()
            .any(|step| (step.action.is_gate() || needs_bridge(step)) && (reached.is_begun)(step));
        let mut list = StepList::default();
        let mut crds = BTreeMap::new();
        for (name, live) in reached.live {
            let timeline = upgrade.crd(name);
            let is_undone = |(index, action): &(usize, &Action)| {
                *index >= from && !action.verifies() && (reached.is_begun)(&plan.steps[*index])
            };
            let begun: Vec<_> = timeline.actions().filter(is_undone).collect();
            if let Some(goal) = timeline.before(from).filter(|_| !begun.is_empty()) {
                list.add_body(Plan::installed_key(name), live);
                crds.insert(name, reverse_crd(timeline, &begun, live, &reachable(goal, live), has_gate));
            }
        }

        let release = plan.steps[..from].iter().rev().find_map(|step| step.release.as_deref());
        list.extend(&StepGraph {
            chains: crds.values().map(|crd| crd.steps.as_slice()).collect(),
            gate: has_gate.then(|| "The operator was upgraded, or may have been.".to_owned()),
            owners: crds.values().filter_map(|crd| crd.departing_owner.clone()).collect(),
            name_transfers: Vec::new(),
            release,
        });
        for end in crds.values().filter_map(|crd| crd.steps.last()).filter(|_| release.is_none()) {
            let why = "The objects should be as in the backup, but for what others have edited.";
            list.push(Action::Verify, Some(&end.crd), why, None);
        }
        list.steps.iter_mut().for_each(wording::backwards);
        if let Some(helm) = &plan.helm
            && plan.steps.iter().any(|step| step.action.changes_operator() && (reached.is_begun)(step))
        {
            list.add_helm_rollback(helm);
        }
        list.undo_guard(&plan.steps, reached.is_begun, |name| upgrade.crd(name).before(from));
        if reached.downgrades_operator && !has_gate {
            list.steps.insert(0, wording::operator_command_backwards(release));
        }
        Self {
            bodies: Bodies::pack(&list.bodies),
            steps: list.steps,
            undo: crds.into_iter().map(|(name, crd)| (name.clone(), crd.undo)).collect(),
            lossy_conversions: plan.findings.iter().filter(|it| it.is(&conversion_lossy::CHECK)).cloned().collect(),
            from,
        }
    }

    pub fn timeline(&self) -> Timeline<'_> {
        Timeline::new(&self.steps, &self.bodies, self.lossy_conversions.iter()).undoing(&self.undo)
    }
}

/// `begun` are the steps to undo, each with its index in the upgrade.
fn reverse_crd(
    upgrade: &CrdTimeline<'_>,
    begun: &[(usize, &Action)],
    live: &Crd,
    goal: &Crd,
    has_gate: bool,
) -> CrdRollback {
    let with_body = begun.iter().filter(|(_, action)| matches!(action, Action::Bridge | Action::Install));
    let written: Vec<_> = with_body.filter_map(|(index, _)| upgrade.written_by(*index)).collect();
    let rules = begun.iter().find_map(|(_, action)| match action {
        Action::Transform { rules, .. } if !rules.is_empty() => Some(rules.clone()),
        _ => None,
    });
    let saved_as = goal.version(&upgrade.version_of_rules(goal)).unwrap_or(goal.request_version());
    let later = written.iter().flat_map(|crd| {
        crd.version(&saved_as.name).into_iter().chain((!crd.conversion.is_webhook()).then(|| crd.storage()))
    });
    let undo = Undo::new(rules.unwrap_or_default(), &saved_as.schema, later.map(|version| &*version.schema));

    let reopening = reopening(live, &written, &saved_as.name).or_else(|| uncovering(live, written.last()?));
    let live = reopening.as_ref().map_or(live, |step| &step.crd);
    // Whatever has to be converted back is converted first, by the operator that runs now.
    let converts_back = live.conversion.is_webhook() && live.serves(&saved_as.name);
    // Clients can have written through a version only while it was served.
    let was_served = |name: &str| written.iter().chain([live]).any(|crd| crd.serves(name));
    let has_stale_managers = live.versions.iter().any(|version| {
        !goal.serves(&version.name) && (was_served(&version.name) || goal.version(&version.name).is_none())
    });
    let loosened: Vec<Verb> = [undo.rules(), &undo.inverse].concat();
    let transition = Transition {
        installed: live,
        result: goal,
        handoff_version: if converts_back { &saved_as.name } else { &live.storage().name },
        rules: &loosened,
        rules_after_conversion: &[],
        defaults_to_persist: Vec::new(),
        manager_versions: None,
        has_stale_managers,
        outdated_manager_versions: Vec::new(),
        direction: Direction::Back,
    };
    let copies: Vec<_> = begun.iter().filter(|(_, action)| matches!(action, Action::Copy { .. })).collect();
    let mut steps = if copies.len() == begun.len() { Vec::new() } else { transition.steps(has_gate) };
    // A storage version migration that was pending before the run is not the rollback's to make.
    let has_moved_storage = live.storage().name != goal.storage().name
        || begun.iter().any(|(_, action)| matches!(action, Action::SwitchStorage { .. }))
        // An installer that wrote the new CRD has moved it too, if only for a moment.
        || live.possibly_stored().any(|stored| goal.version(&stored.name).is_none());
    if !has_moved_storage && transition.handoff_version == live.storage().name {
        // The install step repairs `managedFields`, but by then a webhook that came with the run has gone.
        let repairs_early = |step: &PlannedStep| {
            step.phase == Phase::UnderInstalledCrd
                && has_stale_managers
                && !live.conversion.is_same_as(&goal.conversion)
        };
        steps.retain(|step| match step.action {
            Action::Rewrite(_) => repairs_early(step),
            Action::TrimStoredVersions { .. } => false,
            _ => true,
        });
    }
    for step in &mut steps {
        if let Action::Transform { rules, .. } = &mut step.action {
            rules.clone_from(&undo.inverse);
        }
    }
    let copy = copies.first().map(|(_, action)| first_step((*action).clone(), live.clone(), String::new()));
    let departing_owner = transition.departing_owner();
    CrdRollback { steps: reopening.into_iter().chain(copy).chain(steps).collect(), undo, departing_owner }
}

fn first_step(action: Action, crd: Crd, why: String) -> PlannedStep {
    PlannedStep { action, phase: Phase::UnderInstalledCrd, after_gate: false, crd, why }
}

/// The webhook can convert objects back only to a version that is served. The run's own bridge serves it.
fn reopening(live: &Crd, written: &[Crd], version: &str) -> Option<PlannedStep> {
    let serves_both =
        |crd: &&Crd| crd.conversion.is_webhook() && crd.serves(version) && crd.version(&live.storage().name).is_some();
    let bridge = written.iter().rfind(serves_both).filter(|_| live.conversion.is_webhook() && !live.serves(version))?;
    let mut crd =
        Crd { stored_versions: live.stored_versions.clone(), ..with_injected_settings(bridge.clone(), Some(live)) };
    crd.switch_storage(&live.storage().name);
    let why = format!("The objects have to be converted back to {version}, which is no longer served.");
    Some(first_step(Action::Bridge, crd, why))
}

/// If an installer has replaced the run's CRD by a narrower one, etcd can hold values that no read shows. They have to
/// be visible again before the rollback writes any object.
fn uncovering(live: &Crd, last_written: &Crd) -> Option<PlannedStep> {
    let through = live.request_version();
    let as_written = match last_written.version(&through.name) {
        None if !last_written.conversion.is_webhook() => last_written.request_version(),
        same => same?,
    };
    // The webhook of the run's CRD may not be running any more.
    let needs_other_webhook = last_written.conversion.is_webhook() && !live.conversion.is_webhook();
    if needs_other_webhook || live.legacy_preserve || diff::gaps(&as_written.schema, &through.schema).is_empty() {
        return None;
    }
    let result = &with_injected_settings(last_written.clone(), Some(live));
    let crd =
        Bridge { current: live, result, rules: Vec::new(), manager_versions: None, direction: Direction::Forward }
            .build();
    let why = "The CRD has been replaced by one that hides fields which the run wrote or kept.".to_owned();
    Some(first_step(Action::Bridge, crd, why))
}

/// The old CRD as it can be written now. `spec.preserveUnknownFields` cannot be set again, so markers stand in.
fn reachable(mut old: Crd, live: &Crd) -> Crd {
    if old.legacy_preserve && !live.legacy_preserve {
        old.legacy_preserve = false;
        old.versions
            .iter_mut()
            .for_each(|version| (version.schema, version.has_schema) = (Arc::new(opened_root(&version.schema)), true));
    }
    with_injected_settings(old, Some(live))
}
