//! The steps that run Helm: its upgrade and its rollback, at the gate or on their own, and the correction of its record.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};

use super::unit::{EarlierChanges, StepUnit};
use crate::apply::context::{Direction, Outcome, Run, StepContext};
use crate::apply::hand_back::{edit_crd, hand_back};
use crate::apply::session::Session;
use crate::crd::Crd;
use crate::helm::{HelmRun, Position};
use crate::installer::helm::{HelmRelease, RESOURCE_POLICY};
use crate::plan::Plan;
use crate::plan::steps::helm::runs_helm;
use crate::words::listed;

pub struct HelmUpgrade {
    /// Whether later steps need the new operator to be ready.
    pub waits: bool,
}

pub struct HelmRollback;

pub enum UpdateHelmRecord {
    AfterUpgrade,
    AfterRollback,
}

fn helm_of(session: &Session) -> Result<&HelmRun> {
    session.helm.as_ref().context("the plan names no Helm release")
}

/// Before the first write, if Helm is still to run: fails unless the release is as the plan expects, the chart and the
/// values are those of planning, and Helm accepts the upgrade.
pub async fn check_helm_steps(run: &Run<'_>) -> Result<()> {
    let (Some(helm), Some((_, step))) = (&run.session.helm, run.pending_steps().find(|(_, step)| runs_helm(step)))
    else {
        return Ok(());
    };
    let lacking = run.session.cluster.lacking(helm.permissions()).await?;
    ensure!(
        lacking.is_empty(),
        "these permissions on Helm's records are missing, so nothing was changed: {}",
        listed(lacking)
    );
    if let Direction::Rollback(_) = run.direction {
        return helm.check_rollback().await;
    }
    match helm.position().await? {
        Position::AtStart | Position::Failed => helm.check_upgrade(api_groups(run.plan)).await.map(drop),
        Position::Pending { revision } if run.record_of(step).is_none() => Err(in_progress(helm, revision)),
        // Helm refuses even a dry run while a revision is pending. The step checks once it has cleared that.
        Position::Pending { .. } | Position::Upgraded => Ok(()),
    }
}

fn in_progress(helm: &HelmRun, revision: u64) -> anyhow::Error {
    anyhow::anyhow!("another Helm command is at work on the release {}: revision {revision} is pending", helm.release())
}

fn api_groups(plan: &Plan) -> BTreeSet<String> {
    plan.crds.iter().filter_map(|crd| Some(crd.name.split_once('.')?.1.to_owned())).collect()
}

impl StepUnit for HelmUpgrade {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let helm = helm_of(cx.session)?;
        match helm.position().await? {
            Position::Upgraded => return Ok(Outcome::done("the release is upgraded already")),
            Position::Pending { revision } if cx.earlier_state.is_none() => return Err(in_progress(helm, revision)),
            Position::Pending { revision } => {
                cx.session.say(&format!("  Helm was interrupted: marking revision {revision} as failed"));
                helm.mark_failed(revision).await?;
            }
            Position::AtStart | Position::Failed => {}
        }
        let templates = helm.check_upgrade(api_groups(cx.plan)).await?;
        let mut live = Vec::new();
        for name in &templates {
            live.push(adopt(cx.session, helm, name).await?);
        }
        let protected = prepare_crds(cx.session, helm, &templates).await?;
        helm.upgrade(&live, self.waits).await.context(
            "helm upgrade failed, and the CRDs are as they were before it. \
             Mend the cause and run the same command again, or undo the run with crdplan rollback",
        )?;
        Ok(Outcome::done(format!("the release {} is upgraded{protected}", helm.release())))
    }

    async fn dry_run(&self, _: &StepContext<'_>, _: EarlierChanges) -> Result<Option<String>> {
        // `check_helm_steps` has run before the first step.
        Ok(Some("the chart and the values are those of the plan, and Helm accepts them".into()))
    }
}

impl StepUnit for HelmRollback {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let helm = helm_of(cx.session)?;
        match helm.position().await? {
            Position::AtStart => return Ok(Outcome::done("the release is as it was at planning")),
            Position::Pending { revision } => helm.mark_failed(revision).await?,
            Position::Failed | Position::Upgraded => {}
        }
        let protected = prepare_crds(cx.session, helm, &helm.crds_at_start().await?).await?;
        helm.roll_back().await.context("helm rollback failed. Mend the cause and run the same command again")?;
        Ok(Outcome::done(format!("the release {} is rolled back{protected}", helm.release())))
    }
}

impl StepUnit for UpdateHelmRecord {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let helm = helm_of(cx.session)?;
        let revision = match self {
            Self::AfterUpgrade => helm.correct_upgraded_record().await?,
            Self::AfterRollback => helm.correct_rolled_back_record().await?,
        };
        Ok(Outcome::done(format!("revision {revision} of {} has the CRDs as they are", helm.release())))
    }
}

/// Makes the release the owner of a CRD that it has as a template, as Helm refuses any other. Returns the live CRD.
async fn adopt(session: &Session, helm: &HelmRun, name: &str) -> Result<Crd> {
    let live = session.cluster.crd(name).await?.with_context(|| format!("{name} is not installed"))?.crd;
    if let Some(owner) = HelmRelease::owning_crd(&live)
        && owner != *helm.release()
        && !helm.takes_ownership()
    {
        bail!("{name} belongs to the Helm release {owner}, so Helm would refuse the upgrade");
    }
    if !helm.release().owns(&live) {
        edit_crd(&session.cluster, name, |crd| helm.release().claim(&mut crd["metadata"])).await?;
    }
    Ok(live)
}

/// Stops Helm from deleting the CRDs that are not among the next `templates`, and from conflicting with crdplan over
/// those that are. Returns the end of the step's sentence.
async fn prepare_crds(session: &Session, helm: &HelmRun, templates: &BTreeSet<String>) -> Result<String> {
    let recorded = helm.recorded_crds().await?;
    let leaving: Vec<_> = recorded.difference(templates).collect();
    for name in &leaving {
        let protect =
            edit_crd(&session.cluster, name, |crd| crd["metadata"]["annotations"][RESOURCE_POLICY] = "keep".into());
        protect.await.with_context(|| format!("cannot stop Helm from deleting {name}"))?;
    }
    hand_back(session, recorded.union(templates).map(String::as_str)).await?;
    Ok(if leaving.is_empty() { String::new() } else { format!(", and Helm has left {} in place", listed(leaving)) })
}
