//! The `bridge`, `switch-storage` and `install` steps: revalidate the objects, write the CRD, and wait until the API
//! server serves it.

use anyhow::{Context, Result, bail};
use tokio::time::sleep;

use super::unit::{EarlierChanges, StepUnit};
use crate::apply::context::{Outcome, StepContext};
use crate::apply::crd_writer::{replace_crd, wait_until_served};
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::revalidate::loss::LossCheck;
use crate::apply::revalidate::objects::{OnLoss, Revalidated, Revalidation};
use crate::apply::revalidate::watch::{catch_up, follow_until_reload};
use crate::apply::transformer::Transformer;
use crate::apply::writer::Writer;
use crate::cluster::{LiveCrd, Resource, Watch, WriteMode};
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::model::file::Addition;
use crate::plan::{Action, Stage, Step, Transition, superseded_key};
use crate::words::{listed, named};

/// After a long pass over a busy CRD, the server may no longer have the watch events since the pass began.
const MAX_PASSES: usize = 3;

const ADVICE: &str = "They changed since planning, or the bridge CRD shows values that the old schema pruned on read. The CRD is as it was before this step, and nothing is lost. Correct them and run the same command again, or plan again.";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CrdRole {
    /// A bridge CRD, or a change of the storage version.
    Intermediate,
    /// The CRD of the new release.
    Target,
    /// The CRD of the old release, which a rollback puts back.
    Restored,
}

pub struct WriteCrd {
    /// None if this step creates the CRD.
    pub live: Option<LiveCrd>,
    pub planned: Crd,
    pub role: CrdRole,
}

/// A CRD under which no object loses a value, and the watch that shows what clients write from then on.
struct Cleared {
    crd: Crd,
    /// What `crd` has beyond the planned CRD.
    additions: Vec<Addition>,
    watch: Option<Watch>,
}

impl StepUnit for WriteCrd {
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let session = cx.session;
        let mut detail = "written and served".to_owned();
        let Some(live) = self.live.as_ref().map(|live| &live.crd) else {
            session.cluster.write_crd(&self.planned, None, None, false).await.context("the server refused the CRD")?;
            return Ok(Outcome::done(detail).at_generation(wait_until_served(session, &self.planned).await?));
        };
        let mut written = self.planned.clone();
        let is_reload_confirmed;
        if live.same_spec(&written) {
            self.replace(cx, live, &written).await?;
            // A run that was killed after its write did not see the server reload the CRD.
            is_reload_confirmed = cx.earlier_state.is_none();
        } else {
            let cleared = self.clear_objects(cx, live).await?;
            written = cleared.crd;
            if !cleared.additions.is_empty() {
                let paths = listed(cleared.additions.iter().map(|added| named(&added.path)));
                detail +=
                    &format!(", with preserve-unknown-fields markers on {paths} for values that others wrote since");
                cx.run.amend_crd(written.clone());
            }
            is_reload_confirmed = self.replace_under_watch(cx, live, &written, cleared.watch).await?;
        }
        let previous = cx.plan.crd_before(cx.index, &written.name).unwrap_or_else(|| live.clone());
        if !is_reload_confirmed {
            sleep(session.options.settle).await;
            detail += "; could not confirm that the API server has reloaded the CRD, and waited --settle instead";
            if !self.loss_check(cx, &previous, &written).is_lossless() {
                detail += ", so a value written in that moment to a field that is now pruned would be lost unnoticed";
            }
        }
        let generation = wait_until_served(session, &written).await?;
        // Until the reload, clients could still write through a version that this CRD removes.
        let removes_version = previous.versions.iter().any(|version| written.version(&version.name).is_none());
        if removes_version && written.request_version().served {
            update_field_managers(cx, &written).await?;
        }
        Ok(Outcome::done(detail).at_generation(generation))
    }

    async fn dry_run(&self, cx: &StepContext<'_>, _: EarlierChanges) -> Result<Option<String>> {
        cx.session.cluster.try_crd(&self.planned).await?.context("the server would refuse the CRD")?;
        // Rules and conversion webhooks change the objects on the way, so their present state says nothing.
        let will_objects_change = cx.earlier_steps().any(|step| changes_objects(step) && !cx.run.is_done(step));
        match &self.live {
            Some(live) if !will_objects_change => {
                let revalidated = self.revalidation(cx, &live.crd).check_all().await?;
                revalidated
                    .pass
                    .problems
                    .refuse("would lose values or break", "They changed since planning. Plan again.")?;
                Ok(Some("the server accepts the CRD, and no object would lose a value".into()))
            }
            _ => Ok(Some("the server accepts the CRD".into())),
        }
    }
}

fn changes_objects(step: &Step) -> bool {
    match &step.action {
        Action::Transform { rules, .. } => !rules.is_empty(),
        Action::CheckConversion { .. } => true,
        _ => false,
    }
}

impl WriteCrd {
    fn loss_check<'a>(&self, cx: &StepContext<'a>, live: &Crd, next: &Crd) -> LossCheck<'a> {
        let check = LossCheck::new(cx, live, next);
        match cx.plan.installed(&live.name) {
            // The run that is being undone may have persisted the defaults of the CRD that it installed.
            Some(undone) if self.role == CrdRole::Restored => check.ignoring_defaults_of(undone),
            _ => check,
        }
    }

    fn revalidation<'a>(&self, cx: &StepContext<'a>, live: &'a Crd) -> Revalidation<'a> {
        let on_loss = match self.role {
            CrdRole::Intermediate => OnLoss::Refuse,
            CrdRole::Target => OnLoss::RefuseAlsoIfBroken,
            CrdRole::Restored => OnLoss::Preserve,
        };
        Revalidation { session: cx.session, live, check: self.loss_check(cx, live, &self.planned), on_loss }
    }

    /// Makes sure that no object would lose a value, up to a moment from which a watch shows every write.
    async fn clear_objects(&self, cx: &StepContext<'_>, live: &Crd) -> Result<Cleared> {
        for _ in 0..MAX_PASSES {
            let revalidated = match self.role {
                CrdRole::Intermediate => self.revalidation(cx, live).check_all().await?,
                CrdRole::Target | CrdRole::Restored => self.update_and_revalidate(cx, live).await?,
            };
            revalidated.pass.problems.refuse("would lose values or break", ADVICE)?;
            let (crd, additions) = revalidated.to_preserve.apply(&self.planned, &[]);
            let check = self.loss_check(cx, live, &crd);
            let resource = Resource::of(live, &live.request_version().name);
            let mut watch = cx.session.cluster.watch(&resource, revalidated.pass.resource_version.as_deref()).await;
            let mut late_losses = Problems::default();
            catch_up(&mut watch, &check, &mut late_losses).await;
            late_losses.refuse("would lose values", ADVICE)?;
            let can_lose_values = !check.is_lossless() && live.served().next().is_some();
            if watch.is_some() || !can_lose_values {
                return Ok(Cleared { crd, additions, watch });
            }
        }
        bail!(
            "cannot watch {}, so a value written just now could be pruned unnoticed. The CRD is as it was before this step. Run the same command again, when fewer writes are going on or with no proxy in the way.",
            live.name
        )
    }

    /// Clients may have written old fields, or through an old version, since the earlier steps. This pass writes
    /// those objects once more, with the rules applied and their `managedFields` updated, before it checks them.
    async fn update_and_revalidate(&self, cx: &StepContext<'_>, live: &Crd) -> Result<Revalidated> {
        let mut writer = Writer::new(cx.session, live, WriteMode::Persist);
        if live.request_version().name == self.planned.request_version().name {
            writer = writer.keeping_manager_versions(Transition::sound_manager_versions(&self.planned));
        }
        let rules = cx.plan.rules_in_force(cx.index, &live.name).unwrap_or_default();
        let transformer = Transformer { writer: &writer, rules, undo: None };
        let update = async |mut object: Value| {
            if !rules.is_empty() {
                object = transformer.update(object.clone(), None, Stage::Contract).await?.unwrap_or(object);
            }
            if writer.has_stale_managers(&object) {
                object = writer.migrate_storage(object.clone()).await?.unwrap_or(object);
            }
            Ok::<_, Failure>(object)
        };
        self.revalidation(cx, live).update_and_check_all(update).await
    }

    /// Writes the CRD, and restores the previous one if an object gains a value that it prunes before the API server
    /// has reloaded it. Returns whether that reload was seen.
    async fn replace_under_watch(
        &self,
        cx: &StepContext<'_>,
        live: &Crd,
        next: &Crd,
        watch: Option<Watch>,
    ) -> Result<bool> {
        self.replace(cx, live, next).await?;
        let mut late_losses = Problems::default();
        let is_reloaded = follow_until_reload(watch, &self.loss_check(cx, live, next), &mut late_losses).await;
        if late_losses.count > 0 {
            let restored = replace_crd(cx.session, next, live, None).await;
            restored.with_context(|| {
                late_losses
                    .list("have values that the CRD now prunes on read, and the previous CRD could not be restored")
            })?;
        }
        late_losses.refuse(
            "were written during the CRD update with fields that the new schema prunes; the previous CRD was restored",
            ADVICE,
        )?;
        Ok(is_reloaded)
    }

    async fn replace(&self, cx: &StepContext<'_>, live: &Crd, next: &Crd) -> Result<()> {
        let superseded = match self.role {
            CrdRole::Restored => cx.plan.body(&superseded_key(&next.name)),
            CrdRole::Intermediate | CrdRole::Target => None,
        };
        replace_crd(cx.session, live, next, superseded.as_ref()).await
    }
}

async fn update_field_managers(cx: &StepContext<'_>, crd: &Crd) -> Result<()> {
    let kept_versions = Transition::sound_manager_versions(crd);
    let writer = &Writer::new(cx.session, crd, WriteMode::Persist).keeping_manager_versions(kept_versions);
    let update = |object: Value| async move {
        Ok(writer.has_stale_managers(&object) && writer.migrate_storage(object).await?.is_some())
    };
    let pass = cx.session.for_each_object("managedFields", crd, update).await?;
    pass.problems
        .refuse("still name a removed version in managedFields", "Correct these or what refuses them, then plan again.")
}
