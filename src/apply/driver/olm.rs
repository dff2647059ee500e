//! OLM changes the operator and writes its CRDs, once a person or the operator command has approved the InstallPlan.

use std::cell::RefCell;

use anyhow::{Result, ensure};

use super::interface::{Driver, Evidence, Task};
use super::olm_objects::{WayBack, cluster_service_versions, phase, way_back, way_forward};
use super::person::word_of_user;
use super::stop_operator;
use crate::apply::context::{Run, StepContext};
use crate::apply::session::{Poll, Session};
use crate::apply::steps::prepare_for_installer;
use crate::plan::{Action, Step};

/// OLM unpacks the bundle and pulls the operator's image, so this takes longer than any answer of the API server.
const WAIT_LIMITS: u32 = 10;

pub struct Olm {
    /// What approves the InstallPlan, and puts the old operator back in a rollback.
    pub by: Box<dyn Driver>,
}

impl Driver for Olm {
    fn preflight<'a>(&'a self, run: &'a Run<'a>) -> Task<'a, ()> {
        Box::pin(async {
            let stops_operator = run.pending_steps().any(|(_, step)| step.action == Action::StopOperator);
            ensure!(
                !stops_operator || run.session.options.operator_to_stop.is_some(),
                "a field moves before OLM replaces the old operator, which has to be stopped for that, so nothing was changed. Add --stop-operator NAMESPACE/DEPLOYMENT"
            );
            Ok(())
        })
    }

    fn pause<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, bool> {
        // By the approval, a Deployment that an earlier step stopped may be the new operator's.
        let is_stopped = cx.step.approves_install_plan() && cx.run.upgrade.journal.entries().stopped_operator.is_some();
        if is_stopped { Box::pin(async { Ok(false) }) } else { self.by.pause(cx) }
    }

    fn has_changed<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async {
            if cx.is_undoing() {
                return self.has_gone_back(cx).await;
            }
            if !cx.step.approves_install_plan() {
                return Ok(None);
            }
            prepare_for_installer(cx).await?;
            if let Some(evidence) = word_of_user(cx) {
                return Ok(Some(evidence));
            }
            Ok(match success_of(cx.session, csv_of(cx.step)).await? {
                Some(Poll::Ready(evidence)) => Some(evidence),
                _ => None,
            })
        })
    }

    fn change_operator<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, Option<Evidence>> {
        Box::pin(async {
            match &cx.step.action {
                Action::StopOperator => Ok(Some(Evidence("the old operator is stopped".into()))),
                Action::ApproveInstallPlan { .. } => self.approve(cx).await,
                _ => {
                    cx.session.say(&match way_back_from(cx).await? {
                        WayBack::Due(advice) => format!("  {advice}"),
                        _ => "  OLM does not downgrade. Delete the Subscription and its ClusterServiceVersions, and subscribe to the old release: now if that has a conversion webhook, and else once the rollback is over.".into(),
                    });
                    self.by.change_operator(cx).await
                }
            }
        })
    }

    fn resume<'a>(&'a self, cx: &'a StepContext<'a>) -> Task<'a, ()> {
        if cx.step.action == Action::StopOperator {
            Box::pin(async { Ok(()) })
        } else {
            Box::pin(stop_operator::start_again(cx))
        }
    }
}

impl Olm {
    async fn approve(&self, cx: &StepContext<'_>) -> Result<Option<Evidence>> {
        let (session, csv) = (cx.session, csv_of(cx.step));
        let shown = RefCell::new(String::new());
        let show_once = |message: &str| {
            if shown.replace(message.to_owned()) != message {
                session.say(&format!("  OLM says: {message}"));
            }
        };
        let advice = async || way_forward(session, csv, &show_once).await;
        if session.options.operator_command.is_none() {
            session.say(&format!("  {}", advice().await?));
            return Ok(None);
        }
        let of_command = self.by.change_operator(cx).await?;
        let succeeded = async || match success_of(session, csv).await? {
            Some(Poll::Ready(evidence)) => Ok(Poll::Ready(Some(evidence))),
            Some(Poll::Waiting(state)) => Ok(Poll::Waiting(format!("{state}. {}", advice().await?))),
            None => Ok(Poll::Ready(None)),
        };
        let limit = session.options.wait_limit * WAIT_LIMITS;
        Ok(session.wait_for("the new ClusterServiceVersion to succeed", limit, succeeded).await?.or(of_command))
    }

    async fn has_gone_back(&self, cx: &StepContext<'_>) -> Result<Option<Evidence>> {
        match way_back_from(cx).await? {
            WayBack::Done => Ok(Some(Evidence("OLM does not run the new release".into()))),
            _ => self.by.has_changed(cx).await,
        }
    }
}

async fn way_back_from(cx: &StepContext<'_>) -> Result<WayBack> {
    let upgrade = &cx.run.upgrade;
    let was_reached =
        |step: &&Step| step.approves_install_plan() && upgrade.journal.entries().steps.contains_key(&step.id);
    let Some(csv) = upgrade.plan.steps.iter().rfind(was_reached).and_then(csv_of) else { return Ok(WayBack::Unknown) };
    let old_crds: Vec<_> = cx.run.timeline.crds().filter_map(|(_, crd)| crd.before(cx.run.steps.len())).collect();
    way_back(cx.session, csv, &old_crds).await
}

fn csv_of(step: &Step) -> Option<&str> {
    match &step.action {
        Action::ApproveInstallPlan { cluster_service_version } => cluster_service_version.as_deref(),
        _ => None,
    }
}

/// None if the plan names no ClusterServiceVersion, or the cluster does not show them.
async fn success_of(session: &Session, csv: Option<&str>) -> Result<Option<Poll<Evidence>>> {
    let Some(csv) = csv else { return Ok(None) };
    let Some(found) = cluster_service_versions(session, csv).await? else { return Ok(None) };
    let mut phases = found.iter().map(phase);
    Ok(Some(match phases.find(|phase| *phase != "Succeeded") {
        _ if found.is_empty() => Poll::Waiting(format!("there is no ClusterServiceVersion {csv}")),
        Some(phase) => Poll::Waiting(format!("{csv} is {phase}")),
        None => Poll::Ready(Evidence(format!("the ClusterServiceVersion {csv} has succeeded"))),
    }))
}
