//! What reports are given, once every object has been seen and the plan's steps are proved.

use std::collections::{BTreeMap, BTreeSet};

use super::affected::Affected;
use super::context::{Context, Contexts};
use super::counts::{FindingCounts, FindingKey};
use super::facts::Facts;
use super::finding::{Finding, Severity};
use super::metadata::Check;
use super::steps::{PlannedSteps, StepKind};
use crate::additions::Addition;
use crate::crd::names::NameIndex;
use crate::crd::{Crd, FieldPath, ObjectName, Unsimulated};
use crate::installer::packaging::Packaging;
use crate::json::Value;
use crate::manifest::Document;
use crate::rules::Verb;
use crate::simulate::crd_validation::CrdValidation;

/// The upgrade of all CRDs to one release.
pub struct ReleaseEvidence<'a> {
    /// The release's name, if the plan passes through several.
    pub name: Option<&'a str>,
    pub facts: &'a Facts,
    /// The installed CRDs, each with its form in this release.
    pub contexts: &'a Contexts,
    /// The CRDs as the release has them, by name.
    pub targets: &'a BTreeMap<String, Crd>,
    /// The release's other manifests, such as Services and admission policies.
    pub manifests: &'a [Document],
    pub packaging: &'a Packaging,
    /// Those of `manifests` that are of the admission API, and the names of those that are Services.
    pub admission_objects: Vec<&'a Value>,
    pub services: Vec<ObjectName>,
    pub steps: &'a PlannedSteps,
    /// The objects of each installed CRD.
    pub objects: BTreeMap<&'a str, &'a Affected>,
    /// The CRDs to which the plan makes additions.
    pub with_additions: BTreeSet<&'a str>,
    /// The CRDs before the plan's steps, by name and by the names that they claim.
    pub installed: BTreeMap<&'a str, &'a Crd>,
    pub installed_names: NameIndex<'a>,
    /// The names that the CRDs claim after the plan's steps.
    pub resulting_names: NameIndex<'a>,
}

/// One installed CRD and its objects.
pub struct Evidence<'a> {
    pub context: &'a Context,
    pub release: &'a ReleaseEvidence<'a>,
    /// All of the CRD's objects.
    pub objects: &'a Affected,
    /// What the observers counted under a plain apply.
    pub counts: &'a FindingCounts,
    /// What still goes wrong when the plan's steps are simulated.
    pub after_plan: &'a FindingCounts,
    /// What the plan adds to the new CRD.
    pub additions: &'a [Addition],
    /// The rules that change the objects, or their copies if there is a `copy`.
    pub rules: &'a [Verb],
    /// The positions of those that change some object.
    pub matched_rules: &'a BTreeSet<usize>,
    pub copy: Option<CopyEvidence<'a>>,
    /// For a CRD that the release lacks, what takes its place.
    pub replacement: Option<Replacement<'a>>,
}

pub struct Replacement<'a> {
    pub crd: &'a Crd,
    /// The objects that no rule copies, and that have no namesake in `crd`.
    pub stranded: Affected,
}

pub struct CopyEvidence<'a> {
    /// The name of the CRD that receives the copies.
    pub destination: &'a str,
    /// The objects whose copy would have the name of another copy, or of an object that exists.
    pub name_collisions: Affected,
    /// The objects for which the rule's `when` is false.
    pub left_out: Affected,
}

impl<'a> Evidence<'a> {
    /// One finding for each key that a check has counted under a plain apply.
    pub fn each(
        &self,
        check: &'a Check,
        severity: Severity,
        describe: impl Fn(Finding, &FindingKey) -> Finding,
    ) -> Vec<Finding> {
        let finding = |(key, affected)| describe(self.context.finding_for(check, severity, key, affected), key);
        self.counts.of(check).map(finding).collect()
    }

    /// As [`Self::each`], for the keys whose reason is of the type `R`.
    pub fn each_with_reason<R: 'static>(
        &self,
        check: &'a Check,
        severity: Severity,
        describe: impl Fn(Finding, &FindingKey, &R) -> Finding,
    ) -> Vec<Finding> {
        let finding =
            |(key, reason, affected)| describe(self.context.finding_for(check, severity, key, affected), key, reason);
        self.counts.with_reason(check).map(finding).collect()
    }

    /// `severity` if the CRD has objects, else a note.
    pub fn if_in_use(&self, severity: Severity) -> Severity {
        if self.objects.count > 0 { severity } else { Severity::Note }
    }

    /// The id of this CRD's step of the first of `kinds` that the plan has, for [`Finding::remedied_by`].
    pub fn step(&self, kinds: &[StepKind]) -> Option<&'a str> {
        self.release.steps.find(&self.context.installed().name, kinds)
    }

    /// The rules that change this CRD's own objects. With a `copy`, the originals are not changed.
    pub fn own_rules(&self) -> &'a [Verb] {
        if self.copy.is_some() { &[] } else { self.rules }
    }

    /// The rule that takes the value at `path` out of this CRD's own objects, if there is one.
    pub fn rule_that_removes(&self, path: &FieldPath) -> Option<&'a Verb> {
        self.own_rules().iter().find(|rule| rule.removes().is_some_and(|removed| removed.contains(path)))
    }
}

/// One CRD that the plan creates or changes.
pub struct WrittenCrd<'a> {
    pub release: &'a ReleaseEvidence<'a>,
    /// None if the CRD is new.
    pub installed: Option<&'a Crd>,
    /// The CRD as the release has it.
    pub target: &'a Crd,
    /// The target with the plan's additions.
    pub result: &'a Crd,
    /// What the API server's CRD validation says to `result`.
    pub validation: CrdValidation,
    /// What it says to each bridge on the way. Bridges are not validated if `result` is refused.
    pub bridge_validations: Vec<CrdValidation>,
}

impl<'a> WrittenCrd<'a> {
    /// As [`Evidence::step`].
    pub fn step(&self, kinds: &[StepKind]) -> Option<&'a str> {
        self.release.steps.find(&self.target.name, kinds)
    }
}

/// The input as a whole.
pub struct InputEvidence<'a> {
    pub is_audit: bool,
    /// Whether objects come from a cluster or a snapshot, or the user says that the dump lacks none.
    pub has_every_object: bool,
    pub installed_crds: usize,
    /// False if neither the installed side nor the release has one.
    pub concerns_any_crd: bool,
    /// The installed CRDs of which the input has no object, once for each release on the route.
    pub without_objects: Vec<&'a Context>,
    /// How many objects belong to the installed CRDs, and how many do not.
    pub objects: u64,
    pub other_objects: u64,
    /// By CRD, the objects of the release's CRDs that the input says are not installed.
    pub without_crd: &'a BTreeMap<String, Affected>,
    /// The resources that could not be listed in the search for dependents.
    pub unlisted: &'a [String],
    pub unsimulated: &'a [Unsimulated],
}
