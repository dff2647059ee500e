//! The `backup` step: saves in the cluster what the plan puts at risk, and whole objects on this machine.

use anyhow::Result;

use crate::apply::backup::Backup;
use crate::apply::context::{Outcome, Run, StepContext};
use crate::apply::saved::originals::Originals;
use crate::apply::saved::{conversion, hidden_values};
use crate::cluster::{LiveCrd, Resource, Trial};
use crate::crd::{Crd, object};
use crate::json::Value;
use crate::plan::Action;
use crate::words::counted;

pub async fn run(cx: &StepContext<'_>, live: &LiveCrd) -> Result<Outcome> {
    let (crd, run) = (&live.crd, cx.run);
    let uid = object::meta(&live.json, "uid");
    run.edit_progress(&crd.name, |progress| progress.uid = Some(uid.to_owned()));
    let version = crd.request_version();
    if version.served {
        let revision = cx.session.cluster.current_revision(&Resource::of(crd, &version.name)).await?;
        run.edit_progress(&crd.name, |progress| progress.values_seen_to = Some(revision));
    }
    let take = async || Backup::take(cx.session, run.upgrade.plan, live, &version.name).await;
    // A write that comes as a surprise has the hidden values saved then.
    let looks_now = writes_objects(cx) || !hidden_values::can_hide_values(live);
    let backup = if looks_now { hidden_values::save_and(run, live, take).await? } else { take().await? };
    save_originals(cx, crd).await?;
    if run.at_risk(&crd.name).is_converted && version.served {
        conversion::save_all(run, crd).await?;
    }

    let note = backup.note.clone();
    let detail = format!("{} in {}", counted(note.objects, "object"), note.folder.display());
    run.upgrade.backups.insert(&crd.name, backup);
    run.upgrade.journal.edit(|entries| entries.backups.insert(crd.name.clone(), note));
    Ok(Outcome::done(detail))
}

pub async fn try_out(cx: &StepContext<'_>, live: &LiveCrd) -> Result<String> {
    let folder = cx.session.options.backup_folder.display();
    if !writes_objects(cx) || !hidden_values::can_hide_values(live) || cx.session.options.allows_hidden_loss {
        return Ok(format!("would write to {folder}"));
    }
    let name = &live.crd.name;
    match cx.session.cluster.try_crd(name, |_| hidden_values::preserving_everything(&live.crd)).await? {
        Trial::Refused(refusal) => anyhow::bail!(
            "cannot make {name} show the values that a write would erase. {}: {refusal}",
            hidden_values::ADVICE
        ),
        Trial::Accepted(_) => {
            Ok(format!("would preserve unknown fields for a moment, to read hidden values, and write to {folder}"))
        }
    }
}

fn writes_objects(cx: &StepContext<'_>) -> bool {
    let only_installs =
        |(_, action): (usize, &Action)| matches!(action, Action::Backup | Action::Install | Action::Verify);
    cx.timeline.has_additions() || !cx.timeline.actions().all(only_installs)
}

async fn save_originals(cx: &StepContext<'_>, crd: &Crd) -> Result<()> {
    let saved = cx.run.upgrade.saved;
    if !cx.run.at_risk(&crd.name).selection.is_empty() {
        let version = cx.timeline.version_of_rules(crd);
        let originals = Originals::in_version(cx, crd, &version);
        let save = async |object: Value| {
            originals.add(&object)?;
            Ok(saved.flush_if_many().await.map(|()| false)?)
        };
        cx.session.for_each_object_as("save", crd, &version, &save).await?;
        saved.flush().await?;
    }
    cx.run.edit_progress(&crd.name, |progress| progress.has_saved_originals = true);
    Ok(())
}

/// Where the backup is older than the saved values, as an earlier release's is, the originals are taken from it. They
/// are stored with the next write.
pub fn save_originals_from_folders(upgrade: &Run<'_>) -> Result<()> {
    for (name, timeline) in upgrade.timeline.crds().filter(|(name, _)| !upgrade.progress_of(name).has_saved_originals) {
        let step = timeline.actions().find(|(_, action)| **action == Action::Backup);
        let (Some((index, _)), Some(backup), Some(crd)) =
            (step, upgrade.upgrade.backups.of(name), timeline.installed())
        else {
            continue;
        };
        let originals = Originals::in_version(&upgrade.context(index), &crd, &backup.note.version);
        let mut objects = backup.objects()?;
        while let Some(object) = objects.next()? {
            originals.add(&object)?;
        }

        upgrade.edit_progress(name, |progress| progress.has_saved_originals = true);
    }
    Ok(())
}
