//! The Helm side of a run: `helm upgrade`, `helm rollback`, and the correction of the record afterwards.
//!
//! How far Helm has got is read from its records each time, so every function here can be run again after a kill.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::arguments::Arguments;
use super::input::{ChartInput, Render, UpgradeInput, spec_digest};
use super::live_specs;
use super::manifest::Manifest;
use super::private_arguments::PrivateArguments;
use super::program::Helm;
use super::record::{Record, Status};
use super::secrets::Redaction;
use super::store::{Revision, Store};
use crate::cluster::{Cluster, Connection};
use crate::crd::{Crd, object};
use crate::installer::helm::HelmRelease;
use crate::installer::packaging::RecordSize;
use crate::plan::model::helm::HelmUpgrade;
use crate::words::listed;

pub struct HelmRun {
    helm: Helm,
    cluster: Cluster,
    pub store: Store,
    planned: HelmUpgrade,
    /// What this command was given, alone and then on top of what the plan was made with.
    given: ChartInput,
    request: ChartInput,
    pub arguments: Arguments,
    lacks_private_arguments: bool,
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
        private: Option<PrivateArguments>,
        given: ChartInput,
    ) -> Result<Self> {
        Arguments::check_for_passwords(&given.helm_arguments)?;
        let lacks_private_arguments = planned.has_private_arguments && private.is_none();
        let request = private.unwrap_or_default().complete(planned, &given);
        Ok(Self {
            arguments: Arguments::parse(&request.helm_arguments)?,
            helm: Helm::find(connection).await?,
            cluster: cluster.clone(),
            store: Store::new(cluster)?,
            planned: planned.clone(),
            given,
            request,
            lacks_private_arguments,
            input: OnceCell::new(),
        })
    }

    pub fn release(&self) -> &HelmRelease {
        &self.planned.release
    }

    /// Fails if the release has been given another chart or other values than either end of the plan has.
    pub async fn position(&self) -> Result<Position> {
        let history = self.store.history(self.release()).await?;
        if self.planned.from.is_none() && history.current().is_none() {
            return Ok(Position::AtStart);
        }
        let latest = self.latest_revision().await?;
        if latest.number == self.planned.latest_revision {
            return Ok(Position::AtStart);
        }
        let record = self.store.load(self.release(), latest.number).await?;
        let digests = record.digests();
        let is_as_before = self.planned.from.as_ref().is_some_and(|from| from.digests == digests);
        ensure!(
            is_as_before || digests == self.planned.to.digests,
            "the Helm release {} has changed since planning: revision {} ({} {}) has another chart or other values. \
             Plan again, or undo that revision with helm rollback",
            self.release(),
            latest.number,
            record.chart_name(),
            record.chart_version()
        );
        Ok(match latest.status {
            Status::Pending => Position::Pending { revision: latest.number },
            Status::Uninstalled => bail!("the Helm release {} has been uninstalled; plan again", self.release()),
            Status::Other => Position::Failed,
            Status::Deployed if digests != self.planned.to.digests => Position::AtStart,
            // Both ends have the same digests if only a subchart differs.
            Status::Deployed if is_as_before && self.repeats_start(&record).await? => Position::AtStart,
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
        let record = self.store.load(self.release(), self.planned.deployed_revision).await?;
        ensure!(
            self.planned.from.as_ref().is_some_and(|from| from.digests == record.digests()),
            "the Helm release {} has been installed anew since planning, with another chart or other values; plan again",
            self.release()
        );
        Ok(record)
    }

    /// The resources of the revision that a rollback returns to. There are none if the plan installs the release.
    pub async fn manifest_at_start(&self) -> Result<Manifest> {
        if self.planned.from.is_none() {
            return Manifest::parse("");
        }
        self.start_record().await?.manifest()
    }

    /// Only for a run that has not begun: one that has is better finished.
    pub async fn check_is_not_of_flux(&self) -> Result<()> {
        match self.store.history(self.release()).await?.current() {
            Some(current) => self.store.check_is_not_of_flux(self.release(), current.number).await,
            None => Ok(()),
        }
    }

    async fn input(&self) -> Result<&UpgradeInput> {
        if let Some(input) = self.input.get() {
            return Ok(input);
        }
        self.check_input_is_here()?;
        let deployed = if self.planned.from.is_some() { Some(self.start_record().await?) } else { None };
        let input = UpgradeInput::new(&self.helm, self.release(), &self.request, deployed.as_ref()).await?;
        Ok(self.input.get_or_init(|| input))
    }

    /// A chart and values files stay on the machine that has them. Names all that has to be given again.
    fn check_input_is_here(&self) -> Result<()> {
        let ChartInput { chart, values_files, .. } = &self.request;
        let is_missing = |place: &str| place != "-" && !place.contains("://") && !Path::new(place).exists();
        let mut wanted = Vec::new();
        if self.planned.package_digest.is_some() && is_missing(chart) {
            wanted.push(format!(
                "--chart, with {} {} ({chart} is not here)",
                self.planned.to.name, self.planned.to.version
            ));
        }
        if let Some(file) = values_files.iter().find(|file| is_missing(file)) {
            wanted.push(format!("--values, for each of {} ({file} is not here)", self.planned.values_files.join(", ")));
        }
        if self.lacks_private_arguments && PrivateArguments::of(&self.given).is_none() {
            wanted.push(
                "its --set, --helm-arg and URLs with credentials, or else the file PLAN.helm-args beside the plan"
                    .into(),
            );
        }
        ensure!(wanted.is_empty(), "Helm needs what the plan was made with. Give again:\n  {}", wanted.join("\n  "));
        Ok(())
    }

    /// Has Helm try the upgrade, and fails unless it is the planned one. `crds` are the plan's CRDs, as Helm will find them.
    pub async fn check_upgrade(&self, crds: &[Crd]) -> Result<Manifest> {
        let input = self.input().await?;
        let render = input.dry_run(&self.helm, crds.iter().map(|crd| crd.group.clone()).collect()).await?;
        self.check_is_as_planned(input, &render)?;
        let size = render.record_size(crds)?;
        ensure!(size.fits(), "Helm would fail to save the release {}: {size}. {}", self.release(), RecordSize::REMEDY);
        Ok(render.manifest)
    }

    fn check_is_as_planned(&self, input: &UpgradeInput, render: &Render) -> Result<()> {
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
        Ok(())
    }

    /// The manifests whose resources Helm deletes, if the next manifest that it is given lacks them.
    pub async fn recorded_manifests(&self) -> Result<Vec<Manifest>> {
        let history = self.store.history(self.release()).await?;
        // An upgrade starts from the deployed revision, and a rollback from the latest.
        let revisions = history
            .current()
            .zip(history.latest())
            .map(|(current, latest)| BTreeSet::from([current.number, latest.number]));
        let mut manifests = Vec::new();
        for revision in revisions.unwrap_or_default() {
            manifests.push(self.store.load(self.release(), revision).await?.manifest()?);
        }
        Ok(manifests)
    }

    pub async fn wait_until_objects_are_valid(&self, live: &[Crd], limit: Duration) -> Result<()> {
        self.input().await?.wait_until_objects_are_valid(&self.helm, live, limit).await
    }

    /// `live` are the CRDs that are templates. `waits` is whether later steps need the new pods ready.
    pub async fn upgrade(&self, live: &[Crd], waits: bool) -> Result<()> {
        self.input().await?.upgrade(&self.helm, live, waits).await
    }

    /// An interrupted rollback may have left the manifest of the revision that it returns to changed.
    pub async fn restore_start_record(&self) -> Result<()> {
        self.store.restore_original(self.release(), self.planned.deployed_revision).await
    }

    /// Checks that `roll_back` can do its work.
    pub async fn check_rollback(&self) -> Result<()> {
        if Arguments::parse(&self.given.helm_arguments)?.post_renderer.is_some() {
            bail!("helm rollback takes no post-renderer: it applies the manifest that Helm recorded");
        }
        self.position().await?;
        self.manifest_at_start().await.map(drop)
    }

    /// `helm rollback` takes no post-renderer. So the revision that it returns to holds the live specs while it runs.
    pub async fn roll_back(&self) -> Result<()> {
        let latest_revision = self.latest_revision().await?.number;
        let latest = self.store.load(self.release(), latest_revision).await?;
        if self.planned.from.is_none() {
            return self.uninstall(latest_revision, latest.manifest()?).await;
        }
        let revision = self.planned.deployed_revision;
        let start = self.start_record().await?;
        let mut manifest = start.manifest()?;
        let in_latest = latest.manifest()?.templated_crd_names();
        // Helm 3 fails on a resource that exists but is not in the latest revision. `correct_rolled_back_record` lists
        // these CRDs again.
        manifest.retain(|resource| !Crd::is_crd(resource) || in_latest.contains(object::name(resource)));
        let manifest = self.with_live_specs(manifest).await?;
        if manifest != start.manifest_text() {
            self.store.save_original(self.release(), revision).await?;
            self.store.set_manifest(self.release(), revision, &manifest).await?;
        }
        // Pruning the history could delete the very revision that has to be restored.
        let outcome = self.undo_with("rollback", &[&revision.to_string(), "--wait", "--history-max=0"]).await;
        self.restore_start_record().await?;
        outcome
    }

    /// `helm uninstall` reads `helm.sh/resource-policy` from the record, not from the cluster. So the CRDs leave the record.
    async fn uninstall(&self, revision: u64, mut manifest: Manifest) -> Result<()> {
        manifest.retain(|resource| !Crd::is_crd(resource));
        self.store.set_manifest(self.release(), revision, &manifest.to_string()).await?;
        self.undo_with("uninstall", &["--wait", &format!("--keep-history={}", self.planned.latest_revision > 0)]).await
    }

    /// Runs Helm with those of the plan's flags that `verb` takes, and then all that this command was given.
    async fn undo_with(&self, verb: &'static str, arguments: &[&str]) -> Result<()> {
        let mut command = self.helm.release_command(verb, self.release());
        command.args(arguments).args(self.arguments.passed_to(verb)).args(&self.given.helm_arguments);
        let mut values =
            vec![self.store.load(self.release(), self.latest_revision().await?.number).await?.user_values()];
        if self.planned.from.is_some() {
            values.push(self.start_record().await?.user_values());
        }
        self.helm.run(&mut command, &Redaction::of(&values.into(), self.release())).await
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
        self.restore_start_record().await?;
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
