//! Applies rules to one live object, or undoes them, and writes the result.

use super::for_each_object::Failure;
use super::writer::{WriteOrder, Writer};
use crate::cluster::{Tried, WriteMode};
use crate::json::Value;
use crate::plan::Stage;
use crate::plan::rules::{Transform, Undo, Verb};

pub struct Transformer<'a> {
    pub writer: &'a Writer<'a>,
    pub rules: &'a [Verb],
    /// Set in a rollback, where `rules` are the inverse moves.
    pub undo: Option<&'a Undo>,
}

impl Transformer<'_> {
    /// What the object should become. None if it would read back as it is.
    fn desired(&self, object: &Value, backup: Option<&Value>, stage: Stage) -> Result<Option<Value>, Failure> {
        let version = self.writer.version();
        let transform = Transform { rules: self.rules, schema: &version.schema };
        let mut new = object.clone();
        let applied = match self.undo {
            Some(undo) => undo.apply(&mut new, backup, &version.schema),
            None => transform.contract(&mut new).map(drop),
        };
        applied.map_err(|error| Failure::Object(error.to_string()))?;
        if stage == Stage::Expand {
            transform.expand(object, &mut new);
        }
        self.writer.server.defaults(version).apply(&mut new);
        Ok((new != *object).then_some(new))
    }

    /// Returns the object as written, or None if it needed no write.
    pub async fn update(&self, object: Value, backup: Option<&Value>, stage: Stage) -> Result<Option<Value>, Failure> {
        let attempt = async |object: &Value| {
            let backup = backup.filter(|saved| saved["metadata"]["uid"] == object["metadata"]["uid"]);
            let Some(new) = self.desired(object, backup, stage)? else { return Ok(Tried::Done(None)) };
            if stage == Stage::Expand {
                return Ok(self.writer.replace(object, &new, self.rules, WriteOrder::StatusLast).await?.map(Some));
            }
            // A value that moves into or out of status takes two writes. Expanding first keeps it if a kill
            // comes between them.
            let changes_status = object["status"] != new["status"] && self.writer.objects.mode == WriteMode::Persist;
            if changes_status
                && let Some(expanded) = self.desired(object, backup, Stage::Expand)?
                && expanded != new
            {
                self.writer.replace(object, &expanded, self.rules, WriteOrder::StatusLast).await?;
                return Ok(Tried::Conflict);
            }
            Ok(self.writer.replace(object, &new, self.rules, WriteOrder::StatusFirst).await?.map(Some))
        };
        Ok(self.writer.objects.until_written(object, attempt).await?.flatten())
    }
}
