//! Loads kubeconfig files and selects a context from them, by kubectl's rules:
//! <https://kubernetes.io/docs/concepts/configuration/organize-cluster-access-kubeconfig/#merging-kubeconfig-files>

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use kube::config::{AuthInfo, Cluster, KubeConfigOptions, Kubeconfig};

/// The one cluster and user that a command works with.
#[derive(Clone, Default)]
pub struct Target {
    pub cluster: Cluster,
    pub user: AuthInfo,
    pub namespace: Option<String>,
}

/// The file from `--kubeconfig`, or else the files of `$KUBECONFIG` merged, or else `~/.kube/config` if there is one.
pub fn load(explicit: Option<&Path>) -> Result<Kubeconfig> {
    if let Some(file) = explicit {
        return read(file);
    }
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    let listed = listed_files();
    if listed.is_empty() {
        return match home_file() {
            Some(file) if !is_missing(&file) => read(&file),
            _ => Ok(Kubeconfig::default()),
        };
    }
    let mut merged = Kubeconfig::default();
    for file in listed.iter().filter(|file| !is_missing(file)) {
        let mut next = read(file)?;
        // `kubectl config` writes an empty string for "not set", and that must not win over a later file.
        next.current_context.take_if(|name| name.is_empty());
        merged = merged.merge(next).with_context(|| format!("{}: cannot merge this kubeconfig", file.display()))?;
    }
    // kubectl would turn to a pod's own cluster here, though the user clearly meant another one.
    let is_in_pod = env::var_os("KUBERNETES_SERVICE_HOST").is_some();
    if is_in_pod && listed.iter().all(|file| is_missing(file)) {
        bail!("no file of KUBECONFIG={} exists", variable.display());
    }
    Ok(merged)
}

/// The files that `load` reads when no flag names one.
pub fn default_files() -> Vec<PathBuf> {
    let listed = listed_files();
    if listed.is_empty() { home_file().into_iter().collect() } else { listed }
}

fn listed_files() -> Vec<PathBuf> {
    let variable = env::var_os("KUBECONFIG").unwrap_or_default();
    env::split_paths(&variable).filter(|path| !path.as_os_str().is_empty()).collect()
}

fn home_file() -> Option<PathBuf> {
    env::home_dir().map(|home| home.join(".kube").join("config"))
}

fn is_missing(file: &Path) -> bool {
    file.try_exists().is_ok_and(|exists| !exists)
}

fn read(file: &Path) -> Result<Kubeconfig> {
    let cannot = || format!("{}: cannot use this kubeconfig", file.display());
    // Paths in the file are resolved against its folder, and must stay valid in another working directory.
    Kubeconfig::read_from(std::path::absolute(file).with_context(cannot)?).with_context(cannot)
}

pub fn is_empty(kubeconfig: &Kubeconfig) -> bool {
    kubeconfig.clusters.is_empty()
        && kubeconfig.contexts.is_empty()
        && kubeconfig.auth_infos.is_empty()
        && kubeconfig.current_context.as_deref().is_none_or(str::is_empty)
}

impl Target {
    /// The cluster and user that the options or the current context name. The target has no server if none does.
    pub fn select(kubeconfig: &Kubeconfig, options: &KubeConfigOptions) -> Result<Self> {
        let context_name = options.context.as_ref().or(kubeconfig.current_context.as_ref());
        let mut context = kube::config::Context::default();
        if let Some(name) = context_name.filter(|name| !name.is_empty()) {
            let named = kubeconfig.contexts.iter().find(|named| named.name == *name);
            let named = named.with_context(|| format!("the kubeconfig has no context {name:?}"))?;
            context = named.context.clone().unwrap_or_default();
        }

        let mut target = Self { namespace: context.namespace, ..Self::default() };
        let cluster_name = options.cluster.as_ref().unwrap_or(&context.cluster);
        if !cluster_name.is_empty() {
            let named = kubeconfig.clusters.iter().find(|named| named.name == *cluster_name);
            let named = named.with_context(|| format!("the kubeconfig has no cluster {cluster_name:?}"))?;
            target.cluster = named.cluster.clone().unwrap_or_default();
        }
        if let Some(name) = options.user.as_ref().or(context.user.as_ref()) {
            let named = kubeconfig.auth_infos.iter().find(|named| named.name == *name);
            // kubectl takes a context whose user is not defined as anonymous, but refuses such a `--user`.
            ensure!(named.is_some() || options.user.is_none(), "the kubeconfig has no user {name:?}");
            target.user = named.and_then(|named| named.auth_info.clone()).unwrap_or_default();
        }
        Ok(target)
    }

    /// The pod's own cluster, with its service account.
    pub fn in_cluster() -> Result<Self> {
        let config = kube::Config::incluster().context("cannot use the pod's service account")?;
        let cluster = Cluster {
            server: Some(config.cluster_url.to_string()),
            certificate_authority: config.root_cert_file.map(|file| file.display().to_string()),
            ..Cluster::default()
        };
        Ok(Self { cluster, user: config.auth_info, namespace: Some(config.default_namespace) })
    }

    pub fn server(&self) -> Result<http::Uri> {
        let server = self.cluster.server.as_deref().filter(|server| !server.is_empty());
        let server = server.context("no cluster was found; give --kubeconfig, or files with --from and --objects")?;
        let url = server.parse::<http::Uri>().ok().filter(|url| matches!(url.scheme_str(), Some("https" | "http")));
        url.with_context(|| format!("the server address {server:?} is not a URL such as https://HOST:6443"))
    }

    pub fn certificate_authority(&self) -> Result<Option<Vec<u8>>> {
        let cluster = &self.cluster;
        inline_or_file(cluster.certificate_authority_data.as_deref(), cluster.certificate_authority.as_deref())
            .context("cannot load the certificate authority")
    }
}

/// A kubeconfig gives each certificate or key either in base64 or as the path of a file.
pub fn inline_or_file(data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<u8>>> {
    if let Some(data) = data.filter(|data| !data.is_empty()) {
        let unwrapped: String = data.split_whitespace().collect();
        return Ok(Some(BASE64_STANDARD.decode(unwrapped).context("it is not base64")?));
    }
    match file {
        None | Some("") => Ok(None),
        Some(file) => Ok(Some(fs::read(file).with_context(|| format!("{file}: cannot read it"))?)),
    }
}
