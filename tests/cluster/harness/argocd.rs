//! A real Argo CD beside a control plane: its application controller, its repo server and Redis.
//!
//! conda-forge's `argocd` is all of Argo CD, and `ARGOCD_BINARY_NAME` chooses the component. The controller's metrics
//! listen on every interface, so `runner` runs these tests in a network namespace that has only loopback.

use std::env;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::binaries::install_with_micromamba;
use super::process::{Server, free_port};
use super::{ControlPlane, Helm};

/// Argo CD's objects in its own namespace.
pub const ARGO_CD: &str = "/apis/argoproj.io/v1alpha1/namespaces/argocd";

/// Stopped on drop.
pub struct ArgoCd {
    _servers: Vec<Server>,
    _folder: TempDir,
}

impl ArgoCd {
    /// The folder with `argocd`, `redis-server` and `kustomize`, or why it cannot be had.
    pub(super) fn programs() -> Result<PathBuf, String> {
        let version = env::var("CRDPLAN_ARGOCD").unwrap_or_else(|_| "3.4.3".into());
        let packages = [format!("argocd-cli={version}"), "redis-server".into(), "kustomize".into()];
        Helm::Three.program()?;
        let find = |folder: PathBuf| folder.join("argocd").is_file().then_some(folder);
        install_with_micromamba(&format!("argocd-{version}"), &packages, find)
            .map_err(|error| format!("micromamba could not install Argo CD {version}: {error}"))
    }

    /// It polls Git only every three minutes, as it does by default. A test asks for a refresh.
    pub(super) fn start(plane: &ControlPlane) -> Self {
        install(plane);
        let (programs, folder) = (Self::programs().unwrap(), TempDir::new().unwrap());
        let helm = Helm::Three.program().unwrap().with_file_name("");
        let path = env::split_paths(&env::var_os("PATH").unwrap()).collect::<Vec<_>>();
        let path = env::join_paths([programs.clone(), helm].iter().chain(&path)).unwrap();
        let start = |name: &str, program: &str, arguments: String| {
            let mut line = vec![
                format!("ARGOCD_BINARY_NAME={name}"),
                format!("KUBECONFIG={}", plane.kubeconfig().display()),
                format!("PATH={}", path.display()),
                format!("HOME={}", folder.path().display()),
                format!("TMPDIR={}", folder.path().display()),
                "ARGOCD_FAKE_IN_CLUSTER=true".into(),
                "ARGOCD_GPG_ENABLED=false".into(),
                programs.join(program).display().to_string(),
            ];
            line.extend(arguments.split(' ').map(str::to_owned));
            Server::spawn(Path::new("env"), &line, folder.path().join(format!("{name}.log")))
        };
        let [redis, repo, repo_metrics, metrics] = [(); 4].map(|()| free_port());
        let listens = |port: u16| move || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok();
        let cache = format!("--redis 127.0.0.1:{redis}");
        let mut redis_server = start("redis", "redis-server", format!("--bind 127.0.0.1 --port {redis} --save "));
        let addresses = format!("--address 127.0.0.1 --port {repo} --metrics-address 127.0.0.1");
        let mut repo_server =
            start("argocd-repo-server", "argocd", format!("{cache} {addresses} --metrics-port {repo_metrics}"));
        redis_server.wait_until(listens(redis)).unwrap();
        repo_server.wait_until(listens(repo)).unwrap();
        let arguments = format!("{cache} --repo-server 127.0.0.1:{repo} --metrics-port {metrics} --namespace argocd");
        let mut controller = start("argocd-application-controller", "argocd", arguments);
        controller.wait_until(listens(metrics)).unwrap();
        Self { _servers: vec![controller, repo_server, redis_server], _folder: folder }
    }
}

/// The program does not hold its CRDs, so these have no schema.
fn install(plane: &ControlPlane) {
    let definition = |kind: &str| -> Value {
        let plural = format!("{}s", kind.to_lowercase());
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": "v1alpha1", "served": true, "storage": true, "schema": schema}]);
        let spec = json!({"group": "argoproj.io", "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions});
        let metadata = json!({"name": format!("{plural}.argoproj.io")});
        json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec})
    };
    plane.install_all(&["Application", "ApplicationSet", "AppProject"].map(definition));
    plane.post("/api/v1/namespaces", &json!({"metadata": {"name": "argocd"}})).ok();
    let metadata = |name: &str| json!({"name": name, "labels": {"app.kubernetes.io/part-of": "argocd"}});
    plane.post("/api/v1/namespaces/argocd/configmaps", &json!({"metadata": metadata("argocd-cm")})).ok();
    let secret = json!({"metadata": metadata("argocd-secret"), "stringData": {"server.secretkey": "test"}});
    plane.post("/api/v1/namespaces/argocd/secrets", &secret).ok();
}
