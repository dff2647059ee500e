//! The `backup` step.

use anyhow::Result;

use super::unit::{EarlierChanges, StepUnit};
use crate::apply::backup::Backup;
use crate::apply::context::{Outcome, StepContext};
use crate::cluster::{LiveCrd, Resource};
use crate::words::counted;

pub struct TakeBackup {
    pub live: LiveCrd,
}

impl StepUnit for TakeBackup {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let crd = &self.live.crd;
        if crd.request_version().served {
            let revision = cx.session.cluster.current_revision(&Resource::of(crd, &crd.request_version().name)).await?;
            cx.run.edit_progress(&crd.name, |progress| progress.values_seen_to = Some(revision));
        }
        let backup =
            Backup::take(cx.session, cx.run.upgrade.plan, &self.live, &cx.timeline.backup_version(crd)).await?;
        let note = backup.note.clone();
        let detail = format!("{} in {}", counted(note.objects, "object"), note.folder.display());
        cx.run.upgrade.backups.insert(&crd.name, backup);
        cx.run.upgrade.journal.edit(|entries| entries.backups.insert(crd.name.clone(), note));
        Ok(Outcome::done(detail))
    }

    async fn dry_run(&self, cx: &StepContext<'_>, _: EarlierChanges) -> Result<Option<String>> {
        Ok(Some(format!("would write to {}", cx.session.options.backup_folder.display())))
    }
}
