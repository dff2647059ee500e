use super::violation::{self, RefusesEdits};
use super::{Affected, Check, Constraint, Context, Evidence, Finding, FindingKey, Harm, Hook, Severity, Validity};
use crate::crd::PathUse;
use crate::crd::wording::named;

pub const CHECK: Check = Check {
    id: "object-invalid",
    harm: Some(Harm::Frozen),
    title: "Objects fail the validation of the new schema",
    what: "The objects can still be read, labelled and deleted, but not created again from Git or a backup. A change to the invalid value is refused until it is valid. For a missing field or a CEL rule that value is a whole object such as `spec`, and in a list without keys it is the list: no other field in it can then be edited either. If that includes the replica count, it is a decision. OLM refuses the upgrade for any invalid object.",
    why: "From Kubernetes 1.30 the server ignores an error in a part that a write leaves unchanged (validation ratcheting). An object that the same error already freezes today is reported here too.",
    example: "`spec.quay` becomes required. An object without it takes a new label, but no other change to `spec`.",
    way_out: "Correct the objects with a `set` or `map` rule, or by hand. Accept the finding if they will be corrected when they are next edited.",
};

pub const HOOKS: &[Hook] = &[Hook::CountViolations(Validity::Invalid), Hook::ReportInstalled(report)];

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let findings = violation::report(evidence, &CHECK, describe).into_iter();
    findings.map(|finding| refused_by_installer(with_refused_edits(finding, evidence), evidence)).collect()
}

fn describe(context: &Context, key: &FindingKey, constraint: &Constraint, affected: &Affected) -> Finding {
    let severity = if context.changed { Severity::Warning } else { context.severity_of_existing_problem() };
    let finding = context.finding_for(&CHECK, severity, key, affected).saying(
        format!(
            "These objects {} invalid at {}: changing that part, or creating them again, would be refused.",
            context.tense("would be", "are"),
            named(&key.path)
        ),
        constraint.sentence(&key.path),
        "Correct them with a rule, or when they are next edited.",
    );
    Finding { suggestions: constraint.repairs(context, key), ..finding.harmless() }
}

fn with_refused_edits(mut finding: Finding, evidence: &Evidence<'_>) -> Finding {
    let context = evidence.context;
    let path = finding.path.clone().unwrap_or_default();
    let counts = if finding.handled_by.is_some() { evidence.counts } else { evidence.after_plan };
    let is_of_finding = |(key, refused, _): &(&FindingKey, &RefusesEdits, _)| {
        key.path == path && finding.reason.get() == Some(&refused.constraint)
    };
    let Some((key, refused, _)) = counts.with_reason(&CHECK).filter(is_of_finding).max_by_key(|(_, it, _)| it.is_new)
    else {
        return finding;
    };
    let mut json_paths = context.target().version(&key.version).into_iter().flat_map(|version| version.json_paths());
    let refuses_scaling =
        json_paths.any(|(used, at)| used == PathUse::Scale("specReplicasPath") && refused.under.contains(&at));
    finding.consequence = format!(
        "These objects {} invalid at {}: any change under {}{} would be refused, and so would creating them again.",
        context.tense("would be", "are"),
        named(&path),
        named(&refused.under),
        if refuses_scaling { ", scaling included," } else { "" },
    );
    // The operator writes a status anew, and no user edits it.
    if !context.changed || !refused.is_new || path.begins_with("status") {
        return finding;
    }
    finding = finding.harming(Harm::Frozen);
    // A person who edits an object can correct it in the same write. An autoscaler cannot.
    if refuses_scaling {
        return as_error(finding, "Correct them with a rule or by hand, and plan again.");
    }
    if finding.handled_by.is_some() {
        return finding;
    }
    let remedy = "Correct the invalid objects and their manifests, with a rule or at their next edit.".into();
    Finding { remedy, ..finding.left_to_user() }
}

/// Also for `served-version-stricter`. An installer that validates objects itself does so without ratcheting.
pub fn refused_by_installer(mut finding: Finding, evidence: &Evidence<'_>) -> Finding {
    let (context, release) = (evidence.context, evidence.release);
    let installer = release.packaging.installer_of(context.installed());
    let is_upgraded = release.contexts.iter().any(|it| it.changed) || release.packaging.olm.is_some();
    if !is_upgraded
        || !release.targets.contains_key(&finding.crd)
        || !release.packaging.validates_objects(&installer, context.target())
    {
        return finding;
    }
    finding.consequence += &format!(" {} would refuse the whole upgrade for them.", installer.name());
    finding.evidence += &format!(" {} validates every object, with no ratcheting.", installer.name());
    as_error(finding.harming(Harm::Refused), "Correct them with a rule or by hand, before you approve the upgrade.")
}

fn as_error(mut finding: Finding, remedy: &str) -> Finding {
    finding.severity = Severity::Error;
    if finding.handled_by.is_none() {
        finding.remedy = remedy.to_owned();
        finding.offer_acceptance(&finding.path.clone().unwrap_or_default());
        finding.suggestions.dedup();
    }
    finding
}
