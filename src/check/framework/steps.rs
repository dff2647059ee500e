//! The steps that are really in a plan, so that a finding can name the one that remedies it.

use foldhash::HashMap;

use crate::crd::FieldPath;

/// What a step does for one CRD. A step may do several of these.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum StepKind {
    /// Lets the API server read the objects again.
    MakeReadable,
    /// Makes hidden values readable, before the backup.
    Uncover,
    Bridge,
    ApplyRules,
    /// Writes the objects that show the default at this path, so that etcd holds it.
    PersistDefault(FieldPath),
    /// The same, at any path.
    PersistSomeDefault,
    Copy,
    UpgradeOperator,
    /// The gate, in a plan that migrates the objects before OLM writes the CRDs.
    ApproveInstallPlan,
    /// Upgrades the Helm release, at the gate or on its own.
    RunHelm,
    CheckConversion,
    SwitchStorage,
    /// A storage version migration, which also repairs `managedFields`.
    RewriteObjects,
    RepairOwnerReferences,
    Install,
}

/// The ids of the steps towards one release.
#[derive(Default)]
pub struct PlannedSteps {
    by_crd: HashMap<String, HashMap<StepKind, String>>,
    /// Steps that concern every CRD.
    shared: HashMap<StepKind, String>,
}

impl PlannedSteps {
    /// Steps are added in the plan's order, and the first of each kind is kept.
    pub fn add(&mut self, crd: Option<&str>, kind: StepKind, id: &str) {
        let steps = match crd {
            Some(crd) => self.by_crd.entry(crd.to_owned()).or_default(),
            None => &mut self.shared,
        };
        steps.entry(kind).or_insert_with(|| id.to_owned());
    }

    /// The id of a CRD's step of the first of `kinds` that the plan has.
    pub fn find(&self, crd: &str, kinds: &[StepKind]) -> Option<&str> {
        let own = self.by_crd.get(crd);
        kinds.iter().find_map(|kind| own.and_then(|own| own.get(kind)).or(self.shared.get(kind))).map(String::as_str)
    }

    /// Whether the plan writes the CRD or its objects.
    pub fn concern(&self, crd: &str) -> bool {
        self.by_crd.contains_key(crd)
    }
}
