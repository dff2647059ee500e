//! The `rewrite` and `trim-stored-versions` steps: storing every object anew, and the proof that it happened.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, bail};
use jiff::Timestamp;
use tokio::time::sleep;

use crate::apply::for_each_object::{Failure, Tally};
use crate::apply::run::Run;
use crate::apply::writer::{Try, Writer, metadata_patch, send};
use crate::cluster::{LiveCrd, Request};
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::Action;
use crate::words::counted;

/// How often the work is begun again because the CRD changed under it.
const MAX_ATTEMPTS: usize = 4;
/// How many of the first objects are written once more at the end, to see whether they went to a lagging server.
const CANARIES: usize = 48;
const CRD_POLL_INTERVAL: Duration = Duration::from_millis(500);

impl Run<'_> {
    /// Returns what it did, and the generation that the CRD had throughout.
    pub async fn rewrite(&self, index: usize, mut live: LiveCrd, kept_managers: &[String]) -> Result<(String, i64)> {
        let (session, name) = (self.session, live.crd.name.clone());
        for _ in 0..MAX_ATTEMPTS {
            self.settle(index, &live).await;
            let changed = async {
                while session
                    .cluster
                    .crd_generation(&name)
                    .await
                    .ok()
                    .is_none_or(|generation| generation == live.generation())
                {
                    sleep(CRD_POLL_INTERVAL).await;
                }
            };
            let outcome = tokio::select! {
                outcome = self.store_all(&live.crd, kept_managers) => Some(outcome),
                () = changed => None,
            };
            let is_unchanged = session.cluster.crd_generation(&name).await? == live.generation();
            if let Some(tally) = outcome.transpose()?.filter(|_| is_unchanged) {
                let advice = "The others were stored, and status.storedVersions is as it was. Correct these or what refuses them, then run the same command again.";
                tally.problems.refuse("could not be stored anew", advice)?;
                return Ok((
                    format!("{} stored as {}", counted(tally.written, "object"), live.crd.storage().name),
                    live.generation(),
                ));
            }
            session
                .console
                .say("  the CRD changed during the rewrite, which voids it; is a GitOps tool still syncing?");
            let restored =
                async || Ok(self.check_crd(index, &name).await?.and_then(|live| live.ok_or("it was deleted".into())));
            live =
                session.wait_for("the CRD to be as the plan expects", session.options.patience / 4, restored).await?;
        }
        bail!("{name} keeps changing; pause whatever writes it, then run the same command again")
    }

    /// Gives every API server time to see the storage version, counted from the switch if that was the last change.
    async fn settle(&self, index: usize, live: &LiveCrd) {
        let is_switch = |step: &&crate::plan::Step| {
            step.concerns(&live.crd.name) && matches!(step.action, Action::SwitchStorage { .. })
        };
        let switch = self.plan.steps[..index].iter().rfind(is_switch).and_then(|step| self.records().get(&step.id));
        let since_switch = switch
            .filter(|record| record.generation == Some(live.generation()))
            .and_then(|record| Timestamp::now().duration_since(record.at).try_into().ok());
        if live.crd.possibly_stored().count() > 1 && !self.session.options.is_dry {
            sleep(self.session.options.settle.saturating_sub(since_switch.unwrap_or_default())).await;
        }
    }

    async fn store_all(&self, crd: &Crd, kept_managers: &[String]) -> Result<Tally> {
        let (session, canaries) = (self.session, &RefCell::new(Vec::new()));
        let writer = &Writer::new(session, crd, kept_managers.to_vec());
        let is_migration = crd.possibly_stored().count() > 1;
        let work = |object: Value| async move {
            let written = writer.migrate_storage(object).await?;
            let is_written = written.is_some();
            let mut canaries = canaries.borrow_mut();
            let has_room = canaries.len() < CANARIES;
            canaries.extend(written.filter(|_| has_room));
            Ok(is_written)
        };
        let pass = async || {
            session.each_object("rewrite", session.cluster.objects(crd, &crd.request_version().name)?, work).await
        };
        let tally = pass().await?;
        if !is_migration || session.options.is_dry {
            return Ok(tally);
        }
        // A write that changes nothing proves that etcd holds what the server would store now.
        let moves_again = async |object: Value| {
            let answer =
                send(&session.cluster, Request::patch(writer.path(&object), &metadata_patch(&object, "", None)))
                    .await?;
            Ok::<_, Failure>(
                matches!(answer, Try::Done(again) if again["metadata"]["resourceVersion"] != object["metadata"]["resourceVersion"]),
            )
        };
        if session.each(futures::stream::iter(canaries.take().into_iter().map(Ok)), moves_again, || {}).await?.written
            == 0
        {
            return Ok(tally);
        }
        session.console.say("  the first objects changed again when written once more, so a server may have lagged; making a second pass");
        pass().await
    }

    /// Trims only while the CRD has the generation that a complete rewrite saw throughout.
    pub async fn trim(&self, index: usize, mut live: LiveCrd, version: &str) -> Result<String> {
        let name = live.crd.name.clone();
        let rewrite = self.plan.steps[..index].iter().rev().filter(|step| step.concerns(&name)).find_map(|step| {
            match &step.action {
                Action::Rewrite { keep_managers_of, .. } => Some((step, keep_managers_of)),
                _ => None,
            }
        });
        let Some((rewrite, kept_managers)) = rewrite else { bail!("no rewrite comes before this step") };
        let mut proof = self.records().get(&rewrite.id).and_then(|record| record.generation);
        for _ in 0..MAX_ATTEMPTS {
            if proof != Some(live.generation()) {
                self.session.console.say("  the CRD has changed since the rewrite, which voids it; rewriting again");
                proof = Some(self.rewrite(index, live, kept_managers).await?.1);
            } else {
                match self.session.cluster.set_stored_versions(&live, &[version]).await {
                    Err(error) if error.is_conflict() => {}
                    answer => {
                        return answer.map(|_| format!("status.storedVersions is [{version}]")).map_err(Into::into);
                    }
                }
            }
            live = self.existing_crd(index, &name).await?;
        }
        bail!("{name} keeps changing; pause whatever writes it, then run the same command again")
    }
}
