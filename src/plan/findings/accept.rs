//! Applies the user's `accept` rules to the findings.

use std::collections::BTreeMap;

use crate::check::{Finding, field_pruned, rule_unused, version_stranded};
use crate::rules::{Rules, Verb};

/// Marks the findings that rules accept, and adds a finding for each `accept` rule that has no effect. What
/// harm is then left becomes a decision.
pub fn accept(rules: &Rules, findings: &mut Vec<Finding>) {
    let mut by_crd_and_check = BTreeMap::<_, Vec<&mut Finding>>::new();
    for finding in findings.iter_mut() {
        by_crd_and_check.entry((finding.crd.clone(), finding.check.clone())).or_default().push(finding);
    }
    let mut without_effect = Vec::new();
    for rule in &rules.0 {
        let Verb::Accept { check, path, reason } = &rule.verb else { continue };
        let mut accepts_one = false;
        let mut names_unacceptable_one = false;
        for finding in by_crd_and_check.get_mut(&(rule.crd.clone(), check.clone())).into_iter().flatten() {
            if !rule.verb.accepts(&finding.check, finding.path.as_ref()) {
                continue;
            }
            if finding.refuses_acceptance {
                names_unacceptable_one = true;
            } else {
                finding.accept(reason);
                accepts_one = true;
            }
        }
        if accepts_one {
            continue;
        }
        let summary = rule.verb.summary();
        let path = path.clone().unwrap_or_default();
        // Accepting one of these changes the plan, so that the finding does not arise.
        let removes_its_finding = [version_stranded::CHECK.id, field_pruned::CHECK.id].contains(&check.as_str());
        if names_unacceptable_one {
            without_effect.push(rule_unused::report_refused_acceptance(&rule.crd, &summary, &path));
        } else if !removes_its_finding {
            without_effect.push(rule_unused::report_rule(&rule.crd, &summary, &path));
        }
    }
    findings.extend(without_effect);
    findings.iter_mut().for_each(Finding::settle);
}
