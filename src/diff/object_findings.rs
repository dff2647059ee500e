//! Turns the risks of one pair of versions into findings: searches for witnesses, and applies the user's rules.

use super::risk::{Cause, Risk};
use super::version_pair::VersionPair;
use super::witness::{self, Generator, Harm, Search, Witness};
use super::wording;
use crate::check::Finding;
use crate::check::Renames;
use crate::rules::Verb;
use crate::words::listed;

/// `rules` are those that change the objects of this CRD.
pub fn findings(pair: &VersionPair<'_>, rules: &[Verb]) -> Vec<Finding> {
    let risks = pair.risks();
    let risks_of_moves = pair.risks_of_moves(rules);
    let mut generator = Generator::new(&pair.old.crd, pair.from, pair.old.kube_version);
    let renames = Renames::default();
    let mut findings = Vec::new();
    let mut merged_differently = Vec::new();
    for risk in &risks {
        if matches!(risk.cause, Cause::MergeChanged) {
            merged_differently.push(&risk.path);
            continue;
        }
        let without_rules = witness::search(pair, risk, &[], &mut generator);
        let Some(mut finding) = wording::describe(pair, risk, &without_rules, &renames) else { continue };
        let concerned: Vec<_> = rules.iter().filter(|rule| may_settle(rule, risk, &without_rules)).collect();
        if concerned.is_empty() {
            findings.push(finding);
            continue;
        }
        let with_rules = witness::search(pair, risk, rules, &mut generator);
        // The witnesses are too few to show that a condition holds for every value.
        let is_pruned = matches!(risk.cause, Cause::FieldRemoved(_));
        let leaves_some =
            |rule: &&Verb| rule.when().is_some() && rule.may_remove().is_some_and(|path| path.contains(&risk.path));
        let removes_all = |rule: &&Verb| rule.removes().is_some_and(|path| path.contains(&risk.path));
        if is_pruned && concerned.iter().any(leaves_some) && !concerned.iter().any(removes_all) {
            finding.evidence += " A rule with `when` covers only some of the values.";
            findings.push(finding);
            continue;
        }
        let is_settled = matches!(
            with_rules,
            Search::NotFound | Search::RuledOut | Search::Found(Witness { harm: Harm::RuleFails(_), .. })
        );
        if is_settled {
            finding.accept(&format!("The rules settle this: {}.", listed(concerned.into_iter().map(Verb::summary))));
            findings.push(finding);
        }
        if matches!(with_rules, Search::Found(_)) {
            findings.extend(wording::describe(pair, risk, &with_rules, &renames).map(wording::despite_rules));
        }
    }
    for risk in &risks_of_moves {
        let search = witness::search(pair, risk, rules, &mut generator);
        findings
            .extend(wording::describe(pair, risk, &search, &renames).map(|finding| wording::after_move(finding, risk)));
    }
    findings.extend(wording::merged_differently(pair, &merged_differently));
    findings
}

/// Without a witness to try a rule on, only a rule that removes the value is known to settle the risk.
fn may_settle(rule: &Verb, risk: &Risk<'_>, without_rules: &Search) -> bool {
    match without_rules {
        Search::Found(_) => rule.subject().into_iter().chain(rule.writes()).any(|path| path.touches(&risk.path)),
        Search::NotFound | Search::RuledOut => rule.removes().is_some_and(|path| path.contains(&risk.path)),
    }
}
