//! The options that say where the installed CRDs and their objects are: in a cluster, or in files.

use std::path::PathBuf;

use crate::crd::KubeVersion;
use crate::input::Source;

#[derive(clap::Args)]
pub struct SourceArgs {
    /// The installed CRDs, in place of a cluster: manifests, a snapshot, an etcd snapshot or a Velero backup
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub from: Vec<PathBuf>,
    /// The stored objects, as `kubectl get -A -o json --show-managed-fields` prints them, or in any form of --from
    #[arg(long, value_name = "PATH", num_args = 1..)]
    pub objects: Vec<PathBuf>,
    /// The server to simulate [default: the cluster's or the snapshot's, else the newest known]
    #[arg(long, value_name = "VERSION")]
    kubernetes_version: Option<KubeVersion>,
}

impl SourceArgs {
    pub fn to_source(&self) -> Source {
        Source { from: self.from.clone(), objects: self.objects.clone(), kube_version: self.kubernetes_version }
    }
}
