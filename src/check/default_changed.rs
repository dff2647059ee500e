use std::collections::BTreeSet;

use jiff::{SignedDuration, Timestamp};

use super::{
    Check, Context, Evidence, Finding, FindingKey, Harm, Hook, Need, ObjectMatches, PreparedObserver, Seen, Severity,
    StepKind,
};
use crate::crd::object::managed_fields::{self, Ownership};
use crate::crd::{Crd, FieldPath, Schema, Subtrees, Version, object};
use crate::json::Value;
use crate::simulate::Defaults;
use crate::simulate::equivalent::means_the_same;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "default-changed",
    harm: Some(Harm::Changed),
    title: "A default changes or is removed",
    what: "Objects that show the old default may change to the new one, or lose the value, with no write.",
    why: "A default is persisted in etcd only once the object is written. Until then it comes from the schema on each read, and the API does not reveal which is the case. Objects are left out where the CRD's generation or their `managedFields` prove that it is persisted.",
    example: "`spec.retries` defaulted to 3 and now defaults to 5. Objects not written since the old default arrived turn to 5.",
    way_out: "The plan rewrites those objects under the old default, so that etcd holds the value that they show. An `accept` rule lets them follow the new one, unless a storage version migration writes them anyway.",
};

pub const HOOKS: &[Hook] =
    &[Hook::PrepareObservers(observers), Hook::ReportUpgraded(report), Hook::ReportUpgraded(report_respelt)];

/// How long after a CRD's update an API server may still have served the earlier schema.
const RELOAD_MARGIN: SignedDuration = SignedDuration::from_secs(60);

/// The defaults that share one finding. Each is also counted at its own path.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    Spec,
    /// A controller writes the status again.
    Status,
    /// A rule accepts or removes this path, so it keeps a finding of its own for the rule to match.
    Decided(FieldPath),
}

/// Counts the objects at the path of one default.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct MemberOf(Group);

/// A default of a version that objects may be stored in. Only that version supplies defaults on a read.
struct ChangingDefault {
    version: Version,
    path: FieldPath,
    /// The old default, with the defaults below it.
    shown: Value,
    /// None if the field is gone altogether, which `field-pruned` reports.
    group: Option<Group>,
    /// The versions of the installed CRD that have this default, so that any write through them persists it.
    supplied_by: BTreeSet<String>,
    /// When the CRD's spec last changed, at the latest.
    spec_changed: Option<Timestamp>,
}

fn observers(context: &Context) -> Vec<PreparedObserver> {
    let mut observers: Vec<PreparedObserver> = Vec::new();
    if !context.changed {
        return observers;
    }
    let installed = context.installed();
    for old in installed.possibly_stored() {
        let Some(new) = context.target().version(&old.name) else { continue };
        old.schema.walk(&mut |path, node| {
            let Some(default) = &node.default else { return };
            let has_default =
                |version: &Version| version.schema.at(path).is_some_and(|node| node.default.as_ref() == Some(default));
            if has_default(new) || is_respelt(node, new.schema.at(path)) {
                return;
            }
            let mut shown = default.clone();
            Defaults::of(node).apply(&mut shown);
            let changing = ChangingDefault {
                version: old.clone(),
                path: path.clone(),
                shown,
                group: new.schema.at(path).map(|_| group_of(path, context)),
                supplied_by: installed
                    .versions
                    .iter()
                    .filter(|version| has_default(version))
                    .map(|version| version.name.clone())
                    .collect(),
                spec_changed: last_spec_change(installed),
            };
            observers.push(Box::new(move |seen, matches| changing.observe(seen, matches)));
        });
    }
    observers
}

fn is_respelt(old: &Schema, new: Option<&Schema>) -> bool {
    let defaults = old.default.as_ref().zip(new.and_then(|new| new.default.as_ref()));
    defaults.is_some_and(|(before, after)| before != after && means_the_same(old, before, after))
}

fn report_respelt(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let Some((old, new)) = context.compared_versions() else { return Vec::new() };
    let changed: BTreeSet<_> = context.schema_changes().iter().map(|change| &change.path).collect();
    let finding = |path: &FieldPath| {
        let (old_node, new_node) = (old.schema.at(path)?, new.schema.at(path));
        let change = describe_change(old_node.default.as_ref()?, new_node?.default.as_ref());
        is_respelt(old_node, new_node).then(|| {
            context.finding(&CHECK, Severity::Note).in_version(&new.name).at(path).saying(
                format!("Objects may show the default of {path} in another spelling."),
                format!("{change} Both are the same duration or quantity."),
                "Nothing.",
            )
        })
    };
    changed.into_iter().filter_map(finding).collect()
}

fn group_of(path: &FieldPath, context: &Context) -> Group {
    if context.accepts(&CHECK, Some(path)) || context.rules_remove(path) {
        Group::Decided(path.clone())
    } else if path.begins_with("status") {
        Group::Status
    } else {
        Group::Spec
    }
}

fn time_of(entry: &Value) -> Option<Timestamp> {
    entry["time"].as_str()?.parse().ok()
}

fn last_spec_change(crd: &Crd) -> Option<Timestamp> {
    let entries = crd.metadata.get("managedFields")?.as_array()?;
    let of_spec = entries.iter().filter(|entry| managed_fields::lists_field(entry, &["spec", "versions"]));
    of_spec.map(time_of).collect::<Option<Vec<_>>>()?.into_iter().max()
}

impl ChangingDefault {
    fn observe(&self, seen: &Seen<'_>, matches: &mut ObjectMatches) {
        let object = &seen.stored.object;
        let shows_it = self.path.find(object, |value| *value == self.shown).is_some();
        if !shows_it || !seen.stored.versions.contains(&self.version.name) || self.was_written_under_it(seen) {
            return;
        }
        let may_change = |concrete: &FieldPath| {
            let is_let_go = self.group.is_none() && seen.context.loss.is_unset_default(concrete, object);
            concrete.get(object) == Some(&self.shown) && !self.is_owned(concrete, object) && !is_let_go
        };
        if !self.path.expand(object).iter().any(may_change) {
            return;
        }
        matches.need(Need::PersistDefault(self.path.clone()));
        if let Some(group) = &self.group {
            let own_key = FindingKey::new(&CHECK, &self.version.name, self.path.clone());
            matches.add(own_key.because(MemberOf(group.clone())), Some(&self.shown));
            matches.add(FindingKey::for_crd(&CHECK).because(group.clone()), None);
        }
    }

    /// A field that a manager owns was in one of its requests, so etcd has it.
    fn is_owned(&self, concrete: &FieldPath, object: &Value) -> bool {
        let ownership = |entry| managed_fields::ownership(entry, object, &self.version.schema, concrete);
        managed_fields::entries(object).iter().any(|entry| ownership(entry) == Ownership::Listed)
    }

    /// Whether the object has provably been written since the schema has this default, which persisted it.
    fn was_written_under_it(&self, seen: &Seen<'_>) -> bool {
        let installed = seen.context.installed();
        let entries = managed_fields::entries(&seen.stored.object);
        let every_writer_supplies_it = if entries.is_empty() {
            installed.served().all(|version| self.supplied_by.contains(&version.name))
        } else {
            entries.iter().all(|entry| self.supplied_by.contains(object::group_version(entry).1))
        };
        // A create discards a status that is a subresource, with its defaults.
        let needs_status_write = self.path.begins_with("status") && self.version.has_status_subresource();
        let schema_never_changed = installed.metadata.get("generation").is_some_and(|generation| *generation == 1);
        let persists_it = |entry: &Value| {
            let is_later = time_of(entry)
                .zip(self.spec_changed)
                .is_some_and(|(written, changed)| written.duration_since(changed) > RELOAD_MARGIN);
            (schema_never_changed || is_later) && (!needs_status_write || entry["subresource"] == "status")
        };
        let create_persisted_it = schema_never_changed && !needs_status_write;
        every_writer_supplies_it && (create_persisted_it || entries.iter().any(persists_it))
    }
}

fn node_of<'a>(crd: &'a Crd, key: &FindingKey) -> Option<&'a Schema> {
    crd.version(&key.version)?.schema.at(&key.path)
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let context = evidence.context;
    let mut findings = Vec::new();
    for (group_key, group, affected) in evidence.counts.with_reason::<Group>(&CHECK) {
        let mut members = Vec::new();
        let mut reported = Subtrees::default();
        for (key, MemberOf(own_group), affected) in evidence.counts.with_reason(&CHECK) {
            if own_group == group && !reported.contain(&key.path) {
                reported.add(&key.path);
                members.push((key, affected));
            }
        }
        let Some(&(first, affected_at_first)) = members.first() else { continue };
        let severity = if first.path.begins_with("status") { Severity::Note } else { Severity::Warning };
        let (finding, consequence, change) = if members.len() == 1 {
            let is_removed = node_of(context.target(), first).is_none_or(|node| node.default.is_none());
            let effect = if is_removed { "vanish" } else { "change" };
            let consequence = format!("{} may {effect} in objects that show the old default.", first.path);
            (context.finding_for(&CHECK, severity, first, affected_at_first), consequence, change_at(first, context))
        } else {
            let paths = listed(members.iter().map(|(key, _)| &key.path));
            let changes: Vec<_> =
                members.iter().map(|(key, _)| format!("{}: {}", key.path, change_at(key, context))).collect();
            let consequence = format!("{paths} may change in objects that show the old defaults.");
            (context.finding_for(&CHECK, severity, group_key, affected), consequence, changes.join(" "))
        };
        let mut finding = finding.saying(
            consequence,
            format!("{change} Neither the CRD's generation nor managedFields proves that etcd holds the old value."),
            "No step persists the old default, so objects that do not have it in etcd follow the new schema.",
        );
        finding.offer_acceptance(&finding.path.clone().unwrap_or_default());
        findings.push(with_remedy(finding, &first.path, evidence));
    }
    findings
}

fn change_at(key: &FindingKey, context: &Context) -> String {
    let default_in = |crd| node_of(crd, key).and_then(|node| node.default.as_ref());
    describe_change(default_in(context.installed()).unwrap_or(&Value::Null), default_in(context.target()))
}

fn describe_change(before: &Value, after: Option<&Value>) -> String {
    let is_scalar = |value: &Value| !value.is_object() && !value.is_array();
    let Some(after) = after else { return "Its default is removed.".to_owned() };
    let after = if is_scalar(after) { after.to_string() } else { "another value".to_owned() };
    if is_scalar(before) {
        format!("Its default changes from {before} to {after}.")
    } else {
        format!("Its default changes to {after}.")
    }
}

fn with_remedy(finding: Finding, path: &FieldPath, evidence: &Evidence<'_>) -> Finding {
    if let Some(rule) = evidence.rule_that_removes(path) {
        return finding
            .remedied_by(evidence.step(&[StepKind::ApplyRules]), format!("A rule decides: {}.", rule.summary()));
    }
    finding.remedied_by(
        evidence.step(&[StepKind::PersistDefault(path.clone()), StepKind::RewriteObjects]),
        "The plan first persists the old default in etcd, so the objects stay as they are.",
    )
}
