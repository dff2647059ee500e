//! What an object requires of the plan.

use crate::crd::FieldPath;

/// Observers record a need beside what they count for the report. The planner derives its steps from needs and never
/// from those counts, so changing when a finding is reported cannot change which migration runs.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The object shows a default that is about to change, so it must be written while the old default applies.
    PersistDefault(FieldPath),
    /// The object may hold a value that the input cannot show, and that this version would prune.
    PreserveUnseen { version: String, path: FieldPath },
    /// etcd probably holds a value at this path that the installed CRD prunes, so any write would erase it.
    Uncover(FieldPath),
    /// The same for a null, in a field that is no longer nullable.
    UncoverNull(FieldPath),
    /// The same, at paths that are not known.
    UncoverEverything,
    /// `managedFields` names a version that the new CRD lacks.
    RepairManagersOfRemovedVersion,
    /// `managedFields` names a version whose schema does not describe the object.
    RepairManagersOfNarrowerVersion,
    /// The input has no `managedFields`, so they may name any version.
    AssumeAnyManagerVersion,
    /// A dependent names its owner through a version that the new CRD does not serve.
    RepairOwnerReferences,
    /// An admission policy judges writes of the CRD, usually by a version in its labels or annotations.
    BridgeWithReleaseMetadata,
    /// The object's own values decide a finding, so the proof must see it and not just another of its shape.
    ProveObject,
}
