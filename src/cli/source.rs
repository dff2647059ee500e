//! The options that say where the installed CRDs and their objects are: in a cluster, or in files.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::terminal::ReadingProgress;
use crate::cluster::Connection;
use crate::crd::KubeVersion;
use crate::input::{FilePaths, Inventory, Scope};
use crate::progress::Progress;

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
    pub kubernetes_version: Option<KubeVersion>,
}

impl SourceArgs {
    /// None if the source is a cluster.
    pub fn files(&self) -> Option<FilePaths<'_>> {
        let is_offline = !self.from.is_empty() || !self.objects.is_empty();
        is_offline.then_some(FilePaths { from: &self.from, objects: &self.objects })
    }

    pub fn open(&self, connection: &Connection, scope: &Scope<'_>) -> Result<Inventory> {
        self.open_with_progress(connection, scope, Arc::new(ReadingProgress))
    }

    pub fn open_with_progress(
        &self,
        connection: &Connection,
        scope: &Scope<'_>,
        progress: Arc<dyn Progress>,
    ) -> Result<Inventory> {
        let mut inventory = match self.files() {
            Some(paths) => Inventory::from_files(paths, scope, progress)?,
            None => Inventory::from_cluster(connection, scope, progress)?.0,
        };
        if let Some(version) = self.kubernetes_version {
            inventory.provenance.kube_version = version;
        }
        Ok(inventory)
    }

    /// Whether the input is a dump of objects alone, which does not say which CRDs are installed.
    pub fn lacks_crds(&self, inventory: &Inventory) -> bool {
        inventory.crds.is_empty() && self.from.is_empty() && !inventory.provenance.coverage.is_complete()
    }
}
