//! Waits until the workloads of a release run its pod templates, and no other.

use anyhow::Result;

use super::api::Api;
use super::tool::sync_limit;
use crate::apply::session::{Poll, Session};
use crate::installer::owner::ResourceId;
use crate::json::Value;

pub async fn wait_for_rollouts(session: &Session, api: &Api, resources: &[ResourceId]) -> Result<()> {
    for id in resources.iter().filter(|id| id.is_workload()) {
        let poll =
            async || Ok(api.find(id).await?.and_then(|it| unfinished(&it)).map_or(Poll::Ready(()), Poll::Waiting));
        session.wait_for(&format!("the rollout of the {id}"), sync_limit(session), poll).await?;
    }
    Ok(())
}

/// What the rollout lacks, if anything.
fn unfinished(workload: &Value) -> Option<String> {
    let (spec, status) = (&workload["spec"], &workload["status"]);
    let count = |value: &Value| value.as_i64().unwrap_or_default();
    let [wanted, all, updated, available] = match workload["kind"].as_str() {
        Some("DaemonSet") => {
            ["desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled", "numberAvailable"]
                .map(|key| &status[key])
        }
        Some("StatefulSet") => {
            [&spec["replicas"], &status["replicas"], &status["updatedReplicas"], &status["readyReplicas"]]
        }
        _ => [&spec["replicas"], &status["replicas"], &status["updatedReplicas"], &status["availableReplicas"]],
    }
    .map(count);
    if count(&status["observedGeneration"]) < count(&workload["metadata"]["generation"]) {
        Some("its controller has not seen the change".into())
    } else if spec["updateStrategy"]["type"] == "OnDelete" || (updated >= all.max(wanted) && available >= wanted) {
        None
    } else {
        Some(format!("of {wanted} pods, {updated} are updated and {available} available, and {all} exist"))
    }
}

#[test]
fn a_rollout_is_over_once_the_last_old_pod_has_gone() {
    let deployment = |observed: u32, all: u32, available: u32| {
        let status = serde_json::json!({"observedGeneration": observed, "replicas": all, "updatedReplicas": 1, "availableReplicas": available});
        crate::json::json!({"kind": "Deployment", "metadata": {"generation": 2}, "spec": {"replicas": 1}, "status": status})
    };
    assert!(unfinished(&deployment(2, 1, 1)).is_none());
    for (observed, all, available) in [(1, 1, 1), (2, 2, 1), (2, 1, 0)] {
        assert!(unfinished(&deployment(observed, all, available)).is_some());
    }
}
