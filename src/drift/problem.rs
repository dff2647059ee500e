//! What can be wrong with a manifest, and the findings that come of it.

use std::collections::BTreeMap;

use crate::check::manifest_drift::Drift;
use crate::check::manifest_not_compared::Obstacle;
use crate::check::{
    Example, Finding, Severity, manifest_drift, manifest_not_compared, manifest_pruned, manifest_refused,
    manifest_sets_status, manifest_version_unserved, zero_value_dropped,
};
use crate::crd::FieldPath;
use crate::json::Value;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Problem {
    Drift(Drift),
    /// With the default that has taken the zero value's place.
    ZeroDropped(Option<String>),
    /// `is_new` is true if the new CRD would cause it, and false if it is so today.
    Unserved {
        is_new: bool,
        instead: Option<String>,
    },
    Refused(String),
    Pruned {
        is_new: bool,
        rename: Option<String>,
    },
    NotCompared(Obstacle),
    SetsStatus,
}

/// One problem, at a concrete path in one manifest.
pub struct Note {
    pub path: FieldPath,
    pub problem: Problem,
    /// The stored value, if it may be shown.
    pub value: Option<Value>,
}

impl Note {
    pub fn at(path: FieldPath, problem: Problem) -> Self {
        Self { path, problem, value: None }
    }
}

/// What the manifests of one finding have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct ProblemKey {
    pub crd: String,
    pub problem: Problem,
    pub version: String,
    pub path: FieldPath,
}

impl ProblemKey {
    fn describe(&self) -> Finding {
        let new = |check| Finding::new(check, Severity::Note, &self.crd).in_version(&self.version).at(&self.path);
        match &self.problem {
            Problem::Drift(drift) => manifest_drift::describe(new(&manifest_drift::CHECK), drift),
            Problem::ZeroDropped(default) => {
                zero_value_dropped::describe(new(&zero_value_dropped::CHECK), default.as_deref())
            }
            Problem::Unserved { is_new, instead } => {
                manifest_version_unserved::describe(new(&manifest_version_unserved::CHECK), *is_new, instead.as_deref())
            }
            Problem::Refused(rule) => manifest_refused::describe(new(&manifest_refused::CHECK), rule),
            Problem::Pruned { is_new, rename } => {
                manifest_pruned::describe(new(&manifest_pruned::CHECK), *is_new, rename.as_deref())
            }
            Problem::NotCompared(obstacle) => {
                manifest_not_compared::describe(new(&manifest_not_compared::CHECK), obstacle)
            }
            Problem::SetsStatus => manifest_sets_status::describe(new(&manifest_sets_status::CHECK)),
        }
    }
}

/// One finding for each key, the worst first. Each names all its manifests, since each has to be edited.
pub fn findings(examples: Vec<(ProblemKey, Example)>) -> Vec<Finding> {
    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for (key, example) in examples {
        by_key.entry(key).or_default().push(example);
    }
    let mut findings = Vec::new();
    for (key, mut examples) in by_key {
        examples.sort_by(|a, b| (&a.object, &a.location).cmp(&(&b.object, &b.location)));
        let location = examples[0].location.clone();
        findings.push(Finding { count: examples.len() as u64, location, examples, ..key.describe() });
    }
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.severity));
    findings
}

/// Whether a finding says that an object differs from its manifest today.
pub fn is_difference(finding: &Finding) -> bool {
    finding.is(&manifest_drift::CHECK) || finding.is(&zero_value_dropped::CHECK)
}
