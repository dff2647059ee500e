//! The `backup` step.

use anyhow::Result;

use crate::apply::backup::Backup;
use crate::apply::context::{Outcome, StepContext};
use crate::cluster::{LiveCrd, Resource};
use crate::words::counted;

pub async fn run(cx: &StepContext<'_>, live: &LiveCrd) -> Result<Outcome> {
    let crd = &live.crd;
    if crd.request_version().served {
        let revision = cx.session.cluster.current_revision(&Resource::of(crd, &crd.request_version().name)).await?;
        cx.run.edit_progress(&crd.name, |progress| progress.values_seen_to = Some(revision));
    }
    let backup = Backup::take(cx.session, cx.run.upgrade.plan, live, &cx.timeline.backup_version(crd)).await?;
    let note = backup.note.clone();
    let detail = format!("{} in {}", counted(note.objects, "object"), note.folder.display());
    cx.run.upgrade.backups.insert(&crd.name, backup);
    cx.run.upgrade.journal.edit(|entries| entries.backups.insert(crd.name.clone(), note));
    Ok(Outcome::done(detail))
}
