//! The objects of `--objects`, or of `--from` where that is the only input.

use anyhow::{Context, Result};

use super::etcd::Unread;
use super::file_set::{FileSet, UnreadBackups, read_velero};
use super::kinds::KindCheck;
use super::reading::{EachBatch, Gaps};
use super::seen::Seen;
use super::snapshot_scope::SnapshotScopes;
use super::spool::Spool;
use super::unreadable::UnreadableObjects;
use super::velero::Part;
use super::views::Views;
use crate::crd::Unsimulated;
use crate::json::Value;
use crate::manifest::Document;
use crate::plan::ObjectRequest;
use crate::progress::Progress;
use crate::words::counted;

pub(super) struct FileObjects {
    /// The files, as messages name them.
    pub name: String,
    /// None once the objects have been read.
    pub store: Option<Store>,
    pub may_hold_several_views: bool,
    /// Whether each object is in the version that etcd holds it in, beside the CRD that was installed.
    pub is_as_stored: bool,
    pub kinds: KindCheck,
    pub scopes: SnapshotScopes,
}

pub(super) enum Store {
    /// Dumps, which are read when the objects are asked for.
    Unread(FileSet),
    /// Files that had to be read to get at their CRDs or a snapshot's header. The objects that lay among those
    /// are spooled, since a pipe cannot be read twice.
    ReadForCrds(Box<(Spool, UnreadBackups)>),
}

pub(super) fn values_of(documents: Vec<Document>) -> Vec<Value> {
    documents.into_iter().map(|document| document.value).collect()
}

impl Store {
    fn read(self, each: EachBatch<'_>) -> Result<Unread> {
        match self {
            Self::Unread(files) => files.read_dumps(&mut |batch| each(values_of(batch)))?,
            Self::ReadForCrds(read) => {
                let (mut spool, backups) = *read;
                spool.replay(each)?;
                for backup in &backups.velero {
                    read_velero(backup, Part::Objects, &mut |batch| each(values_of(batch)))?;
                }
                if let Some(mut etcd) = backups.etcd {
                    return etcd.read_objects(&mut |batch| each(values_of(batch)));
                }
            }
        }
        Ok(Unread::default())
    }
}

impl FileObjects {
    /// `reads` has each CRD with the version to prefer, where the files show an object through several.
    pub fn read(
        &mut self,
        ObjectRequest { reads, owners }: &ObjectRequest,
        gaps: &mut Gaps,
        progress: &dyn Progress,
        each: EachBatch<'_>,
    ) -> Result<()> {
        let store = self.store.take().expect("the objects are read only once");
        let meter = progress.meter("objects");
        let mut views = Views::new(if self.may_hold_several_views { reads } else { &[] });
        let mut seen = Seen::default();
        let mut unreadable = UnreadableObjects::of(if self.is_as_stored { reads } else { &[] });
        let mut pass_on = |mut batch: Vec<Value>| {
            unreadable.take_from(&mut batch);
            seen.drop_repeats(&mut batch);
            self.kinds.check(&batch).with_context(|| self.name.clone())?;
            each(batch)
        };
        let unread = store.read(&mut |batch| {
            meter.advance(batch.len() as u64);
            pass_on(views.hold_back_partial(batch)?)
        })?;
        views.finish(&mut pass_on)?;
        drop(meter);
        gaps.unsimulated.extend(unreadable.gaps());

        for ((group, kind), objects) in std::mem::take(&mut self.kinds.unknown) {
            let (name, count) = (&self.name, counted(objects, "object"));
            progress.warn(&format!(
                "{name}: not simulated: {count} of the kind {kind}.{group}, which no CRD in the input defines."
            ));
            gaps.unsimulated.push(Unsimulated::UnknownKind { group, kind, objects });
        }
        for warning in unread.warnings() {
            progress.warn(&format!("{}: {warning}", self.name));
        }
        let Unread { mut undecodable, metadata_only, under_other_prefixes } = unread;
        for (crd, _) in reads {
            if let Some(objects) = undecodable.remove(&crd.name) {
                gaps.unsimulated.push(Unsimulated::Undecodable { crd: crd.name.clone(), objects });
            }
        }
        let kinds: Vec<_> = self.scopes.unsearched(owners).map(|owner| owner.kind.clone()).collect();
        if !kinds.is_empty() {
            gaps.unsimulated.push(Unsimulated::DependentsOutsideSnapshot { kinds });
        }
        // While every version stays served, no object of another kind can name one that is gone.
        if !owners.is_empty() {
            gaps.unlisted.extend(undecodable.keys().map(|resource| format!("{resource} (encrypted)")));
            gaps.unlisted
                .extend(metadata_only.iter().map(|resource| format!("{resource} (apart from their metadata)")));
            gaps.unlisted.extend(under_other_prefixes.keys().map(|prefix| format!("the objects under {prefix}")));
        }
        Ok(())
    }
}
