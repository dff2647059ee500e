//! `--operator-command`: a shell command of the user's changes the operator's version.

use anyhow::{Context, ensure};

use super::interface::{Driver, Evidence, Task};
use super::person::word_of_user;
use crate::apply::context::StepContext;
use crate::program::Command;

pub struct OperatorCommand(pub String);

impl Driver for OperatorCommand {
    /// Only its exit status tells, so it runs again after a failure or a kill, unless the user has done its work.
    fn has_changed<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async { Ok(word_of_user(cx)) })
    }

    fn change_operator<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        let (shell, flag) = if cfg!(windows) { ("cmd", "/C") } else { ("sh", "-c") };
        Box::pin(async move {
            let journal = cx.run.upgrade.journal;
            journal.update(|entries| entries.is_operator_command_due = true).await?;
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
            journal.edit(|entries| entries.is_operator_command_due = false);
            Ok(Some(Evidence("the operator command succeeded".into())))
        })
    }
}
