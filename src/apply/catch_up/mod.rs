//! Makes up for what other clients do to objects during a run.
//!
//! A typed client drops every field that it does not know at each update, and any write erases the fields that a
//! narrower CRD prunes. The object's annotation, its earlier revisions and the backup say what was there.
//!
//! - `history` reads earlier revisions from etcd, and `replay` from the watch cache.
//! - `transformer` applies rules to one object, with its latest values.
//! - `moved_values` is the pass that does so for every object.
//! - `erased_values` is the pass that puts back the values which no rule concerns.
//! - `follow` does both continuously, while the operator is upgraded.

pub mod erased_values;
pub mod follow;
mod history;
pub mod moved_values;
mod replay;
pub mod transformer;

use std::time::Duration;

use anyhow::Result;

use super::context::StepContext;
use super::session::Session;
use crate::cluster::LiveCrd;
use crate::plan::Action;

const CRD_POLL_INTERVAL: Duration = Duration::from_millis(500);

/// For which objects a pass reads the revisions since the previous pass.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lookup {
    /// Every object that has changed, since a value can have come and gone in between.
    EveryChange,
    /// Only an object that is seen to lack a value.
    WhereMissing,
}

impl Lookup {
    /// Until the gate, the operator that runs knows the fields that the plan preserves, and drops none of them.
    pub fn for_preserved_fields(cx: &StepContext<'_>) -> Self {
        let is_past_a_gate = cx.plan.steps[..cx.index].iter().any(|step| step.action == Action::UpgradeOperator);
        if is_past_a_gate { Self::EveryChange } else { Self::WhereMissing }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0} changed during this step")]
pub struct CrdChanged(pub String);

/// Runs a pass, and abandons it once the CRD changes: under a narrower CRD, each write would erase values.
pub async fn while_crd_is_unchanged<T>(
    session: &Session,
    live: &LiveCrd,
    pass: impl Future<Output = Result<T>>,
) -> Result<T> {
    // The polls must not queue behind the pass's own requests under --qps.
    let cluster = session.cluster.with_timeout(session.options.wait_limit);
    let has_changed = async || anyhow::Ok(cluster.crd_generation(&live.crd.name).await? != live.generation());
    let change = async {
        loop {
            tokio::time::sleep(CRD_POLL_INTERVAL).await;
            if has_changed().await.is_ok_and(|has_changed| has_changed) {
                return;
            }
        }
    };
    let outcome = tokio::select! {
        outcome = pass => Some(outcome),
        () = change => None,
    };
    match outcome {
        Some(outcome) if !has_changed().await? => outcome,
        _ => Err(CrdChanged(live.crd.name.clone()).into()),
    }
}
