//! The owners of one run: their record in the journal, their pauses, and their syncs.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result};

use super::api::Api;
use super::argocd::Application;
use super::find::{Place, Search, check_can_be_paused};
use super::flux::Flux;
use super::rollout::wait_for_rollouts;
use super::tool::{Access, Scope, Tool};
use crate::apply::context::Run;
use crate::apply::events::Event;
use crate::apply::session::Session;
use crate::crd::{Crd, object};
use crate::installer::owner::{Kind, OwnerId, ResourceId, inventory};
use crate::json::Value;
use crate::stored::journal::{Owner, Pause};
use crate::stored::saved_values::Reason;
use crate::words::listed;

/// What the driver keeps for as long as crdplan runs.
pub struct Shared {
    /// Of the run's cluster.
    pub here: Api,
    pub place: Place,
    /// As last found or recorded.
    pub known: RefCell<Vec<Owner>>,
    /// Those that the journal has as paused by the run.
    pub paused: RefCell<Vec<OwnerId>>,
    pub rendered: RefCell<BTreeMap<OwnerId, Rendered>>,
}

/// The digest of what an owner was rendered from, and the result.
type Rendered = (String, Rc<Vec<Value>>);

impl Shared {
    pub fn tool<'a>(&'a self, session: &'a Session, owner: &'a Owner) -> Box<dyn Tool + 'a> {
        let access = Access { session, api: &self.place.api, owner };
        if owner.id.kind == Kind::Application { Box::new(Application(access)) } else { Box::new(Flux(access)) }
    }
}

pub fn paused_by_run(owners: &[Owner]) -> Vec<OwnerId> {
    owners.iter().filter(|owner| owner.is_paused_by_run()).map(|owner| owner.id.clone()).collect()
}

#[derive(Clone, Copy)]
pub struct Owners<'a> {
    pub run: &'a Run<'a>,
    pub shared: &'a Shared,
}

impl<'a> Owners<'a> {
    pub fn all(&self) -> Vec<Owner> {
        self.shared.known.borrow().clone()
    }

    pub fn tool<'o>(&'o self, owner: &'o Owner) -> Box<dyn Tool + 'o> {
        self.shared.tool(self.run.session, owner)
    }

    fn run_id(&self) -> &'a str {
        &self.run.session.run_id.id
    }

    pub async fn read(&self, owner: &Owner) -> Result<Value> {
        self.shared.place.api.get(&owner.id.as_resource()).await
    }

    pub async fn record_all(&self, owners: Vec<Owner>) -> Result<()> {
        let journal = self.run.upgrade.journal;
        let recorded = journal.entries().owners.clone();
        // The window of an Application that has been deleted would pause the next of that name.
        for gone in recorded.iter().filter(|it| it.is_paused_by_run() && !owners.iter().any(|kept| kept.id == it.id)) {
            self.tool(gone).resume(self.run_id()).await?;
        }
        if recorded != owners {
            journal.update(|entries| entries.owners.clone_from(&owners)).await?;
        }
        self.shared.paused.replace(paused_by_run(&owners));
        self.shared.known.replace(owners);
        Ok(())
    }

    async fn record(&self, id: &OwnerId, change: impl Fn(&mut Owner)) -> Result<()> {
        let mut owners = self.all();
        owners.iter_mut().filter(|owner| owner.id == *id).for_each(change);
        self.record_all(owners).await
    }

    /// Finds the owners as they are now, and pauses those that are not paused yet. A merge can bring new ones.
    pub async fn pause(&self) -> Result<()> {
        let Self { run, shared } = *self;
        let recorded = run.upgrade.journal.entries().owners.clone();
        let known = if recorded.is_empty() { self.all() } else { recorded.clone() };
        let owners = Search::run(run.session, (&shared.here, &shared.place), run.upgrade.plan, &known).await?.owners;
        let mut due = Vec::new();
        for owner in owners.iter().filter(|owner| owner.pause.is_some()) {
            let is_new = !recorded.iter().any(|it| it.id == owner.id && it.pause == owner.pause);
            if is_new || (owner.is_paused_by_run() && !self.tool(owner).is_paused_by(self.run_id()).await?) {
                check_can_be_paused(owner, &self.read(owner).await?)?;
                due.push(owner.clone());
            }
        }
        self.record_all(owners).await?;
        for owner in &due {
            self.tool(owner).pause(self.run_id()).await?;
        }
        if due.iter().any(Owner::is_paused_by_run) {
            let line = format!("Paused the {}.", listed(paused_by_run(&due)));
            // The first are named before the run begins.
            run.session.observer.notify(if recorded.is_empty() { Event::Detail(&line) } else { Event::Note(&line) });
        }
        self.wait_until_idle(&due).await
    }

    pub async fn wait_until_idle(&self, owners: &[Owner]) -> Result<()> {
        let wait = async |owner: &Owner| self.tool(owner).wait_until_idle().await;
        self.run.session.for_each_crd(owners.iter().filter(|owner| owner.pause.is_some()).map(&wait)).await.map(drop)
    }

    /// After a run that was killed during a sync.
    pub async fn release_holds(&self) -> Result<()> {
        for owner in self.all() {
            self.release_hold(&owner).await?;
        }
        Ok(())
    }

    async fn release_hold(&self, owner: &Owner) -> Result<()> {
        let Some(hold) = &owner.hold else { return Ok(()) };
        self.tool(owner).release(hold).await?;
        self.record(&owner.id, |owner| owner.hold = None).await
    }

    /// Children first, since a parent may undo what is done to a child.
    pub async fn resume(&self) -> Result<()> {
        let mut owners = self.all();
        let paused = paused_by_run(&owners);
        for owner in owners.iter().filter(|owner| owner.is_paused_by_run()) {
            // Either refuses a sync that would delete the CRDs.
            self.tool(owner).hold(&[]).await?;
            self.save_custom_resources(owner).await?;
        }
        for owner in owners.iter_mut().rev().filter(|owner| owner.is_paused_by_run()) {
            self.tool(owner).resume(self.run_id()).await?;
            owner.pause = Some(Pause::Lifted);
        }
        self.record_all(owners).await?;
        if !paused.is_empty() {
            self.run.session.say(&format!("Resumed the {}.", listed(paused)));
        }
        Ok(())
    }

    /// Has a paused owner sync, and leaves it paused.
    pub async fn sync_once(&self, owner: &Owner, scope: Scope, held: &[Crd]) -> Result<()> {
        let tool = self.tool(owner);
        let hold = tool.hold(held).await?;
        self.save_custom_resources(owner).await?;
        let begin = |owner: &mut Owner| (owner.hold, owner.is_partly_synced) = (hold.clone(), true);
        self.record(&owner.id, begin).await?;
        let synced = tool.sync_once(scope, held).await;
        let released = self.release_hold(&Owner { hold, ..owner.clone() }).await;
        synced.and(released)
    }

    pub async fn wait_for_workloads(&self, owner: &Owner) -> Result<()> {
        wait_for_rollouts(self.run.session, &self.shared.here, &inventory(&self.read(owner).await?)).await
    }

    /// A sync may change or prune any custom resource of its owner, of whatever CRD.
    async fn save_custom_resources(&self, owner: &Owner) -> Result<()> {
        let (session, saved, here) = (self.run.session, self.run.upgrade.saved, &self.shared.here);
        let resources = self.tool(owner).changing_resources().await?;
        let kinds = here.custom_kinds(&resources).await?;
        let save = async |id: &ResourceId| {
            let Some(kind) = kinds.get(&(id.group.clone(), id.kind.clone())) else { return Ok(()) };
            let Some(live) = here.find(id).await? else { return Ok(()) };
            let is_same = |it: &Value| object::meta(it, "resourceVersion") == object::meta(&live, "resourceVersion");
            if !saved.of(Reason::Installer, &live)?.iter().any(is_same) {
                saved.add(Reason::Installer, &kind.to_string(), live)?;
            }
            saved.flush_if_many().await
        };
        let cannot = || format!("cannot save the objects that the {} may change", owner.id);
        session.for_each_crd(resources.iter().map(&save)).await.with_context(cannot)?;
        saved.flush().await
    }
}
