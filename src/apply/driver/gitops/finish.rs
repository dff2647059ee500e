//! After the last step: the owners are resumed, they sync in full, and the objects are verified once more.

use anyhow::{Result, bail, ensure};

use super::goal::{Goal, InGit};
use super::owners::Owners;
use super::tool::Scope;
use crate::apply::driver::Person;
use crate::apply::events::Ending;
use crate::apply::expected_crd::differences;
use crate::apply::{hand_back, steps};
use crate::stored::journal::{Owner, Pause, Role};

pub fn wrong_merge(reason: &str) -> anyhow::Error {
    anyhow::anyhow!(
        "Git does not hold what was planned: {reason}.\nMend Git and run the same command again. Or plan for what Git holds, and apply that plan in this one's place."
    )
}

impl Owners<'_> {
    pub async fn finish(&self) -> Result<Ending> {
        let (run, session) = (self.run, self.run.session);
        self.release_holds().await?;
        hand_back::after_run(session, run.upgrade.plan).await?;
        let goal = Goal::as_live(run).await?;
        let owners = self.all();
        let is_resumed = owners.iter().any(|owner| owner.pause == Some(Pause::Lifted));
        if !is_resumed || owners.iter().any(Owner::is_paused_by_run) {
            // Git may have moved on since the gate, and not every run has one.
            match self.look_at_git(&goal).await? {
                InGit::AsPlanned | InGit::Unknown(_) => {}
                InGit::Differs(reason) => bail!(wrong_merge(&reason)),
                InGit::NotMerged(reason) => {
                    session.say(&format!("A sync would undo this run: {reason}."));
                    return Ok(Ending::AwaitingMerge);
                }
            }
            if !goal.is_backwards {
                self.end_pauses_of_replaced_runs().await?;
            }
            self.resume().await?;
        }
        self.wait_for_full_syncs().await?;
        self.verify(&goal).await?;
        self.record_all(Vec::new()).await.map(|()| Ending::Finished)
    }

    async fn wait_for_full_syncs(&self) -> Result<()> {
        let other_runs = self.other_runs().await?;
        for owner in self.all() {
            if let Some(other) = other_runs.iter().find(|other| other.has_paused(&owner)) {
                self.run.session.say(&format!("The {} stays paused for the run {}.", owner.id, other.id.id));
                continue;
            }
            let synced = match owner.pause {
                Some(Pause::Lifted) => self.tool(&owner).wait_for_full_sync().await,
                Some(_) if owner.is_partly_synced && owner.installs_release() => {
                    self.sync_once(&owner, Scope::Everything, &[]).await
                }
                Some(Pause::ByOthers) if owner.has(Role::Objects) => {
                    let id = &owner.id;
                    self.run.session.say(&format!("The {id} does not sync by itself, so its manifests are unchecked."));
                    continue;
                }
                _ => continue,
            };
            match synced {
                Err(error)
                    if owner.was_failing && !owner.installs_release() && self.run.session.stop.check().is_ok() =>
                {
                    self.run.session.say(&format!("warning: {error:#}. It was failing before the run too."));
                }
                Err(error) => bail!("{error:#}\nThe steps are done. Mend that, and run the same command again."),
                Ok(()) => {}
            }
        }
        Ok(())
    }

    async fn verify(&self, goal: &Goal<'_>) -> Result<()> {
        let (run, session) = (self.run, self.run.session);
        for (name, live) in Goal::as_live(run).await?.crds {
            let Some(before) = goal.crds.get(name) else { continue };
            ensure!(
                live.same_spec(before),
                "the sync has changed {name}: {}. It may hide values now. Run crdplan plan for what Git holds at once, and apply that plan",
                differences(before, &live)
            );
        }
        let verify = async |index: usize| {
            let cx = run.context(index);
            let live = session.cluster.crd(cx.step.crd.as_deref().unwrap_or_default()).await?;
            steps::run(&cx, &Person, live)
                .await
                .map_err(|error| error.context(format!("{}, after the sync", cx.step.id)))
        };
        let is_due = |index: &usize| run.steps[*index].action.verifies() && run.record_of(&run.steps[*index]).is_some();
        session.for_each_crd((0..run.steps.len()).filter(is_due).map(&verify)).await.map(drop)
    }
}
