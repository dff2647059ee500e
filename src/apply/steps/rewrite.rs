//! The `rewrite` step: a storage version migration, which writes every object so that etcd holds it in the CRD's
//! storage version.
//!
//! `status.storedVersions` is trimmed on the strength of this step, so where that follows, the step proves that each
//! of its writes went to an API server that had the current storage version: see `cluster::MigrationMark`.

use anyhow::{Context, Result, bail};
use tokio::time::sleep;

use crate::apply::api_servers::{ServersSeen, wait_for_mark, wait_for_mark_to_go};
use crate::apply::context::{Outcome, StepContext};
use crate::apply::crd_writer::remove_migration_mark;
use crate::apply::expected_crd::{self, Mismatch};
use crate::apply::for_each_object::{Failure, PassResult};
use crate::apply::session::Poll;
use crate::apply::unchanged_crd::CrdChanged;
use crate::apply::writer::Writer;
use crate::cluster::{self, LiveCrd, MigrationMark, Resource, WriteMode, revision_of};
use crate::crd::Crd;
use crate::crd::object::shortfall::shortfalls;
use crate::json::{Value, json};
use crate::plan::Action;
use crate::words::counted;

/// How often the migration is begun again because the CRD changed, or an API server lagged, while it ran.
const MAX_ATTEMPTS: usize = 4;

const ADVICE: &str = "The others were migrated, and status.storedVersions is as it was. Correct these or what refuses them, then run the same command again.";

pub struct MigrateStorage<'a> {
    pub live: LiveCrd,
    /// The versions that `managedFields` entries may go on naming.
    pub kept_manager_versions: &'a [String],
}

/// Why an attempt at a migration does not count.
enum Void {
    CrdChanged,
    ServerLagged,
}

impl MigrateStorage<'_> {
    pub async fn run(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let crd = &self.live.crd;
        if !needs_proof(cx, crd) && cx.is_undoing() {
            // No object has to change its stored version, and a rollback writes no more than it must.
            let writer = self.writer(cx, crd, WriteMode::Persist);
            let pass = migrate_where(cx, &writer, |object| writer.has_stale_managers(object)).await?;
            let detail = format!("managedFields repaired in {}", counted(pass.written, "object"));
            return Ok(Outcome::done(detail).at_generation(self.live.generation()));
        }
        if !needs_proof(cx, crd) {
            let pass = migrate_all(cx, &self.writer(cx, crd, WriteMode::Persist)).await?;
            return Ok(Outcome::done(summary(&pass, crd)).at_generation(self.live.generation()));
        }
        let outcome = self.migrate_with_proof(cx).await;
        if outcome.is_err() {
            // The step's own error matters more. A mark that stays is removed by the next run or a rollback.
            remove_migration_mark(cx.session, &crd.name).await.ok();
        }
        outcome
    }

    pub async fn try_out(&self, cx: &StepContext<'_>, is_crd_pending: bool) -> Result<Option<String>> {
        let crd = &self.live.crd;
        // Admission sees the same write whichever version is stored, so only rules and hidden fields need the bridge.
        let needs_no_bridge =
            cx.timeline.rules_applied_before(cx.index).is_empty() && !has_several_stored_versions(crd);
        if is_crd_pending && !needs_no_bridge {
            return Ok(None);
        }
        let pass = migrate_all(cx, &self.writer(cx, crd, WriteMode::DryRun)).await?;
        Ok(Some(format!("as a dry run, {}", summary(&pass, crd))))
    }

    fn writer<'a>(&self, cx: &StepContext<'a>, crd: &Crd, mode: WriteMode) -> Writer<'a> {
        Writer::new(cx, crd, mode).keeping_manager_versions(self.kept_manager_versions.to_vec())
    }

    async fn migrate_with_proof(&self, cx: &StepContext<'_>) -> Result<Outcome> {
        let name = &self.live.crd.name;
        for _ in 0..MAX_ATTEMPTS {
            let message = match self.attempt(cx).await? {
                Ok(outcome) => return Ok(outcome),
                Err(Void::CrdChanged) => {
                    "the CRD changed during the migration, which voids it; is a GitOps tool still syncing?"
                }
                Err(Void::ServerLagged) => {
                    "an API server lagged behind the CRD, which voids the migration; beginning again"
                }
            };
            cx.session.say(&format!("  {message}"));
        }
        bail!(
            "{name} keeps changing, or its API servers do not agree on it; status.storedVersions is as it was. Pause whatever writes the CRD, check the API servers, then run the same command again"
        )
    }

    /// Marks the CRD, migrates, and removes the mark. The outcome has the generation after that removal.
    async fn attempt(&self, cx: &StepContext<'_>) -> Result<Result<Outcome, Void>> {
        let session = cx.session;
        let name = &self.live.crd.name;
        let (crd, mark, generation) = mark_expected_crd(cx, name).await?;
        let detail = match session.while_crd_has(name, generation, self.migrate_under_mark(cx, &crd, &mark)).await {
            Err(error) if error.is::<CrdChanged>() => return Ok(Err(Void::CrdChanged)),
            Err(error) if matches!(error.downcast_ref(), Some(cluster::Error::ServerLags)) => {
                return Ok(Err(Void::ServerLagged));
            }
            migrated => migrated?,
        };
        let unmarked_generation = remove_migration_mark(session, name).await?;
        if unmarked_generation != Some(generation + 1) {
            return Ok(Err(Void::CrdChanged));
        }
        wait_for_mark_to_go(session, &Resource::of(&crd, &crd.request_version().name), &mark).await?;
        Ok(Ok(Outcome { is_migration_proved: true, ..Outcome::done(detail).at_generation(generation + 1) }))
    }

    /// Returns what it did, for the user.
    async fn migrate_under_mark(&self, cx: &StepContext<'_>, crd: &Crd, mark: &MigrationMark) -> Result<String> {
        let session = cx.session;
        let proving = session.cluster.requiring_mark(mark);
        let mut writer = self.writer(cx, crd, WriteMode::Persist);
        writer.objects.cluster = &proving;

        // Other clients' writes carry no proof, so the servers that handle them must have switched before the pass.
        let coverage = wait_for_mark(session, &writer.objects.resource, mark).await?;
        let mut settle = session.options.settle;
        if let ServersSeen::Partial { seen, counted } = coverage {
            settle = session.options.settle_for_unseen_servers;
            session.say(&format!(
                "  only {seen} of {counted} API servers could be seen to load the CRD; waiting {} s for the others (--settle)",
                settle.as_secs_f32()
            ));
        }
        // A write that began under the previous CRD can still be on its way to etcd.
        sleep(settle).await;

        let migrated = summary(&migrate_all(cx, &writer).await?, crd);
        let servers = match coverage {
            ServersSeen::All(count) => {
                return Ok(format!("{migrated}, each write proved, on {}", counted(count as u64, "API server")));
            }
            ServersSeen::Partial { .. } => "not every API server could be seen",
            ServersSeen::Uncounted => "the API servers could not be counted",
        };
        confirm_all(cx, &writer).await?;
        Ok(format!("{migrated}, each write proved; {servers}, so a further pass confirmed it"))
    }
}

/// Waits a while for a CRD that someone has changed to be as the plan expects again. Returns it with its new mark
/// and generation.
async fn mark_expected_crd(cx: &StepContext<'_>, name: &str) -> Result<(Crd, MigrationMark, i64)> {
    let cluster = &cx.session.cluster;
    let mark = async || {
        let live = cluster.crd(name).await?.with_context(|| format!("{name} was deleted"))?;
        if let Some(mismatch) = expected_crd::mismatch(cx.run, cx.index, name, Some(&live)) {
            // The runner puts such a CRD back at once, and begins the step again.
            if let Mismatch::Overwritten(differences) = mismatch {
                bail!("{name} was overwritten: {differences}");
            }
            return Ok(Poll::Waiting(mismatch.to_string()));
        }
        match cluster.add_migration_mark(&live, WriteMode::Persist).await {
            Ok((mark, generation)) => Ok(Poll::Ready((live.crd, mark, generation))),
            Err(error) if error.is_conflict() => Ok(Poll::Waiting("it keeps changing".into())),
            Err(error) => Err(error).context("cannot add the printer column that proves the migration to the CRD"),
        }
    };
    cx.session.wait_for("the CRD to be as the plan expects", cx.session.options.wait_limit / 4, mark).await
}

async fn migrate_all(cx: &StepContext<'_>, writer: &Writer<'_>) -> Result<PassResult> {
    migrate_where(cx, writer, |_| true).await
}

async fn migrate_where(
    cx: &StepContext<'_>,
    writer: &Writer<'_>,
    is_due: impl Fn(&Value) -> bool,
) -> Result<PassResult> {
    let is_due = &is_due;
    let migrate = |object: Value| async move { Ok(is_due(&object) && writer.migrate_storage(object).await?.is_some()) };
    let pass = cx.session.for_each_object("rewrite", &writer.server.crd, migrate).await?;
    pass.problems.refuse("could not be migrated to the storage version", ADVICE)?;
    Ok(pass)
}

/// Writes every object again until a whole pass changes none. An empty patch leaves the resourceVersion alone if etcd
/// holds the storage version, so this finds what other clients have stored through a server that lags.
async fn confirm_all(cx: &StepContext<'_>, writer: &Writer<'_>) -> Result<()> {
    let is_stored_again = async |object: &Value| {
        writer.check_nothing_is_pruned(object, &[])?;
        let written = writer.objects.patch_metadata(object, json!({})).await?;
        Ok::<_, Failure>(written.map(|written| {
            // A mutating admission webhook can change the object in every write, which says nothing about its version.
            let was_mutated = !shortfalls(&written, object).is_empty();
            revision_of(&written) != revision_of(object) && !was_mutated
        }))
    };
    let confirm = async |object: Value| Ok(writer.objects.until_written(object, &is_stored_again).await? == Some(true));
    for _ in 0..MAX_ATTEMPTS {
        let pass = cx.session.for_each_object("confirm", &writer.server.crd, |object| confirm(object)).await?;
        pass.problems.refuse("could not be written once more, to confirm the migration", ADVICE)?;
        if pass.written == 0 {
            return Ok(());
        }
        let changed = counted(pass.written, "object");
        cx.session.say(&format!("  {changed} changed when written again, so an API server may have lagged"));
    }
    bail!(
        "objects of {} keep being stored in another version, so an API server lags; status.storedVersions is as it was",
        writer.server.crd.name
    )
}

pub fn has_several_stored_versions(crd: &Crd) -> bool {
    crd.possibly_stored().count() > 1
}

fn needs_proof(cx: &StepContext<'_>, crd: &Crd) -> bool {
    let mut remaining = cx.timeline.actions().filter(|(index, _)| *index >= cx.index);
    has_several_stored_versions(crd) && remaining.any(|(_, action)| matches!(action, Action::TrimStoredVersions { .. }))
}

fn summary(pass: &PassResult, crd: &Crd) -> String {
    format!("{} stored as {}", counted(pass.written, "object"), crd.storage().name)
}
