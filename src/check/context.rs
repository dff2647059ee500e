//! What the checks are given: the two CRDs, each object as it passes, and the counts at the end.

use super::tally::{Affected, FindingCounts, FindingKey};
use super::{Check, Finding, Severity};
use crate::crd::diff::{self, Change};
use crate::crd::{Crd, Version};
use crate::simulate::{Outcome, PrunedByVersion, Stored, Upgrade};

pub struct Context {
    pub upgrade: Upgrade,
    /// Whether the two specs differ.
    pub changed: bool,
    /// Whether objects come from a cluster or a snapshot, and so show all that can be read.
    pub sees_everything: bool,
    /// Whether a rule accepts `field-type-changed`, which does not give up what such a value holds.
    pub accepts_wrong_types: bool,
}

impl Context {
    pub fn old(&self) -> &Crd {
        self.upgrade.old()
    }

    pub fn target(&self) -> &Crd {
        self.upgrade.new_crd()
    }

    /// The version that the data leaves the installed release in.
    pub fn entry(&self) -> &Version {
        self.old().version(&self.upgrade.entry).unwrap_or(self.old().storage())
    }

    /// The entry version, and the version of the new CRD that its content is judged by, if there is one.
    pub fn main_pair(&self) -> Option<(&Version, &Version)> {
        Some((self.entry(), self.upgrade.judged_through(&self.entry().name)?))
    }

    pub fn schema_changes(&self) -> Vec<Change> {
        self.main_pair().map(|(old, new)| diff::changes(&old.schema, &new.schema)).unwrap_or_default()
    }

    pub fn finding(&self, check: &Check, severity: Severity) -> Finding {
        Finding::new(check, severity, &self.old().name)
    }

    pub fn finding_for(&self, check: &Check, severity: Severity, cause: &FindingKey, affected: &Affected) -> Finding {
        self.finding(check, severity).in_version(&cause.version).at(&cause.path).affecting(affected)
    }
}

/// One object, simulated under a plain apply.
pub struct Seen<'a> {
    pub context: &'a Context,
    pub stored: &'a Stored,
    pub outcomes: &'a [Outcome<'a>],
    pub pruned_fields: &'a [PrunedByVersion<'a>],
}

/// What is known once every object has passed.
pub struct Evidence<'a> {
    pub context: &'a Context,
    pub tally: &'a FindingCounts,
    pub objects: &'a Affected,
}

impl<'a> Evidence<'a> {
    /// One finding for each cause that a check has counted.
    pub fn each(
        &self,
        check: &'a Check,
        severity: Severity,
        describe: impl Fn(Finding, &FindingKey) -> Finding,
    ) -> Vec<Finding> {
        let finding = |(cause, affected)| describe(self.context.finding_for(check, severity, cause, affected), cause);
        self.tally.of(check).map(finding).collect()
    }

    /// `severity` if the CRD has objects, else a note.
    pub fn if_in_use(&self, severity: Severity) -> Severity {
        if self.objects.count > 0 { severity } else { Severity::Note }
    }
}
