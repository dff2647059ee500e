//! The `trim-stored-versions` step.

use anyhow::{Context, Result};

use super::rewrite::{MigrateStorage, has_several_stored_versions};
use crate::apply::context::{Outcome, StepContext};
use crate::apply::crd_writer::update_crd;
use crate::apply::expected_crd;
use crate::apply::unchanged_crd::CrdChanged;
use crate::cluster::LiveCrd;
use crate::plan::{Action, Rewrite, Step};

/// Trims only while the CRD has the generation that a proved storage version migration left it with.
pub async fn run(cx: &StepContext<'_>, name: &str, version: &str) -> Result<Outcome> {
    let (migration, kept_manager_versions) = last_migration(cx).context("no rewrite comes before this step")?;
    let mut proved_at = cx.run.record_of(migration).and_then(|record| record.migration_proved_at);
    let trim = async |mut live: LiveCrd| {
        expected_crd::require(cx.run, cx.index, &live)?;
        if has_several_stored_versions(&live.crd) && proved_at != Some(live.generation()) {
            cx.session.say(match proved_at {
                Some(_) => "  the CRD has changed since the rewrite, which voids it; rewriting again",
                None => "  the journal has no proof of the rewrite; rewriting again",
            });
            proved_at = MigrateStorage { live, kept_manager_versions }.run(cx).await?.generation;
            live = cx
                .session
                .cluster
                .crd(name)
                .await?
                .filter(|now| Some(now.generation()) == proved_at)
                .context(CrdChanged(name.to_owned()))?;
        }
        cx.session.cluster.set_stored_versions(&live, &[version]).await?;
        Ok(live.generation())
    };
    let generation =
        update_crd(&cx.session.cluster, name, trim).await?.with_context(|| format!("{name} was deleted"))?;
    Ok(Outcome::done(format!("status.storedVersions is [{}]", version)).at_generation(generation))
}

fn last_migration<'a>(cx: &StepContext<'a>) -> Option<(&'a Step, &'a [String])> {
    cx.earlier_steps().rev().find_map(|step| match &step.action {
        Action::Rewrite(Rewrite::Objects { keep_managers_of }) => Some((step, keep_managers_of.as_slice())),
        _ => None,
    })
}
