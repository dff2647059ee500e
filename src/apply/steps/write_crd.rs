//! The `bridge`, `switch-storage` and `install` steps: revalidate the objects, write the CRD, and wait until the API
//! server serves it.

use anyhow::{Context, Result, bail};
use tokio::time::{Instant, sleep};

use crate::apply::api_servers::{do_all_have_generation, wait_for_generation};
use crate::apply::catch_up::erased_values::Occasion;
use crate::apply::catch_up::erased_values::restore_erased_values;
use crate::apply::catch_up::transformer::Transformer;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::crd_writer::{create_crd, replace_crd, wait_until_served};
use crate::apply::expected_crd;
use crate::apply::for_each_object::{Failure, Problems};
use crate::apply::revalidate::loss::LossCheck;
use crate::apply::revalidate::objects::{OnLoss, Revalidated, Revalidation};
use crate::apply::revalidate::unwatched;
use crate::apply::revalidate::watch::{catch_up, follow_until_reload, is_any_written_after};
use crate::apply::saved::conversion;
use crate::apply::saved::originals::Originals;
use crate::apply::webhook_probe::check_new_webhook;
use crate::apply::writer::Writer;
use crate::cluster::{LiveCrd, Resource, Watch, WriteMode};
use crate::crd::Crd;
use crate::crd::wording::named;
use crate::json::Value;
use crate::plan::model::file::Addition;
use crate::plan::{Action, CrdRole, Transition};
use crate::words::listed;

/// After a long pass over a busy CRD, the server may no longer have the watch events since the pass began.
const MAX_PASSES: usize = 3;

const ADVICE: &str = "They changed since planning, or the bridge CRD shows values that the old schema pruned on read. The CRD is as it was before this step, and nothing is lost. Correct them and run the same command again, or plan again.";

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

/// What is known of the writes between the revalidation and the reload of the CRD by every API server.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reload {
    /// The watch showed all of them.
    Confirmed,
    /// The watch ended early, but the CRD prunes nothing, or no object was written after its last event.
    Unconfirmed,
}

impl WriteCrd {
    pub async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let session = cx.session;
        let mut detail = "written and served".to_owned();
        let Some(live) = self.live.as_ref().map(|live| &live.crd) else {
            create_crd(session, &self.planned).await?;
            return Ok(Outcome::done(detail).at_generation(wait_until_served(session, &self.planned).await?));
        };
        let mut written = self.planned.clone();
        let mut reload = Reload::Confirmed;
        if !live.same_spec(&written) {
            check_new_webhook(cx, live, &written).await?;
            self.restore_from_departing_versions(cx).await?;
            if cx.run.at_risk(&live.name).is_converted && live.storage().name != written.storage().name {
                conversion::save_all(cx.run, live).await?;
            }
            let additions;
            (written, additions, reload) = self.replace_without_loss(cx, live).await?;
            if !additions.is_empty() {
                let paths = listed(additions.iter().map(|added| named(&added.path)));
                detail += &format!(", with markers on {paths}");
                let values = match cx.timeline.makes_readable() {
                    true => {
                        "that its schema would prune. Before the next sync, run `crdplan plan --to` the CRD's \
                             manifest, which shows how to keep or move them"
                    }
                    false => "that others wrote since",
                };
                session.say(&format!("  the CRD gets preserve-unknown-fields markers on {paths}, for values {values}"));
                cx.run.amend_crd(written.clone());
            }
        } else {
            self.replace(cx, live, &written).await?;
            if cx.earlier_state.is_some() {
                reload = Reload::Unconfirmed;
                sleep(session.options.settle).await;
            }
        }
        if cx.step.action == Action::Bridge {
            cx.run.end_amendment(&written.name);
        }
        let previous = cx.run.timeline.crd(&written.name).before(cx.index).unwrap_or_else(|| live.clone());
        if reload != Reload::Confirmed {
            detail += ", its reload unconfirmed";
            session.say("  could not confirm that the API server has reloaded the CRD, and waited --settle instead");
        }
        wait_until_served(session, &written).await?;
        // It is still set if a run was killed between its write of the CRD and the end of its watch.
        if let Some(revision) = cx.run.progress_of(&written.name).revalidated_to {
            unwatched::check(cx, &written.name, revision, &self.loss_check(cx, &previous, &written)).await?;
        }
        let generation = session.cluster.crd_generation(&written.name).await?;
        // Until the reload, clients could still write through a version that this CRD removes.
        if removes_version(&previous, &written) && written.request_version().served {
            update_field_managers(cx, &written).await?;
        }
        Ok(Outcome::done(detail).at_generation(generation))
    }

    /// Once a version is gone, the earlier revisions that are stored in it cannot be read, so `verify` comes too late
    /// to take a preserved field from them.
    async fn restore_from_departing_versions(&self, cx: &StepContext<'_>) -> Result<()> {
        match &self.live {
            Some(live) if self.role != CrdRole::Intermediate && removes_version(&live.crd, &self.planned) => {
                restore_erased_values(cx, live, Occasion::of_step(cx)).await
            }
            _ => Ok(()),
        }
    }

    fn loss_check<'a>(&self, cx: &StepContext<'a>, live: &Crd, next: &Crd) -> LossCheck<'a> {
        let check = LossCheck::new(cx, live, next);
        match cx.timeline.installed() {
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
            if watch.is_none() && !can_lose_values {
                // No event matters, only the end of the watch, so one from now on does as well.
                watch = cx.session.cluster.watch(&resource, None).await;
            }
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
        let mut writer = Writer::new(cx, live, WriteMode::Persist);
        if live.request_version().name == self.planned.request_version().name {
            writer = writer.keeping_manager_versions(Transition::sound_manager_versions(&self.planned));
        }
        let rules = cx.timeline.rules_in_force(cx.index).filter(|rules| !rules.forward.is_empty());
        // An earlier round of this step may have written the CRD and restored it, so its generation is read again.
        let current = cx.session.cluster.crd(&live.name).await?.context("the CRD was deleted")?;
        expected_crd::require(cx.run, cx.index, &current)?;
        let transformer = rules.map(|rules| Transformer::new(cx, &writer, current.generation(), rules));
        let originals = Originals::at(cx, live);
        let update = async |mut object: Value| {
            if let Some(transformer) = &transformer {
                object = transformer.update(object.clone()).await?.unwrap_or(object);
            }
            // The next CRD may prune a value that the user has given up, and that a client wrote after the backup.
            originals.update(&object, None, &[])?;
            if writer.has_stale_managers(&object) {
                object = writer.migrate_storage(object.clone()).await?.unwrap_or(object);
            }
            // An old field that is there again after the write was filled in by admission, and is nobody's data.
            if let Some(transformer) = &transformer {
                object = transformer.predict(&object).unwrap_or(object);
            }
            Ok::<_, Failure>(object)
        };
        let revalidation = self.revalidation(cx, live);

        let revalidated = cx
            .session
            .while_crd_has(&live.name, current.generation(), revalidation.update_and_check_all(update))
            .await?;
        if let Some(transformer) = &transformer {
            transformer.report();
        }
        Ok(revalidated)
    }

    /// Returns the CRD as written, and what it has beyond the planned one.
    async fn replace_without_loss(&self, cx: &StepContext<'_>, live: &Crd) -> Result<(Crd, Vec<Addition>, Reload)> {
        for _ in 0..MAX_PASSES {
            let Cleared { crd, additions, watch } = self.clear_objects(cx, live).await?;
            let can_lose_values = !self.loss_check(cx, live, &crd).is_lossless();
            cx.run.edit_progress(&live.name, |progress| {
                progress.revalidated_to = watch.as_ref().map(Watch::seen_through).filter(|_| can_lose_values)
            });
            if !additions.is_empty() {
                cx.run.note_amendment(cx.step, &crd);
            }
            cx.run.save_journal().await?;
            if let Some(reload) = self.replace_under_watch(cx, live, &crd, watch).await? {
                cx.run.edit_progress(&live.name, |progress| progress.revalidated_to = None);
                return Ok((crd, additions, reload));
            }
            cx.session.say(
                "  objects were written that the watch did not show, so the previous CRD was restored to check them",
            );
        }
        bail!(
            "cannot watch {} until every API server has reloaded it, so a value written just then could be pruned unnoticed. The CRD is as it was before this step. Run the same command again, when fewer writes are going on, with no proxy in the way and with healthy API servers.",
            live.name
        )
    }

    /// Writes the CRD, and restores the previous one if an object gains a value that it prunes before the API servers
    /// have reloaded it. Also restores it, and returns None, if that may have happened unseen.
    async fn replace_under_watch(
        &self,
        cx: &StepContext<'_>,
        live: &Crd,
        next: &Crd,
        watch: Option<Watch>,
    ) -> Result<Option<Reload>> {
        let session = cx.session;
        let check = self.loss_check(cx, live, next);
        let sent_at = Instant::now();
        let generation = self.replace(cx, live, next).await?;
        let Some(mut watch) = watch else {
            sleep(session.options.settle).await;
            return Ok(Some(Reload::Unconfirmed));
        };

        let mut late_losses = Problems::default();
        let has_ended_as_in_a_reload = follow_until_reload(&mut watch, sent_at, &check, &mut late_losses).await;
        if late_losses.count > 0 {
            replace_crd(session, next, live, None).await.with_context(|| {
                late_losses
                    .list("have values that the CRD now prunes on read, and the previous CRD could not be restored")
            })?;
        }
        late_losses.refuse(
            "were written during the CRD update with fields that the new schema prunes; the previous CRD was restored",
            ADVICE,
        )?;
        // A proxy can close a watch just as cleanly, and the watch says nothing about the other API servers.
        if has_ended_as_in_a_reload && do_all_have_generation(session, &next.name, generation).await? {
            return Ok(Some(Reload::Confirmed));
        }

        let let_writes_finish = async || {
            wait_for_generation(session, &next.name, generation).await?;
            sleep(session.options.settle).await;
            anyhow::Ok(())
        };
        if check.is_lossless() {
            let_writes_finish().await?;
            return Ok(Some(Reload::Unconfirmed));
        }

        // A version that both CRDs serve can be listed whichever of them the answering server has.
        let version = next.served().find(|version| live.serves(&version.name)).unwrap_or(next.request_version());
        let resource = Resource::of(next, &version.name);
        let has_unseen_writes = async || {
            anyhow::Ok(version.served && is_any_written_after(&session.cluster, &resource, watch.seen_through()).await?)
        };
        // The next write to an object would erase what is hidden in it, so the first look does not wait.
        let may_hide_values = async {
            if has_unseen_writes().await? {
                return Ok(true);
            }
            let_writes_finish().await?;
            has_unseen_writes().await
        };
        let may_hide_values = may_hide_values.await;
        if matches!(may_hide_values, Ok(false)) {
            return Ok(Some(Reload::Unconfirmed));
        }
        replace_crd(session, next, live, None).await.context("the previous CRD could not be restored")?;
        may_hide_values.context("the previous CRD was restored")?;
        wait_until_served(session, live).await?;
        sleep(session.options.settle).await;
        Ok(None)
    }

    async fn replace(&self, cx: &StepContext<'_>, live: &Crd, next: &Crd) -> Result<i64> {
        let superseded = match self.role {
            CrdRole::Restored => cx.run.upgrade.last_written(&next.name),
            CrdRole::Intermediate | CrdRole::Target => None,
        };
        replace_crd(cx.session, live, next, superseded.as_ref()).await
    }
}

/// Does what the `install` steps after this gate do before their write, for an installer that writes the CRDs itself.
/// Those steps then check what clients have written since.
pub async fn prepare_for_installer(gate: &StepContext<'_>) -> Result<()> {
    let run = gate.run;
    let prepare = async |index: usize| {
        let cx = &run.context(index);
        let Some(planned) = run.timeline.written_by(index) else { return Ok(()) };
        let (name, Some(previous)) = (&planned.name.clone(), run.crd_before(index, &planned.name)) else {
            return Ok(());
        };
        let Some(live) = run.session.cluster.crd(name).await? else { return Ok(()) };
        let step = WriteCrd { live: Some(live.clone()), planned, role: CrdRole::Target };
        let revalidated_to = if live.crd.same_spec(&previous) {
            expected_crd::require(run, index, &live)?;
            step.restore_from_departing_versions(cx).await?;
            step.clear_objects(cx, &live.crd).await?.watch.as_ref().map(Watch::seen_through)
        } else {
            // The installer has been here already.
            let progress = run.progress_of(name);
            progress.revalidated_to.or(progress.moves_seen_to).or(progress.values_seen_to)
        };
        let can_lose_values = !step.loss_check(cx, &previous, &step.planned).is_lossless();
        run.edit_progress(name, |progress| progress.revalidated_to = revalidated_to.filter(|_| can_lose_values));
        anyhow::Ok(())
    };
    let installs =
        run.pending_steps().filter(|(_, step)| step.action.installs_crd() && step.release == gate.step.release);
    run.session.for_each_crd(installs.map(|(index, _)| prepare(index))).await?;
    run.save_journal().await
}

fn removes_version(previous: &Crd, next: &Crd) -> bool {
    previous.versions.iter().any(|version| next.version(&version.name).is_none())
}

async fn update_field_managers(cx: &StepContext<'_>, crd: &Crd) -> Result<()> {
    let kept_versions = Transition::sound_manager_versions(crd);
    let writer = &Writer::new(cx, crd, WriteMode::Persist).keeping_manager_versions(kept_versions);
    let update = |object: Value| async move {
        Ok(writer.has_stale_managers(&object) && writer.migrate_storage(object).await?.is_some())
    };
    let pass = cx.session.for_each_object("managedFields", crd, update).await?;
    pass.problems
        .refuse("still name a removed version in managedFields", "Correct these or what refuses them, then plan again.")
}
