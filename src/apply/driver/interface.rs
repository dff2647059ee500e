//! What a run asks of whatever installs the operator.

use anyhow::{Result, bail};
use futures::future::LocalBoxFuture;

use super::stop_operator;
use crate::apply::context::{Run, StepContext};
use crate::apply::events::Ending;
use crate::apply::session::Session;
use crate::cluster::Permission;

pub type Task<'a, T> = LocalBoxFuture<'a, Result<T>>;

/// What shows that the operator has its other version, as a sentence for the user and the journal.
pub struct Evidence(pub String);

/// Each method can be killed at any moment, and is then called again. In a rollback, `cx.is_undoing()`.
pub trait Driver {
    /// What it needs beyond the rights on the CRDs and their objects.
    fn permissions(&self) -> Vec<Permission> {
        Vec::new()
    }

    /// What another machine needs in order to drive the installer, and the plan must not hold. The run keeps it in a Secret.
    fn private_input(&self) -> Option<&str> {
        None
    }

    /// Before the first write: fails if it is known that the pending steps cannot be done.
    fn preflight<'a>(&'a self, _run: &'a Run<'a>) -> Task<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Keeps the installer itself from writing. It is called in each run that has steps left.
    fn before_steps<'a>(&'a self, _run: &'a Run<'a>) -> Task<'a, ()> {
        Box::pin(async { Ok(()) })
    }

    /// Undoes `before_steps` once the last step is done, or says what that waits for.
    fn after_steps<'a>(&'a self, _run: &'a Run<'a>) -> Task<'a, Ending> {
        Box::pin(async { Ok(Ending::Finished) })
    }

    /// However the run has ended: says what it leaves behind, and may name the ending more exactly.
    fn conclude(&self, _session: &Session, ending: Result<Ending>) -> Result<Ending> {
        ending
    }

    /// Keeps the outgoing operator from writing, if the user asked for that. Returns whether it did.
    fn pause<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, bool> {
        Box::pin(stop_operator::stop(cx))
    }

    /// Looks for evidence that the operator has been changed already, and changes nothing.
    fn has_changed<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>>;

    /// None if the change is left to a person, after this run.
    fn change_operator<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>>;

    /// Undoes `pause`, once the operator has been changed.
    fn resume<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, ()> {
        Box::pin(stop_operator::start_again(cx))
    }

    /// Runs a step that only plans for this installer have. Returns what it did.
    fn run_own_step<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, String> {
        Box::pin(async { bail!("the plan names no installer that can run {}", cx.step.id) })
    }
}
