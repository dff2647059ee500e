//! What must hold before a run writes anything.

use anyhow::{Context, Result, bail, ensure};

use super::context::Run;
use super::permissions;
use super::session::Session;
use crate::cluster::{Cluster, Permission};
use crate::plan::{Plan, Step};
use crate::words::listed;

pub fn check_decisions(plan: &Plan) -> Result<()> {
    let open: Vec<_> = plan.decisions().map(|finding| format!("{} in {}", finding.check, finding.crd)).collect();
    ensure!(
        open.is_empty(),
        "the plan needs a decision first: {}; see `crdplan report`, add rules, and plan again",
        listed(open)
    );
    Ok(())
}

/// A plan made from files names no cluster, so that one plan can serve many.
pub async fn check_cluster(cluster: &Cluster, plan: &Plan) -> Result<()> {
    if let (Some(planned), Some(actual)) = (&plan.cluster, cluster.identity().await?) {
        ensure!(
            *planned == actual,
            "the plan is for another cluster: its kube-system has the uid {planned}, and that of {} has {actual}",
            cluster.address
        );
    }
    Ok(())
}

/// Names every missing permission at once.
pub async fn check_permissions(session: &Session, plan: &Plan, steps: &[Step]) -> Result<()> {
    let cluster = &session.cluster;
    let required = permissions::required(plan, steps, &session.options.journal_namespace);
    let mut lacking = cluster.lacking(required).await.context("cannot check permissions")?;
    let on_every_kind = ["list", "get", "patch"].map(|verb| Permission::new(verb, "*", "*"));
    if permissions::touches_dependents(steps) && !cluster.lacking(on_every_kind).await?.is_empty() {
        if !session.options.allow_unlisted {
            let (resources, _) = cluster.ownable_resources().await?;
            let lists = resources.iter().map(|resource| Permission::new("list", &resource.group, &resource.plural));
            lacking.extend(cluster.lacking(lists).await?);
        }
        lacking.extend(cluster.lacking(permissions::for_dependents(cluster, plan, steps).await?).await?);
    }
    lacking.sort();
    lacking.dedup();
    ensure!(
        lacking.is_empty(),
        "these permissions are missing, so nothing was changed:\n  {}",
        lacking.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n  ")
    );
    Ok(())
}

/// Sends every CRD of the plan as a server-side dry run, so that CRD validation cannot fail halfway through the run.
pub async fn check_crds_are_accepted(run: &Run<'_>) -> Result<()> {
    for (_, step) in run.pending_steps() {
        if let Some(body) = run.plan.body(&step.id)
            && let Err(refusal) = run.session.cluster.try_crd(&body).await?
        {
            bail!("the server would refuse {}, so nothing was changed: {refusal}", step.id);
        }
    }
    Ok(())
}
