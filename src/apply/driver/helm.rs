//! Helm changes the operator's version, at the gate or in a step of its own, and its record is corrected afterwards.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};

use super::command::OperatorCommand;
use super::helm_objects::OwnObjects;
use super::interface::{Driver, Evidence, Task};
use crate::apply::context::{Run, StepContext};
use crate::apply::hand_back::{edit_crd, hand_back};
use crate::apply::run_state::read_private_input;
use crate::apply::session::Session;
use crate::cluster::{Connection, Permission, crd_resource};
use crate::crd::Crd;
use crate::helm::{HelmRun, Manifest, Position, PrivateArguments};
use crate::installer::helm::{HelmRelease, RESOURCE_POLICY};
use crate::plan::model::helm::HelmUpgrade;
use crate::plan::{Action, Plan, UndoAction};
use crate::words::listed;

const WAY_ON: &str = "helm upgrade failed. The plan's earlier steps stay done, and Helm has changed no CRD's spec. \
                      Mend the cause and run the same command again, or undo the run with crdplan rollback";

pub struct Helm {
    helm: HelmRun,
    /// Whether the release did not exist at planning.
    installs: bool,
    private_input: Option<String>,
    /// It runs after Helm.
    command: Option<OperatorCommand>,
}

impl Driver for Helm {
    fn permissions(&self) -> Vec<Permission> {
        let crds = crd_resource();
        [self.helm.store.permissions(self.helm.release()), vec![Permission::new("list", &crds.group, &crds.plural)]]
            .concat()
    }

    fn private_input(&self) -> Option<&str> {
        self.private_input.as_deref()
    }

    /// Fails unless the release is as the plan expects, the chart and the values are those of planning, and Helm
    /// accepts the upgrade.
    fn preflight<'a>(&'a self, run: &'a Run<'a>) -> Task<'a, ()> {
        Box::pin(async {
            let Some((index, _)) = run.pending_steps().find(|(_, step)| step.action.changes_operator()) else {
                return Ok(());
            };
            let cx = run.context(index);
            if cx.is_undoing() {
                return self.helm.check_rollback().await;
            }
            if run.pending_steps().count() == run.steps.len() {
                self.helm.check_is_not_of_flux().await?;
            }
            match self.helm.position().await? {
                Position::AtStart | Position::Failed => {
                    let manifest = self.helm.check_upgrade(&crds_at(&cx)).await?;
                    self.objects_written(&cx, &manifest).await?.check_permissions(&cx).await
                }
                Position::Pending { revision } if cx.earlier_state.is_none() => Err(self.in_progress(revision)),
                // Helm refuses even a dry run while a revision is pending. The step checks once it has cleared that.
                Position::Pending { .. } | Position::Upgraded => Ok(()),
            }
        })
    }

    /// `change_operator` reads Helm's records, and does not run Helm a second time.
    fn has_changed<'a>(&'a self, _: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async { Ok(None) })
    }

    fn change_operator<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async {
            let detail = if cx.is_undoing() { self.roll_back(cx).await? } else { self.upgrade(cx).await? };
            if let Some(command) = &self.command {
                command.change_operator(cx).await?;
            }
            Ok(Some(Evidence(detail)))
        })
    }

    fn run_own_step<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, String> {
        Box::pin(async {
            let revision = match cx.step.action {
                Action::HelmUpgrade => return self.upgrade(cx).await,
                Action::Undo(UndoAction::HelmUpgrade) => return self.roll_back(cx).await,
                Action::Undo(_) => self.helm.correct_rolled_back_record().await?,
                _ => self.helm.correct_upgraded_record().await?,
            };
            Ok(format!("revision {revision} of {} has the CRDs as they are", self.helm.release()))
        })
    }
}

impl Helm {
    pub async fn new(
        session: &Session,
        connection: &Connection,
        plan: &Plan,
        planned: &HelmUpgrade,
        command: Option<OperatorCommand>,
    ) -> Result<Self> {
        let given = session.options.installer_input.clone();
        let beside_plan =
            given.plan_file.as_deref().filter(|_| planned.has_private_arguments).map(PrivateArguments::path_beside);
        let mut private = beside_plan.map(|path| PrivateArguments::load(&path, &plan.checksum)).transpose()?.flatten();
        if private.is_none()
            && planned.has_private_arguments
            && let Some(kept) = read_private_input(session).await?
        {
            private = Some(PrivateArguments::from_json(&kept, &plan.checksum).context("the run's Helm arguments")?);
        }
        let given_again = || PrivateArguments::of(&given).filter(|_| planned.has_private_arguments);
        let private_input = private.clone().or_else(given_again).map(|arguments| arguments.to_json(&plan.checksum));
        let helm = HelmRun::new(connection, &session.cluster, planned, private, given).await?;
        Ok(Self { helm, installs: planned.from.is_none(), private_input, command })
    }

    /// The custom resources that Helm deletes, writes or takes over on its way to `next`.
    async fn objects_written(&self, cx: &StepContext<'_>, next: &Manifest) -> Result<OwnObjects> {
        let mut manifests = self.helm.recorded_manifests().await?;
        manifests.push(next.clone());
        OwnObjects::find(cx, self.helm.release(), &manifests).await
    }

    fn in_progress(&self, revision: u64) -> anyhow::Error {
        anyhow::anyhow!(
            "another Helm command is at work on the release {}: revision {revision} is pending",
            self.helm.release()
        )
    }

    async fn upgrade(&self, cx: &StepContext<'_>) -> Result<String> {
        let helm = &self.helm;
        match helm.position().await? {
            Position::Upgraded => return Ok("the release is upgraded already".into()),
            Position::Pending { revision } if cx.earlier_state.is_none() => return Err(self.in_progress(revision)),
            Position::Pending { revision } => {
                cx.session.say(&format!("  Helm was interrupted: marking revision {revision} as failed"));
                helm.store.mark_failed(helm.release(), revision).await?;
            }
            Position::AtStart | Position::Failed => {}
        }
        let crds = crds_at(cx);
        let manifest = helm.check_upgrade(&crds).await?;
        self.objects_written(cx, &manifest).await?.save(cx).await?;
        let templates = manifest.templated_crd_names();
        let mut live = Vec::new();
        for name in &templates {
            live.push(adopt(cx.session, helm, name).await?);
        }
        let protected = prepare_crds(cx.session, helm, &templates).await?;
        if manifest.has_objects_of(&crds) {
            helm.wait_until_objects_are_valid(&live, cx.session.options.wait_limit).await.context(WAY_ON)?;
        }
        // The steps after a gate need the new operator to be ready.
        helm.upgrade(&live, cx.step.action.is_gate()).await.context(WAY_ON)?;
        Ok(format!(
            "the release {} is {}{protected}",
            helm.release(),
            if self.installs { "installed" } else { "upgraded" }
        ))
    }

    async fn roll_back(&self, cx: &StepContext<'_>) -> Result<String> {
        let helm = &self.helm;
        let position = helm.position().await?;
        if let Position::Pending { revision } = position {
            helm.store.mark_failed(helm.release(), revision).await?;
        }
        helm.restore_start_record().await?;
        let manifest = helm.manifest_at_start().await?;
        let mut detail = "the release is as it was at planning".to_owned();
        if position != Position::AtStart {
            self.objects_written(cx, &manifest).await?.save(cx).await?;
            let protected = prepare_crds(cx.session, helm, &manifest.templated_crd_names()).await?;
            helm.roll_back().await.context("helm rollback failed. Mend the cause and run the same command again")?;
            detail = format!(
                "the release {} is {}{protected}",
                helm.release(),
                if self.installs { "uninstalled" } else { "rolled back" }
            );
        }
        let restored = OwnObjects::find(cx, helm.release(), &[manifest]).await?.restore(cx).await?;
        if !restored.is_empty() {
            detail += &format!("; values that Helm had deleted or overwritten are back in {}", listed(restored));
        }
        Ok(detail)
    }
}

/// The release's CRDs that the plan changes or creates, as this step finds them.
fn crds_at(cx: &StepContext<'_>) -> Vec<Crd> {
    cx.run.timeline.crds().filter_map(|(_, crd)| crd.before(cx.index)).collect()
}

/// Makes the release the owner of a CRD that it has as a template, as Helm refuses any other. Returns the live CRD.
async fn adopt(session: &Session, helm: &HelmRun, name: &str) -> Result<Crd> {
    let live = session.cluster.crd(name).await?.with_context(|| format!("{name} is not installed"))?.crd;
    if let Some(owner) = HelmRelease::owning_crd(&live)
        && owner != *helm.release()
        && !helm.arguments.takes_ownership()
    {
        bail!("{name} belongs to the Helm release {owner}, so Helm would refuse the upgrade");
    }
    if !helm.release().owns(&live) {
        edit_crd(&session.cluster, name, |crd| helm.release().claim(&mut crd["metadata"])).await?;
    }
    Ok(live)
}

/// Stops Helm from deleting the CRDs that are not among the next `templates`, and from conflicting with crdplan over
/// those that are. Returns the end of the step's sentence.
async fn prepare_crds(session: &Session, helm: &HelmRun, templates: &BTreeSet<String>) -> Result<String> {
    let recorded: BTreeSet<_> =
        helm.recorded_manifests().await?.iter().flat_map(Manifest::templated_crd_names).collect();
    let leaving: Vec<_> = recorded.difference(templates).collect();
    for name in &leaving {
        let protect =
            edit_crd(&session.cluster, name, |crd| crd["metadata"]["annotations"][RESOURCE_POLICY] = "keep".into());
        protect.await.with_context(|| format!("cannot stop Helm from deleting {name}"))?;
    }
    hand_back(session, recorded.union(templates).map(String::as_str)).await?;
    Ok(if leaving.is_empty() { String::new() } else { format!(", and Helm has left {} in place", listed(leaving)) })
}
