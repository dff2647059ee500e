//! The pass that applies rules to every object, or undoes them, and puts back moved values that have gone.

use anyhow::Result;

use super::transformer::Transformer;

use crate::apply::context::StepContext;
use crate::apply::for_each_object::PassResult;
use crate::apply::writer::Writer;
use crate::cluster::{LiveCrd, WriteMode};
use crate::crd::FieldPath;
use crate::json::Value;
use crate::plan::timeline::RulesInForce;
use crate::rules::moves::Goal;

pub struct TransformPass<'a> {
    pub live: &'a LiveCrd,
    pub rules: RulesInForce<'a>,
    /// An object with a value at one of these paths is written even if no rule changes it.
    pub pinned_defaults: &'a [FieldPath],
    pub mode: WriteMode,
}

impl<'a> TransformPass<'a> {
    pub fn new(live: &'a LiveCrd, rules: RulesInForce<'a>) -> Self {
        Self { live, rules, pinned_defaults: &[], mode: WriteMode::Persist }
    }

    /// Fails, naming the objects, if any could not be changed. Otherwise notes how far the writes have been seen.
    pub async fn run(&self, cx: &StepContext<'_>) -> Result<PassResult> {
        let crd = &self.live.crd;
        let writer = &Writer::new(cx, crd, self.mode);
        let transformer = &Transformer::new(cx, writer, self.live.generation(), self.rules);
        let has_moves = !transformer.decider.migration.moves.is_empty();
        let transform = |object: Value| async move {
            let has_pinned_default = self.pinned_defaults.iter().any(|path| path.find(&object, |_| true).is_some());
            if transformer.update(object.clone()).await?.is_some() {
                return Ok(true);
            }
            Ok(has_pinned_default && writer.migrate_storage(object).await?.is_some())
        };
        let pass = cx
            .session
            .while_crd_has(&crd.name, self.live.generation(), cx.session.for_each_object("transform", crd, transform))
            .await?;
        transformer.report();
        pass.problems
            .refuse("could not be changed", "The others were. Correct these, then run the same command again.")?;
        if self.mode == WriteMode::Persist {
            cx.run.edit_progress(&crd.name, |progress| {
                progress.is_expanded = self.rules.goal == Goal::Expanded;
                progress.moves_seen_to = pass.revision().filter(|_| has_moves);
            });
        }
        Ok(pass)
    }
}
