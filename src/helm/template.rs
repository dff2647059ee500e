//! Fetches and renders a chart with no cluster and no release, for a HelmRelease or an Application.
//!
//! Every text here may come from a pull request, so each is the value of a flag or follows `--`.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};

use crate::crd::KubeVersion;
use crate::json::{self, Value};
use crate::manifest::{self, Document};
use crate::program::Command;
use crate::{address, stored};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct ChartReference {
    /// The address of a chart repository, or of the folder in an OCI registry that holds the chart.
    pub repository: String,
    /// In a registry, it may end in `@DIGEST`.
    pub name: String,
    /// A version or a range. Empty for the newest.
    pub version: String,
    /// Whether the registry has no TLS.
    pub is_plain_http: bool,
}

impl fmt::Display for ChartReference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = format!("{} {}", self.name, self.version);
        write!(f, "{} of {}", name.trim_end(), address::shown(&self.repository))
    }
}

fn helm(subcommand: &'static str) -> Command {
    let program = std::env::var_os("HELM_BIN").filter(|name| !name.is_empty()).unwrap_or_else(|| "helm".into());
    let mut command = Command::new(program);
    command.subcommand(subcommand);
    command
}

async fn output(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().await.context("cannot run helm")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}

/// The chart's package. One with an exact version or a digest is fetched only once.
pub async fn pull(chart: &ChartReference) -> Result<Vec<u8>> {
    let cached = cache_file(chart);
    if let Some(package) = cached.as_ref().and_then(|file| fs::read(file).ok()) {
        return Ok(package);
    }
    let repository = chart.repository.trim_end_matches('/');
    let folder = tempfile::tempdir()?;
    let mut command = helm("pull");
    command.current_dir(folder.path()).arg(format!("--version={}", chart.version));
    // Any other scheme would start one of Helm's plugins.
    match repository.split_once("://").map(|(scheme, _)| scheme) {
        Some("oci") => command
            .args(chart.is_plain_http.then_some("--plain-http"))
            .args(["--", &format!("{repository}/{}", chart.name)]),
        Some("https" | "http") => match added_repository(repository).await? {
            Some(name) => command.args(["--", &format!("{name}/{}", chart.name)]),
            None => command.args([&format!("--repo={repository}"), "--", &chart.name]),
        },
        _ => anyhow::bail!("only https://, http:// and oci:// repositories are read"),
    };
    output(&mut command).await?;
    let package = fs::read(fs::read_dir(folder.path())?.next().context("helm pull saved no file")??.path())?;
    if let Some(file) = cached.filter(|file| file.parent().is_some_and(|folder| fs::create_dir_all(folder).is_ok())) {
        // A cache that cannot be written only costs time.
        stored::file::write(&file, |file| Ok(file.write_all(&package)?)).ok();
    }
    Ok(package)
}

/// Helm uses a repository's credentials only when it is named as `helm repo add` named it. Its index is renewed.
async fn added_repository(url: &str) -> Result<Option<String>> {
    let listing = output(helm("repo").args(["list", "--output=json"])).await.unwrap_or_default();
    let repositories = json::parse(&listing).unwrap_or_default();
    let has_the_url = |entry: &&Value| entry["url"].as_str().is_some_and(|own| own.trim_end_matches('/') == url);
    let found = repositories.as_array().into_iter().flatten().find(has_the_url);
    let Some(name) = found.and_then(|entry| entry["name"].as_str()) else { return Ok(None) };
    output(helm("repo").args(["update", "--", name])).await?;
    Ok(Some(name.to_owned()))
}

fn cache_file(chart: &ChartReference) -> Option<PathBuf> {
    if !chart.name.contains('@') {
        semver::Version::parse(chart.version.trim_start_matches('v')).ok()?;
    }
    let home_cache = || Some(std::env::home_dir()?.join(".cache"));
    let cache =
        std::env::var_os("XDG_CACHE_HOME").filter(|it| !it.is_empty()).map(PathBuf::from).or_else(home_cache)?;
    let key = Sha256::digest(json::json!([chart.repository, chart.name, chart.version]).to_string());
    Some(cache.join(format!("crdplan/charts/{key:x}.tgz")))
}

/// The arguments of `helm template`.
#[derive(Default, PartialEq)]
pub struct Template {
    pub release: String,
    pub namespace: String,
    pub includes_crds_folders: bool,
    /// Each is `PATH=VALUE`. They go on the command line, so none may come from a Secret.
    pub set: Vec<String>,
    pub set_string: Vec<String>,
    pub api_versions: Vec<String>,
}

impl Template {
    pub async fn render(&self, chart: &Path, values: &Value, kube_version: KubeVersion) -> Result<Vec<Document>> {
        let mut command = helm("template");
        let namespace = if self.namespace.is_empty() { "default" } else { &self.namespace };
        command.args([format!("--namespace={namespace}"), format!("--kube-version={kube_version}.0")]);
        // A `$ref` in the `values.schema.json` of any subchart could have Helm read a file or an address.
        command.arg("--skip-schema-validation");
        command.args(self.includes_crds_folders.then_some("--include-crds"));
        for (flag, values) in
            [("set", &self.set), ("set-string", &self.set_string), ("api-versions", &self.api_versions)]
        {
            command.args(values.iter().map(|value| format!("--{flag}={value}")));
        }
        command.args(["--values=-", "--", &self.release]).arg(chart).input(values.to_string());
        let printed = output(&mut command).await.context("Helm cannot render its chart")?;
        manifest::read_text("the output of Helm", &printed)
            .context("its chart renders something that is not a manifest")
    }
}
