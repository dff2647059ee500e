//! The objects of the installed CRDs, from an API server.

use std::collections::VecDeque;

use anyhow::Result;

use super::reading::{EachBatch, Gaps, LISTS_AHEAD};
use super::related::RelatedObjects;
use crate::cluster::{Cluster, Error, WholeObjects};
use crate::crd::Unsimulated;
use crate::plan::ObjectRequest;
use crate::progress::{Meter, Progress};

pub(super) struct ClusterObjects {
    pub cluster: Cluster,
    pub related: RelatedObjects,
}

impl ClusterObjects {
    pub async fn read(
        &self,
        wanted: &ObjectRequest,
        gaps: &mut Gaps,
        progress: &dyn Progress,
        each: EachBatch<'_>,
    ) -> Result<()> {
        // A list fetches its first page as soon as it is made, so the next few are under way while one is read.
        let mut not_begun = wanted.reads.iter().map(|(crd, version)| (crd, self.cluster.objects(crd, version)));
        let mut begun: VecDeque<_> = not_begun.by_ref().take(LISTS_AHEAD).collect();
        while let Some((crd, objects)) = begun.pop_front() {
            begun.extend(not_begun.next());
            let failure = match objects {
                Ok(objects) => pass_on(objects, &*progress.meter(&crd.name), each).await?,
                Err(failure) => Some(failure),
            };
            let Some(failure) = failure else { continue };
            if let Some(cause) = failure.downcast_ref().and_then(Error::unreadable) {
                gaps.unsimulated.push(Unsimulated::Unreadable { crd: crd.name.clone(), cause, objects: 0 });
                continue;
            }
            if !self.related.is_whole_cluster {
                return Err(failure);
            }
            let cause = failure.root_cause().to_string();
            gaps.unsimulated.push(Unsimulated::Unlistable { crd: crd.name.clone(), cause });
        }
        gaps.unlisted = self.related.read(&self.cluster, wanted, each).await?;
        Ok(())
    }
}

/// Returns the failure of the list, if it fails. An error is one of `each`.
async fn pass_on(mut objects: WholeObjects, meter: &dyn Meter, each: EachBatch<'_>) -> Result<Option<anyhow::Error>> {
    let mut listed = 0;
    loop {
        let page = match objects.next().await {
            Ok(Some(page)) => page,
            Ok(None) => return Ok(None),
            Err(failure) => return Ok(Some(failure)),
        };
        listed += page.items.len() as u64;
        meter.expect(listed + page.remaining.unwrap_or(0));
        meter.advance(page.items.len() as u64);
        each(page.items)?;
    }
}
