//! `--stop-operator`: scales the outgoing operator's Deployment to zero at the gate, and up again afterwards.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use super::for_each_object::Failure;
use super::journal::{Journal, StoppedOperator};
use super::session::{Poll, Session};
use super::writer::ObjectClient;
use crate::cluster::{Permission, Resource, Tried, WriteMode};
use crate::crd::{ObjectName, digest};
use crate::json::Value;
use crate::words::{counted, listed};

/// For the checks before the first write.
pub async fn check_can_stop(session: &Session) -> Result<()> {
    let Some(name) = &session.options.operator_to_stop else { return Ok(()) };
    let namespace = name.namespace.as_deref().unwrap_or_default();
    let on_deployment =
        ["get", "update", "patch"].map(|verb| Permission::new(verb, "apps", "deployments").named(&name.name));
    let on_pods = ["get", "list"].map(|verb| Permission::new(verb, "", "pods"));
    let needed = on_deployment.into_iter().chain(on_pods).map(|permission| permission.within(namespace));
    let lacking = session.cluster.lacking(needed).await?;
    ensure!(lacking.is_empty(), "--stop-operator needs these permissions, so nothing was changed: {}", listed(lacking));
    read_deployment(session, name).await.map(drop)
}

async fn read_deployment(session: &Session, name: &ObjectName) -> Result<Value> {
    let found = session.cluster.get_object(&Resource::built_in::<Deployment>(), name).await?;
    found.with_context(|| format!("--stop-operator: there is no Deployment {name}"))
}

fn template_digest(deployment: &Value) -> String {
    digest(&deployment["spec"]["template"])
}

/// Returns once the last pod has gone: one that is terminating can still write.
pub async fn stop(session: &Session, journal: &Journal, name: &ObjectName) -> Result<()> {
    let deployment = read_deployment(session, name).await?;
    let replicas = deployment["spec"]["replicas"].as_i64().unwrap_or_default();
    if replicas > 0 {
        let stopped = StoppedOperator { deployment: name.clone(), replicas, template: template_digest(&deployment) };
        journal.update(|entries| entries.stopped_operator = Some(stopped)).await?;
    }
    let selector: LabelSelector = deployment["spec"]["selector"].decode()?;
    let selector = kube::core::Selector::try_from(selector)?.to_string();
    scale(session, deployment, 0).await?;
    let has_no_pods = async || {
        let pods = Resource::built_in::<Pod>();
        let mut pages = session.cluster.labelled_metadata_pages(&pods, name.namespace.as_deref(), &selector);
        let mut running = 0;
        while let Some(page) = pages.next().await? {
            for listed in &page.items {
                let pod = session.cluster.get_object(&pods, &ObjectName::of(listed)).await?;
                // An evicted pod stays in the API until it is garbage collected.
                let has_ended =
                    pod.is_none_or(|pod| pod["status"]["phase"] == "Failed" || pod["status"]["phase"] == "Succeeded");
                running += u64::from(!has_ended);
            }
        }
        Ok(if running == 0 { Poll::Ready(()) } else { Poll::Waiting(format!("{} left", counted(running, "pod"))) })
    };
    session.wait_for(&format!("the pods of {name} to end"), session.options.wait_limit * 2, has_no_pods).await?;
    session.say(&format!("  the Deployment {name} is scaled to 0"));
    Ok(())
}

/// Whether the Deployment that [`stop`] stopped has another pod template now.
pub async fn has_been_replaced(session: &Session, journal: &Journal) -> Result<bool> {
    let Some(stopped) = journal.entries().stopped_operator.clone() else { return Ok(false) };
    let deployment = session.cluster.get_object(&Resource::built_in::<Deployment>(), &stopped.deployment).await?;
    Ok(deployment.is_none_or(|deployment| template_digest(&deployment) != stopped.template))
}

/// Which operator should be running.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wanted {
    /// Another version than the one that was stopped.
    Replacement,
    /// The stopped one too, as after a rollback.
    Any,
}

/// Scales the Deployment that [`stop`] stopped up again, unless its installer has.
pub async fn start_again(session: &Session, journal: &Journal, wanted: Wanted) -> Result<()> {
    let Some(stopped) = journal.entries().stopped_operator.clone() else { return Ok(()) };
    let name = &stopped.deployment;
    if let Some(deployment) = session.cluster.get_object(&Resource::built_in::<Deployment>(), name).await?
        && deployment["spec"]["replicas"] == 0
    {
        if wanted == Wanted::Replacement && template_digest(&deployment) == stopped.template {
            session.say(&format!(
                "warning: the Deployment {name} still has the pod template that was stopped, so it stays at 0 replicas"
            ));
            return Ok(());
        }
        scale(session, deployment, stopped.replicas).await?;
        session.say(&format!("  the Deployment {name} is scaled to {} again", stopped.replicas));
    }
    journal.update(|entries| entries.stopped_operator = None).await
}

/// `spec.replicas` stays with its field manager, so that the installer's next server-side apply has no conflict.
async fn scale(session: &Session, deployment: Value, replicas: i64) -> Result<()> {
    let name = ObjectName::of(&deployment);
    let deployments = ObjectClient {
        cluster: &session.cluster,
        resource: Resource::built_in::<Deployment>(),
        mode: WriteMode::Persist,
    };
    let attempt = async |deployment: &Value| {
        let mut scaled = deployment.clone();
        scaled["spec"]["replicas"] = replicas.into();
        let Tried::Done(written) = deployments.replace(&scaled).await? else { return Ok(Tried::Conflict) };
        deployments.restore_field_managers(deployment, written, &[]).await.map(Tried::Done)
    };
    match deployments.until_written(deployment, attempt).await {
        Ok(_) => Ok(()),
        Err(Failure::Object(problem)) => anyhow::bail!("cannot scale the Deployment {name}: {problem}"),
        Err(Failure::Fatal(error)) => Err(error.context(format!("cannot scale the Deployment {name}"))),
    }
}
