//! What a check reports.

use std::any::Any;
use std::cmp::Reverse;
use std::fmt::Debug;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::affected::{Affected, Example};
use super::metadata::Check;
use super::reason::Reason;
use super::suggest;
use crate::crd::FieldPath;
use crate::json::Value;
use crate::manifest::Location;

/// How bad a plain apply, with no plan, would be.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    #[default]
    Note,
    Warning,
    Error,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    /// The id that `crdplan explain` takes.
    pub check: String,
    pub severity: Severity,
    /// Empty for a finding about the input as a whole.
    pub crd: String,
    pub version: Option<String>,
    pub path: Option<FieldPath>,
    /// How many objects are affected.
    pub count: u64,
    /// Their names in order, up to `--max-names`.
    pub examples: Vec<Example>,
    /// For `diff`: a made-up object that the old CRD accepts and that the change harms.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub witness: Option<Value>,
    /// What would happen.
    pub consequence: String,
    /// How that is known.
    pub evidence: String,
    /// What the plan does about it, or what a person should.
    pub remedy: String,
    /// Whether a person must decide something before the plan can run.
    pub decision: bool,
    /// The id of the step that deals with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The reason that an `accept` rule gave.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub accepted: Option<String>,
    /// Rules to paste, each one line of YAML. They are alternatives, the likeliest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suggestions: Vec<String>,
    /// The file and line of the CRD or manifest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<Location>,
    /// What tells it from the check's other findings about the same CRD, version and path. Only planning needs it.
    #[serde(skip)]
    pub reason: Reason,
    /// Whether an `accept` rule is powerless against it. Only planning needs it.
    #[serde(skip)]
    pub refuses_acceptance: bool,
}

impl Finding {
    pub fn new(check: &Check, severity: Severity, crd: &str) -> Self {
        Self { check: check.id.to_owned(), severity, crd: crd.to_owned(), ..Self::default() }
    }

    pub fn in_version(self, version: &str) -> Self {
        Self { version: Some(version.to_owned()).filter(|version| !version.is_empty()), ..self }
    }

    pub fn at(self, path: &FieldPath) -> Self {
        Self { path: Some(path.clone()).filter(|path| !path.is_root()), ..self }
    }

    pub fn affecting(self, affected: &Affected) -> Self {
        Self { count: affected.count, examples: affected.examples.clone(), ..self }
    }

    /// `remedy` is what a person should do if no step deals with the finding: see [`Self::remedied_by`].
    pub fn saying(
        self,
        consequence: impl Into<String>,
        evidence: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { consequence: consequence.into(), evidence: evidence.into(), remedy: remedy.into(), ..self }
    }

    pub fn needing_decision(self, decision: bool) -> Self {
        Self { decision, ..self }
    }

    /// Names the step that deals with the finding and says how, if the plan has that step. Otherwise the remedy stays.
    pub fn remedied_by(self, step: Option<&str>, remedy: impl Into<String>) -> Self {
        match step {
            Some(step) => Self { step: Some(step.to_owned()), remedy: remedy.into(), ..self },
            None => self,
        }
    }

    /// See [`Reason`].
    pub fn because(self, reason: impl Any + Ord + Debug + Send + Sync) -> Self {
        Self { reason: Reason::of(reason), ..self }
    }

    /// For a finding that no reason can settle, because the run would fail or lose a value that nobody named.
    pub fn not_acceptable(self) -> Self {
        Self { refuses_acceptance: true, ..self }
    }

    /// Suggests the rule that accepts this check's findings at or below `path`.
    pub fn offer_acceptance(&mut self, path: &FieldPath) {
        self.suggestions.push(suggest::accept_rule(&self.crd, &self.check, path));
    }

    /// Takes the finding as it is. The first reason given stays.
    pub fn accept(&mut self, reason: &str) {
        self.accepted.get_or_insert_with(|| reason.to_owned());
        self.decision = false;
        self.suggestions.clear();
    }

    /// Sorts decisions first, then by severity.
    pub fn rank(&self) -> impl Ord + use<> {
        (!self.decision, Reverse(self.severity), self.crd.clone(), self.check.clone(), self.path.clone())
    }

    /// What makes findings about different releases the same finding.
    pub fn identity(&self) -> impl Ord + use<> {
        (self.rank(), self.version.clone(), self.reason.clone())
    }

    pub fn is(&self, check: &Check) -> bool {
        self.check == check.id
    }
}
