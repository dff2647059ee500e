//! The `trim-stored-versions` step.

use anyhow::{Context, Result, bail};

use super::rewrite::MigrateStorage;
use super::unit::StepUnit;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::expected_crd;
use crate::cluster::{LiveCrd, Tried, retry_on_conflict};
use crate::plan::{Action, Step};

pub struct TrimStoredVersions<'a> {
    pub live: LiveCrd,
    pub version: &'a str,
}

impl StepUnit for TrimStoredVersions<'_> {
    /// Trims only while the CRD has the generation that a complete storage version migration saw throughout.
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let name = &self.live.crd.name;
        let (migration, kept_manager_versions) = last_migration(cx).context("no rewrite comes before this step")?;
        let mut migrated_at = cx.run.record_of(migration).and_then(|record| record.generation);
        let trim = async || {
            let live = expected_crd::require_installed(cx.run, cx.index, name).await?;
            if migrated_at != Some(live.generation()) {
                cx.session.console.say("  the CRD has changed since the rewrite, which voids it; rewriting again");
                migrated_at = MigrateStorage { live, kept_manager_versions }.run(cx).await?.generation;
                return Ok(Tried::Conflict);
            }
            match cx.session.cluster.set_stored_versions(&live, &[self.version]).await {
                Err(error) if error.is_conflict() => Ok(Tried::Conflict),
                answer => anyhow::Ok(Tried::Done(answer?)),
            }
        };
        match retry_on_conflict(trim).await? {
            Tried::Done(_) => Ok(Outcome::done(format!("status.storedVersions is [{}]", self.version))),
            Tried::Conflict => {
                bail!("{name} keeps changing; pause whatever writes it, then run the same command again")
            }
        }
    }
}

fn last_migration<'a>(cx: &StepContext<'a>) -> Option<(&'a Step, &'a [String])> {
    cx.earlier_steps().rev().find_map(|step| match &step.action {
        Action::Rewrite { keep_managers_of, .. } => Some((step, keep_managers_of.as_slice())),
        _ => None,
    })
}
