//! The `restore` step: writes back into each object the values that a schema pruned, from the backups of `recover`.

use anyhow::{Context, Result, ensure};

use crate::apply::context::{Run, StepContext};
use crate::apply::for_each_object::Failure;
use crate::apply::writer::Writer;
use crate::cluster::{Tried, WriteMode};
use crate::crd::Crd;
use crate::input::{SavedObjects, describe_paths};
use crate::json::Value;
use crate::plan::Action;
use crate::plan::recover::{Backups, Restorer};
use crate::rules::Verb;
use crate::simulate::Server;
use crate::words::counted;

pub struct RestoreValues<'a> {
    pub crd: &'a Crd,
    pub rules: &'a [Verb],
}

impl RestoreValues<'_> {
    pub async fn restore_all(&self, cx: &StepContext<'_>, mode: WriteMode) -> Result<String> {
        let saved = read_saved_objects(cx.run).await?.context("the plan names no backup")?;
        // The live CRD has this plan's markers, and no longer shows what was pruned.
        let at_planning = cx.timeline.installed().context("the plan lacks the installed CRD")?;
        let at_planning = Crd { stored_versions: self.crd.stored_versions.clone(), ..at_planning };
        let Action::Restore { source, .. } = &cx.step.action else { unreachable!("this is a restore step") };
        let restorer = &Restorer {
            removals: &source.removals,
            installed: &Server::new(at_planning, cx.session.kube_version),
            rules: self.rules,
        };
        let writer = &Writer::new(cx, self.crd, mode);
        let restore = |object: Value| async move {
            let copies = saved.copies_of(&object)?;
            let attempt = async |live: &Value| {
                let restoration = restorer.restore(live, &copies);
                if let Some(path) = restoration.doubtful.iter().find(|path| source.removals.decision_at(path).is_none())
                {
                    return Err(Failure::Object(format!(
                        "{path}: the object was edited since planning, and may have lost this value on purpose; run crdplan recover again"
                    )));
                }
                if restoration.restored.is_empty() {
                    return Ok(Tried::Done(false));
                }
                let new = restorer
                    .with_rules_applied(restoration.object)
                    .map_err(|error| Failure::Object(error.to_string()))?;
                Ok(writer.replace(live, &new, self.rules).await?.map(|_| true))
            };
            Ok(writer.objects.until_written(object, attempt).await?.unwrap_or_default())
        };
        let pass = cx.session.for_each_object("restore", self.crd, restore).await?;
        pass.problems
            .refuse("could not be restored", "The others were. Correct these, then run the same command again.")?;
        Ok(format!("{} of {} written", pass.written, counted(pass.seen, "object")))
    }
}

/// Reads the backups once for all the `restore` steps that remain, and checks that they are those of the planning.
/// None if no such step remains.
pub async fn read_saved_objects<'a>(run: &Run<'a>) -> Result<Option<&'a SavedObjects>> {
    if let Some(saved) = run.session.saved_objects.get() {
        return Ok(Some(saved));
    }
    let mut sources = Vec::new();
    for (_, step) in run.pending_steps() {
        if let (Action::Restore { source, .. }, Some(crd)) = (&step.action, &step.crd) {
            sources.push((run.timeline.crd(crd).installed().context("the plan lacks the installed CRD")?, source));
        }
    }
    let Some((_, first)) = sources.first() else { return Ok(None) };
    let given = &run.session.options.restore_from;
    let paths = if given.is_empty() { &first.backups } else { given };
    let read = async || {
        let crds: Vec<_> = sources.iter().map(|(crd, _)| crd.clone()).collect();
        let to_read = paths.clone();
        // On another thread, so that the Lease is renewed while a large backup is read.
        let saved = tokio::task::spawn_blocking(move || SavedObjects::read(&to_read, &crds)).await?;
        let saved = saved.context("cannot read the backup to restore from (if it has moved, give --restore-from)")?;
        for (crd, source) in &sources {
            ensure!(
                saved.source_of(&crd.name).is_some_and(|found| found.digest == source.digest),
                "{}: its objects of {} are not those that the plan was made from; give that backup as --restore-from, or run recover again",
                describe_paths(paths),
                crd.name
            );
        }
        Ok(saved)
    };
    run.session.saved_objects.get_or_try_init(read).await.map(Some)
}
