//! The `restore` step: writes back into each object the values that a schema pruned, from the backups of `recover`.

use anyhow::{Context, Result, ensure};

use crate::apply::context::{Run, StepContext};
use crate::apply::for_each_object::Failure;
use crate::apply::writer::Writer;
use crate::cluster::{Tried, WriteMode};
use crate::crd::Crd;
use crate::input::{Keep, SavedObjects, describe_paths};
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

/// Reads the backups once for all the steps that remain, and checks that they are those of the planning. None if no
/// such step needs them.
pub async fn read_saved_objects<'a>(run: &Run<'a>) -> Result<Option<&'a SavedObjects>> {
    if let Some(saved) = run.session.saved_objects.get() {
        return Ok(Some(saved));
    }
    // The API group and kind of each CRD, with the digest of its objects.
    let (mut digests, mut planned_paths) = (Vec::new(), None);
    for (_, step) in run.pending_steps() {
        if let (Action::Restore { source, .. }, Some(crd)) = (&step.action, &step.crd) {
            let crd = run.timeline.crd(crd).installed().context("the plan lacks the installed CRD")?;
            digests.push((crd.group, crd.kind, Some(source.digest.clone())));
            planned_paths = Some(&source.backups);
        } else if let Action::Recreate(recreation) = &step.action {
            digests.extend(recreation.kinds.iter().map(|it| (it.group.clone(), it.kind.clone(), it.digest.clone())));
            planned_paths = Some(&recreation.backups);
        }
    }
    let Some(planned_paths) = planned_paths else { return Ok(None) };
    let given = &run.session.options.restore_from;
    let paths = if given.is_empty() { planned_paths } else { given };
    let read = async || {
        let (to_read, keep) = (paths.clone(), Keep::Groups(digests.iter().map(|(group, ..)| group.clone()).collect()));
        // On another thread, so that the Lease is renewed while a large backup is read.
        let saved = tokio::task::spawn_blocking(move || SavedObjects::read(&to_read, &keep)).await?;
        let saved = saved.context("cannot read the backup to restore from (if it has moved, give --restore-from)")?;
        for (group, kind, digest) in &digests {
            ensure!(
                saved.digest_of(group, kind) == *digest,
                "{}: its objects of {kind}.{group} are not those that the plan was made from; give that backup as --restore-from, or run recover again",
                describe_paths(paths)
            );
        }
        Ok(saved)
    };
    run.session.saved_objects.get_or_try_init(read).await.map(Some)
}
