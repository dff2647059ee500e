use std::collections::BTreeSet;

use super::{Check, Evidence, Finding, Harm, Hook, Renames, Severity, field_pruned, suggest};
use crate::crd::Version;

pub const CHECK: Check = Check {
    id: "field-renamed",
    harm: Some(Harm::Stranded),
    title: "A field in use seems to have been renamed",
    what: "The new operator reads the new field, which these objects lack, so it behaves as if they had never set it. Keeping the old field does not change that.",
    why: "The API server moves no value between fields. The successor is a guess: a field of the same type nearby, with nearly the same name or description. Fields of `status` are left out, since the operator writes them anew.",
    example: "`spec.reDelivery` becomes `spec.redelivery`, and the operator stops redelivering.",
    way_out: "A `move` rule carries the values to the new field. If the guess is wrong, a `drop` rule lets them go, and an `accept` rule leaves them in the old field.",
};

pub const HOOKS: &[Hook] = &[Hook::ReportUpgraded(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let renames = Renames::default();
    let mut reported = BTreeSet::new();
    let mut findings = Vec::new();
    for (key, affected) in evidence.counts.of(&field_pruned::CHECK) {
        let Some(new) = context.target().version(&key.version) else { continue };
        if evidence.rule_that_removes(&key.path).is_none() {
            let finding = context.finding_for(&CHECK, Severity::Error, key, affected);
            findings.extend(
                of_pruned(finding, &renames, context.handoff_version(), new).filter(|_| reported.insert(&key.path)),
            );
        }
    }
    findings
}

/// Words a finding about a field that `new` prunes. None unless that field has a probable successor.
pub fn of_pruned<'a>(finding: Finding, renames: &Renames<'a>, old: &'a Version, new: &'a Version) -> Option<Finding> {
    let gone = &finding.path.clone().filter(|gone| !gone.begins_with("status") && new.schema.at(gone).is_none())?;
    let to = &renames.guess(&old.schema, &new.schema, gone).filter(|it| it.is_probable())?.path;
    let was_renamed_earlier = old.schema.at(gone).is_none() && old.schema.at(to).is_some();
    if was_renamed_earlier {
        return None;
    }
    let mut finding = finding.saying(
        format!("The new operator would ignore the values at {gone}, and read {to} instead."),
        format!("{} lacks {gone}, and has {to}, which is nearly the same. That is a guess.", new.name),
        "Move the values with a rule. If the fields are unrelated, drop the values or accept this.",
    );
    finding.suggestions = vec![suggest::move_rule(&finding.crd, gone, to), suggest::drop_rule(&finding.crd, gone)];
    finding.offer_acceptance(gone);
    Some(finding)
}
