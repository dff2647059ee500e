//! `rollback`: its steps are planned from the cluster as it is, so it can start from any step, and start again.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::context::Run;
use super::crd_writer::remove_migration_mark;
use super::driver::Driver;
use super::dry_run::try_steps;
use super::events::{Ending, Event, Question, StopReason};
use super::expected_crd::advice_to_recreate;
use super::journal::Journal;
use super::lease::Lease;
use super::run_id::namespaces_with_runs;
use super::run_state::{RunState, unfinished_runs_beside};
use super::saved::hidden_values;
use super::session::Session;
use super::{hand_back, preflight, runner, steps};
use crate::crd::Crd;
use crate::plan::model::file::{CrdChange, CrdSummary};
use crate::plan::model::wording;
use crate::plan::releases::CrdSet;
use crate::plan::timeline::Timeline;
use crate::plan::{Action, Plan, Reached, RollbackPlan, Step};
use crate::rules::Verb;
use crate::stored::journal::{Entries, Records, Rollback, is_done};
use crate::stored::saved_plan::SavedPlan;

/// What to do if a rule has changed values that are neither saved in the cluster nor in a backup on this machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WithoutBackup {
    Refuse,
    GoOn,
}

/// Undoes one release after another, the latest first.
pub async fn rollback(
    session: &Session,
    driver: &dyn Driver,
    saved: &SavedPlan,
    without_backup: WithoutBackup,
) -> Result<Ending> {
    let plan = &saved.plan;
    if !check_start(session, driver, plan).await? {
        return Ok(Ending::Finished);
    }
    let load = async || Journal::load(&session.cluster, &session.run_id, plan).await;
    Lease::hold(session, async {
        let (state, timeline) = (RunState::load(session, plan, load().await?).await?, Timeline::of(plan));
        let (journal, upgrade) = (&state.journal, state.upgrade(session, plan, &timeline));
        let forward = upgrade.run(&timeline, None);
        steps::save_originals_from_folders(&forward)?;
        if without_backup == WithoutBackup::Refuse {
            check_saved_values_suffice(&forward)?;
        }
        state.store(session, saved).await?;
        hidden_values::change_back_leftovers(&forward).await?;
        remove_leftover_marks(session, plan, journal).await?;
        if journal.entries().rollback.is_none() {
            steps::catch_up_before_rollback(&forward).await?;
        }
        while let Some(rollback_plan) = next_rollback(session, plan, journal).await? {
            let timeline = rollback_plan.timeline();
            let question = Question::RollBack { steps: &rollback_plan.steps, notes: &what_stays(plan, &timeline) };
            if !session.stop.unless_stopped(Duration::ZERO, session.observer.ask(question)).await? {
                return Ok(Ending::Declined);
            }
            journal.edit(|entries| begin(entries, &rollback_plan, &session.who));
            let run = upgrade.run(&timeline, Some(last_step_undone(plan, &rollback_plan)));
            forget_outdated_hidden_values(&run).await?;
            preflight::check_remaining_steps(&run, driver).await?;
            let ending = runner::run_through(&run, driver, rollback_plan.steps.len()).await?;
            if ending != Ending::Finished {
                return Ok(ending);
            }
            hand_back::after_run(session, plan).await?;
            journal.update(|entries| forget_steps_from(entries, plan, rollback_plan.from, &session.who)).await?;
        }
        // A run that has changed nothing may still have paused its installer.
        let ending = driver.after_steps(&forward).await?;
        if ending != Ending::Finished {
            return Ok(ending);
        }
        check_no_other_run_is_halfway(session, plan).await?;
        session.say("Rolled back.");
        Ok(Ending::Finished)
    })
    .await
}

/// Plans the rollback of the latest release, makes the checks that come before its first write, and tries its steps.
/// It takes no Lease, and edits the journal only in memory.
pub async fn try_rollback(
    session: &Session,
    driver: &dyn Driver,
    plan: &Plan,
    without_backup: WithoutBackup,
) -> Result<Ending> {
    if !check_start(session, driver, plan).await? {
        return Ok(Ending::Finished);
    }
    let journal = Journal::load(&session.cluster, &session.run_id, plan).await?;
    let (state, timeline) = (RunState::load(session, plan, journal).await?, Timeline::of(plan));
    let (journal, upgrade) = (&state.journal, state.upgrade(session, plan, &timeline));
    let forward = upgrade.run(&timeline, None);
    steps::save_originals_from_folders(&forward)?;
    if without_backup == WithoutBackup::Refuse {
        check_saved_values_suffice(&forward)?;
    }
    if is_left_open(journal) {
        session.say("A run was killed while a CRD preserved unknown fields. The rollback would first put that CRD back, and its steps can be planned only then.");
        return Ok(Ending::Paused);
    }
    let Some(rollback_plan) = next_rollback(session, plan, journal).await? else { return Ok(Ending::Finished) };
    let timeline = rollback_plan.timeline();
    let mut notes = what_stays(plan, &timeline);
    let is_earlier = |step: &Step| plan.steps[..rollback_plan.from].iter().any(|earlier| earlier.id == step.id);
    if plan.last_stretch_begun(is_earlier).is_some() {
        notes
            .push("Earlier releases are undone after this one. Their steps can be planned and tried only then.".into());
    }
    session.observer.notify(Event::RollbackPlanned { steps: &rollback_plan.steps, notes: &notes });
    journal.edit(|entries| begin(entries, &rollback_plan, &session.who));
    let run = upgrade.run(&timeline, Some(last_step_undone(plan, &rollback_plan)));
    preflight::check_remaining_steps(&run, driver).await?;
    try_steps(&run, rollback_plan.steps.len()).await?;
    Ok(Ending::Paused)
}

/// Checks that this is the plan's cluster, and that the user may roll back. False if there is nothing to roll back.
async fn check_start(session: &Session, driver: &dyn Driver, plan: &Plan) -> Result<bool> {
    preflight::check_cluster(&session.cluster, plan).await?;
    let journal = Journal::load(&session.cluster, &session.run_id, plan).await?;
    if !journal.exists {
        bail!(no_journal(session, plan).await);
    }
    let first = next_rollback(session, plan, &journal).await?;
    if first.is_none() && !is_left_open(&journal) && journal.entries().owners.is_empty() {
        check_no_other_run_is_halfway(session, plan).await?;
        session
            .say("There is nothing to roll back: this plan has changed nothing here, or has been rolled back already.");
        return Ok(false);
    }
    if let Some(rollback_plan) = &first {
        preflight::check_permissions(session, driver, plan, &rollback_plan.timeline(), 0).await?;
        if session.options.operator_command.is_some() && !rollback_plan.steps.iter().any(|step| step.action.is_gate()) {
            session.say("The operator command is not run: the plan had not come as far as the operator's upgrade.");
        }
    }
    Ok(true)
}

/// Whether a run was killed while a CRD preserved everything.
fn is_left_open(journal: &Journal) -> bool {
    journal.entries().crds.values().any(|progress| progress.is_preserving_everything)
}

/// The index of the plan's last step towards the release that is undone.
fn last_step_undone(plan: &Plan, rollback_plan: &RollbackPlan) -> usize {
    let release = plan.steps.get(rollback_plan.from).map(|step| &step.release);
    plan.steps.iter().rposition(|step| Some(&step.release) == release).unwrap_or_default()
}

/// A plan that was made while another run stood halfway leads back only to that state.
async fn check_no_other_run_is_halfway(session: &Session, plan: &Plan) -> Result<()> {
    let Some(other) = unfinished_runs_beside(session, plan).await.into_iter().next() else { return Ok(()) };
    bail!(
        "this plan is rolled back, to where the run {0} had stopped halfway. Finish that with `crdplan apply {0}`, or undo it too with `crdplan rollback {0}`",
        other.id
    )
}

/// The journal may have been deleted, or the plan's file replaced, so its absence does not show that nothing has run.
async fn no_journal(session: &Session, plan: &Plan) -> StopReason {
    let mut namespaces = BTreeSet::from([session.options.journal_namespace.clone()]);
    namespaces.extend(namespaces_with_runs(&session.cluster).await.unwrap_or_default());
    let mut others = Vec::new();
    for namespace in &namespaces {
        others.extend(super::journal::list(&session.cluster, namespace).await.unwrap_or_default());
    }
    let mut is_as_planned = !plan.steps.is_empty();
    for summary in &plan.crds {
        let live = session.cluster.crd(&summary.name).await.ok();
        is_as_planned &= live.is_some_and(|live| live.map(|live| live.generation()) == summary.generation);
    }
    StopReason::NoJournal {
        id: plan.id().to_owned(),
        others: others.into_iter().map(|it| it.run.id).collect(),
        is_as_planned,
    }
}

/// A CRD that another client has written since the run may hide other values.
async fn forget_outdated_hidden_values(run: &Run<'_>) -> Result<()> {
    for (name, _) in run.timeline.crds() {
        if Some(run.session.cluster.crd_generation(name).await?) != run.progress_of(name).generation {
            run.edit_progress(name, |progress| progress.has_saved_hidden_values = false);
        }
    }
    Ok(())
}

fn what_stays(plan: &Plan, rollback: &Timeline<'_>) -> Vec<String> {
    let added = plan.crds.iter().filter(|crd| crd.change == CrdChange::Added);
    let mut notes: Vec<_> = added
        .map(|crd| format!("{} is new. If it was installed it stays, as crdplan never deletes a CRD.", crd.name))
        .collect();
    let cured = plan.steps.iter().filter(|step| step.action.makes_readable()).flat_map(|step| &step.crd);
    notes.extend(cured.map(|name| {
        format!("{name} could not be read before the run, so it goes back to the temporary CRD that prunes nothing.")
    }));
    let was_legacy = |name: &str| plan.installed(name).is_some_and(|crd| crd.legacy_preserve);
    if rollback.crds().any(|(name, crd)| was_legacy(name) && crd.installed().is_some_and(|live| !live.legacy_preserve))
    {
        notes.push(
            "spec.preserveUnknownFields cannot be switched on again, so the old schema gets markers in its place."
                .into(),
        );
    }
    notes
}

/// A run that was killed in a storage version migration has left its mark on the CRD, and the rollback may have no
/// step that writes that CRD.
async fn remove_leftover_marks(session: &Session, plan: &Plan, journal: &Journal) -> Result<()> {
    let records = journal.entries().steps.clone();
    for step in plan.steps.iter().filter(|step| records.contains_key(&step.id) && !is_done(&records, step)) {
        if let Some(name) = &step.crd {
            remove_migration_mark(session, name).await?;
        }
    }
    Ok(())
}

/// Only a run that an earlier release began can lack them.
fn check_saved_values_suffice(forward: &Run<'_>) -> Result<()> {
    let is_irreversible =
        |rule: &Verb| !matches!(rule, Verb::Move { .. } | Verb::Convert { .. }) || rule.expression().is_some();
    for step in forward.steps.iter().filter(|step| forward.record_of(step).is_some()) {
        if let (Action::Transform { rules, .. }, Some(crd)) = (&step.action, &step.crd)
            && rules.iter().any(is_irreversible)
            && !forward.progress_of(crd).has_saved_originals
        {
            bail!(
                "only the backup can undo {}, and a rollback cannot be repeated, so nothing was changed; copy its folder here and give --backup-dir, or add --without-backup",
                step.id
            );
        }
    }
    Ok(())
}

/// A rollback's steps are planned anew in each run, so of an earlier run's records only that of the gate is kept.
fn begin(entries: &mut Entries, rollback_plan: &RollbackPlan, who: &str) {
    let mut steps = entries.rollback.take().map(|rollback| rollback.steps).unwrap_or_default();
    let gates: Vec<_> = rollback_plan.steps.iter().filter(|step| step.action.is_gate()).collect();
    steps.retain(|id, _| gates.iter().any(|gate| gate.id == *id));
    entries.rollback = Some(Rollback { by: who.to_owned(), at: Timestamp::now(), is_finished: false, steps });
}

/// Records that the steps from the one at `from` have been undone.
fn forget_steps_from(entries: &mut Entries, plan: &Plan, from: usize, who: &str) {
    for step in &plan.steps[from..] {
        entries.steps.remove(&step.id);
    }
    let is_finished = plan.last_stretch_begun(|step| entries.steps.contains_key(&step.id)).is_none();
    if is_finished {
        entries.steps.clear();
    }
    entries.rollback = Some(Rollback { by: who.to_owned(), at: Timestamp::now(), is_finished, steps: Records::new() });
}

async fn next_rollback(session: &Session, plan: &Plan, journal: &Journal) -> Result<Option<RollbackPlan>> {
    let records = journal.entries().steps.clone();
    let is_begun = |step: &Step| records.contains_key(&step.id);
    // A plan that changes no CRD can still have run the operator command.
    let only_ran_command = plan.steps.is_empty() && !records.is_empty();
    let Some(from) = plan.last_stretch_begun(is_begun).or(only_ran_command.then_some(0)) else { return Ok(None) };
    let mut live = CrdSet::new();
    for summary in plan.crds.iter().filter(|summary| plan.steps.iter().any(|step| step.concerns(&summary.name))) {
        if let Some(crd) = read_crd(session, plan, summary).await? {
            live.insert(summary.name.clone(), crd);
        }
    }
    // Without a gate, the operator follows the last step, so on the way back it comes first.
    let is_installed = |step: &Step| {
        !step.action.is_gate()
            && (step.action.verifies() || matches!(step.action, Action::Guard { .. }) || is_done(&records, step))
    };
    let ran_command = Timeline::of(plan).due_steps(false, is_begun).len() > plan.steps.len();
    let downgrades_operator = (session.changes_operator() || ran_command) && plan.steps.iter().all(is_installed);
    let reached = Reached { live: &live, is_begun: &is_begun, downgrades_operator };
    let mut rollback_plan = RollbackPlan::new(plan, from, &reached);
    if session.is_merge_the_gate.get() {
        rollback_plan.steps.iter_mut().for_each(wording::with_merge_as_gate);
    }
    Ok(Some(rollback_plan))
}

/// None for a new CRD that the run has not created yet.
async fn read_crd(session: &Session, plan: &Plan, summary: &CrdSummary) -> Result<Option<Crd>> {
    let name = &summary.name;
    let Some(live) = session.cluster.crd(name).await? else {
        ensure!(
            plan.installed(name).is_none(),
            "{name} has been deleted, so this run can no longer be rolled back. {}",
            advice_to_recreate(session, &[name])
        );
        return Ok(None);
    };
    ensure!(
        summary.uid.is_none() || live.crd.uid() == summary.uid.as_deref(),
        "{name} has another uid than at planning: it was deleted and created again, or this is another cluster"
    );
    let written = plan.steps.iter().filter(|step| step.concerns(name)).filter_map(|step| plan.body(&step.id));
    let known: Vec<_> = written.chain(plan.installed(name)).collect();
    for version in &live.crd.versions {
        ensure!(
            known.iter().any(|crd| crd.version(&version.name).is_some()),
            "{name} has the version {}, which this plan does not know; roll back the later upgrade first, or plan a downgrade",
            version.name
        );
    }
    Ok(Some(live.crd))
}
