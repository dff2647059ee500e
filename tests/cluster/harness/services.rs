//! Services that lead to servers on loopback. No kubelet or kube-proxy runs, so the API server reaches the cluster
//! network through an egress tunnel, as it does with Konnectivity.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::crd::text;
use super::{ControlPlane, Tunnel};

const SERVICE_PORT: u16 = 443;
const POD_IP: &str = "10.1.0.2";

/// Starts the tunnel, and returns the file for `--egress-selector-config-file`.
pub(super) fn start_cluster_network(tunnel: &Tunnel, folder: &Path) -> PathBuf {
    let socket = folder.join("egress.sock");
    tunnel.listen_at(&socket);
    let connection = json!({"proxyProtocol": "HTTPConnect", "transport": {"uds": {"udsName": socket}}});
    let config = json!({
        "apiVersion": "apiserver.k8s.io/v1beta1",
        "kind": "EgressSelectorConfiguration",
        "egressSelections": [{"name": "cluster", "connection": connection}],
    });
    let file = folder.join("egress.json");
    fs::write(&file, config.to_string()).expect("write the egress configuration");
    file
}

impl ControlPlane {
    /// Creates a ClusterIP Service with one pod, which is the server at `local_port`. Returns the `service` of a
    /// webhook's `clientConfig`. The server needs a certificate for `NAME.NAMESPACE.svc`.
    pub fn expose(&self, namespace: &str, name: &str, local_port: u16) -> Value {
        let at = |plural: &str| format!("/api/v1/namespaces/{namespace}/{plural}");
        let metadata = json!({"name": name});
        let ports = json!([{"name": "webhook", "port": SERVICE_PORT, "targetPort": local_port}]);
        let service = self.post(&at("services"), &json!({"metadata": metadata, "spec": {"ports": ports}})).ok();

        let containers = json!([{"name": "webhook", "image": "webhook"}]);
        self.post(&at("pods"), &json!({"metadata": metadata, "spec": {"containers": containers}})).ok();
        self.patch(&format!("{}/{name}/status", at("pods")), &json!({"status": {"podIP": POD_IP}})).ok();
        let address = json!({"ip": POD_IP, "targetRef": {"kind": "Pod", "namespace": namespace, "name": name}});
        let subset = json!({"addresses": [address], "ports": [{"name": "webhook", "port": local_port}]});
        self.post(&at("endpoints"), &json!({"metadata": metadata, "subsets": [subset]})).ok();

        // Webhook calls go to the Service's address, and the service proxy to the pod's.
        self.cluster_network.route(&format!("{}:{SERVICE_PORT}", text(&service["spec"]["clusterIP"])), local_port);
        self.cluster_network.route(&format!("{POD_IP}:{local_port}"), local_port);
        json!({"namespace": namespace, "name": name, "path": "/convert", "port": SERVICE_PORT})
    }

    /// As `expose`, with an ExternalName Service for `localhost`.
    pub fn expose_by_external_name(&self, namespace: &str, name: &str, local_port: u16) -> Value {
        let service =
            json!({"metadata": {"name": name}, "spec": {"type": "ExternalName", "externalName": "localhost"}});
        self.post(&format!("/api/v1/namespaces/{namespace}/services"), &service).ok();
        json!({"namespace": namespace, "name": name, "path": "/convert", "port": local_port})
    }
}
