//! The steps that install the guard of the additions, and remove it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::additions::AdditionsRecord;
use crate::additions::guard::{Guard, name_for};
use crate::apply::additions::{guard_name, guard_resources};
use crate::apply::context::StepContext;
use crate::apply::session::Session;
use crate::cluster::{Resource, Trial, WriteMode};
use crate::crd::{Crd, Schema, Type};
use crate::json::Value;
use crate::words::counted;

/// Each API server looks at its policies anew this often.
const REFRESH: Duration = Duration::from_secs(1);
const WAIT_LIMIT: Duration = Duration::from_secs(30);
const NO_POLICIES: &str = "this cluster has no ValidatingAdmissionPolicy";

pub async fn install(cx: &StepContext<'_>, crds: &[String]) -> Result<String> {
    let session = cx.session;
    if !has_policies(session).await? {
        return Ok(format!("{NO_POLICIES}, so nothing guards the additions"));
    }
    let install = async |name: &String| {
        let live = session.cluster.crd(name).await?.with_context(|| format!("{name} was deleted"))?.crd;
        // The record also has what the run added for objects that came after planning.
        let record = match AdditionsRecord::of(&live) {
            None if cx.run.finds_additions(cx.run.timeline.crd(name)) => return Ok(None),
            record => record.with_context(|| format!("another client has replaced {name}; plan again"))?,
        };
        save(session, &Guard { crd: name, uid: live.uid(), additions: &record.kept }, WriteMode::Persist).await?;
        Ok(Some(name.clone()))
    };
    let crds: &Vec<_> = &session.for_each_crd(crds.iter().map(&install)).await?.into_iter().flatten().collect();
    if crds.is_empty() {
        return Ok("no addition was needed".into());
    }
    wait_until_refusing(session, crds, true).await?;
    Ok(format!("the additions to {} are guarded", counted(crds.len() as u64, "CRD")))
}

pub async fn try_out(cx: &StepContext<'_>, crds: &[String]) -> Result<String> {
    if !has_policies(cx.session).await? {
        return Ok(format!("{NO_POLICIES}, so nothing would guard the additions"));
    }
    for crd in crds.iter().filter(|crd| !cx.run.finds_additions(cx.run.timeline.crd(crd))) {
        let additions = cx.run.timeline.crd(crd).summary.map_or(&[][..], |summary| &summary.additions);
        save(cx.session, &Guard { crd, uid: None, additions }, WriteMode::DryRun).await?;
    }
    Ok("the server accepts the policies".into())
}

pub async fn remove(cx: &StepContext<'_>, crds: &[String]) -> Result<String> {
    let session = cx.session;
    let remove = async |crd: &String| {
        for resource in guard_resources().iter().rev() {
            match session.cluster.delete_object(resource, &guard_name(crd)).await {
                Err(error) if error.code() == Some(404) => {}
                deleted => deleted.with_context(|| format!("cannot delete the {} {}", resource.kind, name_for(crd)))?,
            }
        }
        Ok(())
    };
    session.for_each_crd(crds.iter().map(&remove)).await?;
    wait_until_refusing(session, crds, false).await?;
    Ok(format!("no guard is left on {}", counted(crds.len() as u64, "CRD")))
}

async fn has_policies(session: &Session) -> Result<bool> {
    let [policies, _] = guard_resources();
    let served = session.cluster.resources_in(&policies.group, &policies.version).await?;
    Ok(served.iter().any(|found| found.resource.plural == policies.plural))
}

#[expect(clippy::disallowed_methods, reason = "a policy is not a custom resource")]
async fn save(session: &Session, guard: &Guard<'_>, mode: WriteMode) -> Result<()> {
    let cluster = &session.cluster;
    let save_one = async |resource: &Resource, mut manifest: Value| match cluster
        .get_object(resource, &guard_name(guard.crd))
        .await?
    {
        Some(existing) => {
            manifest["metadata"]["resourceVersion"] = existing["metadata"]["resourceVersion"].clone();
            cluster.replace_object(resource, &manifest, mode).await
        }
        None => cluster.create_object(resource, &manifest, mode).await,
    };
    for (resource, manifest) in guard_resources().iter().zip(guard.manifests()) {
        let mut saved = save_one(resource, manifest.clone()).await;
        // The request was sent twice, or the controller manager has written the policy's status.
        if saved.as_ref().is_err_and(|error| error.is_conflict()) {
            saved = save_one(resource, manifest).await;
        }
        saved.with_context(|| format!("cannot write the {} {}", resource.kind, name_for(guard.crd)))?;
    }
    Ok(())
}

/// Tries, as a dry run, a CRD that keeps nothing, until the guard of each CRD answers as `wanted`.
async fn wait_until_refusing(session: &Session, crds: &[String], wanted: bool) -> Result<()> {
    let start = Instant::now();
    let wait = async |name: &String| {
        let Some(live) = session.cluster.crd(name).await? else { return Ok(()) };
        loop {
            let is_refusing = match session.cluster.try_crd(name, |_| keeping_nothing(&live.crd)).await? {
                Trial::Accepted(_) => false,
                Trial::Refused(refusal) if refusal.to_string().contains(&name_for(name)) => true,
                // Another policy has answered first, so there is no telling.
                Trial::Refused(_) => wanted,
            };
            if is_refusing == wanted {
                return Ok(());
            }
            anyhow::ensure!(
                start.elapsed() < WAIT_LIMIT,
                "the API server has not taken up the change to the guard of {name}. Check that its admission plugin \
                 ValidatingAdmissionPolicy is on, and run the same command again"
            );
            tokio::time::sleep(REFRESH / 4).await;
        }
    };
    session.for_each_crd(crds.iter().map(&wait)).await?;
    // Only one API server has answered. A write that another refuses would stop the run.
    if !wanted {
        tokio::time::sleep(REFRESH.saturating_sub(start.elapsed())).await;
    }
    Ok(())
}

fn keeping_nothing(crd: &Crd) -> Crd {
    let mut bare = crd.clone();
    for version in &mut bare.versions {
        version.schema = Arc::new(Schema::of_type(Type::Object));
        version.settings = Default::default();
    }
    bare
}
