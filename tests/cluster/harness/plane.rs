//! The life of one control plane, and commands aimed at it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::KeyPair;
use serde_json::json;
use tempfile::TempDir;
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::binaries::Binaries;
use super::process::{Server, free_port};
use super::services::start_cluster_network;
use super::{Certificates, Release, Tunnel};

/// etcd and kube-apiserver on loopback, stopped on drop.
pub struct ControlPlane {
    apiserver: Option<Server>,
    _etcd: Server,
    folder: TempDir,
    binaries: Binaries,
    port: u16,
    authority: String,
    client_certificate: Certificates,
    egress_config: PathBuf,
    pub(super) cluster_network: Tunnel,
    pub(super) etcd_url: String,
    pub(super) token: String,
    pub(super) agent: Agent,
}

impl ControlPlane {
    pub fn start(release: Release) -> Self {
        let binaries = release.binaries().unwrap_or_else(|reason| panic!("{reason}"));
        let mut attempt = Self::try_start(&binaries);
        if attempt.as_ref().is_err_and(|log| log.contains("address already in use")) {
            attempt = Self::try_start(&binaries);
        }
        attempt.unwrap_or_else(|log| panic!("the control plane did not start:\n{log}"))
    }

    /// Runs `etcdctl snapshot save`, with the etcdctl that lies beside etcd.
    pub fn save_etcd_snapshot(&self, file: &std::path::Path) {
        let mut etcdctl = Command::new(self.binaries.etcd.with_file_name("etcdctl"));
        etcdctl.args(["--endpoints", &self.etcd_url, "--dial-timeout=60s", "snapshot", "save"]).arg(file);
        let output = etcdctl.output().expect("run etcdctl");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }

    /// Kills the API server and starts `release` on the same port and etcd, as a cluster upgrade does.
    pub fn restart(&mut self, release: Release) {
        self.stop_apiserver();
        self.binaries = release.binaries().unwrap_or_else(|reason| panic!("{reason}"));
        self.agent = agent(&self.authority);
        self.start_apiserver().unwrap_or_else(|log| panic!("the API server did not restart:\n{log}"));
    }

    pub fn stop_apiserver(&mut self) {
        self.apiserver = None;
    }

    /// As in `1.34.3`.
    pub fn version(&self) -> &str {
        &self.binaries.version
    }

    /// As in `34`.
    pub fn minor(&self) -> u32 {
        self.binaries.minor()
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// An administrator's client certificate, in X.509 version 1.
    pub fn client_certificate(&self) -> &Certificates {
        &self.client_certificate
    }

    /// The PEM certificate that signed the API server's.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// The administrator's bearer token.
    pub fn token(&self) -> &str {
        &self.token
    }

    /// The administrator's kubeconfig, with the one context `local`.
    pub fn kubeconfig(&self) -> PathBuf {
        self.path("kubeconfig")
    }

    /// Writes a kubeconfig that logs in with `token`.
    pub fn kubeconfig_for(&self, token: &str) -> PathBuf {
        self.kubeconfig_at(&self.url(), token)
    }

    /// Writes a kubeconfig for another address of this control plane.
    pub fn kubeconfig_at(&self, url: &str, token: &str) -> PathBuf {
        let path = self.path(&format!("kubeconfig-{:x}", fastrand::u64(..)));
        self.write_kubeconfig(&path, url, token);
        path
    }

    /// A token for the service account `name` in the namespace `default`, which is created if need be.
    pub fn service_account_token(&self, name: &str) -> String {
        let accounts = "/api/v1/namespaces/default/serviceaccounts";
        self.post(accounts, &json!({"metadata": {"name": name}}));
        let issued = self.post(&format!("{accounts}/{name}/token"), &json!({"spec": {}})).ok();
        issued["status"]["token"].as_str().expect("a token").to_owned()
    }

    pub fn kubectl(&self) -> Command {
        let mut command = isolated(&self.binaries.kubectl, &self.kubeconfig());
        command.arg("--cache-dir").arg(self.path("kubectl-cache"));
        command
    }

    /// The built binary, aimed at this control plane and at no other.
    pub fn crdplan(&self) -> Command {
        isolated(Path::new(env!("CARGO_BIN_EXE_crdplan")), &self.kubeconfig())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn try_start(binaries: &Binaries) -> Result<Self, String> {
        let folder = tempfile::Builder::new().prefix("crdplan-plane-").tempdir().expect("create a folder");
        let (certificates, signing_key) = (Certificates::generate(), KeyPair::generate().expect("generate a key"));
        let token = format!("{:032x}", fastrand::u128(..));
        let client_certificate = Certificates::version_1_administrator();
        for (name, content) in [
            ("clients.crt", client_certificate.authority.clone()),
            ("server.crt", certificates.certificate),
            ("server.key", certificates.key),
            ("accounts.key", signing_key.serialize_pem()),
            ("accounts.pub", signing_key.public_key_pem()),
            ("tokens.csv", format!("{token},admin,admin,system:masters\n")),
        ] {
            fs::write(folder.path().join(name), content).expect("write to the plane's folder");
        }
        let agent = agent(&certificates.authority);
        let (etcd, etcd_url) = start_etcd(&binaries.etcd, folder.path(), &agent)?;
        let cluster_network = Tunnel::default();
        let mut plane = Self {
            egress_config: start_cluster_network(&cluster_network, folder.path()),
            cluster_network,
            client_certificate,
            apiserver: None,
            _etcd: etcd,
            folder,
            binaries: binaries.clone(),
            port: free_port(),
            authority: certificates.authority,
            etcd_url,
            token,
            agent,
        };
        plane.write_kubeconfig(&plane.kubeconfig(), &plane.url(), &plane.token);
        plane.start_apiserver()?;
        Ok(plane)
    }

    fn start_apiserver(&mut self) -> Result<(), String> {
        self.apiserver = Some(self.spawn_apiserver(self.port, &self.etcd_url)?);
        Ok(())
    }

    pub(super) fn spawn_apiserver(&self, port: u16, etcd_url: &str) -> Result<Server, String> {
        let file = |flag: &str, name: &str| format!("--{flag}={}", self.path(name).display());
        let mut arguments = vec![
            format!("--etcd-servers={etcd_url}"),
            format!("--secure-port={port}"),
            "--bind-address=127.0.0.1".into(),
            "--advertise-address=127.0.0.1".into(),
            "--endpoint-reconciler-type=none".into(),
            "--authorization-mode=RBAC".into(),
            "--service-account-issuer=https://localhost".into(),
            "--service-cluster-ip-range=10.0.0.0/24".into(),
            "--disable-admission-plugins=ServiceAccount".into(),
            // OpenShift has it on.
            "--enable-admission-plugins=OwnerReferencesPermissionEnforcement".into(),
            file("cert-dir", "certificates"),
            file("tls-cert-file", "server.crt"),
            file("tls-private-key-file", "server.key"),
            file("client-ca-file", "clients.crt"),
            file("token-auth-file", "tokens.csv"),
            file("service-account-key-file", "accounts.pub"),
            file("service-account-signing-key-file", "accounts.key"),
        ];
        if self.minor() >= 20 {
            arguments.push(format!("--egress-selector-config-file={}", self.egress_config.display()));
        }
        let mut server =
            Server::spawn(&self.binaries.apiserver, &arguments, self.path(&format!("apiserver-{port}.log")));
        let answers = |path: &str| {
            let request = self.agent.get(format!("https://127.0.0.1:{port}{path}"));
            let response = request.header("Authorization", format!("Bearer {}", self.token)).call();
            response.is_ok_and(|response| response.status() == 200)
        };
        server.wait_until(|| answers("/readyz") && answers("/api/v1/namespaces/default"))?;
        Ok(server)
    }

    fn write_kubeconfig(&self, path: &Path, url: &str, token: &str) {
        let cluster = json!({"server": url, "certificate-authority-data": BASE64_STANDARD.encode(&self.authority)});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": cluster}],
            "users": [{"name": "user", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "user"}}],
        });
        fs::write(path, config.to_string()).expect("write a kubeconfig");
    }
}

/// The built binary, with no cluster in reach.
pub fn crdplan_offline() -> Command {
    isolated(Path::new(env!("CARGO_BIN_EXE_crdplan")), Path::new("/dev/null"))
}

fn isolated(program: &Path, kubeconfig: &Path) -> Command {
    let mut command = Command::new(program);
    command.env("KUBECONFIG", kubeconfig);
    for (name, _) in std::env::vars_os() {
        let upper = name.to_string_lossy().to_uppercase();
        if upper.starts_with("KUBERNETES_SERVICE_") || upper.ends_with("_PROXY") {
            command.env_remove(name);
        }
    }
    command
}

fn start_etcd(program: &Path, folder: &Path, agent: &Agent) -> Result<(Server, String), String> {
    let [client, peer] = [free_port(), free_port()].map(|port| format!("http://127.0.0.1:{port}"));
    let arguments = [
        format!("--data-dir={}", folder.join("etcd").display()),
        "--unsafe-no-fsync".into(),
        format!("--listen-client-urls={client}"),
        format!("--advertise-client-urls={client}"),
        format!("--listen-peer-urls={peer}"),
        format!("--initial-advertise-peer-urls={peer}"),
        format!("--initial-cluster=default={peer}"),
    ];
    let mut server = Server::spawn(program, &arguments, folder.join("etcd.log"));
    server.wait_until(|| agent.get(format!("{client}/health")).call().is_ok_and(|reply| reply.status() == 200))?;
    Ok((server, client))
}

fn agent(authority: &str) -> Agent {
    let authority = Certificate::from_pem(authority.as_bytes()).expect("a PEM certificate");
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(super::crypto())
        .root_certs(RootCerts::new_with_certs(&[authority]))
        .build();
    Agent::config_builder()
        .tls_config(tls)
        .proxy(None)
        .http_status_as_error(false)
        .user_agent("harness")
        .max_idle_connections(16)
        .max_idle_connections_per_host(16)
        .max_response_header_size(1 << 20)
        .timeout_global(Some(Duration::from_secs(180)))
        .build()
        .into()
}
