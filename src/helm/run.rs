//! The Helm side of a run: `helm upgrade`, `helm rollback`, and the correction of the record afterwards.
//!
//! How far Helm has got is read from its records each time, so every function here can be run again after a kill.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};

use super::arguments::Arguments;
use super::input::{ChartInput, UpgradeInput, spec_digest};
use super::live_specs;
use super::manifest::Manifest;
use super::program::Helm;
use super::record::{Record, Status};
use super::store::{Revision, Store};
use crate::cluster::{Cluster, Connection};
use crate::crd::{Crd, object};
use crate::installer::helm::HelmRelease;
use crate::plan::model::helm::HelmUpgrade;
use crate::words::listed;

pub struct HelmRun {
    helm: Helm,
    cluster: Cluster,
    pub store: Store,
    planned: HelmUpgrade,
    request: ChartInput,
    pub arguments: Arguments,
    /// Made when first needed: a rollback, or a run that is past the upgrade, needs neither chart nor values.
    input: OnceCell<UpgradeInput>,
}

/// Where the release stands, between the two ends of the plan.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Position {
    /// As at planning, or rolled back to that.
    AtStart,
    /// The latest revision is an upgrade or rollback of this plan that has failed.
    Failed,
    /// The same, but Helm was killed or is still at work.
    Pending {
        revision: u64,
    },
    Upgraded,
}

impl HelmRun {
    pub async fn new(
        connection: &Connection,
        cluster: &Cluster,
        planned: &HelmUpgrade,
        request: ChartInput,
    ) -> Result<Self> {
        Ok(Self {
            arguments: Arguments::parse(&request.helm_arguments)?,
            helm: Helm::find(connection).await?,
            cluster: cluster.clone(),
            store: Store::new(cluster)?,
            planned: planned.clone(),
            request,
            input: OnceCell::new(),
        })
    }

    pub fn release(&self) -> &HelmRelease {
        &self.planned.release
    }

    /// Fails if the release has been given another chart or other values than either end of the plan has.
    pub async fn position(&self) -> Result<Position> {
        let latest = self.latest_revision().await?;
        if latest.number == self.planned.latest_revision {
            return Ok(Position::AtStart);
        }
        let record = self.store.load(self.release(), latest.number).await?;
        let digests = record.digests();
        ensure!(
            digests == self.planned.from.digests || digests == self.planned.to.digests,
            "the Helm release {} has changed since planning: revision {} ({} {}) has another chart or other values",
            self.release(),
            latest.number,
            record.chart_name(),
            record.chart_version()
        );
        Ok(match latest.status {
            Status::Pending => Position::Pending { revision: latest.number },
            Status::Other => Position::Failed,
            Status::Deployed if digests != self.planned.to.digests => Position::AtStart,
            // Both ends have the same digests if only a subchart differs.
            Status::Deployed if digests == self.planned.from.digests && self.repeats_start(&record).await? => {
                Position::AtStart
            }
            Status::Deployed => Position::Upgraded,
        })
    }

    /// Whether a revision has the resources of the one that was deployed at planning, CRDs aside.
    async fn repeats_start(&self, record: &Record) -> Result<bool> {
        let others = |record: &Record| -> Result<Vec<_>> {
            let manifest = record.manifest()?;
            Ok(manifest.resources().filter(|resource| !resource.is_crd()).map(|other| other.value.clone()).collect())
        };
        Ok(others(record)? == others(&self.start_record().await?)?)
    }

    async fn latest_revision(&self) -> Result<Revision> {
        let latest = self.store.history(self.release()).await?.latest();
        latest.with_context(|| format!("the Helm release {} no longer exists", self.release()))
    }

    async fn start_record(&self) -> Result<Record> {
        self.store.load(self.release(), self.planned.deployed_revision).await
    }

    async fn input(&self) -> Result<&UpgradeInput> {
        if let Some(input) = self.input.get() {
            return Ok(input);
        }
        let input = UpgradeInput::new(self.release(), self.request.clone(), &self.start_record().await?)?;
        Ok(self.input.get_or_init(|| input))
    }

    /// Has Helm try the upgrade, and fails unless it is the planned one. Returns the CRDs that are templates now.
    /// `groups` are the API groups of the plan's CRDs.
    pub async fn check_upgrade(&self, groups: BTreeSet<String>) -> Result<BTreeSet<String>> {
        let input = self.input().await?;
        let render = input.dry_run(&self.helm, groups).await?;
        let digests = render.record.digests();
        ensure!(
            digests.values == self.planned.to.digests.values,
            "the values have changed since planning; give the same --values and --set as to crdplan plan, or plan again"
        );
        ensure!(
            digests.chart == self.planned.to.digests.chart && input.package_digest()? == self.planned.package_digest,
            "the chart {} has changed since planning; plan again",
            self.request.chart
        );
        let rendered: BTreeMap<_, _> =
            render.templated_crds()?.iter().map(|crd| (crd.name.clone(), spec_digest(crd))).collect();
        // A CRD may drop out: some charts render one only while `lookup` does not find it.
        let differing = rendered.iter().filter(|(name, digest)| self.planned.templates.get(*name) != Some(digest));
        let differing: Vec<_> = differing.map(|(name, _)| name).collect();
        ensure!(
            differing.is_empty(),
            "the chart renders {} differently than at planning; plan again, with any post-renderer as --helm-arg",
            listed(differing)
        );
        Ok(rendered.into_keys().collect())
    }

    /// The CRDs that Helm would delete, if the next manifest that it is given lacked them.
    pub async fn recorded_crds(&self) -> Result<BTreeSet<String>> {
        let history = self.store.history(self.release()).await?;
        // An upgrade starts from the deployed revision, and a rollback from the latest.
        let revisions: BTreeSet<_> = history.current().into_iter().chain(history.latest()).map(|r| r.number).collect();
        let mut names = BTreeSet::new();
        for revision in revisions {
            names.extend(self.store.load(self.release(), revision).await?.manifest()?.templated_crd_names());
        }
        Ok(names)
    }

    /// `live` are the CRDs that `check_upgrade` returned. `waits` is whether later steps need the new pods ready.
    pub async fn upgrade(&self, live: &[Crd], waits: bool) -> Result<()> {
        self.input().await?.upgrade(&self.helm, live, waits).await
    }

    /// The CRDs that are templates in the revision that a rollback returns to.
    pub async fn crds_at_start(&self) -> Result<BTreeSet<String>> {
        // An interrupted rollback may have left that revision's manifest changed.
        self.store.restore_original(self.release(), self.planned.deployed_revision).await?;
        Ok(self.start_record().await?.manifest()?.templated_crd_names())
    }

    /// Checks that `roll_back` can do its work.
    pub async fn check_rollback(&self) -> Result<()> {
        if self.arguments.post_renderer.is_some() {
            bail!("helm rollback takes no post-renderer: it applies the manifest that Helm recorded");
        }
        self.position().await?;
        self.start_record().await.map(drop)
    }

    /// `helm rollback` takes no post-renderer. So the revision that it returns to holds the live specs while it runs.
    pub async fn roll_back(&self) -> Result<()> {
        let revision = self.planned.deployed_revision;
        let start = self.start_record().await?;
        let mut manifest = start.manifest()?;
        let latest = self.store.load(self.release(), self.latest_revision().await?.number).await?;
        let in_latest = latest.manifest()?.templated_crd_names();
        // Helm 3 fails on a resource that exists but is not in the latest revision. `correct_rolled_back_record` lists
        // these CRDs again.
        manifest.retain(|resource| !Crd::is_crd(resource) || in_latest.contains(object::name(resource)));
        let manifest = self.with_live_specs(manifest).await?;
        if manifest != start.manifest_text() {
            self.store.save_original(self.release(), revision).await?;
            self.store.set_manifest(self.release(), revision, &manifest).await?;
        }
        let mut command = self.helm.release_command("rollback", self.release(), &revision.to_string());
        // Pruning the history could delete the very revision that has to be restored.
        command.args(["--wait", "--history-max=0"]).args(&self.arguments.passed_on);
        let outcome = self.helm.run(&mut command, "").await;
        self.store.restore_original(self.release(), revision).await?;
        outcome
    }

    /// Gives the revisions that this run's upgrade made the CRDs' final specs. Returns the latest revision.
    pub async fn correct_upgraded_record(&self) -> Result<u64> {
        let history = self.store.history(self.release()).await?;
        // Failed attempts count too, since a plain `helm rollback` goes to the revision before the latest.
        for revision in history.0.iter().rev().take_while(|revision| revision.number > self.planned.latest_revision) {
            let record = self.store.load(self.release(), revision.number).await?;
            if record.digests() != self.planned.to.digests {
                break;
            }
            self.write_with_live_specs(revision.number, record.manifest()?).await?;
        }
        Ok(self.latest_revision().await?.number)
    }

    /// Gives the revision that `helm rollback` made the manifest that it returned to. Returns that revision.
    pub async fn correct_rolled_back_record(&self) -> Result<u64> {
        self.store.restore_original(self.release(), self.planned.deployed_revision).await?;
        let latest = self.latest_revision().await?.number;
        if latest > self.planned.latest_revision {
            let record = self.store.load(self.release(), latest).await?;
            let true_record = if self.repeats_start(&record).await? { self.start_record().await? } else { record };
            self.write_with_live_specs(latest, true_record.manifest()?).await?;
        }
        Ok(latest)
    }

    async fn with_live_specs(&self, mut manifest: Manifest) -> Result<String> {
        let live = live_specs::live_crds(&self.cluster, &manifest).await?;
        live_specs::substitute(&mut manifest, &live)?;
        Ok(manifest.to_string())
    }

    async fn write_with_live_specs(&self, revision: u64, manifest: Manifest) -> Result<()> {
        self.store.set_manifest(self.release(), revision, &self.with_live_specs(manifest).await?).await
    }
}
