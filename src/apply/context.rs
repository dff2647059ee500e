//! What the steps of one run share, and what each step is given.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::Result;

use super::backup::Backups;
use super::journal::Journal;
use super::saved::store::SavedValues;
use super::session::Session;
use crate::check::conversion_lossy;
use crate::cluster::Revision;
use crate::crd::{Crd, FieldPath, digest};
use crate::plan::at_risk::AtRisk;
use crate::plan::timeline::{CrdTimeline, Timeline};
use crate::plan::{Action, CrdRole, Plan, Step};
use crate::rules::RunKey;
use crate::stored::journal::{CrdProgress, Record, Section, State, is_done};

/// What an upgrade and its rollbacks have in common.
#[derive(Clone, Copy)]
pub struct Upgrade<'a> {
    pub session: &'a Session,
    /// The plan that the user gave.
    pub plan: &'a Plan,
    pub timeline: &'a Timeline<'a>,
    pub journal: &'a Journal,
    pub backups: &'a Backups,
    pub saved: &'a SavedValues,
    /// The keys that open the move records on objects. The first is this run's, and seals them.
    pub keys: &'a [RunKey],
}

/// One pass through the steps of a plan, or of a rollback's plan.
pub struct Run<'a> {
    pub session: &'a Session,
    pub upgrade: Upgrade<'a>,
    pub steps: &'a [Step],
    pub timeline: &'a Timeline<'a>,
    /// In a rollback, the index of the last step of the upgrade that it undoes.
    pub undoes_through: Option<usize>,
    /// By CRD. Finding them takes every body of that CRD.
    at_risk: RefCell<BTreeMap<String, Rc<AtRisk>>>,
    /// The CRDs that a rollback wrote with more `x-kubernetes-preserve-unknown-fields` than its plan has.
    amended_crds: RefCell<BTreeMap<String, Crd>>,
    /// The CRDs that other clients have written over those of this run.
    foreign_crds: RefCell<Vec<Crd>>,
}

impl<'a> Upgrade<'a> {
    pub fn run(self, timeline: &'a Timeline<'a>, undoes_through: Option<usize>) -> Run<'a> {
        let has_command = self.session.changes_operator();
        let steps = timeline.due_steps(has_command, |step| self.journal.entries().steps.contains_key(&step.id));
        let (at_risk, amended_crds, foreign_crds) = Default::default();
        Run {
            session: self.session,
            upgrade: self,
            steps,
            timeline,
            undoes_through,
            at_risk,
            amended_crds,
            foreign_crds,
        }
    }

    /// For each step that the plan has for this CRD, whether it is done.
    pub fn done_steps(&self, crd: &str) -> impl Iterator<Item = bool> {
        let steps = self.timeline.crd(crd).actions().map(|(index, _)| &self.plan.steps[index]);
        steps.map(|step| is_done(&self.journal.entries().steps, step))
    }

    /// The CRD that the latest `bridge` or `install` which was begun has written.
    pub fn last_written(&self, crd: &str) -> Option<Crd> {
        let steps = self.timeline.crd(crd).actions().map(|(index, _)| &self.plan.steps[index]);
        let begun = steps.filter(|step| self.journal.entries().steps.contains_key(&step.id));
        begun.rev().find_map(|step| self.plan.body(&step.id))
    }
}

impl<'a> Run<'a> {
    pub fn keys(&self) -> &'a [RunKey] {
        self.upgrade.keys
    }

    fn section(&self) -> Section {
        if self.undoes_through.is_some() { Section::Rollback } else { Section::Apply }
    }

    pub fn at_risk(&self, crd: &str) -> Rc<AtRisk> {
        let timeline = self.upgrade.timeline.crd(crd);
        let find = || Rc::new(AtRisk::of(timeline, timeline.as_released()));
        Rc::clone(self.at_risk.borrow_mut().entry(crd.to_owned()).or_insert_with(find))
    }

    /// The journal never claims more than the saved values hold, so they are stored first.
    pub async fn save_journal(&self) -> Result<()> {
        let Upgrade { saved, journal, .. } = self.upgrade;
        saved.flush().await?;
        journal.update(|entries| entries.saved_parts = saved.parts()).await
    }

    /// The journal's record of one of this run's steps. None if the step was never begun.
    pub fn record_of(&self, step: &Step) -> Option<Record> {
        self.upgrade.journal.entries().records(self.section()).get(&step.id).cloned()
    }

    /// The steps that are not done, each with its index.
    pub fn pending_steps(&self) -> impl Iterator<Item = (usize, &'a Step)> {
        let is_pending = |step: &Step| !is_done(self.upgrade.journal.entries().records(self.section()), step);
        self.steps.iter().enumerate().filter(move |(_, step)| is_pending(step))
    }

    pub async fn record(&self, step: &Step, outcome: &Outcome) -> Result<()> {
        if outcome.state != State::Failed {
            self.upgrade.saved.flush().await?;
        }
        let (journal, at) = (self.upgrade.journal, jiff::Timestamp::now().round(jiff::Unit::Millisecond)?);
        let record = Record {
            state: outcome.state,
            by: self.session.who.clone(),
            started_at: self.record_of(step).map_or(at, |earlier| earlier.started_at),
            at,
            detail: outcome.detail.clone(),
            revision: outcome.revision,
            migration_proved_at: outcome.generation.filter(|_| outcome.is_migration_proved),
        };
        if let (Some(name), Some(generation)) = (&step.crd, outcome.generation) {
            self.edit_progress(name, |progress| progress.generation = Some(generation));
        }
        journal.edit(|entries| {
            entries.records_mut(self.section()).insert(step.id.clone(), record);
            entries.saved_parts = self.upgrade.saved.parts();
            entries.has_begun_last_step |= self.upgrade.plan.steps.last() == Some(step);
        });
        journal.save().await
    }

    /// The CRD as it should be once the steps before `index` are done. None if it does not exist then.
    pub fn crd_before(&self, index: usize, name: &str) -> Option<Crd> {
        self.amended_crds.borrow().get(name).cloned().or_else(|| self.timeline.crd(name).before(index))
    }

    pub fn amend_crd(&self, crd: Crd) {
        self.amended_crds.borrow_mut().insert(crd.name.clone(), crd);
    }

    /// For a CRD that `step` is about to write in place of the plan's, so that a later run knows it. It is written with
    /// the journal's next `save`. A rollback is planned anew each time, and needs no such record.
    pub fn note_amendment(&self, step: &Step, crd: &Crd) {
        if self.undoes_through.is_none() {
            let note = |progress: &mut CrdProgress| {
                progress.amendments.entry(step.id.clone()).or_default().insert(digest(&crd.spec()["versions"]));
            };
            self.edit_progress(&crd.name, note);
        }
    }

    /// Whether `live` is what the step at `index`, or the last one before it that wrote the CRD, has amended.
    pub fn is_amendment(&self, index: usize, live: &Crd) -> bool {
        let amendments = self.progress_of(&live.name).amendments;
        let mut earlier = self.timeline.crd(&live.name).actions().filter(|(at, _)| *at < index);
        let last_write = earlier.rfind(|(_, action)| action.crd_role().is_some()).map(|(at, _)| at);
        let is_of = |at: usize| {
            amendments.get(&self.steps[at].id).is_some_and(|specs| specs.contains(&digest(&live.spec()["versions"])))
                && self.timeline.written_by(at).is_some_and(|planned| planned.conversion.is_same_as(&live.conversion))
        };
        self.undoes_through.is_none() && last_write.into_iter().chain([index]).any(is_of)
    }

    /// Whether the objects of this CRD cannot be listed until a step of this run is done.
    pub fn is_unreadable(&self, crd: &str) -> bool {
        self.pending_steps().any(|(_, step)| step.action.makes_readable() && step.concerns(crd))
    }

    /// Whether it is for this run to find out which additions a CRD needs, if any.
    pub fn finds_additions(&self, crd: &CrdTimeline<'_>) -> bool {
        self.upgrade.plan.purpose.leaves_additions_to_run() && crd.makes_readable()
    }

    pub fn end_amendment(&self, crd: &str) {
        self.amended_crds.borrow_mut().remove(crd);
    }

    /// Makes steps that were done pending again.
    pub async fn reopen(&self, crd: &str, indexes: &[usize]) -> Result<()> {
        self.end_amendment(crd);
        for step in indexes.iter().map(|index| &self.steps[*index]) {
            self.upgrade.journal.edit(|entries| entries.records_mut(self.section()).remove(&step.id));
        }
        self.upgrade.journal.save().await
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
        self.upgrade.journal.entries().crds.get(crd).cloned().unwrap_or_default()
    }

    /// The change is written with the journal's next `save`.
    pub fn edit_progress(&self, crd: &str, change: impl FnOnce(&mut CrdProgress)) {
        self.upgrade.journal.edit(|entries| change(entries.crds.entry(crd.to_owned()).or_default()));
    }

    pub fn context(&self, index: usize) -> StepContext<'_> {
        let step = &self.steps[index];
        let earlier_state = self.record_of(step).map(|record| record.state);
        let timeline = self.timeline.crd(step.crd.as_deref().unwrap_or_default());
        StepContext { session: self.session, run: self, index, step, timeline, earlier_state }
    }
}

/// One step, within its run.
#[derive(Clone, Copy)]
pub struct StepContext<'a> {
    pub session: &'a Session,
    pub run: &'a Run<'a>,
    /// The position of `step` in `run.steps`.
    pub index: usize,
    pub step: &'a Step,
    /// That of the step's CRD. It is empty for a step that has none.
    pub timeline: &'a CrdTimeline<'a>,
    /// The state in which an earlier run left this step, if one began it.
    pub earlier_state: Option<State>,
}

impl<'a> StepContext<'a> {
    /// The steps before this one that concern the same CRD, in order.
    pub fn earlier_steps(&self) -> impl DoubleEndedIterator<Item = &'a Step> {
        self.timeline.actions().filter(|(index, _)| *index < self.index).map(|(index, _)| &self.run.steps[index])
    }

    /// Which of the plan's releases this step leads to, or in a rollback back from.
    pub fn release_of(&self, crd: &str) -> usize {
        self.run.upgrade.timeline.crd(crd).release_number(self.run.undoes_through.unwrap_or(self.index))
    }

    /// None for a step that writes no CRD.
    pub fn crd_role(&self) -> Option<CrdRole> {
        let ends_a_cure = self.run.finds_additions(self.timeline);
        self.step.action.crd_role().map(|it| if it == CrdRole::Target && ends_a_cure { CrdRole::Restored } else { it })
    }

    /// Whether the step is one that only a rollback has.
    pub fn is_undoing(&self) -> bool {
        matches!(self.step.action, Action::Undo(_))
    }

    /// The paths whose values a conversion webhook may lose: those of `--allow-conversion-loss`, and those for which
    /// a rule accepted the finding.
    pub fn allowed_conversion_losses(&self) -> Vec<FieldPath> {
        let accepted = self.timeline.accepted(&conversion_lossy::CHECK).filter(|path| !path.is_root());
        accepted.chain(self.run.upgrade.journal.entries().conversion_losses.iter().cloned()).collect()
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
