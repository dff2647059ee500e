//! The steps of one CRD before they are put in order with the others' and given ids.

use crate::additions::Addition;
use crate::crd::Crd;
use crate::plan::model::step::Action;

/// What a candidate plan does with one CRD.
pub struct PlannedCrd {
    /// The release's CRD with the additions. For a CRD that the release lacks, the installed one.
    pub result: Crd,
    pub additions: Vec<Addition>,
    /// The installed CRD with what makes hidden values or unreadable objects readable. It is written before the backup, and
    /// the steps start from it.
    pub uncovered: Option<Crd>,
    pub steps: Vec<PlannedStep>,
}

impl PlannedCrd {
    pub fn unchanged(crd: &Crd) -> Self {
        Self { result: crd.clone(), additions: Vec::new(), uncovered: None, steps: Vec::new() }
    }

    /// With the one step of a CRD that is not installed.
    pub fn installed_anew(self, why: &str) -> Self {
        let crd = Crd { stored_versions: Some(vec![self.result.storage().name.clone()]), ..self.result.clone() };
        let install =
            PlannedStep { action: Action::Install, phase: Phase::Install, after_gate: false, crd, why: why.into() };
        Self { steps: vec![install], ..self }
    }

    pub fn changes_anything(&self) -> bool {
        self.uncovered.is_some() || !self.steps.is_empty()
    }

    /// The CRD once the steps are done, with its `status.storedVersions`.
    pub fn end_state(&self) -> &Crd {
        self.steps.last().map_or(&self.result, |step| &step.crd)
    }
}

pub struct PlannedStep {
    pub action: Action,
    pub phase: Phase,
    pub after_gate: bool,
    /// The CRD once the step is done.
    pub crd: Crd,
    pub why: String,
}

/// The order of steps across CRDs, on each side of the gate.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// What has to happen while the installed CRD and its conversion webhook are still in place.
    UnderInstalledCrd,
    Bridge,
    Transform,
    CheckConversion,
    SwitchStorage,
    Rewrite,
    OwnerReferences,
    TrimStoredVersions,
    Install,
    Copy,
}
