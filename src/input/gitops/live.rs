//! Renders one object as the cluster has it, so that a run sees what the installer is about to write.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::context::{Lookup, Tools};
use super::job::Job;
use super::objects::Objects;
use super::secrets::SecretValues;
use super::tree::Checkout;
use crate::cluster::Cluster;
use crate::crd::KubeVersion;
use crate::input::kustomize::repository_of;
use crate::json::Value;
use crate::manifest::Location;

/// All that a Kustomization, a HelmRelease or the sources of an Application give, without what those install in turn.
/// The sources in `pinned` come before the cluster's. The result may hold values of Secrets, so none of it may be shown.
pub async fn render_live(
    object: &Value,
    pinned: &[Value],
    cluster: &Cluster,
    kube_version: KubeVersion,
) -> Result<Vec<Value>> {
    let checkout = &Checkout::for_commits(repository_of(Path::new("."))?);
    let objects = &mut Objects::default();
    pinned.iter().for_each(|source| objects.add(source, &[]));
    let tools = &mut Tools::new(Some(cluster), kube_version);
    tools.secret_values = SecretValues::Real;
    let place = Location { file: "".into(), line: 1 };
    let mut rendered = Vec::new();
    for (id, job) in Job::all_of(object, &mut Lookup { objects, checkout, tools, missing: Vec::new() }).await {
        let output = async { job?.run(&place, checkout, tools).await }.await;
        // Only the outermost message is crdplan's own. Helm and Kustomize quote values.
        let output = output.map_err(|error| if tools.has_read_secret { anyhow!("{error}") } else { error });
        let output = output.map_err(|error| error.context(format!("{id} cannot be rendered")))?;
        rendered.extend(output.documents.into_iter().map(|document| document.value));
    }
    Ok(rendered)
}
