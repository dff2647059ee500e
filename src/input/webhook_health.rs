//! Finds the installed conversion webhooks that do not work, with a read-only role.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::Service;

use crate::cluster::{Cluster, Resource};
use crate::crd::{Crd, Unreadable};
use crate::plan::releases::CrdSet;

/// The API server gives a conversion webhook 30 seconds.
const TIMEOUT: Duration = Duration::from_secs(35);
const CRDS_AT_ONCE: usize = 8;

/// By CRD, what shows that its webhook fails.
pub async fn failing_webhooks(cluster: &Cluster, installed: &CrdSet) -> BTreeMap<String, String> {
    let cluster = cluster.with_timeout(TIMEOUT);
    let with_webhook = installed.values().filter(|crd| crd.conversion.is_webhook());
    let answers = stream::iter(with_webhook).map(async |crd| Some((crd.name.clone(), failure(&cluster, crd).await?)));
    answers.buffer_unordered(CRDS_AT_ONCE).filter_map(async |failure| failure).collect().await
}

/// An object is stored in one version, so reading it through each served one makes the API server call the webhook.
/// With no object, only an absent Service shows anything.
async fn failure(cluster: &Cluster, crd: &Crd) -> Option<String> {
    if let Some(name) = crd.conversion.service()
        && let Ok(None) =
            cluster.get_built_in::<Service>(name.namespace.as_deref().unwrap_or_default(), &name.name).await
    {
        return Some(format!("The Service {name} of its conversion webhook does not exist."));
    }
    for version in crd.served() {
        if let Err(error) = cluster.first_object(&Resource::of(crd, &version.name)).await
            && error.code().is_none_or(|code| code >= 500)
            // The server does not get as far as the webhook then.
            && !matches!(error.unreadable(), Some(Unreadable::Versions(_)))
        {
            return Some(format!("A list through {} fails: {error}", version.name));
        }
    }
    None
}
