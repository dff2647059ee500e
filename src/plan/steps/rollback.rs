//! The way back from wherever a plan has got to, as a plan of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::crd::{Crd, diff};
use crate::plan::model::bodies::Bodies;
use crate::plan::model::planned::{Phase, PlannedStep};
use crate::plan::releases::CrdSet;
use crate::plan::schema::bridge::opened_root;
use crate::plan::schema::bridge::{Bridge, Direction};
use crate::plan::steps::helm::runs_helm;
use crate::plan::steps::order::{StepGraph, StepList};
use crate::plan::steps::per_crd::Transition;
use crate::plan::{Action, Plan, Step, with_live_ca_bundle};
use crate::rules::{Undo, Verb};

pub struct Reversal {
    pub plan: Plan,
    /// What to take back in each CRD's objects.
    pub undo: BTreeMap<String, Undo>,
    /// The first of the forward steps that it undoes.
    pub from: usize,
}

/// Where a reversal's bodies hold the CRD whose labels and annotations are taken out again.
pub fn superseded_key(crd: &str) -> String {
    format!("superseded/{crd}")
}

impl Plan {
    /// The first step towards the latest release for which anything has been changed.
    pub fn last_stretch_begun(&self, is_begun: impl Fn(&Step) -> bool) -> Option<usize> {
        let changes = |step: &Step| !matches!(step.action, Action::Backup | Action::Verify);
        let latest = self.steps.iter().rfind(|step| changes(step) && is_begun(step))?;
        self.steps.iter().position(|step| changes(step) && step.release == latest.release)
    }

    /// The release that the steps before `index` lead to. None for the one that was installed at planning.
    pub fn release_before(&self, index: usize) -> Option<&str> {
        self.steps[..index].iter().rev().find_map(|step| step.release.as_deref())
    }

    /// Leads from the `live` CRDs back to those before step `from`. A CRD that did not exist then stays.
    pub fn reversal(&self, from: usize, live: &CrdSet, is_begun: impl Fn(&Step) -> bool, has_gate: bool) -> Reversal {
        let (mut list, mut undo, mut chains, mut owners) =
            (StepList::default(), BTreeMap::new(), Vec::new(), Vec::new());
        for (name, live) in live {
            let begun: Vec<_> = self.steps[from..]
                .iter()
                .filter(|step| step.concerns(name) && step.action != Action::Verify && is_begun(step))
                .collect();
            let Some(goal) = self.crd_before(from, name).filter(|_| !begun.is_empty()).map(|old| reachable(old, live))
            else {
                continue;
            };
            let written: Vec<_> = begun.iter().filter_map(|step| self.body(&step.id)).collect();
            let rules = begun.iter().find_map(|step| {
                if let Action::Transform { rules, .. } = &step.action {
                    Some(rules.clone()).filter(|rules| !rules.is_empty())
                } else {
                    None
                }
            });
            let saved_as = goal.version(&self.backup_version(&goal)).unwrap_or(goal.request_version());
            let later = written.iter().flat_map(|crd| {
                crd.version(&saved_as.name).into_iter().chain((!crd.conversion.is_webhook()).then(|| crd.storage()))
            });
            let taken_back =
                Undo::new(rules.unwrap_or_default(), &saved_as.schema, later.map(|version| &*version.schema));

            let reopening = reopening(live, &written, &saved_as.name).or_else(|| uncovering(live, written.last()?));
            let (at_the_start, live) = (live, reopening.as_ref().map_or(live, |step| &step.crd));
            // Whatever has to be converted back is converted first, by the operator that runs now.
            let handoff_version = if live.conversion.is_webhook() && live.serves(&saved_as.name) {
                &saved_as.name
            } else {
                &live.storage().name
            };
            let loosened: Vec<Verb> = [taken_back.rules(), &taken_back.inverse].concat();
            let transition = Transition {
                installed: live,
                result: &goal,
                handoff_version,
                rules: &loosened,
                rules_after_conversion: &[],
                defaults_to_persist: Vec::new(),
                manager_versions: None,
                has_stale_managers: live.versions.iter().any(|version| !goal.serves(&version.name)),
                outdated_manager_versions: Vec::new(),
                direction: Direction::Back,
            };
            let only_copied = begun.iter().all(|step| matches!(step.action, Action::Copy { .. }));
            let mut chain = if only_copied { Vec::new() } else { transition.steps(has_gate) };
            for step in &mut chain {
                if let Action::Transform { rules, .. } = &mut step.action {
                    rules.clone_from(&taken_back.inverse);
                }
            }
            if let Some(copy) = begun.iter().find(|step| matches!(step.action, Action::Copy { .. })) {
                chain.insert(
                    0,
                    PlannedStep {
                        action: copy.action.clone(),
                        phase: Phase::UnderInstalledCrd,
                        after_gate: false,
                        crd: live.clone(),
                        why: String::new(),
                    },
                );
            }
            owners.extend(transition.departing_owner());
            chain.splice(0..0, reopening);
            list.add_body(Plan::installed_key(name), at_the_start);
            list.bodies.extend(written.last().map(|crd| (superseded_key(name), crd.clone())));
            undo.insert(name.clone(), taken_back);
            chains.push(chain);
        }
        let gate = has_gate.then(|| "The operator was upgraded, or may have been.".to_owned());
        let earlier_release = self.release_before(from);
        list.extend(&StepGraph {
            chains: chains.iter().map(Vec::as_slice).collect(),
            gate,
            owners,
            name_transfers: Vec::new(),
            release: earlier_release,
        });
        for end in chains.iter().filter_map(|chain| chain.last()).filter(|_| earlier_release.is_none()) {
            list.push(
                Action::Verify,
                Some(&end.crd),
                "The objects should be as in the backup, but for what others have edited.",
                None,
            );
        }
        list.steps.iter_mut().for_each(crate::plan::model::wording::backwards);
        if let Some(helm) = &self.helm
            && self.steps.iter().any(|step| runs_helm(step) && is_begun(step))
        {
            list.add_helm_rollback(helm);
        }
        let plan = Plan {
            steps: list.steps,
            bodies: Bodies::pack(&list.bodies),
            findings: Vec::new(),
            crds: Vec::new(),
            releases: Vec::new(),
            ..self.clone()
        };
        Reversal { plan, undo, from }
    }
}

/// The webhook can convert objects back only to a version that is served. The run's own bridge serves it.
fn reopening(live: &Crd, written: &[Crd], version: &str) -> Option<PlannedStep> {
    let serves_both =
        |crd: &&Crd| crd.conversion.is_webhook() && crd.serves(version) && crd.version(&live.storage().name).is_some();
    let bridge = written.iter().rfind(serves_both).filter(|_| live.conversion.is_webhook() && !live.serves(version))?;
    let mut crd =
        Crd { stored_versions: live.stored_versions.clone(), ..with_live_ca_bundle(bridge.clone(), Some(live)) };
    crd.switch_storage(&live.storage().name);
    let why = format!("The objects have to be converted back to {version}, which is no longer served.");
    Some(PlannedStep { action: Action::Bridge, phase: Phase::UnderInstalledCrd, after_gate: false, crd, why })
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
    let result = &with_live_ca_bundle(last_written.clone(), Some(live));
    let crd =
        Bridge { current: live, result, rules: Vec::new(), manager_versions: None, direction: Direction::Forward }
            .build();
    let why = "The CRD has been replaced by one that hides fields which the run wrote or kept.".to_owned();
    Some(PlannedStep { action: Action::Bridge, phase: Phase::UnderInstalledCrd, after_gate: false, crd, why })
}

/// The old CRD as it can be written now. `spec.preserveUnknownFields` cannot be set again, so markers stand in.
fn reachable(mut old: Crd, live: &Crd) -> Crd {
    if old.legacy_preserve && !live.legacy_preserve {
        old.legacy_preserve = false;
        old.versions
            .iter_mut()
            .for_each(|version| (version.schema, version.has_schema) = (Arc::new(opened_root(&version.schema)), true));
    }
    with_live_ca_bundle(old, Some(live))
}
