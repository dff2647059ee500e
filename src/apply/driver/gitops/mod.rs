//! Flux or Argo CD changes the operator, and the merge is the gate.
//!
//! 1. Before the first step, `find` gives the owners, and `owners` records and pauses them.
//! 2. At the gate, `git` waits until they render the `goal`. They then sync once, with the CRDs held.
//! 3. After the last step, `finish` resumes them, and verifies after their sync.
//!
//! A rollback does the same with the old release as its goal. `argocd` and `flux` each implement `tool`.

mod api;
mod argocd;
mod find;
mod finish;
mod flux;
mod git;
mod goal;
mod other_runs;
mod owners;
mod permissions;
mod rollout;
mod tool;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tokio::time::{Instant, sleep};

use self::api::Api;
use self::find::{Found, Place, Search, check_can_be_paused};
use self::goal::{Goal, InGit};
pub use self::other_runs::check_has_paused_nothing;
use self::owners::{Owners, Shared, paused_by_run};
use self::permissions::Required;
use self::tool::{Scope, sync_limit};
use super::interface::{Driver, Evidence, Task};
use crate::apply::context::{Run, StepContext};
use crate::apply::events::{Ending, Question, StopReason};
use crate::apply::journal::Journal;
use crate::apply::session::Session;
use crate::cluster::{Cluster, Connection, Permission};
use crate::installer::owner::OwnerId;
use crate::plan::{Plan, Purpose, Step};
use crate::stored::journal::{Owner, Pause};
use crate::words::listed;

/// Each look has the controllers ask the Git server, so the pause between two grows to this.
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
const BY_HAND: &str = "pause it and do its part yourself, and add --installer-paused";

pub struct GitOps {
    /// What merges. Where the owners apply only objects, it changes the operator too.
    by: Box<dyn Driver>,
    shared: Shared,
    is_merge_the_gate: bool,
    permissions: Required,
    has_synced: Cell<bool>,
}

/// Returns `by` if the run has no owner to drive.
pub async fn around(
    by: Box<dyn Driver>,
    session: &Session,
    connection: &Connection,
    plan: &Plan,
) -> Result<Box<dyn Driver>> {
    // A journal that cannot be read is best explained together with the other missing permissions.
    let journal = Journal::load(&session.cluster, &session.run_id, plan).await.ok();
    let recorded = journal.map(|journal| journal.entries().owners.clone()).unwrap_or_default();
    let driver = with_owners(by, session, connection, plan, &recorded).await;
    driver.inspect_err(|_| say_what_stays_paused(session, &paused_by_run(&recorded)))
}

fn say_what_stays_paused(session: &Session, paused: &[OwnerId]) {
    if !paused.is_empty() {
        session.say(&format!("Paused until this run is finished or rolled back: the {}.", listed(paused)));
    }
}

async fn with_owners(
    by: Box<dyn Driver>,
    session: &Session,
    connection: &Connection,
    plan: &Plan,
    recorded: &[Owner],
) -> Result<Box<dyn Driver>> {
    let (here, place) = (Api::new(session.cluster.clone()), place_of_owners(session, connection).await?);
    if let Some(owner) = recorded.iter().find(|owner| owner.is_in_other_cluster != place.is_other_cluster) {
        let flag = if owner.is_in_other_cluster { "with" } else { "without" };
        bail!("this run was begun {flag} --installer-context, and has to go on so");
    }
    let found = Search::run(session, (&here, &place), plan, recorded).await;
    let Found { owners, unknown } = found.context("cannot find out whether Flux or Argo CD writes these CRDs")?;
    if recorded.is_empty() {
        let active = paused_by_run(&owners);
        if session.options.installer.is_paused_by_user {
            ensure!(
                active.is_empty(),
                "--installer-paused: the {} still syncs, so nothing was changed",
                listed(active)
            );
            return Ok(by);
        }
        ensure!(
            unknown.is_empty(),
            "an installer may undo this run, so nothing was changed: {}.\nIf it runs in another cluster, name that with --installer-context. Or {BY_HAND}.",
            listed(unknown)
        );
        // Whoever has paused every owner, and planned from files, does the installer's part too.
        if owners.is_empty() || (active.is_empty() && !plan.is_from_git) {
            return Ok(by);
        }
    }
    let has_own_installer = plan.helm.is_some() || plan.steps.iter().any(Step::approves_install_plan);
    let is_merge_the_gate =
        plan.purpose == Purpose::Upgrade && !has_own_installer && owners.iter().any(Owner::installs_release);
    session.is_merge_the_gate.set(is_merge_the_gate);
    let permissions = permissions::required(&here, &place, &owners).await?;
    let (known, paused) = (RefCell::new(owners), RefCell::new(paused_by_run(recorded)));
    let shared = Shared { here, place, known, paused, rendered: RefCell::default() };
    Ok(Box::new(GitOps { by, shared, is_merge_the_gate, permissions, has_synced: Cell::new(false) }))
}

async fn place_of_owners(session: &Session, connection: &Connection) -> Result<Place> {
    let options = &session.options.installer;
    let cluster = match &options.context {
        // The other flags of the connection are about the run's cluster.
        Some(context) => {
            let (cluster_overrides, user_overrides, cluster, user) = Default::default();
            let other =
                Connection { cluster_overrides, user_overrides, cluster, user, ..connection.for_context(context) };
            Cluster::connect(&other).await.with_context(|| format!("--installer-context {context}"))?.0
        }
        None => session.cluster.clone(),
    };
    let by_default = || [session.cluster.address.clone()].into_iter().chain(connection.context_in_use()).collect();
    let names: Vec<_> = options.destination.clone().map_or_else(by_default, |given| vec![given]);
    let destinations = names.iter().map(|name| name.trim_end_matches('/').to_owned()).collect();
    Ok(Place { api: Api::new(cluster), is_other_cluster: options.context.is_some(), destinations })
}

impl GitOps {
    fn owners<'a>(&'a self, run: &'a Run<'a>) -> Owners<'a> {
        Owners { run, shared: &self.shared }
    }

    async fn check_owners(&self, run: &Run<'_>) -> Result<()> {
        let (owners, journal) = (self.owners(run), run.upgrade.journal);
        if run.pending_steps().next().is_none() || !journal.entries().owners.is_empty() {
            return Ok(());
        }
        if self.shared.place.is_other_cluster {
            let lacking = self.shared.place.api.cluster.lacking(self.permissions.beside_owners.clone()).await?;
            let advice = "\nThey are needed in the cluster of --installer-context.".into();
            ensure!(lacking.is_empty(), StopReason::MissingPermissions { lacking, advice });
        }
        for owner in owners.all() {
            check_can_be_paused(&owner, &owners.read(&owner).await?)?;
        }
        owners.check_no_other_run_holds_crds().await?;
        match owners.crds_in_git().await {
            Ok(digests) if run.undoes_through.is_none() => journal.edit(|entries| entries.crds_in_git = digests),
            Err(error) if !run.session.options.installer.allows_unrendered => bail!(
                "{error:#}\nNothing was changed. Mend that, or add --allow-unrendered, and see for yourself what Git holds at the gate."
            ),
            _ => {}
        }
        let due = paused_by_run(&owners.all());
        if !due.is_empty() {
            run.session.say(&format!("The run first pauses the {}.", listed(due)));
        }
        let is_synced_by_run = |owner: &&Owner| owner.pause == Some(Pause::ByOthers) && owner.installs_release();
        for owner in owners.all().iter().filter(is_synced_by_run).filter(|_| self.is_merge_the_gate) {
            run.session.say(&format!("The {} does not sync by itself. The run syncs it, and leaves it so.", owner.id));
        }
        Ok(())
    }

    /// Has the merge made, if Git does not hold it already.
    async fn wait_for_merge(&self, cx: &StepContext<'_>, goal: &Goal<'_>) -> Result<InGit> {
        let (session, owners) = (cx.session, self.owners(cx.run));
        let mut in_git = owners.look_at_git(goal).await?;
        if session.options.operator_command.is_none() {
            while let InGit::NotMerged(reason) | InGit::Unknown(reason) = &in_git {
                let question = Question::IsMerged { reason, is_revert: goal.is_backwards };
                if !session.stop.unless_stopped(Duration::ZERO, session.observer.ask(question)).await? {
                    break;
                }
                in_git = owners.look_at_git(goal).await?;
            }
            return Ok(in_git);
        }
        if matches!(in_git, InGit::AsPlanned) && goal.can_show_merge() {
            session.say("  Git holds that release already, so the operator command is not run");
            return Ok(in_git);
        }
        self.by.change_operator(cx).await?;
        let (start, mut pause) = (Instant::now(), Duration::ZERO);
        loop {
            match owners.look_at_git(goal).await? {
                InGit::Unknown(_) if !cx.run.upgrade.plan.is_from_git => return Ok(InGit::AsPlanned),
                InGit::NotMerged(reason) | InGit::Unknown(reason) if start.elapsed() < sync_limit(session) => {
                    if pause.is_zero() {
                        session.say(&format!("  waiting up to {} s for Git: {reason}", sync_limit(session).as_secs()));
                    }
                }
                in_git => return Ok(in_git),
            }
            pause = LONGEST_PAUSE.min(pause + Duration::from_secs(1));
            session.stop.unless_stopped(Duration::ZERO, futures::FutureExt::map(sleep(pause), Ok)).await?;
        }
    }

    async fn pass_gate(&self, cx: &StepContext<'_>) -> Result<Option<Evidence>> {
        let (owners, goal) = (self.owners(cx.run), Goal::of_gate(cx.run, cx.index).await?);
        match self.wait_for_merge(cx, &goal).await? {
            InGit::AsPlanned => {}
            InGit::Differs(reason) => bail!(finish::wrong_merge(&reason)),
            InGit::NotMerged(reason) => {
                cx.session.say(&format!("  not merged yet: {reason}"));
                return Ok(None);
            }
            InGit::Unknown(reason) => {
                cx.session
                    .say(&format!("  {reason}, so Git shows no merge. If that stays so, add --operator-upgraded"));
                return Ok(None);
            }
        }
        cx.run.upgrade.journal.edit(|entries| entries.is_operator_command_due = false);
        let installers: Vec<_> = owners.all().into_iter().filter(Owner::installs_release).collect();
        for owner in &installers {
            owners.sync_holding(owner, Scope::Everything, &goal).await?;
            owners.wait_for_workloads(owner).await?;
        }
        let names = listed(installers.iter().map(|owner| &owner.id));
        Ok(Some(Evidence(format!("Git holds the release, and the {names} synced it"))))
    }
}

impl Driver for GitOps {
    fn permissions(&self) -> Vec<Permission> {
        let Required { here, beside_owners } = &self.permissions;
        let own = here.iter().chain(beside_owners.iter().filter(|_| !self.shared.place.is_other_cluster));
        self.by.permissions().into_iter().chain(own.cloned()).collect()
    }

    fn private_input(&self) -> Option<&str> {
        self.by.private_input()
    }

    fn preflight<'a>(&'a self, run: &'a Run<'a>) -> Task<'a, ()> {
        Box::pin(async {
            self.by.preflight(run).await?;
            self.check_owners(run).await
        })
    }

    fn before_steps<'a>(&'a self, run: &'a Run<'a>) -> Task<'a, ()> {
        Box::pin(async {
            let (owners, is_resumed_run) = (self.owners(run), !run.upgrade.journal.entries().owners.is_empty());
            owners.pause().await?;
            owners.release_holds().await?;
            // The earlier run may have been killed before they were idle, or during a sync of its own.
            if is_resumed_run { owners.wait_until_idle(&owners.all()).await } else { Ok(()) }
        })
    }

    fn pause<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, bool> {
        self.by.pause(cx)
    }

    /// Under the merge, only a sync shows it. One that is repeated changes nothing.
    fn has_changed<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        if self.is_merge_the_gate { Box::pin(async { Ok(None) }) } else { self.by.has_changed(cx) }
    }

    fn change_operator<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        if self.is_merge_the_gate { Box::pin(self.pass_gate(cx)) } else { self.by.change_operator(cx) }
    }

    fn resume<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, ()> {
        self.by.resume(cx)
    }

    fn run_own_step<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, String> {
        self.by.run_own_step(cx)
    }

    fn after_steps<'a>(&'a self, run: &'a Run<'a>) -> Task<'a, Ending> {
        Box::pin(async {
            let recorded = run.upgrade.journal.entries().owners.clone();
            if !recorded.is_empty() {
                // One that has been deleted since is left out.
                let exists = |owner: &Owner| self.shared.known.borrow().iter().any(|known| known.id == owner.id);
                self.owners(run).record_all(recorded.into_iter().filter(exists).collect()).await?;
                let ending = self.owners(run).finish().await?;
                if ending != Ending::Finished {
                    return Ok(ending);
                }
            }
            self.has_synced.set(true);
            Ok(Ending::Finished)
        })
    }

    fn conclude(&self, session: &Session, ending: Result<Ending>) -> Result<Ending> {
        say_what_stays_paused(session, &self.shared.paused.borrow());
        ending.map(|ending| match ending {
            Ending::AtTheGate if self.is_merge_the_gate => Ending::AwaitingMerge,
            Ending::Finished if self.is_merge_the_gate && self.has_synced.get() => Ending::Synced,
            other => other,
        })
    }
}
