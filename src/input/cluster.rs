//! The objects of the installed CRDs, from an API server.

use std::collections::VecDeque;

use anyhow::Result;

use super::reading::{EachBatch, Gaps, LISTS_AHEAD};
use super::related::RelatedObjects;
use crate::cluster::{Cluster, WholeObjects};
use crate::crd::{Crd, Unsimulated};
use crate::plan::OwnerKind;
use crate::progress::{Meter, Progress};

pub(super) async fn read_objects(
    cluster: &Cluster,
    related: &RelatedObjects,
    reads: &[(Crd, String)],
    owners: &[OwnerKind],
    progress: &dyn Progress,
    each: EachBatch<'_>,
) -> Result<Gaps> {
    // A list fetches its first page as soon as it is made, so the next few are under way while one is read.
    let mut not_begun = reads.iter().map(|(crd, version)| (crd, cluster.objects(crd, version)));
    let mut begun: VecDeque<_> = not_begun.by_ref().take(LISTS_AHEAD).collect();
    let mut unsimulated = Vec::new();
    while let Some((crd, objects)) = begun.pop_front() {
        begun.extend(not_begun.next());
        let failure = match objects {
            Ok(objects) => pass_on(objects, &*progress.meter(&crd.name), each).await?,
            Err(failure) => Some(failure),
        };
        match failure {
            Some(failure) if related.is_whole_cluster => {
                let cause = failure.root_cause().to_string();
                unsimulated.push(Unsimulated::Unlistable { crd: crd.name.clone(), cause });
            }
            Some(failure) => return Err(failure),
            None => {}
        }
    }
    Ok(Gaps { unlisted: related.read(cluster, reads, owners, each).await?, unsimulated })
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
