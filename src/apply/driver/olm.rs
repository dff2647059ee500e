//! OLM changes the operator and writes its CRDs, once a person or the operator command has approved the InstallPlan.

use anyhow::{Result, bail, ensure};

use super::interface::{Driver, Evidence, Task};
use super::person::word_of_user;
use super::stop_operator;
use crate::apply::context::{Run, StepContext};
use crate::apply::session::{Poll, Session};
use crate::apply::steps::prepare_for_installer;
use crate::cluster::{self, Resource};
use crate::crd::ObjectName;
use crate::json::Value;
use crate::plan::{Action, Step};
use crate::words::shell_word;

/// OLM unpacks the bundle and pulls the operator's image, so this takes longer than any answer of the API server.
const WAIT_LIMITS: u32 = 10;

const RECOVERY: &str = "OLM does not try a failed InstallPlan again. Correct what it names, delete it and the new ClusterServiceVersion, create the Subscription again, and run the same command.";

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
                    cx.session.say("  OLM does not downgrade. Delete the Subscription and the new ClusterServiceVersion, and subscribe to the old release once the rollback is over.");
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
        if session.options.operator_command.is_none() {
            session.say(&format!("  {}", advice(session, csv).await?));
            return Ok(None);
        }
        let of_command = self.by.change_operator(cx).await?;
        let succeeded = async || match success_of(session, csv).await? {
            Some(Poll::Ready(evidence)) => Ok(Poll::Ready(Some(evidence))),
            Some(Poll::Waiting(state)) => Ok(Poll::Waiting(format!("{state}. {}", advice(session, csv).await?))),
            None => Ok(Poll::Ready(None)),
        };
        let limit = session.options.wait_limit * WAIT_LIMITS;
        Ok(session.wait_for("the new ClusterServiceVersion to succeed", limit, succeeded).await?.or(of_command))
    }

    async fn has_gone_back(&self, cx: &StepContext<'_>) -> Result<Option<Evidence>> {
        let undone = &cx.run.upgrade.plan.steps;
        let is_of_release = |step: &&Step| {
            step.approves_install_plan() && cx.run.upgrade.journal.entries().steps.contains_key(&step.id)
        };
        if let Some(csv) = undone.iter().rfind(is_of_release).and_then(csv_of)
            && cluster_service_versions(cx.session, csv).await?.is_some_and(|found| found.is_empty())
        {
            return Ok(Some(Evidence(format!("there is no ClusterServiceVersion {csv}"))));
        }
        self.by.has_changed(cx).await
    }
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
    let mut phases = found.iter().map(|it| it["status"]["phase"].as_str().unwrap_or("Pending"));
    Ok(Some(match phases.find(|phase| *phase != "Succeeded") {
        _ if found.is_empty() => Poll::Waiting(format!("there is no ClusterServiceVersion {csv}")),
        Some(phase) => Poll::Waiting(format!("{csv} is {phase}")),
        None => Poll::Ready(Evidence(format!("the ClusterServiceVersion {csv} has succeeded"))),
    }))
}

/// What the user has to do next. Fails if the InstallPlan has.
async fn advice(session: &Session, csv: Option<&str>) -> Result<String> {
    let installs_csv = |plan: &&Value| {
        plan["spec"]["clusterServiceVersionNames"].as_array().into_iter().flatten().any(|name| name.as_str() == csv)
    };
    let plans = read_all(session, "InstallPlan", |_| csv.is_some()).await?.unwrap_or_default();
    let newest = plans.iter().filter(installs_csv).max_by_key(|plan| plan["metadata"]["creationTimestamp"].as_str());
    let Some(plan) = newest else {
        return Ok("Approve the InstallPlan of the new release. If this run cannot read the new ClusterServiceVersion, add --operator-upgraded once that has succeeded.".into());
    };
    let name = ObjectName::of(plan);
    if plan["status"]["phase"] == "Failed" {
        let conditions = plan["status"]["conditions"].as_array().into_iter().flatten();
        let reason = conditions.filter_map(|condition| condition["message"].as_str()).next_back();
        bail!("the InstallPlan {name} has failed: {}\n{RECOVERY}", reason.unwrap_or("it gives no reason"));
    }
    if plan["spec"]["approved"].as_bool() == Some(true) {
        return Ok(format!("The InstallPlan {name} is approved, and OLM has yet to finish."));
    }
    Ok(format!(
        r#"Approve it with: kubectl patch installplan {} -n {} --type merge -p '{{"spec":{{"approved":true}}}}'"#,
        shell_word(&name.name),
        shell_word(name.namespace.as_deref().unwrap_or_default())
    ))
}

/// One for each namespace in which the operator is installed.
async fn cluster_service_versions(session: &Session, csv: &str) -> Result<Option<Vec<Value>>> {
    read_all(session, "ClusterServiceVersion", |name| name == csv).await
}

/// None if the cluster has no such kind, or the user may not read it.
async fn read_all(session: &Session, kind: &str, is_wanted: impl Fn(&str) -> bool) -> Result<Option<Vec<Value>>> {
    let resource = Resource {
        group: "operators.coreos.com".into(),
        version: "v1alpha1".into(),
        plural: format!("{}s", kind.to_lowercase()),
        kind: kind.into(),
        is_namespaced: true,
    };
    let read = async {
        let mut found = Vec::new();
        // OLM copies a ClusterServiceVersion into each namespace that its operator watches.
        let mut pages = session.cluster.labelled_metadata_pages(&resource, None, "!olm.copiedFrom");
        while let Some(page) = pages.next().await? {
            for name in page.items.iter().map(ObjectName::of).filter(|name| is_wanted(&name.name)) {
                found.extend(session.cluster.get_object(&resource, &name).await?);
            }
        }
        anyhow::Ok(found)
    };
    match read.await {
        Err(error) if matches!(error.downcast_ref().and_then(cluster::Error::code), Some(403 | 404)) => Ok(None),
        found => found.map(Some),
    }
}
