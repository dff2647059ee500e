//! What the steps of one run share, and what each step is given.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;

use super::backup::Backups;
use super::journal::{CrdProgress, Entries, Journal, Record, Section, State, is_done};
use super::session::Session;
use crate::check::{Finding, conversion_lossy};
use crate::cluster::Revision;
use crate::crd::{Crd, FieldPath};
use crate::plan::{Action, Plan, Reversal, Stage, Step};
use crate::rules::moves::{Goal, Migration, Moves};
use crate::rules::{Undo, Verb};
use crate::simulate::Server;

#[derive(Clone, Copy)]
pub enum Direction<'a> {
    Apply,
    Rollback(&'a Reversal),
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
    pub fn migration(&self, server: &'a Server) -> Migration<'a> {
        let version = server.crd.request_version();
        Migration {
            moves: Moves::new(self.forward, &version.schema),
            undo: self.undo,
            defaults: server.defaults(version),
        }
    }

    /// The rules in the direction of the run: in a rollback, the inverse moves.
    pub fn applied(&self) -> &'a [Verb] {
        self.undo.map_or(self.forward, |undo| &undo.inverse)
    }

    pub fn has_moves(&self) -> bool {
        has_moves(self.forward)
    }
}

fn has_moves(rules: &[Verb]) -> bool {
    rules.iter().any(|rule| matches!(rule, Verb::Move { .. }))
}

/// One pass through a plan.
pub struct Run<'a> {
    pub session: &'a Session,
    /// The steps to run. In a rollback, this is the rollback's own plan.
    pub plan: &'a Plan,
    /// The plan that the user gave.
    pub forward_plan: &'a Plan,
    pub journal: &'a Journal,
    pub backups: &'a Backups,
    pub direction: Direction<'a>,
    /// The CRDs that a rollback wrote with more `x-kubernetes-preserve-unknown-fields` than its plan has.
    amended_crds: RefCell<BTreeMap<String, Crd>>,
    /// The CRDs that other clients have written over those of this run.
    foreign_crds: RefCell<Vec<Crd>>,
}

impl<'a> Run<'a> {
    pub fn new(
        session: &'a Session,
        forward_plan: &'a Plan,
        journal: &'a Journal,
        backups: &'a Backups,
        direction: Direction<'a>,
    ) -> Self {
        let plan = match direction {
            Direction::Apply => forward_plan,
            Direction::Rollback(reversal) => &reversal.plan,
        };
        let (amended_crds, foreign_crds) = Default::default();
        Self { session, plan, forward_plan, journal, backups, direction, amended_crds, foreign_crds }
    }

    fn section(&self) -> Section {
        match self.direction {
            Direction::Apply => Section::Apply,
            Direction::Rollback(_) => Section::Rollback,
        }
    }

    /// The journal's record of a step of this run's plan. None if the step was never begun.
    pub fn record_of(&self, step: &Step) -> Option<Record> {
        self.journal.entries().records(self.section()).get(&step.id).cloned()
    }

    pub fn is_done(&self, step: &Step) -> bool {
        is_done(self.journal.entries().records(self.section()), step)
    }

    /// The steps that are not done, each with its index in the plan.
    pub fn pending_steps(&self) -> impl Iterator<Item = (usize, &'a Step)> {
        self.plan.steps.iter().enumerate().filter(|(_, step)| !self.is_done(step))
    }

    pub async fn record(&self, step: &Step, outcome: &Outcome) -> Result<()> {
        let at = jiff::Timestamp::now();
        let record = Record {
            state: outcome.state,
            by: self.session.who.clone(),
            started_at: self.record_of(step).map_or(at, |earlier| earlier.started_at),
            at,
            detail: outcome.detail.clone(),
            generation: outcome.generation,
            revision: outcome.revision,
            is_migration_proved: outcome.is_migration_proved,
        };
        if let (Some(name), Some(generation)) = (&step.crd, outcome.generation) {
            self.edit_progress(name, |progress| progress.generation = Some(generation));
        }
        let insert = |entries: &mut Entries| entries.records_mut(self.section()).insert(step.id.clone(), record);
        match &step.crd {
            Some(name) => self.journal.edit_crd(name, insert),
            None => self.journal.edit(insert),
        };
        self.journal.save().await
    }

    /// The CRD as it should be once the steps before `index` are done. None if it does not exist then.
    pub fn crd_before(&self, index: usize, name: &str) -> Option<Crd> {
        self.amended_crds.borrow().get(name).cloned().or_else(|| self.plan.crd_before(index, name))
    }

    pub fn amend_crd(&self, crd: Crd) {
        self.amended_crds.borrow_mut().insert(crd.name.clone(), crd);
    }

    /// Makes steps that were done pending again.
    pub async fn reopen(&self, crd: &str, indexes: &[usize]) -> Result<()> {
        self.amended_crds.borrow_mut().remove(crd);
        for index in indexes {
            self.journal
                .edit_crd(crd, |entries| entries.records_mut(self.section()).remove(&self.plan.steps[*index].id));
        }
        self.journal.save().await
    }

    /// Returns how often this CRD has been overwritten in this run.
    pub fn note_foreign_crd(&self, crd: Crd) -> usize {
        let earlier = self.foreign_crds(&crd.name).len();
        self.foreign_crds.borrow_mut().push(crd);
        earlier + 1
    }

    pub fn foreign_crds(&self, name: &str) -> Vec<Crd> {
        self.foreign_crds.borrow().iter().filter(|crd| crd.name == name).cloned().collect()
    }

    pub fn progress_of(&self, crd: &str) -> CrdProgress {
        self.journal.entries().crds.get(crd).copied().unwrap_or_default()
    }

    /// The change is written with the journal's next `save`.
    pub fn edit_progress(&self, crd: &str, change: impl FnOnce(&mut CrdProgress)) {
        self.journal.edit_crd(crd, |entries| change(entries.crds.entry(crd.to_owned()).or_default()));
    }

    fn forward_steps_of<'s>(&'s self, crd: &'s str) -> impl Iterator<Item = &'s Step> {
        self.forward_plan.steps.iter().filter(move |step| step.concerns(crd))
    }

    /// The generation at which the run last knew the CRD. Earlier releases of crdplan noted it only in the steps.
    pub fn known_generation(&self, crd: &str) -> Option<i64> {
        let entries = self.journal.entries();
        let in_steps = || self.forward_steps_of(crd).filter_map(|step| entries.steps.get(&step.id)?.generation).max();
        self.progress_of(crd).generation.or_else(in_steps)
    }

    /// Whether `apply` has done any step for this CRD.
    pub fn has_begun_on(&self, crd: &str) -> bool {
        self.forward_steps_of(crd).any(|step| is_done(&self.journal.entries().steps, step))
    }

    pub fn was_applied_to_the_end(&self, crd: &str) -> bool {
        self.forward_steps_of(crd).all(|step| is_done(&self.journal.entries().steps, step))
    }

    /// Whether this CRD's objects were last given both fields of each move.
    pub fn has_expanded_objects(&self, crd: &str) -> bool {
        self.progress_of(crd).moves.map_or_else(|| self.is_between_expand_and_contract(crd), |seen| seen.is_expanded)
    }

    /// Whether the last transform that `apply` finished for this CRD left both fields of each move.
    fn is_between_expand_and_contract(&self, crd: &str) -> bool {
        let done = self.forward_steps_of(crd).filter(|step| is_done(&self.journal.entries().steps, step));
        let last_transform = done.filter(|step| matches!(step.action, Action::Transform { .. })).last();
        last_transform.is_some_and(|step| matches!(step.action, Action::Transform { stage: Stage::Expand, .. }))
    }

    /// The rules of the transform at `index`, or else of the latest one for this CRD before it. None if there is
    /// none, or a conversion webhook or the next release has changed the objects' form since.
    pub fn rules_in_force(&self, index: usize, crd: &str) -> Option<RulesInForce<'a>> {
        let mut is_installed = false;
        for (position, step) in
            self.plan.steps[..=index].iter().enumerate().rev().filter(|(_, step)| step.concerns(crd))
        {
            match &step.action {
                Action::CheckConversion { .. } if position < index => return None,
                Action::Install if position < index => is_installed = true,
                Action::Transform { stage, rules, .. } => {
                    let goal = match stage {
                        Stage::Expand => Goal::Expanded,
                        // The record stays until `verify`, in case the outgoing operator or an installer still writes.
                        Stage::Contract if self.plan.is_last_change_of_objects(position) => Goal::Contracted,
                        Stage::Contract if is_installed => return None,
                        Stage::Contract => Goal::Finished,
                    };
                    let undo = self.undo_of(crd);
                    return Some(RulesInForce { forward: undo.map_or(rules, Undo::rules), undo, goal });
                }
                _ => {}
            }
        }
        None
    }

    fn undo_of(&self, crd: &str) -> Option<&'a Undo> {
        match self.direction {
            Direction::Apply => None,
            Direction::Rollback(reversal) => reversal.undo.get(crd),
        }
    }

    fn rules_from(&self, index: usize, crd: &str) -> impl Iterator<Item = &'a [Verb]> {
        self.plan.steps[index..].iter().filter(move |step| step.concerns(crd)).filter_map(|step| match &step.action {
            Action::Transform { rules, .. } => Some(rules.as_slice()),
            _ => None,
        })
    }

    /// Every rule that this run applies to a CRD's objects, or undoes in them.
    pub fn all_rules_of(&self, crd: &str) -> Vec<Verb> {
        match self.undo_of(crd) {
            Some(undo) => undo.rules().to_vec(),
            None => self.rules_from(0, crd).flatten().cloned().collect(),
        }
    }

    pub fn has_moves_after(&self, index: usize, crd: &str) -> bool {
        self.rules_from(index + 1, crd).any(has_moves)
    }

    pub fn context(&self, index: usize) -> StepContext<'_> {
        let step = &self.plan.steps[index];
        let earlier_state = self.record_of(step).map(|record| record.state);
        StepContext { session: self.session, plan: self.plan, run: self, index, step, earlier_state }
    }
}

/// One step, within its run.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub session: &'a Session,
    pub plan: &'a Plan,
    pub run: &'a Run<'a>,
    /// The position of `step` in `plan.steps`.
    pub index: usize,
    pub step: &'a Step,
    /// The state in which an earlier run left this step, if one began it.
    pub earlier_state: Option<State>,
}

impl<'a> StepContext<'a> {
    /// The steps before this one that concern the same CRD, in order.
    pub fn earlier_steps(&self) -> impl DoubleEndedIterator<Item = &'a Step> {
        let crd = &self.step.crd;
        self.plan.steps[..self.index].iter().filter(move |step| step.crd == *crd)
    }

    /// The paths whose values a conversion webhook may lose: those of `--allow-conversion-loss`, and those for which
    /// a rule accepted the finding.
    pub fn allowed_conversion_losses(&self) -> Vec<FieldPath> {
        let is_accepted_loss = |finding: &&Finding| {
            finding.is(&conversion_lossy::CHECK) && finding.accepted.is_some() && self.step.concerns(&finding.crd)
        };
        let accepted = self.run.forward_plan.findings.iter().filter(is_accepted_loss);
        let paths = accepted.filter_map(|finding| finding.path.as_ref()).filter(|path| !path.is_root());
        paths.chain(&self.session.options.allowed_conversion_losses).cloned().collect()
    }
}

/// How a step ended, as the journal records it.
pub struct Outcome {
    pub state: State,
    /// What the step did, for the user.
    pub detail: String,
    /// The CRD's `metadata.generation`, where a later step depends on it.
    pub generation: Option<i64>,
    /// The revision at which the objects were listed, where a later step depends on it.
    pub revision: Option<Revision>,
    pub is_migration_proved: bool,
}

impl Outcome {
    pub fn new(state: State, detail: impl Into<String>) -> Self {
        Self { state, detail: detail.into(), generation: None, revision: None, is_migration_proved: false }
    }

    pub fn done(detail: impl Into<String>) -> Self {
        Self::new(State::Done, detail)
    }

    pub fn at_generation(self, generation: i64) -> Self {
        Self { generation: Some(generation), ..self }
    }
}
