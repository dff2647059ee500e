//! For each step and CRD: the CRD before and after, the rules in force, and what the user has accepted.
//!
//! The proof, the rehearsal, the permissions and the run all read this, so they cannot disagree about a step.

use std::collections::BTreeMap;

use crate::additions;
use crate::additions::{Addition, AdditionKind};
use crate::check::{Check, Finding};
use crate::crd::Segment;
use crate::crd::{Crd, FieldPath};
use crate::plan::model::bodies::Bodies;
use crate::plan::model::file::{CrdSummary, Plan};
use crate::plan::model::planned::PlannedStep;
use crate::plan::model::step::{Action, Step};
use crate::plan::model::wording;
use crate::rules::moves::{Goal, Migration, Moves};
use crate::rules::{RunKey, Stage, Undo, Verb, carry_values};
use crate::simulate::Server;

pub struct Timeline<'a> {
    steps: Vec<Step>,
    /// How many of `steps` are the plan's own. One more can follow, for the operator command of a plan with no gate.
    planned_steps: usize,
    crds: BTreeMap<&'a str, CrdTimeline<'a>>,
    untouched: CrdTimeline<'a>,
}

/// One CRD's way through the steps. An `index` is a step's position among all steps, not only this CRD's.
#[derive(Default)]
pub struct CrdTimeline<'a> {
    installed: Option<Body<'a>>,
    steps: Vec<CrdStep<'a>>,
    /// What planning saw of the CRD. None in a rollback.
    pub summary: Option<&'a CrdSummary>,
    /// What a rollback takes back in the objects.
    pub undo: Option<&'a Undo>,
    findings: Vec<&'a Finding>,
}

struct CrdStep<'a> {
    index: usize,
    action: &'a Action,
    release: Option<&'a str>,
    body: Option<Body<'a>>,
    is_after_gate: bool,
}

/// A saved plan can hold thousands of CRDs, so each is unpacked only while it is needed.
enum Body<'a> {
    Whole(&'a Crd),
    Packed(&'a Bodies, String),
}

impl Body<'_> {
    fn crd(&self) -> Option<Crd> {
        match self {
            Self::Whole(crd) => Some((*crd).clone()),
            Self::Packed(bodies, key) => Crd::from_json(&bodies.manifest(key).ok()?).ok(),
        }
    }
}

/// The rules that describe a CRD's objects at some step.
#[derive(Clone, Copy)]
pub struct RulesInForce<'a> {
    /// The rules as the user wrote them, in a rollback too.
    pub forward: &'a [Verb],
    /// Set in a rollback.
    pub undo: Option<&'a Undo>,
    pub goal: Goal,
}

impl<'a> RulesInForce<'a> {
    /// For objects that are read and written through this server's request version.
    pub fn migration(&self, server: &'a Server, keys: &'a [RunKey]) -> Migration<'a> {
        let version = server.crd.request_version();
        let moves = Moves::new(self.forward, &version.schema).with_keys(keys);
        Migration { moves, undo: self.undo, defaults: server.defaults(version) }
    }

    /// The rules in the direction of the run: in a rollback, the inverse moves.
    pub fn applied(&self) -> &'a [Verb] {
        self.undo.map_or(self.forward, |undo| &undo.inverse)
    }

    pub fn has_moves(&self) -> bool {
        carry_values(self.forward)
    }
}

impl<'a> Timeline<'a> {
    pub fn of(plan: &'a Plan) -> Self {
        let mut timeline = Self::new(&plan.steps, &plan.bodies, plan.findings.iter());
        for summary in &plan.crds {
            timeline.crds.entry(&summary.name).or_default().summary = Some(summary);
        }
        if !plan.steps.iter().any(|step| step.action.is_gate()) {
            let release = plan.steps.iter().rev().find_map(|step| step.release.as_deref());
            let mut last = wording::operator_command(release);
            if plan.is_from_git {
                wording::with_merge_as_gate(&mut last);
            }
            timeline.steps.push(last);
        }
        timeline
    }

    pub fn new(steps: &'a [Step], bodies: &'a Bodies, findings: impl Iterator<Item = &'a Finding>) -> Self {
        let packed = |key: String| bodies.contains_key(&key).then_some(Body::Packed(bodies, key));
        let mut crds = BTreeMap::<&str, CrdTimeline<'_>>::new();
        let first_gate = steps.iter().position(|step| step.action.is_gate());
        for (index, step) in steps.iter().enumerate() {
            let Some(name) = &step.crd else { continue };
            let as_installed = || CrdTimeline { installed: packed(Plan::installed_key(name)), ..Default::default() };
            let (release, body) = (step.release.as_deref(), packed(step.id.clone()));
            crds.entry(name).or_insert_with(as_installed).steps.push(CrdStep {
                index,
                action: &step.action,
                release,
                body,
                is_after_gate: first_gate.is_some_and(|gate| gate < index),
            });
        }
        for finding in findings {
            if let Some(crd) = crds.get_mut(finding.crd.as_str()) {
                crd.findings.push(finding);
            }
        }
        Self { steps: steps.to_vec(), planned_steps: steps.len(), crds, untouched: CrdTimeline::default() }
    }

    pub fn undoing(mut self, undo: &'a BTreeMap<String, Undo>) -> Self {
        for (name, undo) in undo {
            self.crds.entry(name).or_default().undo = Some(undo);
        }
        self
    }

    pub fn planned_steps(&self) -> &[Step] {
        &self.steps[..self.planned_steps]
    }

    /// A plan with no gate leaves the operator to the user. Its operator command is a last step, which is due if a
    /// command is given, and stays due once it `was_begun`.
    pub fn due_steps(&self, has_command: bool, was_begun: impl Fn(&Step) -> bool) -> &[Step] {
        let is_command_due = self.steps[self.planned_steps..].iter().any(|step| has_command || was_begun(step));
        if is_command_due { &self.steps } else { self.planned_steps() }
    }

    pub fn crd(&self, name: &str) -> &CrdTimeline<'a> {
        self.crds.get(name).unwrap_or(&self.untouched)
    }

    /// The CRDs that have steps.
    pub fn crds(&self) -> impl Iterator<Item = (&'a str, &CrdTimeline<'a>)> {
        self.crds.iter().filter(|(_, crd)| !crd.steps.is_empty()).map(|(name, crd)| (*name, crd))
    }

    /// The CRD that the step at `index` writes, if it writes one.
    pub fn written_by(&self, index: usize) -> Option<Crd> {
        self.crd(self.steps[index].crd.as_deref()?).written_by(index)
    }
}

impl<'a> CrdTimeline<'a> {
    /// For the steps of one CRD towards one release, before they are in a plan.
    pub fn of_candidate(installed: &'a Crd, planned: &'a [PlannedStep]) -> Self {
        let steps = planned.iter().enumerate().map(|(index, step)| CrdStep {
            is_after_gate: step.after_gate,
            index,
            action: &step.action,
            release: None,
            body: Some(Body::Whole(&step.crd)),
        });
        Self { installed: Some(Body::Whole(installed)), steps: steps.collect(), ..Self::default() }
    }

    /// Each of this CRD's steps, with its index.
    pub fn actions(&self) -> impl DoubleEndedIterator<Item = (usize, &'a Action)> + Clone {
        self.steps.iter().map(|step| (step.index, step.action))
    }

    fn earlier(&self, index: usize) -> &[CrdStep<'a>] {
        &self.steps[..self.steps.partition_point(|step| step.index < index)]
    }

    /// The CRD as it was at planning. None for one that the plan creates.
    pub fn installed(&self) -> Option<Crd> {
        self.installed.as_ref()?.crd()
    }

    /// The CRD once the steps before `index` are done. None if it does not exist then.
    pub fn before(&self, index: usize) -> Option<Crd> {
        let mut latest_switch = None;
        let mut bodies = self.earlier(index).iter().rev().filter_map(|step| {
            if let Action::SwitchStorage { version } = step.action {
                latest_switch.get_or_insert(version);
            }
            step.body.as_ref()
        });
        let mut crd = bodies.next().or(self.installed.as_ref())?.crd()?;
        if let Some(version) = latest_switch {
            crd.switch_storage(version);
        }
        Some(crd)
    }

    pub fn written_by(&self, index: usize) -> Option<Crd> {
        let step = self.earlier(index + 1).last().filter(|step| step.index == index)?;
        step.action.crd_role().and_then(|_| self.before(index + 1))
    }

    pub fn makes_readable(&self) -> bool {
        self.steps.iter().any(|step| step.action.makes_readable())
    }

    pub fn has_additions(&self) -> bool {
        self.summary.is_some_and(|summary| !summary.additions.is_empty())
    }

    /// The paths of the additions that keep fields in a version, and for a marker those of the fields under it.
    pub fn preserved_paths(&self, version: &str) -> Vec<FieldPath> {
        let additions = self.summary.iter().flat_map(|summary| &summary.additions);
        let keeps_fields =
            |addition: &&Addition| addition.version == version && addition.kind != AdditionKind::Nullable;
        let paths_of = |addition: &Addition| match addition.fields.len() {
            0 => vec![addition.path.clone()],
            _ => addition.fields.iter().map(|name| addition.path.join(Segment::Field(name.as_str().into()))).collect(),
        };
        additions.filter(keeps_fields).flat_map(paths_of).collect()
    }

    /// The CRD as the new release has it, and as its installer would write it: the plan's result without additions.
    pub fn as_released(&self) -> Option<Crd> {
        let result = self.steps.iter().rev().find_map(|step| step.body.as_ref())?.crd()?;
        Some(additions::without(result, self.summary.map_or(&[], |summary| &summary.additions)))
    }

    /// Every spec that the plan knows: that of either release, and each that a step writes.
    pub fn known_crds(&self) -> impl Iterator<Item = Crd> {
        let written = self.steps.iter().filter_map(|step| self.written_by(step.index));
        self.installed().into_iter().chain(self.as_released()).chain(written)
    }

    /// The rules of the transform at `index`, or else of the latest one before it. None if there is none, or if a
    /// conversion webhook or the next release has changed the objects' form since.
    pub fn rules_in_force(&self, index: usize) -> Option<RulesInForce<'a>> {
        let mut is_installed = false;
        for (position, step) in self.earlier(index + 1).iter().enumerate().rev() {
            match step.action {
                Action::CheckConversion { .. } if step.index < index => return None,
                action if action.installs_crd() && step.index < index => is_installed = true,
                Action::Transform { stage, rules, .. } => {
                    let goal = match stage {
                        Stage::Expand => Goal::Expanded,
                        // The record stays until `verify`, in case the outgoing operator or an installer still writes.
                        Stage::Contract if self.is_last_change_of_objects(position) => Goal::Contracted,
                        Stage::Contract if is_installed => return None,
                        Stage::Contract => Goal::Finished,
                    };
                    return Some(RulesInForce { forward: self.undo.map_or(rules, Undo::rules), undo: self.undo, goal });
                }
                _ => {}
            }
        }
        None
    }

    fn is_last_change_of_objects(&self, position: usize) -> bool {
        let later = &self.steps[position + 1..];
        let changes_form = |step: &CrdStep<'_>| match step.action {
            Action::CheckConversion { .. } | Action::Transform { .. } => true,
            action => !action.verifies() && step.release != self.steps[position].release,
        };
        later.iter().any(|step| step.action.verifies()) && !later.iter().any(changes_form)
    }

    fn transforms(steps: &[CrdStep<'a>]) -> impl Iterator<Item = (Stage, &'a [Verb])> {
        steps.iter().filter_map(|step| match step.action {
            Action::Transform { stage, rules, .. } => Some((*stage, rules.as_slice())),
            _ => None,
        })
    }

    /// The rules that have been applied for good before `index`, in their order.
    pub fn rules_applied_before(&self, index: usize) -> Vec<Verb> {
        let contracted = Self::transforms(self.earlier(index)).filter(|(stage, _)| *stage == Stage::Contract);
        contracted.flat_map(|(_, rules)| rules.to_vec()).collect()
    }

    /// Every rule that the steps apply to the objects, or undo in them.
    pub fn all_rules(&self) -> Vec<Verb> {
        self.undo.map_or_else(|| self.rules_applied_before(usize::MAX), |undo| undo.rules().to_vec())
    }

    pub fn has_moves_after(&self, index: usize) -> bool {
        Self::transforms(&self.steps[self.earlier(index + 1).len()..]).any(|(_, rules)| carry_values(rules))
    }

    /// The releases that the steps up to `index` lead to, each once.
    fn releases_through(&self, index: usize) -> Vec<&'a str> {
        let mut releases: Vec<_> =
            self.earlier(index.saturating_add(1)).iter().filter_map(|step| step.release).collect();
        releases.dedup();
        releases
    }

    /// Which release the CRD is on its way to at `index`, counted from 0.
    pub fn release_number(&self, index: usize) -> usize {
        self.releases_through(index).len().saturating_sub(1)
    }

    fn steps_of_release(&self, number: usize) -> impl Iterator<Item = &CrdStep<'a>> + Clone {
        self.steps.iter().filter(move |step| self.release_number(step.index) == number)
    }

    pub fn before_release(&self, number: usize) -> Option<Crd> {
        self.before(self.steps_of_release(number).next()?.index)
    }

    /// How to take back the steps towards one release, in objects that are read through `version`.
    pub fn undo_of_release(&self, number: usize, live: &Crd, version: &str) -> Undo {
        let steps = self.steps_of_release(number);
        // Under a conversion webhook, each transform's rules are for the version that it reads.
        let reads_version = |index: usize| {
            !live.conversion.is_webhook() || self.before(index).is_some_and(|crd| crd.request_version().name == version)
        };
        let rules = steps.clone().find_map(|step| match step.action {
            Action::Transform { rules, .. } if !rules.is_empty() && reads_version(step.index) => Some(rules.clone()),
            _ => None,
        });
        let old =
            self.before_release(number).filter(|old| old.version(version).is_some() || !live.conversion.is_webhook());
        let old = old.as_ref().unwrap_or(live);
        let written: Vec<_> = steps.filter_map(|step| step.body.as_ref()?.crd()).collect();
        let later = written.iter().flat_map(|crd| {
            crd.version(version).into_iter().chain((!crd.conversion.is_webhook()).then(|| crd.storage()))
        });
        let old_schema = &old.version(version).unwrap_or(old.request_version()).schema;
        Undo::new(rules.unwrap_or_default(), old_schema, later.map(|version| &*version.schema))
    }

    /// The path of each finding of this check that a rule accepted. That of a finding about no field is the root.
    pub fn accepted(&self, check: &Check) -> impl Iterator<Item = FieldPath> {
        let accepted = self.findings.iter().filter(|finding| finding.is(check) && finding.accepted.is_some());
        accepted.map(|finding| finding.path.clone().unwrap_or_default())
    }

    /// Whether planning found a harm of this check that `step` has to see gone.
    pub fn is_left_to(&self, step: &Step, check: &Check) -> bool {
        self.findings.iter().any(|finding| finding.is(check) && finding.step.as_ref() == Some(&step.id))
    }

    /// The version that the rules see objects in: the one that the installed webhook leaves them in.
    pub fn version_of_rules(&self, installed: &Crd) -> String {
        // Only a step that uncovers hidden values comes before the backup, and it changes no version.
        let from_backup = self.steps.iter().skip_while(|step| *step.action != Action::Backup);
        let mut switches =
            from_backup.take_while(|step| step.body.is_none() && !step.is_after_gate).filter_map(|step| {
                match step.action {
                    Action::SwitchStorage { version }
                        if installed.conversion.is_webhook() && installed.serves(version) =>
                    {
                        Some(version)
                    }
                    _ => None,
                }
            });
        switches.next().unwrap_or(&installed.request_version().name).clone()
    }
}
