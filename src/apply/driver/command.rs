//! `--operator-command`: a shell command of the user's changes the operator's version.

use anyhow::{Context, ensure};

use super::interface::{Driver, Evidence, Task};
use crate::apply::context::StepContext;
use crate::program::Command;

pub struct OperatorCommand(pub String);

impl Driver for OperatorCommand {
    /// Only its exit status tells, so it runs again after a failure or a kill.
    fn has_changed<'a>(&'a self, _: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async { Ok(None) })
    }

    fn change_operator<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        Box::pin(async move {
            let status = Command::new(shell)
                .args([flag, &self.0])
                .env("CRDPLAN_RELEASE", cx.step.release.as_deref().unwrap_or_default())
                .env("CRDPLAN_DIRECTION", if cx.is_undoing() { "rollback" } else { "apply" })
                .envs(cx.session.options.operator_environment.iter().cloned())
                .inherit_stdin()
                .run()
                .await
                .context("cannot start the operator command")?;
            ensure!(status.success(), "the operator command failed ({status})");
            Ok(Some(Evidence("the operator command succeeded".into())))
        })
    }
}
