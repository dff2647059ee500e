//! Client certificates, token files and exec plugins. kube's own layer sends fixed tokens and auth providers' tokens.
//!
//! kube 5.3 can also read token files and run plugins, but falls short of client-go where a long run depends on it. It
//! renews nothing when the server answers 401, so a revoked token, or one with no `expirationTimestamp`, ends the run.
//! And of a plugin that prints both a token and a client certificate, it sends only the certificate.

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use http::HeaderValue;
use jiff::{SignedDuration, Timestamp};
use kube::config::{ExecAuthCluster, ExecConfig, ExecInteractiveMode};
use rustls::sign::CertifiedKey;
use secrecy::ExposeSecret;
use serde::Deserialize;

use super::kubeconfig::{Target, inline_or_file};
use super::tls;
use crate::program::Command;

/// The kubelet rotates a pod's token. client-go reads the file again this often.
const TOKEN_FILE_LIFETIME: SignedDuration = SignedDuration::from_mins(1);

#[derive(Clone, Default)]
pub struct Credential {
    pub authorization: Option<HeaderValue>,
    pub certificate: Option<Arc<CertifiedKey>>,
    expires: Option<Timestamp>,
}

impl Credential {
    pub fn has_expired(&self) -> bool {
        self.expires.is_some_and(|expires| expires <= Timestamp::now())
    }
}

pub enum CredentialSource {
    Fixed(Credential),
    TokenFile { path: String, certificate: Option<Arc<CertifiedKey>> },
    Plugin(Box<ExecConfig>),
}

impl CredentialSource {
    pub fn of(target: &Target) -> Result<Self> {
        let user = &target.user;
        let certificate = client_certificate(target).context("cannot load the client certificate")?;
        let has_fixed_header = user.token.is_some() || user.password.is_some() || user.auth_provider.is_some();
        if let Some(path) = &user.token_file
            && !has_fixed_header
        {
            return Ok(Self::TokenFile { path: path.clone(), certificate });
        }
        // As in client-go, any other credential wins over a plugin.
        if let Some(plugin) = &user.exec
            && !has_fixed_header
            && certificate.is_none()
        {
            let mut plugin = plugin.clone();
            if plugin.provide_cluster_info {
                plugin.cluster = Some(ExecAuthCluster::try_from(&target.cluster)?);
            }
            return Ok(Self::Plugin(Box::new(plugin)));
        }
        Ok(Self::Fixed(Credential { certificate, ..Credential::default() }))
    }

    pub fn is_renewable(&self) -> bool {
        !matches!(self, Self::Fixed(_))
    }

    pub async fn issue(&self) -> Result<Credential> {
        match self {
            Self::Fixed(credential) => Ok(credential.clone()),
            Self::TokenFile { path, certificate } => {
                let cannot = || format!("{path}: cannot use this token file");
                let token = std::fs::read_to_string(path).with_context(cannot)?;
                Ok(Credential {
                    authorization: Some(bearer(&token).with_context(cannot)?),
                    certificate: certificate.clone(),
                    expires: Some(Timestamp::now() + TOKEN_FILE_LIFETIME),
                })
            }
            Self::Plugin(plugin) => {
                let program = plugin.command.as_deref().context("the kubeconfig's exec plugin has no command")?;
                run_plugin(program, plugin).await.with_context(|| format!("the exec plugin {program} failed"))
            }
        }
    }
}

fn client_certificate(target: &Target) -> Result<Option<Arc<CertifiedKey>>> {
    let user = &target.user;
    let chain = inline_or_file(user.client_certificate_data.as_deref(), user.client_certificate.as_deref())?;
    let Some(chain) = chain else { return Ok(None) };
    let inline_key = user.client_key_data.as_ref().map(ExposeSecret::expose_secret);
    let key = inline_or_file(inline_key, user.client_key.as_deref())?.context("the kubeconfig gives no key for it")?;
    tls::client_certificate(&chain, &key).map(Some)
}

fn bearer(token: &str) -> Result<HeaderValue> {
    let mut header = HeaderValue::try_from(format!("Bearer {}", token.trim())).context("the token is malformed")?;
    header.set_sensitive(true);
    Ok(header)
}

#[derive(Deserialize)]
struct ExecCredential {
    status: ExecCredentialStatus,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExecCredentialStatus {
    token: Option<String>,
    client_certificate_data: Option<String>,
    client_key_data: Option<String>,
    expiration_timestamp: Option<Timestamp>,
}

/// <https://kubernetes.io/docs/reference/access-authn-authz/authentication/#client-go-credential-plugins>
async fn run_plugin(program: &str, plugin: &ExecConfig) -> Result<Credential> {
    let is_interactive = io::stdin().is_terminal() && plugin.interactive_mode != Some(ExecInteractiveMode::Never);
    if plugin.interactive_mode == Some(ExecInteractiveMode::Always) && !is_interactive {
        bail!("its interactiveMode is Always, and standard input is not a terminal");
    }
    let mut spec = serde_json::json!({"interactive": is_interactive});
    if let Some(cluster) = &plugin.cluster {
        spec["cluster"] = serde_json::to_value(cluster)?;
    }
    let input = serde_json::json!({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec});

    let mut command = Command::new(program);
    command.args(plugin.args.iter().flatten()).env("KUBERNETES_EXEC_INFO", input.to_string());
    for variable in plugin.env.iter().flatten() {
        if let (Some(name), Some(value)) = (variable.get("name"), variable.get("value")) {
            command.env(name, value);
        }
    }
    if is_interactive {
        command.inherit_stdin();
    }
    let hint = plugin.install_hint.as_ref().map(|hint| format!(" ({})", hint.trim())).unwrap_or_default();
    let output = command.inherit_stderr().output().await.with_context(|| format!("cannot start it{hint}"))?;
    ensure!(output.status.success(), "{}", output.status);

    // A parser's message could quote the token, so it is left out.
    let printed = serde_yaml::from_slice::<ExecCredential>(&output.stdout).ok();
    let status = printed.context("it did not print an ExecCredential with a status")?.status;
    let mut credential = Credential { expires: status.expiration_timestamp, ..Credential::default() };
    if let Some(token) = status.token.filter(|token| !token.is_empty()) {
        credential.authorization = Some(bearer(&token)?);
    }
    if let (Some(chain), Some(key)) = (status.client_certificate_data, status.client_key_data)
        && !chain.is_empty()
    {
        credential.certificate = Some(tls::client_certificate(chain.as_bytes(), key.as_bytes())?);
    }
    let is_usable = credential.authorization.is_some() || credential.certificate.is_some();
    ensure!(is_usable, "it gave neither a token nor a client certificate with its key");
    Ok(credential)
}
