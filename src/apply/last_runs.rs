//! What the journals of earlier runs say about each CRD, for planning.

use std::collections::BTreeMap;

use super::journal;
use crate::check::LastRun;
use crate::cluster::Cluster;

/// By CRD, the run that recorded its highest generation. Planning needs no more than a role that reads CRDs and their
/// objects, so journals that cannot be read are left out.
pub async fn last_runs(cluster: &Cluster, namespace: &str) -> BTreeMap<String, LastRun> {
    let journals = journal::list(cluster, namespace).await.unwrap_or_default();
    let mut runs = BTreeMap::<String, LastRun>::new();
    for entries in journals.into_iter().filter_map(|journal| journal.entries.ok()) {
        let is_finished = entries.is_finished();
        for (crd, generation) in entries.crds.iter().filter_map(|(crd, progress)| Some((crd, progress.generation?))) {
            let run = LastRun { generation, is_finished };
            let latest = runs.entry(crd.to_owned()).or_insert(run);
            *latest = run.max(*latest);
        }
    }
    // A run that is killed during a storage version migration has not recorded the write of its mark. An installer's
    // write would have removed the mark, so nobody else has written the versions since.
    for (name, run) in runs.iter_mut().filter(|(_, run)| !run.is_finished) {
        if let Ok(Some(live)) = cluster.crd(name).await
            && live.has_migration_mark
        {
            run.generation = live.generation();
        }
    }
    runs
}
