//! What the steps of one run share, and what each step is given.

use std::cell::RefCell;
use std::collections::BTreeMap;

use anyhow::Result;

use super::backup::Backups;
use super::journal::{Journal, Record, Section, State};
use super::session::Session;
use crate::cluster::Revision;
use crate::crd::Crd;
use crate::plan::rules::Undo;
use crate::plan::{Plan, Step};

#[derive(Clone, Copy)]
pub enum Direction<'a> {
    Apply,
    /// Holds, by CRD, how to undo the rules in its objects.
    Rollback(&'a BTreeMap<String, Undo>),
}

/// One pass through a plan. In a rollback, `plan` is the rollback's own plan.
pub struct Run<'a> {
    pub session: &'a Session,
    pub plan: &'a Plan,
    pub journal: &'a Journal,
    pub backups: &'a Backups,
    pub direction: Direction<'a>,
    /// The CRDs that a rollback wrote with more `x-kubernetes-preserve-unknown-fields` than its plan has.
    amended_crds: RefCell<BTreeMap<String, Crd>>,
}

impl<'a> Run<'a> {
    pub fn new(
        session: &'a Session,
        plan: &'a Plan,
        journal: &'a Journal,
        backups: &'a Backups,
        direction: Direction<'a>,
    ) -> Self {
        Self { session, plan, journal, backups, direction, amended_crds: RefCell::default() }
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
        self.record_of(step).is_some_and(|record| record.state == State::Done)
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
        self.journal.update(|entries| _ = entries.records_mut(self.section()).insert(step.id.clone(), record)).await
    }

    /// The CRD as it should be once the steps before `index` are done. None if it does not exist then.
    pub fn crd_before(&self, index: usize, name: &str) -> Option<Crd> {
        self.amended_crds.borrow().get(name).cloned().or_else(|| self.plan.crd_before(index, name))
    }

    pub fn amend_crd(&self, crd: Crd) {
        self.amended_crds.borrow_mut().insert(crd.name.clone(), crd);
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
