//! The `upgrade-operator` step, or gate: the point at which the operator changes its version.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::gate::Gate;
use super::helm::{HelmRollback, HelmUpgrade};
use super::unit::StepUnit;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::journal::State;
use crate::apply::session::OperatorUpgrade;
use crate::apply::stop_operator::{self, Wanted};
use crate::plan::Action;
use crate::program::Command;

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
        let session = cx.session;
        let gate = Gate::new(*cx);
        // A run that stopped here, or whose upgrade failed halfway, may find the incoming operator running already.
        let may_stop = match cx.earlier_state {
            None => true,
            Some(State::Waiting) => false,
            Some(_) => !stop_operator::has_been_replaced(session, cx.run.journal).await?,
        };
        if let Some(deployment) = &session.options.operator_to_stop
            && may_stop
        {
            gate.watch_during(stop_operator::stop(session, cx.run.journal, deployment)).await?;
            gate.synchronise().await;
        }
        let outcome = gate.watch_during(self.change_version(cx)).await?;
        if outcome.state == State::Waiting {
            gate.synchronise().await;
            if gate.has_moves() {
                self.warn_of_unwatched_gate(cx);
            }
            return Ok(outcome);
        }
        let wanted = match self.change {
            OperatorChange::Upgrade => Wanted::Replacement,
            OperatorChange::Downgrade => Wanted::Any,
        };
        stop_operator::start_again(session, cx.run.journal, wanted).await?;
        gate.restore_preserved_fields().await?;
        Ok(outcome)
    }
}

impl ChangeOperator {
    /// The one place where the operator's version is changed.
    async fn change_version(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        // In a plan with no gate, this step is added only for --operator-command, and Helm has run before it.
        let helm_has_run = cx.plan.steps[..cx.index].iter().any(|step| step.action == Action::HelmUpgrade);
        if cx.plan.helm.is_some() && !helm_has_run {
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
            OperatorUpgrade::ByHand => {
                if cx.session.stop.unless_stopped(Duration::ZERO, cx.session.console.wait_for_operator()).await? {
                    return Ok(Outcome::done("changed by hand"));
                }
                Ok(Outcome::new(State::Waiting, "waiting for the operator"))
            }
        }
    }

    fn warn_of_unwatched_gate(&self, cx: &StepContext<'_>) {
        let mut warning = "  Until the next run, nothing keeps the old and the new fields in step, and a typed controller drops the one that it does not know. The next run puts such values back.".to_owned();
        if cx.session.options.operator_to_stop.is_none() {
            warning += " For the incoming operator to find them from its start, use --operator-command, or --stop-operator NAMESPACE/DEPLOYMENT.";
        }
        cx.session.say(&warning);
    }

    async fn run_command(&self, cx: &StepContext<'_>, command: &str) -> Result<()> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        let direction = match self.change {
            OperatorChange::Upgrade => "apply",
            OperatorChange::Downgrade => "rollback",
        };
        let status = Command::new(shell)
            .args([flag, command])
            .env("CRDPLAN_RELEASE", cx.step.release.as_deref().unwrap_or_default())
            .env("CRDPLAN_DIRECTION", direction)
            .envs(cx.session.options.operator_environment.iter().cloned())
            .inherit_stdin()
            .run()
            .await
            .context("cannot start the operator command")?;
        ensure!(status.success(), "the operator command failed ({status})");
        Ok(())
    }
}
