//! The `rewrite` step: a storage version migration, which writes every object so that etcd holds it in the CRD's
//! storage version.

use std::cell::RefCell;
use std::time::Duration;

use anyhow::{Result, bail};
use futures::stream;
use tokio::time::sleep;

use super::unit::{EarlierChanges, StepUnit};
use crate::apply::compare::shortfalls;
use crate::apply::context::{Outcome, StepContext};
use crate::apply::expected_crd;
use crate::apply::for_each_object::{Failure, PassResult};
use crate::apply::session::Poll;
use crate::apply::writer::Writer;
use crate::cluster::{LiveCrd, Tried, WriteMode};
use crate::crd::Crd;
use crate::json::{Value, json};
use crate::words::counted;

/// How often the migration is begun again because the CRD changed, or an API server lagged, while it ran.
const MAX_ATTEMPTS: usize = 4;
/// How many of the first objects are written once more at the end, to see whether they went to a lagging API server.
const CANARIES: usize = 48;
const CRD_POLL_INTERVAL: Duration = Duration::from_millis(500);
const ADVICE: &str = "The others were migrated, and status.storedVersions is as it was. Correct these or what refuses them, then run the same command again.";

pub struct MigrateStorage<'a> {
    pub live: LiveCrd,
    /// The versions that `managedFields` entries may go on naming.
    pub kept_manager_versions: &'a [String],
}

impl StepUnit for MigrateStorage<'_> {
    /// The outcome has the generation that the CRD had throughout the migration.
    async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let session = cx.session;
        let name = &self.live.crd.name;
        let mut live = self.live.clone();
        for _ in 0..MAX_ATTEMPTS {
            if has_several_stored_versions(&live.crd) {
                sleep(session.options.settle).await;
            }
            let migrated = tokio::select! {
                migrated = self.migrate_and_confirm(cx, &live.crd) => Some(migrated),
                () = generation_changes(cx, &live) => None,
            };
            let is_crd_unchanged = session.cluster.crd_generation(name).await? == live.generation();
            if is_crd_unchanged && let Some(migrated) = migrated {
                return Ok(Outcome::done(summary(&migrated?, &live.crd)).at_generation(live.generation()));
            }
            session
                .console
                .say("  the CRD changed during the migration, which voids it; is a GitOps tool still syncing?");
            let is_as_expected = async || {
                let live = session.cluster.crd(name).await?;
                Ok(match (expected_crd::mismatch(cx.run, cx.index, name, live.as_ref()), live) {
                    (None, Some(live)) => Poll::Ready(live),
                    (Some(mismatch), _) => Poll::Waiting(mismatch.to_string()),
                    (None, None) => bail!("{name} was deleted"),
                })
            };
            let limit = session.options.wait_limit / 4;
            live = session.wait_for("the CRD to be as the plan expects", limit, is_as_expected).await?;
        }
        bail!("{name} keeps changing; pause whatever writes it, then run the same command again")
    }

    async fn dry_run(&self, cx: &StepContext<'_>, earlier: EarlierChanges) -> Result<Option<String>> {
        let crd = &self.live.crd;
        // Admission sees the same write whichever version is stored, so only rules and hidden fields need the bridge.
        let needs_no_bridge = cx.plan.rules_before(cx.index, &crd.name).is_empty() && !has_several_stored_versions(crd);
        if earlier == EarlierChanges::Pending && !needs_no_bridge {
            return Ok(None);
        }
        let (pass, _) = self.migrate_all(cx, &self.writer(cx, crd, WriteMode::DryRun)).await?;
        Ok(Some(format!("as a dry run, {}", summary(&pass, crd))))
    }
}

fn has_several_stored_versions(crd: &Crd) -> bool {
    crd.possibly_stored().count() > 1
}

fn summary(pass: &PassResult, crd: &Crd) -> String {
    format!("{} stored as {}", counted(pass.written, "object"), crd.storage().name)
}

async fn generation_changes(cx: &StepContext<'_>, live: &LiveCrd) {
    loop {
        sleep(CRD_POLL_INTERVAL).await;
        let generation = cx.session.cluster.crd_generation(&live.crd.name).await;
        if generation.is_ok_and(|generation| generation != live.generation()) {
            return;
        }
    }
}

impl MigrateStorage<'_> {
    fn writer<'a>(&self, cx: &StepContext<'a>, crd: &Crd, mode: WriteMode) -> Writer<'a> {
        Writer::new(cx.session, crd, mode).keeping_manager_versions(self.kept_manager_versions.to_vec())
    }

    /// Repeats the pass until its first objects are seen to be in the storage version.
    async fn migrate_and_confirm(&self, cx: &StepContext<'_>, crd: &Crd) -> Result<PassResult> {
        let writer = self.writer(cx, crd, WriteMode::Persist);
        for _ in 0..MAX_ATTEMPTS {
            let (pass, canaries) = self.migrate_all(cx, &writer).await?;
            if !has_several_stored_versions(crd) || !is_any_stored_differently_now(cx, &writer, canaries).await? {
                return Ok(pass);
            }
            cx.session.console.say(
                "  the first objects changed again when written once more, so an API server may have lagged; making another pass",
            );
        }
        bail!("the API servers do not agree on the storage version of {}; status.storedVersions is as it was", crd.name)
    }

    /// Also returns the first objects, as they were written.
    async fn migrate_all(&self, cx: &StepContext<'_>, writer: &Writer<'_>) -> Result<(PassResult, Vec<Value>)> {
        let canaries = &RefCell::new(Vec::new());
        let migrate = |object: Value| async move {
            let Some(written) = writer.migrate_storage(object).await? else { return Ok(false) };
            if canaries.borrow().len() < CANARIES {
                canaries.borrow_mut().push(written);
            }
            Ok(true)
        };
        let pass = cx.session.for_each_object("rewrite", &writer.server.crd, migrate).await?;
        pass.problems.refuse("could not be migrated to the storage version", ADVICE)?;
        Ok((pass, canaries.take()))
    }
}

/// An empty patch leaves the resourceVersion alone if etcd already holds what the server would store now.
async fn is_any_stored_differently_now(cx: &StepContext<'_>, writer: &Writer<'_>, objects: Vec<Value>) -> Result<bool> {
    let write_again = async |object: Value| {
        let Tried::Done(again) = writer.objects.patch_metadata(&object, json!({})).await? else { return Ok(false) };
        let was_stored_again = again["metadata"]["resourceVersion"] != object["metadata"]["resourceVersion"];
        // A mutating admission webhook can change the object in every write, which says nothing about its version.
        let was_mutated = !shortfalls(&again, &object).is_empty();
        Ok::<_, Failure>(was_stored_again && !was_mutated)
    };
    let pass = cx.session.for_each(stream::iter(objects.into_iter().map(Ok)), write_again, || {}).await?;
    pass.problems.refuse("could not be written once more, to confirm the migration", ADVICE)?;
    Ok(pass.written > 0)
}
