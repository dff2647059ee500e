//! `apply --dry-run`: asks the server about every step that can be tried now, and changes nothing.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::context::Run;
use super::driver::Driver;
use super::steps::{self, Attempt, EarlierChanges};
use crate::plan::Action;

pub async fn try_through(run: &Run<'_>, driver: &dyn Driver, last: usize) -> Result<()> {
    // The CRDs whose schema or objects an earlier step would have changed.
    let mut changed_crds = BTreeSet::new();
    for (index, step) in run.pending_steps().take_while(|(index, _)| *index <= last) {
        let mut earlier = EarlierChanges::Made;
        let mut live = None;
        if let Some(name) = &step.crd {
            live = run.session.cluster.crd(name).await?;
            if changed_crds.contains(name) {
                earlier = EarlierChanges::Pending;
            }
        }
        let outcome = steps::attempt(&run.context(index), driver, live, Attempt::DryRun(earlier))
            .await
            .with_context(|| format!("step {} would fail", step.id))?;
        run.session.say(&format!("[{}/{}] {}: {}", index + 1, run.steps.len(), step.id, outcome.detail));
        if step.action.crd_role().is_some() || matches!(step.action, Action::Transform { .. }) {
            changed_crds.extend(step.crd.as_ref());
        }
    }
    Ok(())
}
