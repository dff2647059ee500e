//! `--stop-operator`: scales the outgoing operator's Deployment to zero at the gate, and up again afterwards.

use anyhow::{Context, Result};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;

use crate::apply::context::{Run, StepContext};
use crate::apply::for_each_object::Failure;
use crate::apply::object_client::ObjectClient;
use crate::apply::session::{Poll, Session};
use crate::cluster::{Permission, Resource, Tried, WriteMode};
use crate::crd::{ObjectName, digest};
use crate::json::Value;
use crate::plan::Purpose;
use crate::stored::journal::{State, StoppedOperator};
use crate::words::counted;

pub fn permissions(session: &Session) -> Vec<Permission> {
    let Some(name) = &session.options.operator_to_stop else { return Vec::new() };
    let namespace = name.namespace.as_deref().unwrap_or_default();
    let on_deployment =
        ["get", "update", "patch"].map(|verb| Permission::new(verb, "apps", "deployments").named(&name.name));
    let on_pods = ["get", "list"].map(|verb| Permission::new(verb, "", "pods"));
    on_deployment.into_iter().chain(on_pods).map(|permission| permission.within(namespace)).collect()
}

pub async fn check_exists(session: &Session) -> Result<()> {
    let Some(name) = &session.options.operator_to_stop else { return Ok(()) };
    read_deployment(session, name).await.map(drop)
}

async fn read_deployment(session: &Session, name: &ObjectName) -> Result<Value> {
    let found = session.cluster.get_object(&Resource::built_in::<Deployment>(), name).await?;
    found.with_context(|| format!("--stop-operator: there is no Deployment {name}"))
}

fn template_digest(deployment: &Value) -> String {
    digest(&deployment["spec"]["template"])
}

/// Returns whether it stopped one, once the last pod has gone: one that is terminating can still write.
pub async fn stop(cx: &StepContext<'_>) -> Result<bool> {
    let (session, journal) = (cx.session, cx.run.upgrade.journal);
    let Some(name) = &session.options.operator_to_stop else { return Ok(false) };
    let earlier = journal.entries().stopped_operator.clone();
    // A run that waited here, or whose upgrade failed halfway, may find the incoming operator running already.
    let has_waited_unstopped = cx.earlier_state == Some(State::Waiting) && earlier.is_none();
    if has_waited_unstopped || (cx.earlier_state.is_some() && changed_deployment(cx).await?.is_some()) {
        return Ok(false);
    }
    let deployment = read_deployment(session, name).await?;
    let replicas = deployment["spec"]["replicas"].as_i64().filter(|replicas| *replicas > 0);
    let stopped = StoppedOperator {
        deployment: name.clone(),
        replicas: replicas.or(earlier.map(|it| it.replicas)).unwrap_or_default(),
        template: template_digest(&deployment),
        by_rollback: cx.is_undoing(),
    };
    journal.update(|entries| entries.stopped_operator = Some(stopped)).await?;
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
    Ok(true)
}

/// Says so if the Deployment that [`stop`] stopped has the pod template of the release that the run is going to.
pub async fn changed_deployment(cx: &StepContext<'_>) -> Result<Option<String>> {
    let Some(stopped) = cx.run.upgrade.journal.entries().stopped_operator.clone() else { return Ok(None) };
    let name = &stopped.deployment;
    let Some(deployment) = cx.session.cluster.get_object(&Resource::built_in::<Deployment>(), name).await? else {
        return Ok(None);
    };
    let has_same_template = template_digest(&deployment) == stopped.template;
    Ok(match (stopped.by_rollback == cx.is_undoing(), has_same_template) {
        (true, false) => Some(format!("the Deployment {name} has a new pod template")),
        (false, true) => Some(format!("the Deployment {name} was never changed")),
        _ => None,
    })
}

/// Scales the Deployment that [`stop`] stopped up again, unless its installer has.
pub async fn start_again(cx: &StepContext<'_>) -> Result<()> {
    let (session, journal) = (cx.session, cx.run.upgrade.journal);
    let Some(stopped) = journal.entries().stopped_operator.clone() else { return Ok(()) };
    let name = &stopped.deployment;
    if let Some(deployment) = session.cluster.get_object(&Resource::built_in::<Deployment>(), name).await?
        && deployment["spec"]["replicas"] == 0
    {
        // A rollback may be going back to the very operator that was stopped, and a recovery changes none.
        let expects_new_operator = !cx.is_undoing() && cx.run.upgrade.plan.purpose != Purpose::Recovery;
        if expects_new_operator && template_digest(&deployment) == stopped.template {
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

/// For a recovery that has failed. The user may well finish it by other means, and nothing then starts the operator.
pub fn remind(run: &Run<'_>) {
    let stopped = run.upgrade.journal.entries().stopped_operator.clone();
    if let Some(StoppedOperator { deployment, replicas, .. }) = stopped
        && run.upgrade.plan.purpose == Purpose::Recovery
    {
        run.session.say(&format!(
            "warning: the Deployment {deployment} is still scaled to 0, until this run finishes. If it serves a webhook that the objects need, scale it to {replicas} and leave out --stop-operator"
        ));
    }
}

/// `spec.replicas` stays with its field manager, so that the installer's next server-side apply has no conflict.
async fn scale(session: &Session, deployment: Value, replicas: i64) -> Result<()> {
    let name = ObjectName::of(&deployment);
    let deployments = ObjectClient::built_in(&session.cluster, Resource::built_in::<Deployment>(), WriteMode::Persist);
    let attempt = async |deployment: &Value| {
        let mut scaled = deployment.clone();
        scaled["spec"]["replicas"] = replicas.into();
        let Tried::Done(written) = deployments.replace(deployment, &scaled).await? else { return Ok(Tried::Conflict) };
        deployments.restore_field_managers(deployment, written, &[]).await.map(Tried::Done)
    };
    match deployments.until_written(deployment, attempt).await {
        Ok(_) => Ok(()),
        Err(Failure::Object(problem)) => anyhow::bail!("cannot scale the Deployment {name}: {problem}"),
        Err(Failure::Fatal(error)) => Err(error.context(format!("cannot scale the Deployment {name}"))),
    }
}
