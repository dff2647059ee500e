//! What crdplan does around the change of the operator, while two releases of it may write the objects.

use std::cell::Cell;

use std::time::Duration;

use anyhow::Result;
use futures::future::join_all;
use tokio::time::sleep;

use super::overwritten_crd::{Prepared, restore_crd, restore_overwritten_values};
use crate::apply::catch_up::erased_values::Occasion;
use crate::apply::catch_up::erased_values::restore_erased_values;
use crate::apply::catch_up::follow::Follower;
use crate::apply::catch_up::moved_values::TransformPass;
use crate::apply::context::StepContext;
use crate::apply::expected_crd::mismatch;
use crate::apply::saved::{dropped_by_webhook, generations, hidden_values};
use crate::cluster::LiveCrd;
use crate::crd::Crd;
use crate::plan::timeline::RulesInForce;
use crate::rules::moves::Goal;

const RETRY_INTERVAL: Duration = Duration::from_secs(1);

/// The CRDs whose objects hold a field that one of the two operators does not know.
pub struct GateWatch<'a> {
    cx: StepContext<'a>,
    crds: Vec<(&'a str, Option<RulesInForce<'a>>)>,
    /// The other CRDs with steps on both sides. Only the old operator can drop a field of theirs that matters.
    unwatched: Vec<&'a str>,
}

impl<'a> GateWatch<'a> {
    pub fn new(cx: StepContext<'a>) -> Self {
        let (mut crds, mut unwatched) = (Vec::new(), Vec::new());
        for (name, timeline) in cx.run.timeline.crds() {
            // A rollback can begin with its gate.
            let spans_gate = (cx.is_undoing() || timeline.actions().any(|(index, _)| index < cx.index))
                && timeline.actions().any(|(index, _)| index > cx.index);
            let moves =
                timeline.rules_in_force(cx.index).filter(|rules| rules.goal == Goal::Expanded && rules.has_moves());
            if spans_gate && (moves.is_some() || cx.run.upgrade.timeline.crd(name).has_additions()) {
                crds.push((name, moves));
            } else if spans_gate {
                unwatched.push(name);
            }
        }
        Self { cx, crds, unwatched }
    }

    pub fn has_moves(&self) -> bool {
        self.crds.iter().any(|(_, moves)| moves.is_some())
    }

    /// The watch writes beside the change of the operator, when there is no moment to do this.
    pub async fn save_hidden_values(&self) -> Result<()> {
        let save = async |name: &'a str| {
            if !self.cx.run.progress_of(name).has_saved_hidden_values && self.restored_crd(name).await?.is_some() {
                hidden_values::save(self.cx.run, name).await?;
            }
            Ok(())
        };
        self.cx.session.for_each_crd(self.crds.iter().map(|(name, _)| save(name))).await.map(drop)
    }

    async fn find_dropped_by_webhook(&self, crd: &Crd) -> Result<()> {
        let run = self.cx.run;
        let installed = run.upgrade.timeline.crd(&crd.name).installed();
        let stores_old_version = installed.is_some_and(|old| old.storage().name == crd.storage().name);
        if crd.conversion.is_webhook() && stores_old_version && run.at_risk(&crd.name).is_converted {
            dropped_by_webhook::find(run, crd).await?;
        }
        Ok(())
    }

    /// The CRD as this run needs it, put back if an installer has overwritten it.
    async fn restored_crd(&self, name: &str) -> Result<Option<LiveCrd>> {
        let Prepared::Ready(Some(live)) = restore_crd(&self.cx, name).await? else { return Ok(None) };
        restore_overwritten_values(&self.cx, &live).await?;
        Ok(Some(*live))
    }

    /// Brings both fields of each move in step once, and notes the revision from which a later run catches up. What
    /// fails here is met again by the pass after the gate, so it is only a warning.
    pub async fn synchronise(&self) {
        let passes = self.crds.iter().filter_map(|(name, moves)| Some(self.synchronise_crd(name, (*moves)?)));
        self.cx.session.for_each_crd(passes).await.ok();
    }

    async fn synchronise_crd(&self, name: &str, moves: RulesInForce<'a>) -> Result<()> {
        let pass = async {
            if let Some(live) = self.restored_crd(name).await? {
                TransformPass::new(&live, moves).run(&self.cx).await?;
            }
            anyhow::Ok(())
        };
        if let Err(error) = pass.await {
            self.cx.session.say(&format!("  warning: {error:#}"));
        }
        Ok(())
    }

    /// Keeps both fields of each move in step, and the run's CRDs in place, for as long as `change` takes.
    pub async fn during<T>(&self, change: impl Future<Output = T>) -> T {
        let is_over = Cell::new(false);
        let change = async {
            let outcome = change.await;
            is_over.set(true);
            outcome
        };
        let followers = self.crds.iter().map(|(name, moves)| self.follow(name, *moves, &is_over));
        futures::join!(change, join_all(followers)).0
    }

    async fn follow(&self, name: &str, moves: Option<RulesInForce<'a>>, is_over: &Cell<bool>) {
        let mut follower = Follower::new(self.cx, name, moves, is_over, self.crds.len());
        // A change that ends at once needs no follower.
        tokio::task::yield_now().await;
        while !is_over.get() {
            let followed = match self.restored_crd(name).await {
                Ok(Some(live)) => follower.follow(&live).await,
                Ok(None) => return,
                Err(error) => Err(error),
            };
            if let Err(error) = followed {
                follower.warn_once(format!("{error:#}"));
                sleep(RETRY_INTERVAL).await;
            }
        }
    }

    /// Before the run ends at the gate. An object with a moved value has its generation in its annotation.
    pub async fn save_generations(&self) -> Result<()> {
        let run = self.cx.run;
        let save = async |name: &'a str| match self.restored_crd(name).await? {
            Some(live) => generations::save_all(run, &live.crd).await,
            None => Ok(()),
        };
        let names = self.crds.iter().map(|(name, _)| *name).filter(|name| run.timeline.crd(name).has_additions());
        self.cx.session.for_each_crd(names.map(save)).await.map(drop)
    }

    /// Each operator has dropped the fields of the other release by now, if it is typed.
    pub async fn restore_erased_values(&self) -> Result<()> {
        let restore = async |name: &'a str| {
            let live = if self.unwatched.contains(&name) {
                // An overwritten CRD is put back, with its values, before its next step.
                self.cx
                    .session
                    .cluster
                    .crd(name)
                    .await?
                    .filter(|live| mismatch(self.cx.run, self.cx.index, name, Some(live)).is_none())
            } else {
                self.restored_crd(name).await?
            };
            let Some(live) = live else { return Ok(()) };

            self.find_dropped_by_webhook(&live.crd).await?;
            restore_erased_values(&self.cx, &live, Occasion::AtGate).await
        };
        let names = self.crds.iter().map(|(name, _)| name).chain(&self.unwatched);
        self.cx.session.for_each_crd(names.map(|name| restore(name))).await.map(drop)
    }
}
