//! The `transform` step: applies rules to every object, or undoes them, and persists defaults that would change.

use anyhow::Result;

use super::unit::{EarlierChanges, StepUnit};
use crate::apply::catch_up::moved_values::TransformPass;
use crate::apply::context::{Outcome, RulesInForce, StepContext};
use crate::cluster::{LiveCrd, WriteMode};
use crate::crd::FieldPath;
use crate::words::counted;

pub struct TransformObjects<'a> {
    pub live: LiveCrd,
    pub rules: RulesInForce<'a>,
    /// An object with a value at one of these paths is written even if no rule changes it.
    pub pinned_defaults: &'a [FieldPath],
}

impl StepUnit for TransformObjects<'_> {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        self.transform_all(cx, WriteMode::Persist).await.map(Outcome::done)
    }

    async fn dry_run(&self, cx: &StepContext<'_>, earlier: EarlierChanges) -> Result<Option<String>> {
        if earlier == EarlierChanges::Pending {
            return Ok(None);
        }
        Ok(Some(format!("as a dry run, {}", self.transform_all(cx, WriteMode::DryRun).await?)))
    }
}

impl TransformObjects<'_> {
    async fn transform_all(&self, cx: &StepContext<'_>, mode: WriteMode) -> Result<String> {
        let Self { live, rules, pinned_defaults } = self;
        let pass = TransformPass { live, rules: *rules, pinned_defaults, mode }.run(cx).await?;
        Ok(format!("{} of {} written", pass.written, counted(pass.seen, "object")))
    }
}
