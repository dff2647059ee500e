//! What a check reports.

use std::any::Any;
use std::cmp::Reverse;
use std::fmt::Debug;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::affected::{Affected, Example};
use super::harm::{Handler, Harm};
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
    /// Absent for a note, and for a finding that only informs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub harm: Option<Harm>,
    /// Empty for a finding about the input as a whole.
    pub crd: String,
    /// The further CRDs of a finding that is about several. An `accept` rule names the first, `crd`.
    #[serde(rename = "otherCrds", default, skip_serializing_if = "Vec::is_empty")]
    pub other_crds: Vec<String>,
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
    /// Who carries out the remedy. Absent if nobody does.
    #[serde(rename = "handledBy", default, skip_serializing_if = "Option::is_none")]
    pub handled_by: Option<Handler>,
    /// Whether a person must decide something before the plan can run: the harm is neither handled nor accepted.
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
        Self { check: check.id.to_owned(), severity, harm: check.harm, crd: crd.to_owned(), ..Self::default() }
    }

    /// `crds` are all that it is about.
    pub fn also_about(self, crds: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let other_crds = crds.into_iter().map(|crd| crd.as_ref().to_owned()).filter(|crd| *crd != self.crd).collect();
        Self { other_crds, ..self }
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

    /// States another harm than the check's usual one.
    pub fn harming(self, harm: Harm) -> Self {
        Self { harm: Some(harm), ..self }
    }

    /// For a finding that only informs, such as one about a problem that the upgrade does not make worse.
    pub fn harmless(self) -> Self {
        Self { harm: None, ..self }
    }

    pub fn harmless_if(self, is_harmless: bool) -> Self {
        if is_harmless { self.harmless() } else { self }
    }

    /// Names the step that deals with the finding and says how, if the plan has that step. Otherwise the remedy stays.
    pub fn remedied_by(self, step: Option<&str>, remedy: impl Into<String>) -> Self {
        match step {
            Some(step) => Self { step: Some(step.to_owned()), remedy: remedy.into(), ..self.averted() },
            None => self,
        }
    }

    /// For a harm that does not occur under the CRD as the plan leaves it, even if no step has to see to that.
    pub fn averted(self) -> Self {
        Self { handled_by: self.handled_by.or(Some(Handler::Plan)), ..self }
    }

    /// Makes the remedy a task of the user's, which reports list and which does not keep the plan from running.
    pub fn left_to_user(self) -> Self {
        Self { handled_by: Some(Handler::User), ..self }
    }

    /// Whether it has a harm that nothing removes.
    pub fn needs_decision(&self) -> bool {
        let is_harmful = self.severity > Severity::Note && self.harm.is_some_and(|harm| harm != Harm::Unknown);
        is_harmful && self.handled_by.is_none() && self.accepted.is_none()
    }

    /// Sets what follows from the rest, once the rules have accepted what they accept. No check sets `decision`.
    pub fn settle(&mut self) {
        self.harm = self.harm.filter(|_| self.severity > Severity::Note);
        self.decision = self.needs_decision();
    }

    /// Whether the user has to carry out its remedy.
    pub fn is_task(&self) -> bool {
        self.handled_by == Some(Handler::User) && self.accepted.is_none()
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
        self.suggestions.clear();
    }

    /// Sorts decisions first, then by severity.
    pub fn rank(&self) -> impl Ord + use<> {
        (!self.needs_decision(), Reverse(self.severity), self.crd.clone(), self.check.clone(), self.path.clone())
    }

    /// What makes findings about different releases the same finding.
    pub fn identity(&self) -> impl Ord + use<> {
        (self.rank(), self.version.clone(), self.reason.clone())
    }

    pub fn is(&self, check: &Check) -> bool {
        self.check == check.id
    }
}
