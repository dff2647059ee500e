//! The user's own `helm`, pointed at the cluster that crdplan works on.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use super::private_folder::PrivateFolder;
use super::secrets::Redaction;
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
    /// A copy of the connection, so that switching the current context during a run cannot redirect Helm.
    kubeconfig: PathBuf,
    _folder: PrivateFolder,
}

/// What Helm said when it failed. That can quote values, in forms that nobody can recognise, and errors are saved in
/// files and journals. So it is only ever printed.
pub struct Refusal {
    pub messages: String,
    ending: String,
}

impl Refusal {
    /// Prints the messages, and returns an error that holds none of them.
    pub fn print(self, redaction: &Redaction) -> anyhow::Error {
        redaction.print(self.messages.trim());
        anyhow!("{}, and its message is on standard error", self.ending)
    }
}

impl Helm {
    pub async fn find(connection: &Connection) -> Result<Self> {
        let program = std::env::var_os("HELM_BIN").filter(|name| !name.is_empty()).unwrap_or_else(|| "helm".into());
        let mut folder = PrivateFolder::new()?;
        let kubeconfig = folder.write("kubeconfig", connection.standalone_kubeconfig()?.as_bytes())?;
        let mut helm = Self { program, major: Major::Three, kubeconfig, _folder: folder };

        let version = helm.ask("version", "--template={{.Version}}").await?;
        let version = version.trim();
        let numbers = parse_version(version).with_context(|| format!("{} is not Helm 3 or 4", helm.name()))?;
        ensure!(numbers >= OLDEST_SUPPORTED, "{} is Helm {version}, and crdplan needs 3.13 or newer", helm.name());
        if numbers.0 >= 4 {
            let folders = helm.ask("env", "HELM_PLUGINS").await?;
            helm.major = Major::Four { plugin_folders: std::env::split_paths(folders.trim()).collect() };
        }
        Ok(helm)
    }

    async fn ask(&self, verb: &'static str, argument: &str) -> Result<String> {
        let printed = self.output(self.command().subcommand(verb).arg(argument)).await?;
        printed.map_err(|refusal| refusal.print(&Redaction::default()))
    }

    fn name(&self) -> String {
        self.program.to_string_lossy().into_owned()
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.env("KUBECONFIG", &self.kubeconfig);
        for variable in CONNECTION_VARIABLES {
            command.env_remove(variable);
        }
        command
    }

    /// `helm VERB --namespace NAMESPACE NAME`.
    pub fn release_command(&self, verb: &'static str, release: &HelmRelease) -> Command {
        let mut command = self.command();
        command.subcommand(verb).args(["--namespace", &release.namespace, &release.name]);
        command
    }

    /// Runs a command that changes nothing, and returns what it prints. The outer error is that it did not run.
    pub async fn output(&self, command: &mut Command) -> Result<Result<String, Refusal>> {
        let output = command.output().await.map_err(|error| self.cannot_start(error))?;
        if !output.status.success() {
            let ending = format!("{} ended with {}", self.name(), output.status);
            return Ok(Err(Refusal { messages: String::from_utf8_lossy(&output.stderr).into(), ending }));
        }
        String::from_utf8(output.stdout).map(Ok).with_context(|| format!("the output of {}", self.name()))
    }

    /// Runs a command with its output on the terminal.
    pub async fn run(&self, command: &mut Command, redaction: &Redaction) -> Result<()> {
        let status =
            command.run_by_line(|line| redaction.print(line)).await.map_err(|error| self.cannot_start(error))?;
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

/// The major and minor version of `v3.19.0+g3d8990f` or `v4.2`.
fn parse_version(text: &str) -> Option<(u32, u32)> {
    let mut numbers = text.trim_start_matches('v').split(['.', '+', '-']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
