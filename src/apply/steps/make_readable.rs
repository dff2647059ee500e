//! The `make-readable` step: writes a CRD under which the API server can read every object of a kind again.
//!
//! No object can be simulated or watched before that, so the CRD prunes nothing.

use anyhow::{Context, Result, bail, ensure};
use tokio::time::Instant;

use crate::apply::context::{Outcome, Run, StepContext};
use crate::apply::crd_writer::{replace_crd, update_crd, wait_until_served};
use crate::apply::driver::stop_operator;
use crate::apply::saved::hidden_values;
use crate::apply::session::{Poll, Session};
use crate::apply::webhook_probe::startup_limit;
use crate::cluster::{self, Cluster, LiveCrd, Resource};
use crate::crd::{Crd, Unreadable};
use crate::input::failing_webhooks;
use crate::plan::schema::readable::put_back;
use crate::plan::{Action, Purpose};
use crate::words::{counted, listed, shell_word};

/// `stored_versions` are those that planning knew of.
pub async fn run(cx: &StepContext<'_>, live: &Crd, stored_versions: &[String]) -> Result<Outcome> {
    let (run, session, name) = (cx.run, cx.session, &live.name);
    let planned = cx.timeline.written_by(cx.index).context("the plan lacks the step's CRD")?;
    let installed = cx.timeline.installed().context("the plan lacks the installed CRD")?;
    // A webhook that stays is the operator's, and converts every read.
    if run.upgrade.plan.purpose == Purpose::Recovery && !planned.conversion.is_webhook() {
        stop_operator::stop(cx).await?;
    }
    let (mut readable, mut previous) = (planned.clone(), live.clone());
    // An interrupted run may have found further versions.
    for version in live.versions.iter().filter(|version| planned.version(&version.name).is_none()) {
        put_back(&mut readable, &version.name, None);
    }
    let objects = loop {
        replace_crd(session, &previous, &readable, None).await?;
        match count_once_loaded(session, &readable).await? {
            Ok(objects) => break objects,
            // A list that fails names only the first version that it cannot read.
            Err(Unreadable::Versions(further)) => {
                previous = readable.clone();
                further.iter().for_each(|version| put_back(&mut readable, version, None));
                run.note_amendment(cx.step, &readable);
                run.save_journal().await?;
            }
            Err(Unreadable::Webhook(failure)) => {
                replace_crd(session, &readable, &installed, None).await.context("cannot put the CRD back")?;
                let flag = installed.conversion.is_webhook().then(|| format!(" --remove-webhook {}", shell_word(name)));
                bail!(
                    "the objects of {name} still cannot be read, so the CRD is as it was: {failure}\nRun a release of the operator whose webhook converts {}, and then the same command again. If there is none, run `crdplan recover{}`.",
                    listed(stored_versions),
                    flag.unwrap_or_default()
                );
            }
        }
    };

    let further = readable.versions.iter().map(|it| it.name.as_str()).filter(|it| planned.version(it).is_none());
    let further: Vec<_> = further.collect();
    let stored: Vec<_> = stored_versions.iter().map(String::as_str).chain(further.iter().copied()).collect();
    // From now on the server refuses a CRD that lacks one of them, whoever writes it.
    let list_them = async |live: LiveCrd| Ok(session.cluster.set_stored_versions(&live, &stored).await?);
    update_crd(&session.cluster, name, list_them).await?.with_context(|| format!("{name} was deleted"))?;
    // A client's next update erases them, and so does any write after an installer has put its own schemas back.
    hidden_values::save_pruned(run, &Crd { conversion: readable.conversion.clone(), ..installed }).await?;
    let has_bridge = cx.timeline.actions().any(|(_, it)| matches!(it, Action::Bridge | Action::SwitchStorage { .. }));
    ensure!(
        further.is_empty() || !has_bridge,
        "the objects of {name} can be read again. Some are stored as {}, which this plan does not know; plan again",
        listed(further)
    );
    let detail = format!("{} can be read, stored as {}", counted(objects, "object"), stored.join(" or "));
    Ok(Outcome::done(detail).at_generation(session.cluster.crd_generation(name).await?))
}

/// Fails if the step at `index` would take a CRD's webhook away although that works again.
pub async fn check_before_run(run: &Run<'_>, index: usize, live: &Crd) -> Result<()> {
    let (cluster, name) = (&run.session.cluster, &live.name);
    let removes_webhook = run.timeline.written_by(index).is_some_and(|next| !next.conversion.is_webhook());
    if live.conversion.is_webhook() && removes_webhook && count(cluster, live).await.is_ok() {
        ensure!(
            !failing_webhooks(cluster, &[(name.clone(), live.clone())].into()).await.is_empty(),
            "the conversion webhook of {name} works again, and this plan would leave its objects unconverted, so nothing was changed. Plan again"
        );
    }
    Ok(())
}

async fn count(cluster: &Cluster, crd: &Crd) -> Result<u64> {
    let (mut pages, mut objects) = (cluster.metadata_pages(&Resource::of(crd, &crd.request_version().name)), 0);
    while let Some(page) = pages.next().await? {
        objects += page.items.len() as u64;
    }
    Ok(objects)
}

/// Lists every object under `crd`, which has just been written. For a moment, the server still fails as it did before.
async fn count_once_loaded(session: &Session, crd: &Crd) -> Result<Result<u64, Unreadable>> {
    wait_until_served(session, crd).await?;
    let start = Instant::now();
    let list = async || {
        let error = match count(&session.cluster, crd).await {
            Ok(objects) => return Ok(Poll::Ready(Ok(objects))),
            Err(error) => error,
        };
        let Some(cause) = error.downcast_ref().and_then(cluster::Error::unreadable) else { return Err(error) };
        let is_final = match &cause {
            Unreadable::Versions(missing) => missing.iter().all(|name| crd.version(name).is_none()),
            Unreadable::Webhook(_) => crd.conversion.is_webhook() && start.elapsed() > startup_limit(session),
        };
        Ok(if is_final { Poll::Ready(Err(cause)) } else { Poll::Waiting(format!("{error:#}")) })
    };
    session.wait_for(&format!("the objects of {} to be readable", crd.name), session.options.wait_limit, list).await
}
