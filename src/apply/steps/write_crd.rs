//! The `bridge`, `switch-storage` and `install` steps: a look at the objects, the write, and the wait until it is served.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tokio::time::sleep;

use crate::apply::for_each_object::Problems;
use crate::apply::revalidate::loss::Recheck;
use crate::apply::revalidate::watch::{catch_up, handover};
use crate::apply::run::Run;
use crate::apply::writer::Writer;
use crate::cluster::{LiveCrd, Request, Resource, Watch};
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::model::file::Addition;
use crate::plan::{Action, Transition};
use crate::words::{listed, named};

const CONFLICT_PAUSE: Duration = Duration::from_millis(150);

/// After a long look at a busy CRD, the server may no longer have the writes since its start.
const MAX_LOOKS: usize = 3;

const REPLAN: &str = "They changed since planning, or the bridge has uncovered values that the old schema hid. The CRD is as it was before this step, and nothing is lost. Correct them and run the same command again, or plan again.";

impl Run<'_> {
    /// Returns what it did, and the CRD's generation afterwards.
    pub async fn write_crd(&mut self, index: usize, live: Option<LiveCrd>, mut next: Crd) -> Result<(String, i64)> {
        let (session, mut detail) = (self.session, "written and served".to_owned());
        let Some(before) = live else {
            session.cluster.write_crd(&next, None, None, false).await.context("the server refused the CRD")?;
            return Ok((detail, self.wait_until_served(&next).await?));
        };
        let is_seen_through = if before.crd.same_spec(&next) {
            self.put_crd(index, &before.crd, &next).await?;
            // A step that was cut off after its write has missed the handover.
            !self.was_begun_earlier
        } else {
            let (watch, additions);
            (next, additions, watch) = self.look_until_watched(index, &before.crd, &next).await?;
            if !additions.is_empty() {
                let paths = listed(additions.iter().map(|added| named(&added.path)));
                detail += &format!(", with markers on {paths} for values that others wrote since");
                self.amended.insert(next.name.clone(), next.clone());
            }
            self.put_under_watch(index, &before.crd, &next, watch).await?
        };
        let earlier = self.plan.crd_before(index, &next.name).unwrap_or(before.crd);
        if !is_seen_through {
            sleep(session.options.settle).await;
            detail += "; the old handler was not seen to stop";
            if !Recheck::new(self, index, &earlier, &next).is_lossless() {
                detail += ", so a value written in that moment to a field that goes would be lost unnoticed";
            }
        }
        let generation = self.wait_until_served(&next).await?;
        // Until that moment, clients could still write through a version that has now gone.
        if next.request_version().served && earlier.versions.iter().any(|version| next.version(&version.name).is_none())
        {
            self.repair_managers(&next).await?;
        }
        Ok((detail, generation))
    }

    /// Looks at every object, and opens the watch that shows what is written from then on. Returns the CRD to write.
    async fn look_until_watched(
        &self,
        index: usize,
        live: &Crd,
        planned: &Crd,
    ) -> Result<(Crd, Vec<Addition>, Option<Watch>)> {
        for _ in 0..MAX_LOOKS {
            let (tally, keeps) = self.look_again(index, live, planned).await?;
            tally.problems.refuse("would lose values or break", REPLAN)?;
            let (next, additions) = keeps.apply(planned, &[]);
            let (recheck, mut late) = (Recheck::new(self, index, live, &next), Problems::default());
            let resource = Resource::of(live, &live.request_version().name);
            let mut watch = self.session.cluster.watch(&resource, tally.resource_version.as_deref()).await;
            catch_up(&mut watch, &recheck, &mut late).await;
            late.refuse("would lose values", REPLAN)?;
            if watch.is_some() || recheck.is_lossless() || live.served().next().is_none() {
                return Ok((next, additions, watch));
            }
        }
        bail!(
            "cannot watch {}, so a value written just now could be pruned unnoticed. The CRD is as it was before this step. Run the same command again, when fewer writes are going on or with no proxy in the way.",
            live.name
        )
    }

    /// Writes the CRD, and takes it out again if an object gains a value that it prunes before the old handler has
    /// stopped. Returns whether it was seen to stop.
    async fn put_under_watch(&self, index: usize, live: &Crd, next: &Crd, watch: Option<Watch>) -> Result<bool> {
        let (recheck, mut late) = (Recheck::new(self, index, live, next), Problems::default());
        self.put_crd(index, live, next).await?;
        let has_stopped = handover(watch, &recheck, &mut late).await;
        if late.count > 0 {
            self.replace_crd(next, live, None)
                .await
                .with_context(|| late.list("had values hidden, and the CRD could not be put back"))?;
        }
        late.refuse("gained values just as the CRD that would prune them went in, so it was taken out again", REPLAN)?;
        Ok(has_stopped)
    }

    async fn repair_managers(&self, crd: &Crd) -> Result<()> {
        let session = self.session;
        let writer = &Writer::new(session, crd, Transition::sound_manager_versions(crd));
        let repair = |object: Value| async move {
            Ok(writer.repaired_managers(&object).is_some() && writer.migrate_storage(object).await?.is_some())
        };
        let tally = session
            .each_object("managedFields", session.cluster.objects(crd, &crd.request_version().name)?, repair)
            .await?;
        tally.problems.refuse(
            "still name a removed version in managedFields",
            "Correct these or what refuses them, then plan again.",
        )
    }

    async fn put_crd(&self, index: usize, before: &Crd, next: &Crd) -> Result<()> {
        let superseded = self
            .undo
            .and_then(|_| self.plan.bodies.get(&crate::plan::superseded_key(&next.name)))
            .and_then(|body| Crd::from_json(body).ok());
        let superseded = superseded.filter(|_| self.plan.steps[index].action == Action::Install);
        self.replace_crd(before, next, superseded.as_ref()).await
    }

    /// Controllers update a CRD's status at any time, so a conflict alone does not mean that its spec changed.
    async fn replace_crd(&self, before: &Crd, next: &Crd, superseded: Option<&Crd>) -> Result<()> {
        for _ in 0..10 {
            let live = self
                .session
                .cluster
                .crd(&next.name)
                .await?
                .with_context(|| format!("{} was deleted during this step", next.name))?;
            if !live.crd.same_spec(before) && !live.crd.same_spec(next) {
                bail!(
                    "someone else changed {} during this step: {}",
                    next.name,
                    crate::apply::preflight::differences(before, &live.crd)
                );
            }
            match self.session.cluster.write_crd(next, Some(&live), superseded, false).await {
                Err(error) if error.is_conflict() => sleep(CONFLICT_PAUSE).await,
                answer => return answer.map(drop).context("the server refused the CRD"),
            }
        }
        bail!("{} keeps changing; pause whatever writes it, then run the same command again", next.name)
    }

    /// Returns the CRD's generation.
    async fn wait_until_served(&self, crd: &Crd) -> Result<i64> {
        let cluster = &self.session.cluster;
        let is_served = async || {
            let live = cluster.crd(&crd.name).await?.context("the CRD was deleted")?;
            for kind in ["NamesAccepted", "Established"] {
                if live.condition(kind).is_none_or(|condition| condition["status"] != "True") {
                    return Ok(Err(format!(
                        "it is not {kind}: {}",
                        live.condition(kind)
                            .and_then(|condition| condition["message"].as_str())
                            .unwrap_or("no reason given")
                    )));
                }
            }
            let hash = crd.storage().served.then(|| Resource::of(crd, &crd.storage().name).storage_hash());
            for version in crd.served() {
                let found = cluster
                    .resources_in(&crd.group, &version.name)
                    .await?
                    .into_iter()
                    .find(|found| found.resource.plural == crd.plural);
                if found.is_none_or(|found| hash.is_some() && found.storage_hash != hash) {
                    return Ok(Err(format!(
                        "discovery does not show {} with the storage version {}",
                        version.name,
                        crd.storage().name
                    )));
                }
            }
            let list = Request::get(Resource::of(crd, &crd.request_version().name).collection(None)).with("limit", "1");
            let is_unknown =
                crd.request_version().served && cluster.call(list).await.is_err_and(|error| error.code() == Some(404));
            Ok(if is_unknown { Err("a list gives 404".to_owned()) } else { Ok(live.generation()) })
        };
        self.session.wait_for(&format!("{} to be served", crd.name), self.session.options.patience, is_served).await
    }
}
