//! The two stages of a transform, for an object whose earlier revisions are not known, as at planning.

use std::collections::BTreeSet;

use super::RuleError;
use super::apply::Transform;
use super::model::Stage;
use super::moves::{Desired, Goal, Migration, MoveRecord, Moves};
use crate::json::Value;
use crate::simulate::Defaults;

impl Transform<'_> {
    /// Leaves only the new fields. Returns the positions of the rules that changed something.
    pub fn contract(&self, object: &mut Value) -> Result<BTreeSet<usize>, RuleError> {
        let matched = self.apply_rules(object)?;
        if !Moves::new(self.rules, self.schema).is_empty() {
            MoveRecord::remove_from(object);
        }
        Ok(matched)
    }

    /// As [`Self::contract`], for an object that will not be written, and that a run may have given both fields.
    pub fn simulate(&self, object: &mut Value) -> Result<BTreeSet<usize>, RuleError> {
        if !MoveRecord::is_on(object) {
            return self.apply_rules(object);
        }
        let desired = self.desired(object, Goal::Finished)?;
        *object = desired.object;
        Ok(desired.matched)
    }

    /// What a transform step makes of an object, before the server adds defaults. It is not to be written.
    pub fn at_stage(&self, object: &Value, stage: Stage) -> Result<Value, RuleError> {
        let goal = match stage {
            Stage::Expand => Goal::Expanded,
            Stage::Contract => Goal::Finished,
        };
        Ok(self.desired(object, goal)?.object)
    }

    fn desired(&self, object: &Value, goal: Goal) -> Result<Desired, RuleError> {
        let migration =
            Migration { moves: Moves::new(self.rules, self.schema), undo: None, defaults: &Defaults::default() };
        migration.predict(object, None, goal)
    }
}
