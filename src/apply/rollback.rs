//! `rollback`: the way back is planned from the cluster as it is, so it can start from any step and start again.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::apply::journal::{Journal, Records, Rollback};
use crate::apply::run::{Ending, Run};
use crate::apply::session::Session;
use crate::apply::{find_backups, preflight, with_lease};
use crate::plan::releases::CrdSet;
use crate::plan::rules::Verb;
use crate::plan::{Action, Plan, Reversal, Step};

/// `approve` is shown the steps for each release that is to be undone, the latest first.
pub async fn rollback(
    session: &Session,
    plan: &Plan,
    may_lack_backup: bool,
    approve: impl AsyncFn(&Plan) -> Result<bool>,
) -> Result<Ending> {
    preflight::check_cluster(&session.cluster, plan).await?;
    let load = async || Journal::load(&session.cluster, &session.options.journal_namespace, plan).await;
    let Some(reversal) = next_reversal(session, plan, &load().await?).await? else {
        session
            .console
            .say("There is nothing to roll back: this plan has changed nothing here, or has been rolled back already.");
        return Ok(Ending::Finished);
    };
    preflight::check_permissions(session, &reversal.plan, &reversal.plan.steps).await?;
    with_lease(session, async {
        let mut journal = load().await?;
        let mut backups = find_backups(
            session,
            &journal,
            "values that rules replaced, set or dropped cannot be restored, and new defaults stay", )?;
let needs_its_backup = |step: &&Step| {
    let is_one_way = |rule: &Verb| matches!(rule, Verb::Map { .. } | Verb::Set { .. } | Verb::Drop { .. });
    matches!(&step.action, Action::Transform { rules, .. } if rules.iter().any(is_one_way))
        && journal.entries.steps.contains_key(&step.id)
        && step.crd.as_ref().is_some_and(|crd| !backups.contains_key(crd))
};
if let Some(step) = plan.steps.iter().find(needs_its_backup).filter(|_| !may_lack_backup) {
    bail!("only the backup can undo {}, and a rollback cannot be repeated, so nothing was changed; fetch the backup, or add --without-backup", step.id);
}
        while let Some(reversal) = next_reversal(session, plan, &journal).await? {
            if !session.stop.unless_stopped(Default::default(), approve(&reversal.plan)).await? {
                return Ok(Ending::Declined);
            }
            // The steps are new on each run. Only the gate is remembered.
            let earlier = journal.entries.rollback.take().map(|rollback| rollback.steps).unwrap_or_default();
            let steps: Records =
                earlier.into_iter().filter(|(id, _)| id.starts_with(Action::UpgradeOperator.name())).collect();
            journal.entries.rollback =
                Some(Rollback { by: session.who.clone(), at: Timestamp::now(), is_finished: false, steps });
            let mut run =
                Run { undo: Some(&reversal.undo), ..Run::new(session, &reversal.plan, &mut journal, &mut backups) };
            run.try_bodies().await?;
            match run.through(reversal.plan.steps.len()).await? {
                Ending::Finished => {}
                other => return Ok(other),
            }
            plan.steps[reversal.from..].iter().for_each(|step| drop(journal.entries.steps.remove(&step.id)));
            let is_finished = plan.last_stretch_begun(|step| journal.entries.steps.contains_key(&step.id)).is_none();
            journal.entries.rollback =
                Some(Rollback { by: session.who.clone(), at: Timestamp::now(), is_finished, steps: Records::new() });
            if is_finished {
                journal.entries.steps.clear();
            }
            journal.save().await?;
        }
        session.console.say("Rolled back.");
        Ok(Ending::Finished)
    })
    .await
}

async fn next_reversal(session: &Session, plan: &Plan, journal: &Journal) -> Result<Option<Reversal>> {
    let records = &journal.entries.steps;
    let Some(from) = plan.last_stretch_begun(|step| records.contains_key(&step.id)) else { return Ok(None) };
    let mut live = CrdSet::new();
    for summary in plan.crds.iter().filter(|summary| plan.steps.iter().any(|step| step.concerns(&summary.name))) {
        let Some(found) = session.cluster.crd(&summary.name).await? else {
            plan.installed(&summary.name).is_none().then_some(()).with_context(|| {
                format!("{} has been deleted; restore it from the backup with kubectl create -f", summary.name)
            })?;
            continue;
        };
        ensure!(
            summary.uid.as_deref().is_none_or(|uid| found.crd.uid() == Some(uid)),
            "{} has another uid than at planning: it was created anew, or this is another cluster",
            summary.name
        );
        let is_known = |version: &str| {
            plan.bodies.values().any(|body| {
                body["metadata"]["name"] == summary.name
                    && body["spec"]["versions"].as_array().is_some_and(|all| all.iter().any(|v| v["name"] == version))
            })
        };
        if let Some(later) = found.crd.versions.iter().find(|version| !is_known(&version.name)) {
            bail!(
                "{} has the version {}, which this plan does not know; roll back the later upgrade first, or plan a downgrade",
                summary.name,
                later.name
            );
        }
        live.insert(summary.name.clone(), found.crd);
    }
    // A gate that is only waiting may have been acted on all the same.
    let is_past_gate =
        plan.steps[from..].iter().any(|step| step.action == Action::UpgradeOperator && records.contains_key(&step.id));
    Ok(Some(plan.reversal(from, &live, |step| records.contains_key(&step.id), is_past_gate)))
}
