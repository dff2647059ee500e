//! The dry run of a plan's steps, or of a rollback's.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use super::context::Run;
use super::events::{Event, NumberedStep, Trial};
use super::steps;
use crate::plan::Action;

/// Sends the writes of every pending step up to `last` that can be tried now, as server-side dry runs.
pub async fn try_steps(run: &Run<'_>, last: usize) -> Result<()> {
    let session = run.session;
    // The CRDs whose schema or objects an earlier step would have changed.
    let mut pending_crds = BTreeSet::new();
    let (mut is_past_gate, mut trials, mut failures) = (false, Vec::new(), Vec::new());
    for (index, step) in run.pending_steps().take_while(|(index, _)| *index <= last) {
        let live = match &step.crd {
            Some(name) => session.cluster.crd(name).await?,
            None => None,
        };
        is_past_gate |= step.action.is_gate();
        // The webhook that would convert comes with the new operator, so trying the running one would show nothing.
        let needs_new_operator = is_past_gate && matches!(step.action, Action::CheckConversion { .. });
        let tried =
            steps::try_out(&run.context(index), live, needs_new_operator || pending_crds.contains(&step.crd)).await;
        session.stop.check()?;
        if tried.is_err() || step.action.crd_role().is_some() || matches!(step.action, Action::Transform { .. }) {
            pending_crds.insert(&step.crd);
        }
        let trial = match tried {
            Ok(Some(detail)) => Trial::Passed(detail),
            Ok(None) => Trial::NotTried,
            Err(error) => {
                failures.push(format!("step {} would fail: {error:#}", step.id));
                Trial::Failed
            }
        };
        trials.push((NumberedStep { step, number: index + 1, steps: run.steps.len(), is_alone: true }, trial));
    }
    session.observer.notify(Event::StepsTried(&trials));
    ensure!(failures.is_empty(), "{}", failures.join("\n"));
    Ok(())
}
