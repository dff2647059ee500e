//! Kubernetes' own garbage collector, for a control plane that otherwise runs no controller.

use super::process::Server;
use super::{ControlPlane, Release};

/// It is stopped on drop.
pub struct GarbageCollector(#[expect(dead_code, reason = "it is held to be dropped")] Server);

impl GarbageCollector {
    pub fn find_program() -> Result<(), String> {
        let program = Release::Current.binaries()?.apiserver.with_file_name("kube-controller-manager");
        program.is_file().then_some(()).ok_or_else(|| format!("there is no {}", program.display()))
    }

    /// It looks for new kinds only every 30 seconds, so a test starts it once its CRDs are there.
    pub fn start(plane: &ControlPlane) -> Self {
        let binaries = Release::Current.binaries().unwrap_or_else(|reason| panic!("{reason}"));
        let arguments = [
            format!("--kubeconfig={}", plane.kubeconfig().display()),
            "--controllers=garbagecollector".into(),
            "--leader-elect=false".into(),
            // It would otherwise serve on every interface.
            "--secure-port=0".into(),
        ];
        let log = plane.kubeconfig().with_file_name("garbage-collector.log");
        Self(Server::spawn(&binaries.apiserver.with_file_name("kube-controller-manager"), &arguments, log))
    }
}
