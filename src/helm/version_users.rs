//! Searches the releases of the whole cluster, above all for those whose stored manifest names a version of a CRD.
//!
//! Helm looks up every apiVersion of the stored manifest before it upgrades or uninstalls a release. Once one is no
//! longer served, both fail, however the chart is corrected.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};

use super::store::Store;
use crate::cluster::{self, Cluster};
use crate::crd::object;
use crate::installer::helm::{CHART_LABEL, HelmRelease, NamedVersion, ReleasesByVersion, is_label_of_chart};

const CONCURRENT_READS: usize = 4;

/// By version, the releases that name it. None if this role may not read the records of the whole cluster.
pub async fn releases_naming(
    cluster: &Cluster,
    versions: &BTreeSet<NamedVersion>,
) -> Result<Option<ReleasesByVersion>> {
    if versions.is_empty() {
        return Ok(Some(BTreeMap::new()));
    }
    let Ok(store) = Store::new(cluster) else { return Ok(None) };
    match read_records(&store, versions).await {
        Err(error) if error.downcast_ref::<cluster::Error>().is_some_and(cluster::Error::is_unauthorised) => Ok(None),
        found => found.map(Some),
    }
}

async fn read_records(store: &Store, versions: &BTreeSet<NamedVersion>) -> Result<ReleasesByVersion> {
    let histories = store.all_histories().await?;
    let current = histories.iter().filter_map(|(release, history)| Some((release, history.current()?.number)));
    let read = async |(release, revision): (&HelmRelease, u64)| {
        anyhow::Ok((release.clone(), store.find_readable(release, revision).await?))
    };
    let mut records = std::pin::pin!(stream::iter(current).map(read).buffered(CONCURRENT_READS));
    let mut users = BTreeMap::<_, BTreeSet<_>>::new();
    while let Some((release, record)) = records.try_next().await? {
        let Some(record) = record else { continue };
        // Most releases have nothing to do with these CRDs, and a search costs far less than parsing.
        if !versions.iter().any(|version| record.manifest_text().contains(&version.api_version)) {
            continue;
        }
        for resource in record.manifest()?.resources() {
            let api_version = resource.value["apiVersion"].as_str().unwrap_or_default().to_owned();
            let named = NamedVersion { api_version, kind: object::kind(resource.value).to_owned() };
            if versions.contains(&named) {
                users.entry(named).or_default().insert(release.clone());
            }
        }
    }
    Ok(users)
}

/// The installed release of this chart that owns CRDs, for a render that has none to tell it by. Upgrading it deletes them.
pub async fn release_with_crds(cluster: &Cluster, chart: &str) -> Result<Option<HelmRelease>> {
    let store = Store::new(cluster)?;
    let crds = cluster.crd_index().await?;
    let owners: BTreeMap<_, _> = crds.iter().filter_map(|crd| Some((HelmRelease::owning(crd)?, crd))).collect();
    for (release, crd) in owners {
        let chart_of_record = async || {
            let Some(current) = store.history(&release).await?.current() else { return Ok(None) };
            anyhow::Ok(Some(store.load(&release, current.number).await?.chart_name().to_owned()))
        };
        let is_of_chart = match (chart_of_record().await, crd["metadata"]["labels"][CHART_LABEL].as_str()) {
            (Ok(name), _) => name.as_deref() == Some(chart),
            // Few roles may read Helm's records.
            (Err(_), Some(label)) => is_label_of_chart(label, chart),
            (Err(error), None) => {
                return Err(error.context(format!(
                    "the chart has no CRDs, and it is unknown whether {release}, which has some, is a release of it"
                )));
            }
        };
        if is_of_chart {
            return Ok(Some(release));
        }
    }
    Ok(None)
}
