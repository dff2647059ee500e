//! Finds the cluster as kubectl does: flags, then the kubeconfig, then the pod's service account.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use kube::config::{AuthInfo, KubeConfigOptions};

use super::kubeconfig::{self, Target};

/// kubectl's connection flags.
#[derive(Clone)]
pub struct Connection {
    pub kubeconfig: Option<PathBuf>,
    pub context: Option<String>,
    pub cluster: Option<String>,
    pub user: Option<String>,
    /// What is set in these two wins over the kubeconfig.
    pub cluster_overrides: kube::config::Cluster,
    pub user_overrides: AuthInfo,
    pub request_timeout: Duration,
    /// Prints a warning that the API server sent.
    pub print_warning: Option<fn(&str)>,
}

/// Reads `30s`, `2m` or a number of seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let parsed: jiff::SignedDuration =
        if text.parse::<u32>().is_ok() { format!("{text}s") } else { text.to_owned() }.parse()?;
    Ok(parsed.try_into()?)
}

impl Connection {
    /// The time for one request. kubectl takes 0 as no limit, but an unattended run must not hang.
    pub fn limit(&self) -> Duration {
        if self.request_timeout.is_zero() { Duration::from_secs(600) } else { self.request_timeout }
    }

    /// The names of the kubeconfig's contexts, sorted.
    pub fn context_names(&self) -> Result<Vec<String>> {
        let contexts = kubeconfig::load(self.kubeconfig.as_deref())?.contexts;
        let mut names: Vec<_> = contexts.into_iter().map(|named| named.name).collect();
        names.sort();
        Ok(names)
    }

    /// The context that names the cluster. None in a pod, and where a flag names another cluster.
    pub fn context_in_use(&self) -> Option<String> {
        if self.cluster_overrides.server.is_some() || self.cluster.is_some() {
            return None;
        }
        let current = || kubeconfig::load(self.kubeconfig.as_deref()).ok()?.current_context;
        self.context.clone().or_else(current).filter(|name| !name.is_empty())
    }

    /// The namespace of the context or the pod. None if it has none, or if there is no usable kubeconfig.
    pub fn default_namespace(&self) -> Option<String> {
        self.target().ok()?.namespace.filter(|namespace| !namespace.is_empty())
    }

    /// Refuses the flags that would send every context's requests to one and the same server.
    pub fn check_each_context_decides_its_server(&self) -> Result<()> {
        for (flag, value) in
            [("--context", &self.context), ("--cluster", &self.cluster), ("--server", &self.cluster_overrides.server)]
        {
            anyhow::ensure!(value.is_none(), "{flag} names one cluster; choose among several with --contexts alone");
        }
        Ok(())
    }

    /// The kubeconfig files, in the order in which kubectl merges them.
    pub fn kubeconfig_files(&self) -> Vec<PathBuf> {
        match &self.kubeconfig {
            Some(file) => vec![file.clone()],
            None => kubeconfig::default_files(),
        }
    }

    /// The same flags, with another context.
    pub fn for_context(&self, name: &str) -> Self {
        Self { context: Some(name.to_owned()), ..self.clone() }
    }

    /// A kubeconfig whose one context is this connection, flags included, for another program. It can hold a token.
    pub fn standalone_kubeconfig(&self) -> Result<String> {
        const NAME: &str = "crdplan";
        let target = self.target()?;
        target.server()?;
        let context = serde_json::json!({"cluster": NAME, "user": NAME, "namespace": target.namespace});
        let kubeconfig = serde_json::json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": NAME,
            "clusters": [{"name": NAME, "cluster": target.cluster}],
            "users": [{"name": NAME, "user": target.user}],
            "contexts": [{"name": NAME, "context": context}],
        });
        Ok(kubeconfig.to_string())
    }

    pub(super) fn target(&self) -> Result<Target> {
        let kubeconfig = kubeconfig::load(self.kubeconfig.as_deref())?;
        let options =
            KubeConfigOptions { context: self.context.clone(), cluster: self.cluster.clone(), user: self.user.clone() };
        let names_a_cluster =
            self.kubeconfig.is_some() || [&self.context, &self.cluster, &self.user].iter().any(|flag| flag.is_some());
        let is_in_pod = std::env::var_os("KUBERNETES_SERVICE_HOST").is_some();
        // Only the complete absence of a kubeconfig means the pod's own cluster. A broken one is an error.
        let means_own_cluster = is_in_pod && !names_a_cluster && kubeconfig::is_empty(&kubeconfig);
        let mut target = match (means_own_cluster, &self.cluster_overrides.server) {
            (true, None) => Target::in_cluster()?,
            // With `--server`, the flags may be all that is needed.
            (true, Some(_)) => Target::in_cluster().unwrap_or_default(),
            (false, _) => Target::select(&kubeconfig, &options)?,
        };
        override_cluster(&mut target.cluster, self.cluster_overrides.clone());
        target.user = overridden_user(target.user, self.user_overrides.clone())?;
        Ok(target)
    }
}

fn override_cluster(cluster: &mut kube::config::Cluster, given: kube::config::Cluster) {
    cluster.server = given.server.or(cluster.server.take());
    cluster.tls_server_name = given.tls_server_name.or(cluster.tls_server_name.take());
    let is_insecure = given.insecure_skip_tls_verify == Some(true);
    if given.certificate_authority.is_some() || is_insecure {
        cluster.certificate_authority = given.certificate_authority.filter(|_| !is_insecure);
        cluster.certificate_authority_data = None;
        cluster.insecure_skip_tls_verify = None;
    }
    cluster.insecure_skip_tls_verify = given.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
}

/// Credentials that are given replace those of the kubeconfig. Its impersonation stays.
fn overridden_user(configured: AuthInfo, given: AuthInfo) -> Result<AuthInfo> {
    let has_credentials = given.token.is_some() || given.client_certificate.is_some();
    let credentials = if has_credentials { given.clone() } else { configured.clone() };
    let user = AuthInfo {
        impersonate: given.impersonate.or(configured.impersonate),
        impersonate_uid: given.impersonate_uid.or(configured.impersonate_uid),
        impersonate_groups: given.impersonate_groups.or(configured.impersonate_groups),
        impersonate_user_extra: configured.impersonate_user_extra,
        ..credentials
    };
    let names_a_user = user.impersonate.as_ref().is_some_and(|name| !name.is_empty());
    let needs_a_user =
        user.impersonate_uid.is_some() || user.impersonate_groups.as_ref().is_some_and(|groups| !groups.is_empty());
    ensure!(names_a_user || !needs_a_user, "a group or a uid can only be impersonated with a user; add --as USER");
    Ok(user)
}
