//! One unit for each kind of step.
//!
//! To add a kind: write a struct that holds the step's parameters and implements [`StepUnit`], construct it in
//! [`attempt`], and list the permissions that it needs in `permissions`.

mod backup;
mod check_conversion;
mod copy;
mod gate;
mod gate_watch;
mod overwritten_crd;
mod owner_references;
mod restore_values;
mod rewrite;

mod trim;
mod unit;

mod verify;
mod write_crd;

use anyhow::{Context, Result};

use self::backup::TakeBackup;
use self::check_conversion::CheckConversion;
use self::copy::{CopyObjects, CopyRule, UndoCopy};
use self::gate::Gate;
pub use self::overwritten_crd::{Prepared, restore_crd, restore_overwritten_values};

use self::restore_values::RestoreValues;
pub use self::restore_values::read_saved_objects;
use self::rewrite::MigrateStorage;
use self::trim::TrimStoredVersions;
pub use self::unit::EarlierChanges;
use self::unit::StepUnit;
use super::catch_up::moved_values::TransformPass;
use super::driver::Driver;
use crate::words::counted;

use self::verify::{Expectation, Verify};
use self::write_crd::WriteCrd;
use super::context::{Outcome, StepContext};
use crate::cluster::{LiveCrd, WriteMode};
use crate::plan::{Action, Rewrite, UndoAction};

#[derive(Clone, Copy)]
pub enum Attempt {
    Run,
    DryRun(EarlierChanges),
}

const NOT_TRIED: &str = "not tried: it needs the earlier steps to have run";

impl Attempt {
    /// For a step whose writes can all be sent as dry runs, once the steps before it have run.
    async fn writing(self, write: impl AsyncFnOnce(WriteMode) -> Result<String>) -> Result<Outcome> {
        Ok(Outcome::done(match self {
            Self::Run => Box::pin(write(WriteMode::Persist)).await?,
            Self::DryRun(EarlierChanges::Made) => {
                format!("as a dry run, {}", Box::pin(write(WriteMode::DryRun)).await?)
            }
            Self::DryRun(EarlierChanges::Pending) => NOT_TRIED.into(),
        }))
    }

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
pub async fn attempt(
    cx: &StepContext<'_>,
    driver: &dyn Driver,
    live: Option<LiveCrd>,
    attempt: Attempt,
) -> Result<Outcome> {
    match (&cx.step.action, live) {
        (Action::UpgradeOperator | Action::Undo(UndoAction::UpgradeOperator), _) => attempt.on(Gate(driver), cx).await,
        (
            Action::HelmUpgrade
            | Action::UpdateHelmRecord
            | Action::Undo(UndoAction::HelmUpgrade | UndoAction::UpdateHelmRecord),
            _,
        ) => match attempt {
            Attempt::Run => driver.run_own_step(cx).await.map(Outcome::done),
            Attempt::DryRun(_) if cx.step.action.changes_operator() => {
                Ok(Outcome::done("the chart and the values are those of the plan, and Helm accepts them"))
            }
            Attempt::DryRun(_) => Ok(Outcome::done(NOT_TRIED)),
        },
        (Action::Bridge | Action::SwitchStorage { .. } | Action::Install | Action::Undo(UndoAction::Install), live) => {
            let (planned, role) = cx
                .timeline
                .written_by(cx.index)
                .zip(cx.step.action.crd_role())
                .context("the plan lacks this step's CRD")?;
            attempt.on(WriteCrd { live, planned, role }, cx).await
        }
        (Action::Rewrite(Rewrite::OwnerReferences { owners }), _) => {
            attempt.writing(async |mode| owner_references::repair(cx, owners, mode).await).await
        }
        (action, None) => match attempt {
            Attempt::Run => anyhow::bail!("the CRD to {action} is not installed"),
            Attempt::DryRun(_) => Ok(Outcome::done(NOT_TRIED)),
        },
        (Action::Backup, Some(live)) => attempt.on(TakeBackup { live }, cx).await,
        (Action::Transform { pin, .. }, Some(live)) => {
            let rules = cx.timeline.rules_in_force(cx.index).context("the step has no rules")?;
            let transform = async |mode| {
                let pass = TransformPass { live: &live, rules, pinned_defaults: pin, mode }.run(cx).await?;
                Ok(format!("{} of {} written", pass.written, counted(pass.seen, "object")))
            };
            attempt.writing(transform).await
        }
        (Action::Copy { to, namespace, rules }, Some(live)) => {
            attempt
                .on(
                    CopyObjects(CopyRule { source: live.crd, destination: to, namespace: namespace.as_deref(), rules }),
                    cx,
                )
                .await
        }
        (Action::Undo(UndoAction::Copy { to, namespace }), Some(live)) => {
            attempt
                .on(
                    UndoCopy(CopyRule {
                        source: live.crd,
                        destination: to,
                        namespace: namespace.as_deref(),
                        rules: &[],
                    }),
                    cx,
                )
                .await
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
        (Action::Restore { rules, .. }, Some(live)) => {
            attempt.writing(async |mode| RestoreValues { crd: live.crd, rules }.restore_all(cx, mode).await).await
        }
        (Action::Verify, Some(live)) => attempt.on(Verify { live, expectation: Expectation::Transformed }, cx).await,
        (Action::Undo(UndoAction::Verify), Some(live)) => {
            attempt.on(Verify { live, expectation: Expectation::AsBackedUp }, cx).await
        }
    }
}
