//! Checks what clients wrote while a CRD that prunes went in unwatched: after a kill, or because OLM wrote it.

use anyhow::{Context, Result};

use super::loss::LossCheck;
use crate::apply::catch_up::history::earlier_revisions;
use crate::apply::context::StepContext;
use crate::apply::for_each_object::Failure;
use crate::apply::saved::hidden_values;
use crate::cluster::{Resource, Revision, revision_of};
use crate::crd::selection::Selection;
use crate::json::Value;
use crate::plan::at_risk::identified;
use crate::rules::moves::MissingValues;
use crate::stored::saved_values::Reason;
use crate::words::listed;

use super::watch::is_any_written_after;

const ADVICE: &str = "No run was watching while this CRD went in. The values that could be read are saved, and `crdplan saved` prints them. Check the objects, then go on with --missing-values accept.";

/// The CRD hides such values now, and a later write has erased them, so they are looked for in each object's revisions
/// since `revalidated_to`, under a CRD that prunes nothing.
pub async fn check(cx: &StepContext<'_>, name: &str, revalidated_to: Revision, check: &LossCheck<'_>) -> Result<()> {
    let (session, saved) = (cx.session, cx.run.upgrade.saved);
    let live = session.cluster.crd(name).await?.context("the CRD was deleted")?;
    let resource = Resource::of(&live.crd, &live.crd.request_version().name);
    let examine = async |object: Value| {
        if revision_of(&object).is_some_and(|revision| revision <= revalidated_to) {
            return Ok(false);
        }
        let history = earlier_revisions(&session.cluster, &resource, &object, revalidated_to, |_| false).await?;
        let is_unseen = |revision: &&Value| revision_of(revision) > Some(revalidated_to);
        let unseen: Vec<_> = [&object].into_iter().chain(&history.earlier).filter(is_unseen).collect();
        unseen.iter().rev().try_for_each(|revision| check.save_given_up_values(revision))?;
        for revision in unseen {
            let lost = check.examine(revision.clone()).lost;
            if let Some(values) = lost.iter().cloned().collect::<Selection>().take_from(revision) {
                saved.add(Reason::Hidden, name, identified(values, revision))?;
                return Err(Failure::Object(format!("was written with {}, which the CRD prunes", listed(lost))));
            }
        }
        if history.is_complete {
            Ok(false)
        } else {
            Err(Failure::Object("was written, and the API server no longer has those revisions".into()))
        }
    };
    if live.crd.request_version().served && is_any_written_after(&session.cluster, &resource, revalidated_to).await? {
        let each = async || session.for_each_object("simulate", &live.crd, &examine).await;
        let pass = hidden_values::showing_everything(cx.run, &live, each).await?;
        if session.options.missing_values != MissingValues::Accept {
            pass.problems.refuse("may have lost values", ADVICE)?;
        }
    }
    cx.run.edit_progress(name, |progress| progress.revalidated_to = None);
    Ok(())
}
