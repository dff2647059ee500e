use std::collections::BTreeSet;

use super::{
    Check, Context, Evidence, Finding, FindingKey, Harm, Hook, ObjectMatches, Renames, Seen, Severity, StepKind,
    rule_failed, suggest,
};
use crate::additions::{Addition, AdditionIndex, AdditionKind};
use crate::crd::wording::named;
use crate::crd::{Additional, FieldPath, Schema, Segment, Subtrees};
use crate::loss::Pruning;
use crate::rules::Verb;
use crate::rules::is_pruned_whole;
use crate::simulate::prune::{PruneCause, PrunedField};
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "field-pruned",
    harm: Some(Harm::Lost),
    title: "Stored values would be lost",
    what: "The new schema does not admit a field that objects hold. The value vanishes from reads at once, and from etcd at the object's next write of any kind.",
    why: "The API server accepts a CRD without looking at its objects, and prunes each object by today's schema of the version that it is stored in, read through and written to.",
    example: "`spec.reDelivery` is renamed to `spec.redelivery`. After the upgrade, a label change erases the old value for good.",
    way_out: "The plan saves the values, and stops the pruning with a preserve-unknown-fields marker, or declares the field again where a marker would do harm. An operator that lacks the field still drops it when it updates a whole object. A `move` rule carries them to a new field, and a `drop` rule lets them go.",
};

pub const HOOKS: &[Hook] = &[Hook::ObserveObject(observe), Hook::ReportInstalled(report)];

/// Counts the objects in which the pruned field holds only a default that nobody set.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct UnsetDefault;

/// The path to report a pruned field at: its parent, if the schema declares nothing there.
pub fn reported_path(field: &PrunedField, schema: &Schema) -> FieldPath {
    let declares_nothing =
        |node: &Schema| node.properties.is_empty() && node.additional == Additional::Absent && !node.embedded_resource;
    let mut parent = field.path.parent().unwrap_or_default();
    let parent_is_emptied =
        field.cause == PruneCause::Undeclared && !parent.is_root() && schema.at(&parent).is_none_or(declares_nothing);
    if !parent_is_emptied {
        return schema.generalise(&field.path);
    }
    if matches!(parent.0.last(), Some(Segment::Index(_))) {
        parent.0.pop();
    }
    schema.generalise(&parent)
}

fn observe(seen: &Seen<'_>, matches: &mut ObjectMatches) {
    let object = &seen.stored.object;
    let mut reported = Subtrees::default();
    // The version that the object is stored in prunes first, and one cause gives one finding.
    let mut on_storage_path: Vec<_> = seen.pruned_fields.iter().filter(|by| by.on_storage_path).collect();
    on_storage_path.sort_by_key(|by| !seen.stored.versions.contains(&by.version.name));
    for by in on_storage_path {
        for field in &by.pruned_fields {
            if seen.context.loss.classify(field, object) == Pruning::UnsetDefault {
                matches.add(
                    FindingKey::new(&CHECK, "", by.version.schema.generalise(&field.path)).because(UnsetDefault),
                    None,
                );
            }
            if reported.contain(&field.path) || !seen.context.plain_apply_loses(field, object, by.version) {
                continue;
            }
            reported.add(&field.path);
            let path = reported_path(field, &by.version.schema);
            matches.add_found(FindingKey::new(&CHECK, &by.version.name, path.clone()), || path.find(object, |_| true));
        }
    }
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let additions = AdditionIndex::new(evidence.additions);
    let renames = Renames::default();
    let mut findings = Vec::new();
    let mut lost_despite_plan = BTreeSet::new();
    for (key, affected) in evidence.after_plan.of(&CHECK) {
        if lost_despite_plan.insert(&key.path) {
            let finding = describe(context.finding_for(&CHECK, Severity::Error, key, affected), key, context, &renames);
            // Only a rule that names the path may lose a value, and such a rule removes this finding.
            findings.push(finding.not_acceptable());
        }
    }
    for (key, affected) in evidence.counts.of(&CHECK).filter(|(key, _)| !lost_despite_plan.contains(&key.path)) {
        if key.reason.get::<UnsetDefault>().is_some() {
            continue;
        }
        let finding = describe(context.finding_for(&CHECK, Severity::Error, key, affected), key, context, &renames);
        findings.push(with_remedy(finding, evidence, &additions, |how, is_in_place| {
            let what = if is_in_place { "The installed CRD has" } else { "The plan saves them, and adds" };
            format!(
                "{what} {how}, so that the server does not prune them. An operator that lacks the field still drops it when it updates a whole object, as Go clients do."
            )
        }));
    }
    let lost: BTreeSet<_> = findings.iter().filter_map(|finding| finding.path.clone()).collect();
    let mut unset = evidence.each_with_reason(&CHECK, Severity::Note, |finding, key, UnsetDefault| {
        finding.saying(
            format!("{} would be pruned. It holds only its old default, which no client set.", key.path),
            "The new schema does not declare it, and no entry of managedFields owns it.",
            "Nothing.",
        )
    });
    unset.retain(|finding| !finding.path.as_ref().is_some_and(|path| lost.contains(path)));
    findings.extend(unset);
    findings
}

fn describe<'a>(mut finding: Finding, key: &FindingKey, context: &'a Context, renames: &Renames<'a>) -> Finding {
    let crd = &context.installed().name;
    let old_schema = &context.handoff_version().schema;
    let new_schema = &context.target().version(&key.version).unwrap_or(context.target().storage()).schema;
    let mut cause = cause(key, context, new_schema);
    if let Some(to) = renames.guess(old_schema, new_schema, &key.path).map(|it| it.path) {
        cause += &format!(" It may have become {to}.");
        finding.suggestions.push(suggest::move_rule(crd, &key.path, &to));
    }
    // A finding can stand for some of the keys below its path, or for its nulls. A `drop` would take the others too.
    let is_in_object_meta = key.path.parent().is_some_and(|parent| parent.name() == Some("metadata"));
    finding.suggestions.push(
        if is_pruned_whole(new_schema, &key.path) || (is_in_object_meta && new_schema.at(&key.path).is_none()) {
            suggest::drop_rule(crd, &key.path)
        } else {
            suggest::accept_rule(crd, CHECK.id, &key.path)
        },
    );
    finding.saying(
        consequence(key, context),
        cause,
        "No schema can keep these values. Move them, or name them in a drop rule.",
    )
}

fn consequence(key: &FindingKey, context: &Context) -> String {
    let installed = context.installed();
    let target = context.target();
    let path = named(&key.path);
    let version = &key.version;
    let prunes_every_object = *version == target.request_version().name || *version == target.storage().name;
    let prunes_on_read = installed.possibly_stored().any(|stored| stored.name == *version)
        || target.version(&context.handoff_version().name).is_none();
    if !prunes_every_object && installed.possibly_stored().count() > 1 {
        format!(
            "Values at {path} may be lost: in objects still stored as {version} they are hidden at once, and erased by the next write."
        )
    } else if prunes_on_read {
        format!("Values at {path} would be hidden at once, and lost at each object's next write.")
    } else {
        format!(
            "Values at {path} would not show in {version}, and would be lost at each object's next write, which stores it as {version}."
        )
    }
}

fn cause(key: &FindingKey, context: &Context, new_schema: &Schema) -> String {
    let version = &key.version;
    if context.installed().legacy_preserve {
        return format!("Only spec.preserveUnknownFields keeps them today; {version} does not declare them.");
    }
    let was_nullable = context.handoff_version().schema.at(&key.path).is_some_and(|old| old.nullable);
    match new_schema.at(&key.path) {
        None => format!("{version} does not declare this field."),
        Some(node) if was_nullable && !node.nullable => {
            format!("{version} no longer allows the null that is stored here.")
        }
        Some(_) => format!("{version} declares nothing that is stored below it."),
    }
}

/// Says what the plan does about values that the finding's version prunes at the finding's path. Where additions
/// preserve them, `preserved` is given those in words, and whether the installed CRD has them already.
pub fn with_remedy(
    mut finding: Finding,
    evidence: &Evidence<'_>,
    additions: &AdditionIndex<'_>,
    preserved: impl Fn(&str, bool) -> String,
) -> Finding {
    let path = finding.path.clone().unwrap_or_default();
    let rules_step = evidence.step(&[StepKind::ApplyRules]);
    if let Some(rule) = evidence.rule_that_removes(&path) {
        finding.suggestions.clear();
        return finding.averted().remedied_by(rules_step, format!("A rule decides: {}.", rule.summary()));
    }
    let preserving = additions.that_preserve(finding.version.as_deref().unwrap_or_default(), &path);
    if !preserving.is_empty() {
        // Nobody means to drop a whole spec or status.
        if path.0.len() == 1 {
            finding.suggestions.clear();
        }
        let how = listed(preserving.into_iter().map(describe_addition));
        finding.remedy = preserved(&how, true);
        let step = evidence.step(&[StepKind::Bridge, StepKind::Install]);
        return finding.averted().remedied_by(step, preserved(&how, false));
    }
    if evidence.own_rules().iter().filter_map(Verb::subject).any(|subject| subject.touches(&path)) {
        finding.suggestions.clear();
        return finding.averted().remedied_by(rules_step, "The rules leave nothing there to lose.");
    }
    // Nothing is planned for an object on which a rule fails, and `rule-failed` asks for that decision.
    if evidence.after_plan.of(&rule_failed::CHECK).next().is_some() { finding.averted() } else { finding }
}

fn describe_addition(addition: &Addition) -> String {
    match addition.kind {
        AdditionKind::Marker => format!("a preserve-unknown-fields marker on {}", named(&addition.path)),
        AdditionKind::Declaration => format!("{} declared again, as a marker would freeze objects", addition.path),
        AdditionKind::Nullable => format!("nullable on {}", addition.path),
    }
}
