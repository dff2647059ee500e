//! Counts the API servers behind one address, and tells them apart.

use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::core::params::GetParams;

use super::crds::{crd_name, crd_resource};
use super::{ApiRequest, Cluster, Error, Permission};

/// Each API server holds one such Lease, from Kubernetes 1.26. It stays for an hour after its server has gone.
const IDENTITY_LEASES: &str = "apiserver.kubernetes.io/identity=kube-apiserver";
const START_TIME_METRIC: &str = "process_start_time_seconds ";

/// The least that lets `count_api_servers` work.
pub fn permission_to_count_api_servers() -> Permission {
    Permission::new("get", "discovery.k8s.io", "endpointslices").within("default").named("kubernetes")
}

impl Cluster {
    /// The larger of the number of identity Leases and of addresses of the `kubernetes` Service. None if the user
    /// may read neither, or the cluster has neither.
    pub async fn count_api_servers(&self) -> Result<Option<usize>, Error> {
        const WHAT: &str = "the number of API servers";
        let leases = self.unless_unknown(WHAT, self.list_built_in::<Lease>("kube-system", IDENTITY_LEASES).await)?;
        let slice =
            self.unless_unknown(WHAT, self.get_built_in::<EndpointSlice>("default", "kubernetes").await)?.flatten();
        let by_leases = leases.map_or(0, |leases| leases.len());
        let by_addresses = slice.map_or(0, |slice| slice.endpoints.len());
        Ok(Some(by_leases.max(by_addresses)).filter(|count| *count > 0))
    }

    /// The start time of the answering server's process, which tells it from the others. None if the server is
    /// too old to publish it in `/metrics/slis`, or the user may not read that.
    pub async fn server_identity(&self) -> Result<Option<String>, Error> {
        let answer = self.send(&ApiRequest::get_path("/metrics/slis")?.accepting("text/plain")).await;
        let Some(body) = self.unless_unknown("which API server answers", answer)? else { return Ok(None) };
        let bytes = body.collect_bytes().await?;
        let metrics = String::from_utf8_lossy(&bytes);
        Ok(metrics.lines().find_map(|line| line.strip_prefix(START_TIME_METRIC)).map(str::to_owned))
    }

    /// The CRD's generation in the watch cache of the answering server, from which that server loads its CRDs.
    pub async fn cached_crd_generation(&self, name: &str) -> Result<Option<i64>, Error> {
        let cached = self.find(ApiRequest::get_metadata(&crd_resource(), &crd_name(name), &GetParams::any())?).await?;
        Ok(cached.and_then(|crd| crd["metadata"]["generation"].as_i64()))
    }
}
