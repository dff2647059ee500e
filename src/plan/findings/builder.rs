//! The findings of one stretch: what the checks saw, and what the proof left open.

use std::collections::BTreeMap;

use rayon::prelude::*;

use crate::check::tally::{Affected, FindingCounts, FindingKey};
use crate::check::*;
use crate::crd::{Crd, ObjectName};
use crate::plan::crd_upgrade::CrdUpgrade;
use crate::plan::release_upgrade::{ReleaseUpgrade, Trials};
use crate::plan::scan::ObjectScan;
use crate::plan::steps::candidate::{CandidatePlan, evidence, uncopied};
use crate::plan::steps::per_crd::{Phase, differs};
use crate::plan::{Step, model::wording};
use crate::simulate::crd_validation;

pub struct FindingBuilder<'a> {
    pub hop: &'a ReleaseUpgrade<'a>,
    pub surveys: &'a [ObjectScan],
    pub draft: &'a CandidatePlan,
    pub trials: &'a Trials,
    /// This stretch's steps.
    pub steps: &'a [Step],
}

impl FindingBuilder<'_> {
    pub fn findings(&self) -> Vec<Finding> {
        let of_objects = (0..self.hop.subjects.len()).into_par_iter().flat_map_iter(|index| self.of_subject(index));
        let of_bodies = self.hop.release.crds.par_iter().flat_map_iter(|(_, target)| self.of_body(target));
        let mut findings: Vec<_> = of_objects.chain(of_bodies).collect();
        let is_written = |crd: &&Crd| !self.draft.chains[&crd.name].is_empty();
        findings.extend(crd_managed::report(self.hop.subjects.iter().map(CrdUpgrade::installed).filter(is_written)));
        findings.iter_mut().for_each(|finding| self.link_to_step(finding));
        findings
    }

    fn installed(&self, name: &str) -> Option<&Crd> {
        self.hop.subjects.iter().map(CrdUpgrade::installed).find(|crd| crd.name == name)
    }

    fn of_subject(&self, index: usize) -> Vec<Finding> {
        let (subject, survey) = (&self.hop.subjects[index], &self.surveys[index]);
        let (context, evidence) = (&subject.context, evidence(subject, survey));
        let nothing_open = FindingCounts::default();
        let open = self.trials.get(&index).map_or(&nothing_open, |(tally, _)| tally);
        let mut findings = if subject.is_missing {
            let release = self.hop.release.crds.values().map(|crd| (crd, self.installed(&crd.name).is_none()));
            vec![crd_missing::report(&evidence, crd_missing::successor(context.old(), release))]
        } else if subject.is_stranded {
            vec![version_stranded::report(context, &survey.objects, &self.hop.release.name)]
        } else {
            report(&evidence)
        };
        for (cause, affected) in open.of(&field_pruned::CHECK) {
            findings
                .retain(|earlier| !(earlier.is(&field_pruned::CHECK) && earlier.path.as_ref() == Some(&cause.path)));
            let finding = context.finding_for(&field_pruned::CHECK, Severity::Error, cause, affected);
            findings.push(field_pruned::describe(finding, cause, context).needing_decision(true));
        }
        for (check, describe) in validity::CHECKS {
            for (cause, affected) in open.of(check) {
                let finding = describe(context, cause, affected);
                let is_by_a_rule = !survey.matched_rules.is_empty() && survey.tally.get(cause).is_none();
                let severity = if is_by_a_rule { finding.severity.max(Severity::Warning) } else { finding.severity };
                findings.push(Finding { decision: severity == Severity::Error, severity, ..finding });
            }
            let only_without_plan = survey
                .tally
                .of(check)
                .filter(|(cause, _)| open.get(cause).is_none() && !is_reported_otherwise(open, cause));
            findings.extend(
                only_without_plan.map(|(cause, affected)| self.solved(subject, describe(context, cause, affected))),
            );
        }
        findings.extend(rule_failed::report(context, open));
        findings.extend(step_unproved::report(context, open));
        findings.extend(self.collisions(index));
        let unused = subject.rules.iter().enumerate().filter(|(position, _)| !survey.matched_rules.contains(position));
        findings.extend(
            unused.map(|(_, rule)| rule_unused::report(&context.old().name, &wording::summary(rule), rule.subject())),
        );
        findings
    }

    /// Originals whose copy would have the name of another copy, or of an object that is there already.
    fn collisions(&self, index: usize) -> Vec<Finding> {
        let subject = &self.hop.subjects[index];
        let Some(copier) = subject.copier() else { return Vec::new() };
        let mut claims = BTreeMap::<ObjectName, usize>::new();
        for (other, (rival, survey)) in self.hop.subjects.iter().zip(self.surveys).enumerate() {
            let existing =
                survey.existing_in_target.keys().filter(|_| rival.installed().name == copier.destination.name).cloned();
            let rival = rival.copier().filter(|rival| rival.destination.name == copier.destination.name);
            let planned = rival.iter().flat_map(|rival| {
                uncopied(self.hop, self.surveys, other).into_iter().map(|name| rival.name_of_copy(name))
            });
            existing.chain(planned).for_each(|name| *claims.entry(name).or_default() += 1);
        }
        let mut affected = Affected::default();
        for name in
            uncopied(self.hop, self.surveys, index).into_iter().filter(|name| claims[&copier.name_of_copy(name)] > 1)
        {
            affected.add(Example { object: name.clone(), value: None, location: None });
        }
        let finding = subject
            .context
            .finding(&rule_failed::CHECK, Severity::Error)
            .affecting(&affected)
            .needing_decision(true)
            .saying(
                format!("These objects cannot be copied to {}: their names collide.", copier.destination.name),
                "Another object there, or another copy, has the same name.",
                "Rename or delete one of each pair, and plan again.",
            );
        if affected.count > 0 { vec![finding] } else { Vec::new() }
    }

    /// What can be said of a CRD without its objects.
    fn of_body(&self, target: &Crd) -> Vec<Finding> {
        let (name, result, installed) = (&target.name, &self.draft.results[&target.name], self.installed(&target.name));
        if installed.is_some_and(|installed| !differs(installed, result)) {
            return Vec::new();
        }
        let server = self.hop.settings.kube_version;
        let review = crd_validation::review(result, installed, server);
        let mut findings: Vec<_> = review.refused.iter().map(|refusal| crd_refused::report(name, refusal)).collect();
        findings
            .extend(review.unchecked.iter().map(|refusal| crd_refusal_unchecked::report(name, refusal.reason.clone())));
        for bridge in
            self.draft.chains[name].iter().filter(|step| step.phase == Phase::Bridge && review.refused.is_empty())
        {
            let refusals = crd_validation::review(&bridge.crd, installed, server).refused.into_iter();
            findings.extend(refusals.map(|refusal| crd_refused::report_bridge(name, &refusal)));
        }
        findings.extend(crd_too_large::report(target, installed));
        for holder in self.draft.results.values() {
            // The other CRD is to blame if this one has the name already, and of two new ones the second is.
            let is_claimant = |holder: &Crd| {
                installed.is_none_or(|live| {
                    name_conflict::shared(live, holder).len() < name_conflict::shared(result, holder).len()
                })
            };
            let was_held = self.installed(&holder.name).filter(|was| {
                !self.hop.release.crds.contains_key(&was.name) && !name_conflict::shared(result, was).is_empty()
            });
            if !name_conflict::shared(result, holder).is_empty()
                && is_claimant(holder)
                && (self.installed(&holder.name).is_some() || holder.name < *name)
            {
                findings.push(name_conflict::report(result, holder, false));
            } else if let Some(was) = was_held {
                findings.push(Finding {
                    step: self.step_of(&was.name, &["install"]),
                    ..name_conflict::report(result, was, true)
                });
            }
        }
        findings
    }
}

/// Whether the proof has the same violation under another check, as when it is frozen rather than invalid.
fn is_reported_otherwise(open: &FindingCounts, cause: &FindingKey) -> bool {
    validity::CHECKS.iter().any(|(check, _)| open.get(&FindingKey { check: check.id, ..cause.clone() }).is_some())
}
