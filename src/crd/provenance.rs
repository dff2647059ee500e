//! Where the installed CRDs and their objects were read, and so what they can be trusted to show.

use super::KubeVersion;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Provenance {
    /// The uid of the cluster's `kube-system` namespace, if the source tells it.
    pub cluster: Option<String>,
    /// The kubeconfig context through which the cluster was read.
    pub context: Option<String>,
    /// The release of the API server to simulate.
    pub kube_version: KubeVersion,
    pub coverage: Coverage,
}

impl Provenance {
    /// For files that say nothing about the cluster that they came from.
    pub const UNKNOWN: Self =
        Self { cluster: None, context: None, kube_version: KubeVersion::NEWEST, coverage: Coverage::Dump };
}

/// How much of what etcd holds a source shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coverage {
    /// Files that someone else made. They may lack objects and `managedFields`, show each object through one
    /// version only, and come with CRDs that are not the installed ones.
    Dump,
    /// An API server, or a `crdplan snapshot` of one: every object, through every served version.
    Cluster,
    /// An etcd snapshot: every object as it is stored. Its `apiVersion` is the stored version, and it is not pruned.
    Etcd,
}

impl Coverage {
    /// Whether the source has the CRDs as they are installed, and all their objects with their `managedFields`.
    pub fn is_complete(self) -> bool {
        self != Self::Dump
    }
}

/// Why the API server cannot read some objects of a kind, and so cannot list any.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    /// They are stored in these versions, which the CRD lacks. There is at least one.
    Versions(Vec<String>),
    /// They have to be converted, and the webhook fails. Holds the server's words.
    Webhook(String),
}

/// Objects that exist or may exist, and that could not be simulated.
#[derive(Clone, Debug)]
pub enum Unsimulated {
    /// They are encrypted at rest, or in an encoding that is not known.
    Undecodable { crd: String, objects: u64 },
    /// The API server cannot read them. `objects` is 0 unless the source counts them.
    Unreadable { crd: String, cause: Unreadable, objects: u64 },
    /// The list of them failed for another cause, which ends anything but a look at the whole cluster.
    Unlistable { crd: String, cause: String },
    /// They are in the API group of a CRD, but no CRD defines their kind.
    UnknownKind { group: String, kind: String, objects: u64 },
    /// A backup has objects of this kind and not their CRD, and the cluster does not serve it.
    SavedWithoutCrd { group: String, kind: String },
    /// The objects of these installed CRDs were not saved in the snapshot.
    OutsideSnapshot { crds: Vec<String> },
    /// The snapshot lacks this CRD of the release, and does not say whether the cluster did. If it has a relative, of
    /// the same API group or plural, it was most likely taken for this operator and would hold the CRD.
    MayBeInstalled { crd: String, has_relative: bool },
    /// The snapshot was taken for an upgrade in which these kinds kept more of their versions.
    DependentsOutsideSnapshot { kinds: Vec<String> },
    /// A Velero backup says that it did not save all that it should have. It stands for the cluster, or else it is
    /// one from which values are recovered.
    BackupFailed { cause: String, is_installed_side: bool },
}

impl Unsimulated {
    pub fn crd(&self) -> Option<&str> {
        match self {
            Self::Undecodable { crd, .. } | Self::Unreadable { crd, .. } | Self::Unlistable { crd, .. } => Some(crd),
            _ => None,
        }
    }
}
