//! The `upgrade-operator` step, or gate: the point at which the operator changes its version.

use anyhow::{Context, Result, ensure};

use super::helm::{HelmRollback, HelmUpgrade};
use super::unit::StepUnit;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::journal::State;
use crate::apply::session::OperatorUpgrade;

#[derive(Clone, Copy)]
pub enum OperatorChange {
    Upgrade,
    Downgrade,
}

pub struct ChangeOperator {
    pub change: OperatorChange,
}

impl StepUnit for ChangeOperator {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        self.change_version(cx).await
    }
}

impl ChangeOperator {
    /// The one place where the operator's version is changed.
    async fn change_version(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        if cx.plan.helm.is_some() {
            let outcome = match self.change {
                OperatorChange::Upgrade => HelmUpgrade { waits: true }.run(cx).await?,
                OperatorChange::Downgrade => HelmRollback.run(cx).await?,
            };
            if let OperatorUpgrade::Command(command) = &cx.session.options.operator_upgrade {
                self.run_command(cx, command).await?;
            }
            return Ok(outcome);
        }
        match &cx.session.options.operator_upgrade {
            OperatorUpgrade::Command(command) => {
                self.run_command(cx, command).await?;
                Ok(Outcome::done("the operator command succeeded"))
            }
            // The first run stops here, and the next one takes the change as done.
            OperatorUpgrade::ByHand if cx.earlier_state == Some(State::Waiting) => {
                Ok(Outcome::done("taken as done by hand"))
            }
            OperatorUpgrade::ByHand => Ok(Outcome::new(State::Waiting, "waiting for the operator")),
        }
    }

    async fn run_command(&self, cx: &StepContext<'_>, command: &str) -> Result<()> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let direction = match self.change {
            OperatorChange::Upgrade => "apply",
            OperatorChange::Downgrade => "rollback",
        };
        let status = tokio::process::Command::new(shell)
            .args([flag, command])
            .env("CRDPLAN_RELEASE", cx.step.release.as_deref().unwrap_or_default())
            .env("CRDPLAN_DIRECTION", direction)
            .stdout(std::io::stderr())
            .kill_on_drop(true)
            .status()
            .await
            .context("cannot start the operator command")?;
        ensure!(status.success(), "the operator command failed ({status})");
        Ok(())
    }
}
