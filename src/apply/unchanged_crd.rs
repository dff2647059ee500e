//! Abandons a pass over objects once their CRD changes: under a narrower CRD, each write would erase values.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::session::Session;

pub const CRD_POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(Debug, thiserror::Error)]
#[error("{0} changed during this step")]
pub struct CrdChanged(pub String);

impl Session {
    /// The API server prunes earlier revisions too by the CRD that it has now. So what they seem to say counts only if
    /// the CRD has not changed by the time that they have all been read.
    pub async fn require_crd_generation(&self, name: &str, generation: i64) -> Result<()> {
        ensure!(self.cluster.crd_generation(name).await? == generation, CrdChanged(name.to_owned()));
        Ok(())
    }

    pub async fn while_crd_has<T>(
        &self,
        name: &str,
        generation: i64,
        pass: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        // The polls must not queue behind the pass's own requests under --qps.
        let cluster = self.cluster.with_timeout(self.options.wait_limit);
        let has_changed = async || anyhow::Ok(cluster.crd_generation(name).await? != generation);
        let change = async {
            tokio::time::sleep(CRD_POLL_INTERVAL).await;
            while !has_changed().await.is_ok_and(|has_changed| has_changed) {
                tokio::time::sleep(CRD_POLL_INTERVAL).await;
            }
        };
        let outcome = tokio::select! {
            outcome = pass => Some(outcome),
            () = change => None,
        };
        match outcome {
            Some(outcome) if !has_changed().await? => outcome,
            _ => Err(CrdChanged(name.to_owned()).into()),
        }
    }
}
