//! The `transform` step: applies rules to every object, or undoes them, and persists defaults that would change.

use anyhow::Result;

use super::unit::{EarlierChanges, StepUnit};
use crate::apply::context::{Outcome, StepContext};
use crate::apply::transformer::Transformer;
use crate::apply::writer::Writer;
use crate::cluster::WriteMode;
use crate::crd::{Crd, FieldPath};
use crate::json::Value;
use crate::plan::Stage;
use crate::plan::rules::{Undo, Verb};
use crate::words::counted;

pub struct TransformObjects<'a> {
    pub crd: Crd,
    pub stage: Stage,
    pub rules: &'a [Verb],
    /// An object with a value at one of these paths is written even if no rule changes it.
    pub pinned_defaults: &'a [FieldPath],
    pub undo: Option<&'a Undo>,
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
        let writer = &Writer::new(cx.session, &self.crd, mode);
        let transformer = &Transformer { writer, rules: self.rules, undo: self.undo };
        let mut backup = match self.undo {
            Some(_) => cx.run.backups.comparable_objects(&self.crd)?,
            None => None,
        };
        let transform = |object: Value| {
            let saved = backup.as_mut().map(|backup| backup.seek(&object)).transpose();
            async move {
                let saved = saved?.flatten();
                let has_pinned_default = self.pinned_defaults.iter().any(|path| path.find(&object, |_| true).is_some());
                if transformer.update(object.clone(), saved.as_ref(), self.stage).await?.is_some() {
                    return Ok(true);
                }
                Ok(has_pinned_default && writer.migrate_storage(object).await?.is_some())
            }
        };
        let pass = cx.session.for_each_object("transform", &self.crd, transform).await?;
        pass.problems
            .refuse("could not be changed", "The others were. Correct these, then run the same command again.")?;
        Ok(format!("{} of {} written", pass.written, counted(pass.seen, "object")))
    }
}
