//! The `upgrade-operator` step, or gate: the point at which the operator changes its version.

use anyhow::Result;

use super::gate_watch::GateWatch;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::driver::{Driver, Evidence};
use crate::stored::journal::State;

pub async fn run(cx: &StepContext<'_>, driver: &dyn Driver) -> Result<Outcome> {
    let watch = GateWatch::new(*cx);
    let mut evidence = driver.has_changed(cx).await?;
    if evidence.is_none() {
        if watch.during(driver.pause(cx)).await? {
            watch.synchronise().await;
        }
        evidence = watch.during(driver.change_operator(cx)).await?;
    }
    let Some(Evidence(detail)) = evidence else {
        watch.synchronise().await;
        if watch.has_moves() {
            warn_of_unwatched_gate(cx);
        }
        return Ok(Outcome::new(State::Waiting, "waiting for the operator"));
    };
    driver.resume(cx).await?;
    watch.restore_preserved_fields().await?;
    Ok(Outcome::done(detail))
}

fn warn_of_unwatched_gate(cx: &StepContext<'_>) {
    let mut warning = "  Until the next run, nothing keeps the old and the new fields in step, and a typed controller drops the one that it does not know. The next run puts such values back.".to_owned();
    if cx.session.options.operator_to_stop.is_none() {
        warning += " For the incoming operator to find them from its start, use --operator-command, or --stop-operator NAMESPACE/DEPLOYMENT.";
    }
    cx.session.say(&warning);
}
