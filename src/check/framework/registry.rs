//! Calls the hooks of all checks.

use super::context::{Context, Contexts, EndState, Fate, Seen};
use super::counts::{MatchesByCrd, ObjectMatches};
use super::evidence::{Evidence, InputEvidence, ReleaseEvidence, WrittenCrd};
use super::finding::Finding;
use super::hook::{Hook, PreparedObserver};
use super::metadata::Check;
use super::probe::Probe;
use super::validity::{self, Validity};
use super::violation::{self, Constraint, RefusesEdits};
use crate::crd::Version;
use crate::json::Value;
use crate::simulate::{ValidationResult, ViolationKind};

/// The hooks by kind, so that an object meets only the checks that observe objects.
#[derive(Default)]
pub struct Registry {
    probes: Vec<fn(&Context) -> Vec<Probe>>,
    object_observers: Vec<fn(&Seen<'_>, &mut ObjectMatches)>,
    observer_makers: Vec<fn(&Context) -> Vec<PreparedObserver>>,
    end_state_observers: Vec<fn(&EndState<'_>, &mut ObjectMatches)>,
    any_object_observers: Vec<fn(&Value, &Contexts, &mut MatchesByCrd)>,
    violation_counters: Vec<(Validity, &'static Check)>,
    upgraded_reports: Vec<fn(&Evidence<'_>) -> Vec<Finding>>,
    installed_reports: Vec<fn(&Evidence<'_>) -> Vec<Finding>>,
    written_reports: Vec<fn(&WrittenCrd<'_>) -> Vec<Finding>>,
    release_reports: Vec<fn(&ReleaseEvidence<'_>) -> Vec<Finding>>,
    amendments: Vec<fn(&ReleaseEvidence<'_>, &mut Vec<Finding>)>,
    input_reports: Vec<fn(&InputEvidence<'_>) -> Vec<Finding>>,
}

impl Registry {
    pub fn new(checks: &[(&'static Check, &[Hook])]) -> Self {
        let mut registry = Self::default();
        for &(check, hooks) in checks {
            for hook in hooks {
                match *hook {
                    Hook::Probes(hook) => registry.probes.push(hook),
                    Hook::ObserveObject(hook) => registry.object_observers.push(hook),
                    Hook::PrepareObservers(hook) => registry.observer_makers.push(hook),
                    Hook::ObserveEndState(hook) => registry.end_state_observers.push(hook),
                    Hook::ObserveAnyObject(hook) => registry.any_object_observers.push(hook),
                    Hook::CountViolations(class) => registry.violation_counters.push((class, check)),
                    Hook::ReportUpgraded(hook) => registry.upgraded_reports.push(hook),
                    Hook::ReportInstalled(hook) => registry.installed_reports.push(hook),
                    Hook::ReportWritten(hook) => registry.written_reports.push(hook),
                    Hook::ReportRelease(hook) => registry.release_reports.push(hook),
                    Hook::Amend(hook) => registry.amendments.push(hook),
                    Hook::ReportInput(hook) => registry.input_reports.push(hook),
                }
            }
        }
        registry
    }

    pub fn probes(&self, context: &Context) -> Vec<Probe> {
        self.probes.iter().flat_map(|probes| probes(context)).collect()
    }

    /// `probes` are those of the object's CRD.
    pub fn observe_object(&self, seen: &Seen<'_>, probes: &[Probe], matches: &mut ObjectMatches) {
        for observe in &self.object_observers {
            observe(seen, matches);
        }
        for outcome in seen.outcomes {
            let before = || seen.context.existing_errors(seen.stored, outcome.stored_as);
            self.count_violations(&outcome.verdict, before, outcome.through, &seen.stored.object, matches);
        }
        for probe in probes {
            probe.observe(seen.stored, matches);
        }
    }

    pub fn prepare_observers(&self, context: &Context) -> Vec<PreparedObserver> {
        self.observer_makers.iter().flat_map(|make| make(context)).collect()
    }

    pub fn observe_end_state(&self, end: &EndState<'_>, matches: &mut ObjectMatches) {
        for observe in &self.end_state_observers {
            observe(end, matches);
        }
    }

    pub fn observe_any_object(&self, object: &Value, contexts: &Contexts, matches: &mut MatchesByCrd) {
        for observe in &self.any_object_observers {
            observe(object, contexts, matches);
        }
    }

    /// Counts the errors that validation through `version` finds in `object`. `before` gives the verdict under the
    /// installed CRD.
    pub fn count_violations(
        &self,
        verdict: &ValidationResult,
        before: impl FnOnce() -> ValidationResult,
        version: &Version,
        object: &Value,
        matches: &mut ObjectMatches,
    ) {
        if verdict.is_clean() {
            return;
        }
        let before = before();
        for (class, violation) in validity::classify(verdict, || before.clone()) {
            // `server-side-apply-fails` and `field-unwritable` report these, and one cause gives one finding.
            let has_own_check = matches!(violation.kind, ViolationKind::Duplicate | ViolationKind::NoValidValue);
            if class == Validity::Invalid && has_own_check {
                continue;
            }
            let value = if violation.path.is_root() { None } else { violation.path.get(object) };
            for (_, check) in self.violation_counters.iter().filter(|(counted, _)| *counted == class) {
                matches.add(violation::key_at(check, version, violation).because(Constraint::of(violation)), value);
                if class == Validity::Invalid
                    && let Some(refused) = RefusesEdits::of(violation, &before, version, object)
                {
                    matches.add(violation::key_at(check, version, violation).because(refused), None);
                }
            }
        }
    }

    pub fn report_installed(&self, evidence: &Evidence<'_>) -> Vec<Finding> {
        let mut findings = run_all(&self.installed_reports, |report| report(evidence));
        if evidence.context.fate == Fate::Upgraded {
            findings.extend(run_all(&self.upgraded_reports, |report| report(evidence)));
        }
        findings
    }

    pub fn report_written(&self, crd: &WrittenCrd<'_>) -> Vec<Finding> {
        run_all(&self.written_reports, |report| report(crd))
    }

    pub fn report_release(&self, release: &ReleaseEvidence<'_>) -> Vec<Finding> {
        run_all(&self.release_reports, |report| report(release))
    }

    pub fn amend(&self, release: &ReleaseEvidence<'_>, findings: &mut Vec<Finding>) {
        self.amendments.iter().for_each(|amend| amend(release, findings));
    }

    pub fn report_input(&self, input: &InputEvidence<'_>) -> Vec<Finding> {
        run_all(&self.input_reports, |report| report(input))
    }
}

fn run_all<Report>(reports: &[Report], run: impl Fn(&Report) -> Vec<Finding>) -> Vec<Finding> {
    reports.iter().flat_map(run).collect()
}
