use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError, RwLock};

use super::zero_value_defaulted::is_zero;
use super::{Check, Context, Evidence, Finding, FindingKey, Hook, ObjectMatches, PreparedObserver, Severity, suggest};
use crate::crd::schema::VALIDATIONS;
use crate::crd::{FieldPath, KubeVersion, Schema, Type, Version};
use crate::json::{Text, Value, json};
use crate::simulate::validate::Validator;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "default-unreachable",
    harm: None,
    title: "Nested defaults never reach objects that lack the parent",
    what: "New defaults lie below an optional parent. Objects without that parent get none of them, though the operator may count on them.",
    why: "Defaulting never creates an absent parent for the sake of its children. It is only a note where the parent is new, had defaults below it already, or is one of several alternatives.",
    example: "`spec.resolver.enabled` gains `default: true`. An object with no `spec.resolver` still has no `enabled`.",
    way_out: "`default: {}` on the parent makes the defaults reach every object, where the server accepts it: it checks that default before filling in the children, so a required child rules it out. Otherwise use a `set` rule.",
};

pub const HOOKS: &[Hook] = &[Hook::PrepareObservers(observers), Hook::ReportUpgraded(report)];

/// The children of the absent parent that gain a default.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct NewDefaults(Vec<String>);

/// How objects use the parent's siblings, which tells whether the parent is one of several alternatives.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    NeitherParentNorSibling,
    SiblingWithoutParent(Text),
    SiblingBesideParent(Text),
}

/// An optional parent that gains defaults below it.
struct Parent {
    key: FindingKey,
    holder_path: FieldPath,
    /// The report asks only whether a usage occurs, so each is counted for the first object that shows it.
    usages_counted: RwLock<BTreeSet<Usage>>,
}

fn observers(context: &Context) -> Vec<PreparedObserver> {
    let mut observers: Vec<PreparedObserver> = Vec::new();
    let Some((old, new)) = context.compared_versions() else { return observers };
    if !context.changed {
        return observers;
    }
    new.schema.walk(&mut |path, node| {
        if path.name().is_none() || node.default.is_some() || path.begins_with("status") {
            return;
        }
        let mut defaulted = Vec::new();
        for (key, child) in &node.properties {
            // To a Go client, a zero default and no value are the same.
            let has_default = child.default.as_ref().is_some_and(|default| !is_zero(default));
            if has_default && old.schema.at(&path.field(key)).is_none_or(|old| old.default.is_none()) {
                defaulted.push(key.to_string());
            }
        }
        if !defaulted.is_empty() {
            let key = FindingKey::new(&CHECK, &new.name, path.clone()).because(NewDefaults(defaulted));
            let parent =
                Parent { key, holder_path: path.parent().unwrap_or_default(), usages_counted: RwLock::default() };
            observers.push(Box::new(move |seen, matches| parent.observe(&seen.stored.object, matches)));
        }
    });
    observers
}

impl Parent {
    fn observe(&self, object: &Value, matches: &mut ObjectMatches) {
        let name = self.key.path.name().unwrap_or_default();
        let is_section = |value: &Value| {
            value.is_object() || value.as_array().is_some_and(|items| items.iter().any(Value::is_object))
        };
        let mut lacks_parent = false;
        self.holder_path.visit(object, &mut |holder| {
            let Some(fields) = holder.as_object() else { return };
            let has_parent = fields.contains_key(name);
            lacks_parent |= !has_parent;
            let mut has_sibling = false;
            for (sibling, _) in fields.iter().filter(|(sibling, value)| sibling.as_str() != name && is_section(value)) {
                let usage = if has_parent { Usage::SiblingBesideParent } else { Usage::SiblingWithoutParent };
                self.count_once(usage(sibling.clone()), matches);
                has_sibling = true;
            }
            if !has_parent && !has_sibling {
                self.count_once(Usage::NeitherParentNorSibling, matches);
            }
        });
        if lacks_parent {
            matches.add(self.key.clone(), None);
        }
    }

    fn count_once(&self, usage: Usage, matches: &mut ObjectMatches) {
        if !self.usages_counted.read().unwrap_or_else(PoisonError::into_inner).contains(&usage) {
            self.usages_counted.write().unwrap_or_else(PoisonError::into_inner).insert(usage.clone());
            matches.add(self.key.clone().because(usage), None);
        }
    }
}

/// Whether the schema makes the presence of a field a choice: by a junctor, a CEL rule, or a limit of one property.
fn schema_offers_choice(holder: &Schema, name: &str) -> bool {
    let quoted = Value::from(name).to_string();
    let in_junctor = ["oneOf", "anyOf"]
        .iter()
        .any(|junctor| holder.list(junctor).iter().any(|branch| branch.to_string().contains(&quoted)));
    let presence_test = format!("has(self.{name})");
    let in_rule = holder
        .list(VALIDATIONS)
        .iter()
        .any(|rule| rule["rule"].as_str().is_some_and(|rule| rule.contains(&presence_test)));
    in_junctor || in_rule || holder.keywords.get("maxProperties").is_some_and(|limit| *limit == 1)
}

/// Whether every object without the parent has some sibling, and there is a sibling that never occurs beside it.
fn objects_choose_another(key: &FindingKey, evidence: &Evidence<'_>) -> bool {
    let occurs = |usage: Usage| evidence.counts.get(&key.clone().because(usage)).is_some();
    let mut usages = evidence.counts.with_reason::<Usage>(&CHECK).filter(|(own, ..)| own.path == key.path);
    let has_exclusive_sibling = usages.any(|(_, usage, _)| {
        matches!(usage, Usage::SiblingWithoutParent(sibling) if !occurs(Usage::SiblingBesideParent(sibling.clone())))
    });
    has_exclusive_sibling && !occurs(Usage::NeitherParentNorSibling)
}

fn accepts_empty_default(node: &Schema, version: &Version, server: KubeVersion) -> bool {
    let root = Schema { properties: [("parent", node.clone())].into_iter().collect(), ..Schema::of_type(Type::Object) };
    let holder = Version { schema: Arc::new(root), settings: Default::default(), ..version.clone() };
    let object = json!({"apiVersion": "a.b/v1", "kind": "A", "metadata": {"name": "a"}, "parent": {}});
    Validator::new(&holder, server).assess(&object, &object).is_clean()
}

fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let Some((old, new)) = evidence.context.compared_versions() else { return Vec::new() };
    evidence.each_with_reason(&CHECK, Severity::Note, |mut finding, key, NewDefaults(children)| {
        let path = &key.path;
        let node = new.schema.at(path).cloned().unwrap_or_default();
        let can_be_defaulted = accepts_empty_default(&node, new, evidence.context.upgrade.target.kube_version);
        let holder = new.schema.at(&path.parent().unwrap_or_default());
        let is_alternative = holder.is_some_and(|holder| schema_offers_choice(holder, path.name().unwrap_or_default()))
            || objects_choose_another(key, evidence);
        let remedy = if is_alternative {
            format!("Nothing, if these objects use an alternative to {path}, as they seem to.")
        } else if can_be_defaulted {
            format!("If every object should get them, the CRD needs default: {{}} on {path}.")
        } else {
            format!("The server would refuse an empty default on {path}, which is not valid when empty. Use a set rule where it is wanted.")
        };
        // A parent that is new or must be filled in is an optional feature, and one that had defaults below it already
        // is no new risk.
        let had_no_defaults = old.schema.at(path).is_some_and(|parent| parent.properties.values().all(|child| child.default.is_none()));
        if can_be_defaulted && had_no_defaults && !is_alternative {
            finding.severity = Severity::Warning;
        }
        finding.suggestions = vec![suggest::accept_rule(&finding.crd, CHECK.id, path), suggest::set_rule(&finding.crd, path)];
        let consequence = format!("Objects without {path} would not get the new defaults below it.");
        finding.saying(consequence, format!("The new defaults are on {}.", listed(children)), remedy)
    })
}
