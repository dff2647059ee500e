//! All that the cluster holds of a run, read once the Lease is held.

use anyhow::{Context, Result, bail};

use super::backup::Backups;
use super::context::Upgrade;
use super::events::StopReason;
use super::journal::{self, Journal};
use super::lease::Lease;
use super::run_id::RunId;
use super::saved::secret_log::{Content, SecretLog};
use super::saved::store::SavedValues;
use super::session::Session;
use crate::cluster::Cluster;
use crate::plan::Plan;
use crate::plan::model::file::CrdSummary;
use crate::plan::timeline::Timeline;
use crate::rules::RunKey;
use crate::stored::journal::Entries;
use crate::stored::saved_plan::SavedPlan;

pub struct RunState {
    pub journal: Journal,
    backups: Backups,
    saved: SavedValues,
    keys: Vec<RunKey>,
}

impl RunState {
    pub async fn load(session: &Session, plan: &Plan, journal: Journal) -> Result<Self> {
        let (cluster, run) = (&session.cluster, &session.run_id);
        let (notes, attempt, parts) = {
            let entries = journal.entries();
            (entries.backups.clone(), entries.attempt, entries.saved_parts)
        };
        let backups = Backups::find(&session.options.backup_folder, &notes)?;
        let saved = SavedValues::load(cluster, run, attempt, parts).await?;

        journal.edit(|entries| {
            entries.conversion_losses.extend(session.options.allowed_conversion_losses.iter().cloned())
        });
        let stored_key = read_first(cluster, run, Content::Key).await?.0;
        let mut keys = vec![stored_key.as_deref().and_then(RunKey::from_bytes).unwrap_or_else(RunKey::random)];
        for other in unfinished_runs_beside(session, plan).await {
            if other.namespace != run.namespace
                && let Some(holder) = Lease::live_holder(cluster, &other.namespace).await
            {
                bail!(StopReason::LeaseHeld { holder });
            }
            // A plan that was made halfway through another run meets the move records of that run.
            let key = read_first(cluster, &other, Content::Key).await.ok().and_then(|(key, _)| key);
            keys.extend(key.as_deref().and_then(RunKey::from_bytes));
        }
        Ok(Self { journal, backups, saved, keys })
    }

    /// Before the first step: puts into the cluster what another machine needs in order to go on.
    pub async fn store(&self, session: &Session, plan: &SavedPlan) -> Result<()> {
        // Values are pending only where the journal exists, and it must not claim them before they are stored.
        self.saved.flush().await?;
        // A Secret that no journal leads to would never be found again.
        self.journal.save().await?;
        for (content, bytes) in [(Content::Key, self.keys[0].as_bytes()), (Content::Plan, plan.json.as_bytes())] {
            if let (None, mut log) = read_first(&session.cluster, &session.run_id, content).await? {
                log.append(bytes).await?;
            }
        }
        Ok(())
    }

    pub fn upgrade<'a>(&'a self, session: &'a Session, plan: &'a Plan, timeline: &'a Timeline<'a>) -> Upgrade<'a> {
        let Self { journal, backups, saved, keys } = self;
        Upgrade { session, plan, timeline, journal, backups, saved, keys }
    }
}

/// To be called after `RunState::store`. The first input stays.
pub async fn store_private_input(session: &Session, input: Option<&str>) -> Result<()> {
    if let Some(input) = input
        && let (None, mut log) = read_first(&session.cluster, &session.run_id, Content::Installer).await?
    {
        log.append(input.as_bytes()).await?;
    }
    Ok(())
}

pub async fn read_private_input(session: &Session) -> Result<Option<Vec<u8>>> {
    Ok(read_first(&session.cluster, &session.run_id, Content::Installer).await?.0)
}

async fn read_first(cluster: &Cluster, run: &RunId, content: Content) -> Result<(Option<Vec<u8>>, SecretLog)> {
    let mut first = None;
    let keep = |bytes| {
        first.get_or_insert(bytes);
        Ok(())
    };
    let log = SecretLog::read(cluster, run, content, keep).await?;
    Ok((first, log))
}

/// The plan of a run that this or another machine has begun.
pub async fn read_plan(cluster: &Cluster, run: &RunId) -> Result<SavedPlan> {
    let json = read_first(cluster, run, Content::Plan).await?.0;
    let json = json.with_context(|| {
        format!(
            "{}: there is no such file, and the cluster holds no plan with this id; `crdplan status` lists its runs",
            run.id
        )
    })?;
    SavedPlan::from_json(crate::json::parse(&json)?).with_context(|| format!("the plan of the run {}", run.id))
}

/// The other runs that have begun on one of the plan's CRDs, and are neither finished nor rolled back. One that
/// a later run has brought to an end does not count.
pub async fn unfinished_runs_beside(session: &Session, plan: &Plan) -> Vec<RunId> {
    let journals = journal::list(&session.cluster, &session.options.journal_namespace).await.unwrap_or_default();
    let others: Vec<_> = journals.into_iter().filter(|other| other.run.id != plan.id()).collect();
    let others = || others.iter().filter_map(|other| Some((&other.run, other.entries.as_ref().ok()?)));
    let last_write = |entries: &Entries| entries.steps.values().map(|record| record.at).max();
    let still_concerns = |entries: &Entries, crd: &CrdSummary| {
        let uid = entries.crds.get(&crd.name).and_then(|progress| progress.uid.as_ref());
        let is_same_crd = uid.zip(crd.uid.as_ref()).is_none_or(|(then, now)| then == now);
        let is_overtaken = others().any(|(_, later)| {
            later.is_finished() && later.backups.contains_key(&crd.name) && last_write(later) > last_write(entries)
        });
        let has_steps = plan.steps.iter().any(|step| step.crd.as_ref() == Some(&crd.name));
        entries.backups.contains_key(&crd.name) && is_same_crd && !is_overtaken && has_steps
    };
    let is_halfway = |entries: &Entries| {
        let has_changed_anything = entries.steps.len() > entries.backups.len();
        !entries.is_finished() && has_changed_anything && plan.crds.iter().any(|crd| still_concerns(entries, crd))
    };
    others().filter(|(_, entries)| is_halfway(entries)).map(|(run, _)| run.clone()).collect()
}
