//! One unit for each kind of step.
//!
//! To add a kind: write a struct that holds the step's parameters and implements [`StepUnit`], construct it in
//! [`attempt`], and list the permissions that it needs in `permissions`. `attempt` is the only place that looks at
//! the direction of the run, so a step that a rollback does differently is a second unit, or takes a parameter.

mod backup;
mod check_conversion;
mod copy;
mod gate;
mod helm;
mod owner_references;
mod restore_crd;
mod restore_values;
mod rewrite;
mod transform;
mod trim;
mod unit;
mod upgrade_operator;
mod verify;
mod write_crd;

use anyhow::{Context, Result};

use self::backup::TakeBackup;
use self::check_conversion::CheckConversion;
use self::copy::{CopyObjects, CopyRule, UndoCopy};
pub use self::helm::check_helm_steps;
use self::helm::{HelmRollback, HelmUpgrade, UpdateHelmRecord};
use self::owner_references::RepairOwnerReferences;
pub use self::restore_crd::{Prepared, restore_crd, restore_values};
use self::restore_values::RestoreValues;
pub use self::restore_values::read_saved_objects;
use self::rewrite::MigrateStorage;
use self::transform::TransformObjects;
use self::trim::TrimStoredVersions;
pub use self::unit::EarlierChanges;
use self::unit::StepUnit;
use self::upgrade_operator::{ChangeOperator, OperatorChange};
use self::verify::{Expectation, Verify};
use self::write_crd::{CrdRole, WriteCrd};
use super::context::{Direction, Outcome, StepContext};
use crate::cluster::LiveCrd;
use crate::plan::{Action, Rewrite};

#[derive(Clone, Copy)]
pub enum Attempt {
    Run,
    DryRun(EarlierChanges),
}

const NOT_TRIED: &str = "not tried: it needs the earlier steps to have run";

impl Attempt {
    async fn on(self, unit: impl StepUnit, cx: &StepContext<'_>) -> Result<Outcome> {
        match self {
            Self::Run => Box::pin(unit.run(cx)).await,
            Self::DryRun(earlier) => {
                let tried = Box::pin(unit.dry_run(cx, earlier)).await?;
                Ok(Outcome::done(tried.unwrap_or_else(|| NOT_TRIED.into())))
            }
        }
    }
}

/// Picks the unit for a step. `live` is the step's CRD, if it has one that is installed.
pub async fn attempt(cx: &StepContext<'_>, live: Option<LiveCrd>, attempt: Attempt) -> Result<Outcome> {
    let direction = cx.run.direction;
    match (&cx.step.action, live) {
        (Action::UpgradeOperator, _) => {
            let change = match direction {
                Direction::Apply => OperatorChange::Upgrade,
                Direction::Rollback(_) => OperatorChange::Downgrade,
            };
            attempt.on(ChangeOperator { change }, cx).await
        }
        (Action::HelmUpgrade, _) => attempt.on(HelmUpgrade { waits: false }, cx).await,
        (Action::HelmRollback, _) => attempt.on(HelmRollback, cx).await,
        (Action::UpdateHelmRecord, _) => match direction {
            Direction::Apply => attempt.on(UpdateHelmRecord::AfterUpgrade, cx).await,
            Direction::Rollback(_) => attempt.on(UpdateHelmRecord::AfterRollback, cx).await,
        },
        (action @ (Action::Bridge | Action::SwitchStorage { .. } | Action::Install), live) => {
            let role = match (action, direction) {
                (Action::Install, Direction::Apply) => CrdRole::Target,
                (Action::Install, Direction::Rollback(_)) => CrdRole::Restored,
                _ => CrdRole::Intermediate,
            };
            let planned = cx.plan.crd_written_by(cx.index).context("the plan lacks this step's CRD")?;
            attempt.on(WriteCrd { live, planned, role }, cx).await
        }
        (Action::Rewrite(Rewrite::OwnerReferences { owners }), _) => {
            attempt.on(RepairOwnerReferences { owners }, cx).await
        }
        (action, None) => match attempt {
            Attempt::Run => anyhow::bail!("the CRD to {action} is not installed"),
            Attempt::DryRun(_) => Ok(Outcome::done(NOT_TRIED)),
        },
        (Action::Backup, Some(live)) => attempt.on(TakeBackup { live }, cx).await,
        (Action::Transform { pin, .. }, Some(live)) => {
            let rules = cx.run.rules_in_force(cx.index, &live.crd.name).context("the step has no rules")?;
            attempt.on(TransformObjects { live, rules, pinned_defaults: pin }, cx).await
        }
        (Action::Copy { to, namespace, rules }, Some(live)) => {
            let rule = CopyRule { source: live.crd, destination: to, namespace: namespace.as_deref(), rules };
            match direction {
                Direction::Apply => attempt.on(CopyObjects(rule), cx).await,
                Direction::Rollback(_) => attempt.on(UndoCopy(rule), cx).await,
            }
        }
        (Action::CheckConversion { version }, Some(live)) => {
            attempt.on(CheckConversion { crd: live.crd, version }, cx).await
        }
        (Action::Rewrite(Rewrite::Objects { keep_managers_of }), Some(live)) => {
            attempt.on(MigrateStorage { live, kept_manager_versions: keep_managers_of }, cx).await
        }
        (Action::TrimStoredVersions { version }, Some(live)) => {
            attempt.on(TrimStoredVersions { live, version }, cx).await
        }
        (Action::Restore { rules, .. }, Some(live)) => attempt.on(RestoreValues { crd: live.crd, rules }, cx).await,
        (Action::Verify, Some(live)) => {
            let expectation = match direction {
                Direction::Apply => Expectation::Transformed,
                Direction::Rollback(_) => Expectation::AsBackedUp,
            };
            attempt.on(Verify { live, expectation }, cx).await
        }
    }
}
