//! One file for each kind of step. A step must be safe to run again after it was killed at any point.
//!
//! To add a kind: call it from [`run`], from [`try_out`] if it can be tried, and list what it needs in `permissions`.

mod backup;
mod check_conversion;
mod copy;
mod gate;
mod gate_watch;
mod guard;
pub mod make_readable;
mod new_object;
mod overwritten_crd;
mod owner_references;
mod put_back;
pub mod recreate;
mod restore_values;
mod rewrite;
mod trim;
mod verify;
mod write_crd;

use anyhow::{Context, Result, bail};

pub use self::backup::save_originals_from_folders;
use self::copy::CopyRule;
pub use self::gate::catch_up_before_rollback;
pub use self::overwritten_crd::{Prepared, restore_crd, restore_overwritten_values};
use self::restore_values::RestoreValues;
pub use self::restore_values::read_saved_objects;
use self::rewrite::MigrateStorage;
use self::verify::Verify;
use self::write_crd::WriteCrd;
pub use self::write_crd::prepare_for_installer;
use super::catch_up::moved_values::TransformPass;
use super::context::{Outcome, StepContext};
use super::driver::Driver;
use crate::cluster::{LiveCrd, WriteMode};
use crate::plan::{Action, Rewrite, UndoAction};
use crate::words::counted;

/// `live` is the step's CRD, if it has one that is installed.
pub async fn run(cx: &StepContext<'_>, driver: &dyn Driver, live: Option<LiveCrd>) -> Result<Outcome> {
    if let (Action::MakeReadable { stored_versions }, Some(live)) = (&cx.step.action, &live) {
        return Box::pin(make_readable::run(cx, &live.crd, stored_versions)).await;
    }
    if let Some((planned, role)) = cx.timeline.written_by(cx.index).zip(cx.crd_role()) {
        return Box::pin(WriteCrd { live, planned, role }.run(cx)).await;
    }
    if let Some(detail) = Box::pin(write_objects(cx, live.as_ref(), WriteMode::Persist)).await? {
        return Ok(Outcome::done(detail));
    }
    match (&cx.step.action, live) {
        (action, _) if action.is_gate() => Box::pin(gate::run(cx, driver)).await,
        (Action::Guard { crds }, _) => Box::pin(guard::install(cx, crds)).await.map(Outcome::done),
        (Action::RemoveGuard { crds }, _) => Box::pin(guard::remove(cx, crds)).await.map(Outcome::done),
        (Action::ProtectDependents, _) => Box::pin(recreate::protect_dependents(cx)).await,
        (Action::Recreate(recreation), _) => Box::pin(recreate::run(cx, recreation)).await,
        (_, None) if cx.step.crd.is_none() => driver.run_own_step(cx).await.map(Outcome::done),
        (Action::Backup, Some(live)) => Box::pin(backup::run(cx, &live)).await,
        (Action::Copy { to, namespace, when, rules }, Some(live)) => {
            let (namespace, when) = (namespace.as_deref(), when.as_ref());
            Box::pin(CopyRule { source: live.crd, destination: to, namespace, when, rules }.copy(cx)).await
        }
        (Action::Undo(UndoAction::Copy { to, namespace }), Some(live)) => {
            Box::pin(
                CopyRule { source: live.crd, destination: to, namespace: namespace.as_deref(), when: None, rules: &[] }
                    .undo(cx),
            )
            .await
        }
        (Action::CheckConversion { version }, Some(live)) => {
            Box::pin(check_conversion::run(cx, &live.crd, version)).await.map(Outcome::done)
        }
        (Action::Rewrite(Rewrite::Objects { keep_managers_of }), Some(live)) => {
            Box::pin(MigrateStorage { live, kept_manager_versions: keep_managers_of }.run(cx)).await
        }
        (Action::TrimStoredVersions { version }, Some(live)) => Box::pin(trim::run(cx, &live.crd.name, version)).await,
        (action, Some(live)) if action.verifies() => Box::pin(Verify { live }.run(cx)).await,
        (action, _) => bail!("the CRD to {action} is not installed"),
    }
}

/// Tries a step without changing anything, and says what was tried. None if it cannot be tried yet. `is_crd_pending`
/// says that an earlier step of the dry run would have changed the CRD or its objects.
pub async fn try_out(cx: &StepContext<'_>, live: Option<LiveCrd>, is_crd_pending: bool) -> Result<Option<String>> {
    Ok(match (&cx.step.action, live) {
        // The checks before the first write have sent the CRD, simulated the objects and asked the installer already.
        (action, _) if action.crd_role().is_some() => Some("the server accepts the CRD".into()),
        _ if cx.step.crd.as_ref().is_some_and(|name| cx.run.is_unreadable(name)) => None,
        (Action::Recreate(_), _) => Some("every object is valid in a simulation, and has its namespace".into()),
        (Action::HelmUpgrade, _) => {
            Some("the chart and the values are those of the plan, and Helm accepts them".into())
        }
        (Action::Guard { crds }, _) => Some(guard::try_out(cx, crds).await?),
        (Action::Backup, Some(live)) => Some(backup::try_out(cx, &live).await?),
        (Action::Rewrite(Rewrite::Objects { keep_managers_of }), Some(live)) => {
            MigrateStorage { live, kept_manager_versions: keep_managers_of }.try_out(cx, is_crd_pending).await?
        }
        _ if is_crd_pending => None,
        (Action::CheckConversion { version }, Some(live)) => Some(check_conversion::run(cx, &live.crd, version).await?),
        (_, live) => write_objects(cx, live.as_ref(), WriteMode::DryRun).await?.map(|it| format!("as a dry run, {it}")),
    })
}

/// Runs a step that only writes objects, and so can be a dry run as it is. None for any other step.
async fn write_objects(cx: &StepContext<'_>, live: Option<&LiveCrd>, mode: WriteMode) -> Result<Option<String>> {
    Ok(Some(match (&cx.step.action, live) {
        (Action::Rewrite(Rewrite::OwnerReferences { owners }), _) => owner_references::repair(cx, owners, mode).await?,
        (Action::Restore { rules, .. }, Some(live)) => {
            RestoreValues { crd: &live.crd, rules }.restore_all(cx, mode).await?
        }
        (Action::Transform { pin, .. }, Some(live)) => {
            let rules = cx.timeline.rules_in_force(cx.index).context("the step has no rules")?;
            let pass = TransformPass { live, rules, pinned_defaults: pin, mode }.run(cx).await?;
            format!("{} of {} written", pass.written, counted(pass.seen, "object"))
        }
        _ => return Ok(None),
    }))
}
