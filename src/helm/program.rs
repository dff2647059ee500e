//! The user's own `helm`, pointed at the cluster that crdplan works on.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use tempfile::TempDir;

use crate::cluster::Connection;
use crate::installer::helm::HelmRelease;
use crate::program::Command;

/// The first release with `--dry-run=server`, without which `lookup` finds nothing.
const OLDEST_SUPPORTED: (u32, u32) = (3, 13);
/// Each of these would send Helm to another cluster, or with other credentials, than the kubeconfig that it is given.
const CONNECTION_VARIABLES: [&str; 8] = [
    "HELM_KUBECONTEXT",
    "HELM_KUBEAPISERVER",
    "HELM_KUBETOKEN",
    "HELM_KUBEASUSER",
    "HELM_KUBEASGROUPS",
    "HELM_KUBECAFILE",
    "HELM_KUBETLS_SERVER_NAME",
    "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
];
const KUBECONFIG_FILE: &str = "kubeconfig";

pub enum Major {
    Three,
    /// Its post-renderers are plugins.
    Four {
        plugin_folders: Vec<PathBuf>,
    },
}

pub struct Helm {
    program: OsString,
    pub major: Major,
    /// Holds a copy of the connection, so that switching the current context during a run cannot redirect Helm.
    folder: TempDir,
}

impl Helm {
    pub async fn find(connection: &Connection) -> Result<Self> {
        let program = std::env::var_os("HELM_BIN").filter(|name| !name.is_empty()).unwrap_or_else(|| "helm".into());
        let folder = private_folder()?;
        let mut helm = Self { program, major: Major::Three, folder };
        helm.write_kubeconfig(&connection.standalone_kubeconfig()?)?;

        let version =
            helm.output(helm.command().subcommand("version").args(["--template", "{{.Version}}"]), "").await?;
        let version = version.trim();
        let numbers = parse_version(version).with_context(|| format!("{} is not Helm 3 or 4", helm.name()))?;
        ensure!(numbers >= OLDEST_SUPPORTED, "{} is Helm {version}, and crdplan needs 3.13 or newer", helm.name());
        if numbers.0 >= 4 {
            let folders = helm.output(helm.command().subcommand("env").arg("HELM_PLUGINS"), "").await?;
            helm.major = Major::Four { plugin_folders: std::env::split_paths(folders.trim()).collect() };
        }
        Ok(helm)
    }

    /// Helm 3 warns about a kubeconfig that others could read, whatever its folder allows.
    fn write_kubeconfig(&self, text: &str) -> Result<()> {
        let file = tempfile::NamedTempFile::new_in(self.folder.path())?;
        std::fs::write(file.path(), text)?;
        file.persist(self.folder.path().join(KUBECONFIG_FILE))?;
        Ok(())
    }

    fn name(&self) -> String {
        self.program.to_string_lossy().into_owned()
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env("KUBECONFIG", self.folder.path().join(KUBECONFIG_FILE));
        for variable in CONNECTION_VARIABLES {
            command.env_remove(variable);
        }
        command
    }

    /// `helm VERB NAME ARGUMENT --namespace NAMESPACE`.
    pub fn release_command(&self, verb: &'static str, release: &HelmRelease, argument: &str) -> Command {
        let mut command = self.command();
        command.subcommand(verb).args([&release.name, argument, "--namespace", &release.namespace]);
        command
    }

    /// Runs a command that changes nothing, and returns what it prints.
    pub async fn output(&self, command: &mut Command, input: &str) -> Result<String> {
        let output = command.input(input).output().await.map_err(|error| self.cannot_start(error))?;
        let messages = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success(), "{} ({}): {}", self.name(), output.status, messages.trim());
        String::from_utf8(output.stdout).with_context(|| format!("the output of {}", self.name()))
    }

    /// Runs a command with its output on the terminal. That can quote values, so the error holds none of it.
    pub async fn run(&self, command: &mut Command, input: &str) -> Result<()> {
        let status = command.input(input).run().await.map_err(|error| self.cannot_start(error))?;
        ensure!(status.success(), "{} ended with {status}", self.name());
        Ok(())
    }

    fn cannot_start(&self, error: std::io::Error) -> anyhow::Error {
        match error.kind() {
            ErrorKind::NotFound => {
                anyhow!("{} was not found; install Helm 3 or 4, or give its path in HELM_BIN", self.name())
            }
            _ => anyhow!(error).context(format!("cannot start {}", self.name())),
        }
    }
}

/// A temporary folder that only its owner can open.
pub fn private_folder() -> Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    #[cfg(unix)]
    builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    builder.prefix("crdplan-helm-").tempdir().context("cannot create a temporary folder")
}

/// The major and minor version of `v3.19.0+g3d8990f` or `v4.2`.
fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.trim_start_matches('v').split(['.', '+', '-']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
