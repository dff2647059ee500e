//! The `transform` step: rules, their undoing in a rollback, and the pinning of defaults.

use anyhow::Result;

use crate::apply::for_each_object::Failure;
use crate::apply::run::Run;
use crate::apply::writer::{Try, Writer, until_written};
use crate::cluster::LiveCrd;
use crate::crd::FieldPath;
use crate::json::Value;
use crate::plan::Stage;
use crate::plan::rules::{Transform, Undo, Verb};
use crate::words::counted;

pub struct Transformer<'a> {
    pub writer: &'a Writer<'a>,
    pub rules: &'a [Verb],
    /// In a rollback, where `rules` are its inverse moves.
    pub undo: Option<&'a Undo>,
}

impl Transformer<'_> {
    /// What the object should become; nothing if it would read back as it is.
    fn outcome(&self, object: &Value, backup: Option<&Value>, stage: Stage) -> Result<Option<Value>, Failure> {
        let (version, mut new) = (self.writer.version(), object.clone());
        let transform = Transform { rules: self.rules, schema: &version.schema };
        match self.undo {
            Some(undo) => undo.apply(&mut new, backup, &version.schema),
            None => transform.contract(&mut new).map(drop),
        }
        .map_err(|error| Failure::Object(error.to_string()))?;
        if stage == Stage::Expand {
            transform.expand(object, &mut new);
        }
        self.writer.server.defaults(version).apply(&mut new);
        Ok(Some(new).filter(|new| new != object))
    }

    /// Returns the object as written, if it had to be.
    pub async fn run(
        &self,
        run: &Run<'_>,
        object: Value,
        backup: Option<&Value>,
        stage: Stage,
    ) -> Result<Option<Value>, Failure> {
        let attempt = async |object: &Value| {
            let backup = backup.filter(|saved| saved["metadata"]["uid"] == object["metadata"]["uid"]);
            let Some(new) = self.outcome(object, backup, stage)? else { return Ok(Try::Done(None)) };
            // Status can take a second write. Expanding first means that no value rests on that one alone.
            let crosses_status =
                stage == Stage::Contract && object["status"] != new["status"] && !run.session.options.is_dry;
            let expanded = if crosses_status { self.outcome(object, backup, Stage::Expand)? } else { None };
            match expanded.filter(|expanded| *expanded != new) {
                Some(expanded) => self.writer.replace(object, &expanded, self.rules, false).await.map(|_| Try::Stale),
                None => Ok(self.writer.replace(object, &new, self.rules, stage == Stage::Contract).await?.map(Some)),
            }
        };
        Ok(until_written(&run.session.cluster, &self.writer.path(&object), object, attempt).await?.flatten())
    }
}

impl Run<'_> {
    pub async fn transform(&self, live: &LiveCrd, stage: Stage, rules: &[Verb], pins: &[FieldPath]) -> Result<String> {
        let crd = &live.crd;
        let writer = Writer::new(self.session, crd, crd.versions.iter().map(|version| version.name.clone()).collect());
        let transformer = &Transformer { writer: &writer, rules, undo: self.undo.and_then(|undo| undo.get(&crd.name)) };
        let is_comparable = |version: &str| !crd.conversion.is_webhook() || version == crd.request_version().name;
        let backup = self
            .backups
            .get(&crd.name)
            .filter(|backup| transformer.undo.is_some() && is_comparable(&backup.note.version));
        let mut backup = backup.map(|backup| backup.objects()).transpose()?;
        let work = |object: Value| {
            let saved = backup.as_mut().map(|backup| backup.seek(&object)).transpose();
            async move {
                let is_pinned = pins.iter().any(|path| path.find(&object, |_| true).is_some());
                let unpinned = is_pinned.then(|| object.clone());
                match (transformer.run(self, object, saved?.flatten().as_ref(), stage).await?, unpinned) {
                    (None, Some(object)) => Ok(transformer.writer.migrate_storage(object).await?.is_some()),
                    (written, _) => Ok(written.is_some()),
                }
            }
        };
        let tally = self
            .session
            .each_object("transform", self.session.cluster.objects(crd, &crd.request_version().name)?, work)
            .await?;
        tally
            .problems
            .refuse("could not be changed", "The others were. Correct these, then run the same command again.")?;
        Ok(format!("{} of {} written", tally.written, counted(tally.seen, "object")))
    }
}
