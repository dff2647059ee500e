//! The unfinished runs that have paused one of this run's owners too.

use anyhow::{Result, bail, ensure};

use super::api::Api;
use super::owners::Owners;
use super::{argocd, flux};
use crate::apply::journal::{self, Journal};
use crate::apply::run_id::RunId;
use crate::apply::run_state::read_plan;
use crate::cluster::Cluster;
use crate::installer::owner::Kind;
use crate::plan::Purpose;
use crate::stored::journal::Owner;

pub struct OtherRun {
    pub id: RunId,
    owners: Vec<Owner>,
    /// Whether this run upgrades every CRD that the other has paused an owner of, and so takes its place.
    is_replaced: bool,
}

impl OtherRun {
    pub fn has_paused(&self, owner: &Owner) -> bool {
        self.owners.iter().any(|own| own.id == owner.id && own.is_paused_by_run())
    }
}

/// For a journal that is to be removed. Nothing would resume its owners afterwards, and resuming them here could
/// lose values.
pub async fn check_has_paused_nothing(cluster: &Cluster, listed: &journal::Listed) -> Result<()> {
    let (api, run) = (Api::new(cluster.clone()), &listed.run.id);
    let mut ways_out = String::new();
    for owner in listed.entries.iter().flat_map(|entries| &entries.owners).filter(|owner| !owner.is_in_other_cluster) {
        if owner.id.kind != Kind::Application
            && api.find(&owner.id.as_resource()).await?.is_some_and(|object| flux::is_suspended_by(&object, run))
        {
            ways_out += &format!("\n  resume the {}", owner.id);
        }
        for project in &owner.projects {
            let name = &owner.id.name;
            if api.find(project).await?.is_some_and(|project| argocd::has_window(&project, name, run)) {
                ways_out += &format!("\n  delete the sync window of {name} that names {run}, in the {project}");
            }
        }
    }
    ensure!(
        ways_out.is_empty(),
        "the run {run} has paused its installer, so nothing was removed. Finish it, roll it back, or apply a new plan for its CRDs. To give it up, and let the next sync write the CRDs as Git has them, first:{ways_out}"
    );
    Ok(())
}

impl Owners<'_> {
    pub async fn other_runs(&self) -> Result<Vec<OtherRun>> {
        let (session, upgrade, own) = (self.run.session, self.run.upgrade, self.all());
        let other = |listed: journal::Listed| {
            let owners = listed.entries.ok()?.owners;
            let is_shared = |owner: &Owner| own.iter().any(|it| it.id == owner.id && it.pause.is_some());
            let mut crds = owners.iter().flat_map(|owner| &owner.crds).peekable();
            let is_replaced = upgrade.plan.purpose != Purpose::Audit
                && crds.peek().is_some()
                && crds.all(|name| upgrade.plan.crds.iter().any(|crd| crd.name == *name));
            let is_other = listed.run.id != session.run_id.id && owners.iter().any(is_shared);
            is_other.then_some(OtherRun { id: listed.run, owners, is_replaced })
        };
        let journals = journal::list(&session.cluster, &session.options.journal_namespace).await?;
        Ok(journals.into_iter().filter_map(other).collect())
    }

    /// This run's sync would write the CRDs that the other has yet to finish.
    pub async fn check_no_other_run_holds_crds(&self) -> Result<()> {
        let own = self.all();
        for other in self.other_runs().await?.iter().filter(|other| !other.is_replaced) {
            let is_synced = |owner: &&Owner| own.iter().any(|it| it.id == owner.id && it.installs_release());
            if let Some(owner) = other.owners.iter().filter(is_synced).find(|owner| !owner.crds.is_empty()) {
                bail!(
                    "the run {0} is halfway through CRDs of the {1}, so nothing was changed. Finish it with `crdplan apply {0}`, or undo it with `crdplan rollback {0}`",
                    other.id.id,
                    owner.id
                );
            }
        }
        Ok(())
    }

    /// A run that was given up for a new plan would otherwise keep its owners paused for ever.
    pub async fn end_pauses_of_replaced_runs(&self) -> Result<()> {
        let cluster = &self.run.session.cluster;
        for other in self.other_runs().await?.iter().filter(|other| other.is_replaced) {
            for owner in &other.owners {
                let tool = self.tool(owner);
                if let Some(hold) = &owner.hold {
                    tool.release(hold).await?;
                }
                tool.resume(&other.id.id).await?;
            }
            let journal = Journal::load(cluster, &other.id, &read_plan(cluster, &other.id).await?.plan).await?;
            journal.update(|entries| entries.owners.clear()).await?;
        }
        Ok(())
    }
}
