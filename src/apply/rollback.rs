//! `rollback`: its steps are planned from the cluster as it is, so it can start from any step, and start again.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::Timestamp;

use super::backup::Backups;
use super::context::{Direction, Run};
use super::crd_writer::remove_migration_mark;
use super::journal::{Entries, Journal, Records, Rollback, is_done};
use super::lease::Lease;
use super::preflight;
use super::runner::{self, Ending};
use super::session::{OperatorUpgrade, Session};
use super::stop_operator;
use crate::crd::Crd;
use crate::plan::model::file::CrdSummary;
use crate::plan::releases::CrdSet;
use crate::plan::{Action, Plan, Reversal, Step};
use crate::rules::Verb;

/// What to do if a rule that only the backup can undo has run, and the backup is not on this machine.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WithoutBackup {
    Refuse,
    GoOn,
}

/// `approve` is shown the steps for each release that is to be undone, the latest first.
pub async fn rollback(
    session: &Session,
    plan: &Plan,
    without_backup: WithoutBackup,
    approve: impl AsyncFn(&Plan) -> Result<bool>,
) -> Result<Ending> {
    preflight::check_cluster(&session.cluster, plan).await?;
    let load = async || Journal::load(&session.cluster, &session.options.journal_namespace, plan).await;
    let Some(reversal) = next_reversal(session, plan, &load().await?).await? else {
        session
            .say("There is nothing to roll back: this plan has changed nothing here, or has been rolled back already.");
        return Ok(Ending::Finished);
    };
    preflight::check_permissions(session, &reversal.plan, &reversal.plan.steps).await?;
    stop_operator::check_can_stop(session).await?;
    let changes_operator = reversal.plan.steps.iter().any(|step| step.action == Action::UpgradeOperator);
    if !changes_operator && matches!(session.options.operator_upgrade, OperatorUpgrade::Command(_)) {
        session.say("The operator command is not run: the plan had not come as far as the operator's upgrade.");
    }
    Lease::hold(session, async {
        let journal = load().await?;
        let consequence = "values that rules replaced, set or dropped cannot be restored, and new defaults stay";
        let backups = Backups::find(session, &journal.entries().backups, consequence)?;
        if without_backup == WithoutBackup::Refuse {
            check_backups_suffice(plan, &journal.entries(), &backups)?;
        }
        remove_leftover_marks(session, plan, &journal).await?;
        while let Some(reversal) = next_reversal(session, plan, &journal).await? {
            if !session.stop.unless_stopped(Duration::ZERO, approve(&reversal.plan)).await? {
                return Ok(Ending::Declined);
            }
            journal.edit(|entries| begin(entries, &reversal, &session.who));
            let run = Run::new(session, plan, &journal, &backups, Direction::Rollback(&reversal));
            preflight::check_remaining_steps(&run).await?;
            super::steps::check_helm_steps(&run).await?;
            let ending = runner::run_through(&run, reversal.plan.steps.len()).await?;
            if ending != Ending::Finished {
                return Ok(ending);
            }
            super::hand_back::after_run(session, plan).await?;
            journal.update(|entries| forget_steps_from(entries, plan, reversal.from, &session.who)).await?;
        }
        session.say("Rolled back.");
        Ok(Ending::Finished)
    })
    .await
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

fn check_backups_suffice(plan: &Plan, entries: &Entries, backups: &Backups) -> Result<()> {
    let is_irreversible = |rule: &Verb| matches!(rule, Verb::Map { .. } | Verb::Set { .. } | Verb::Drop { .. });
    for step in plan.steps.iter().filter(|step| entries.steps.contains_key(&step.id)) {
        if let (Action::Transform { rules, .. }, Some(crd)) = (&step.action, &step.crd)
            && rules.iter().any(is_irreversible)
            && backups.of(crd).is_none()
        {
            bail!(
                "only the backup can undo {}, and a rollback cannot be repeated, so nothing was changed; fetch the backup, or add --without-backup",
                step.id
            );
        }
    }
    Ok(())
}

/// A rollback's steps are planned anew in each run, so of an earlier run's records only that of the gate is kept.
fn begin(entries: &mut Entries, reversal: &Reversal, who: &str) {
    let mut steps = entries.rollback.take().map(|rollback| rollback.steps).unwrap_or_default();
    let gates: Vec<_> = reversal.plan.steps.iter().filter(|step| step.action == Action::UpgradeOperator).collect();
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

async fn next_reversal(session: &Session, plan: &Plan, journal: &Journal) -> Result<Option<Reversal>> {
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
    // The operator may have been upgraded although the gate is still waiting.
    let has_reached_gate =
        plan.steps[from..].iter().any(|step| step.action == Action::UpgradeOperator && is_begun(step));
    let mut reversal = plan.reversal(from, &live, is_begun, has_reached_gate);
    // Without a gate, the operator follows the last step of its release, so on the way back it comes first.
    let release = plan.steps.get(from).and_then(|step| step.release.as_deref());
    let mut own_steps =
        plan.steps[from..].iter().filter(|step| step.release.as_deref() == release && step.action != Action::Verify);
    if matches!(session.options.operator_upgrade, OperatorUpgrade::Command(_))
        && !plan.has_gate_for(release)
        && own_steps.all(|step| is_done(&records, step))
    {
        reversal.plan.add_operator_downgrade(plan.release_before(from));
    }
    Ok(Some(reversal))
}

/// None for a new CRD that the run has not created yet.
async fn read_crd(session: &Session, plan: &Plan, summary: &CrdSummary) -> Result<Option<Crd>> {
    let name = &summary.name;
    let Some(live) = session.cluster.crd(name).await? else {
        ensure!(
            plan.installed(name).is_none(),
            "{name} has been deleted; restore it from the backup with kubectl create -f"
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
