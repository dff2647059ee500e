use std::sync::Arc;

use super::zero_value_defaulted::is_zero;
use super::{Check, Context, Evidence, Finding, FindingKey, Hook, Probe, Severity, Test, suggest};
use crate::crd::{KubeVersion, Schema, Type, Version};
use crate::json::{Map, json};
use crate::simulate::validate::Validator;
use crate::words::listed;

pub const CHECK: Check = Check {
    id: "default-unreachable",
    title: "Nested defaults never reach objects that lack the parent",
    what: "New defaults lie below an optional parent. Objects without that parent get none of them, though the operator may count on them.",
    why: "Defaulting never creates an absent parent for the sake of its children.",
    example: "`spec.resolver.enabled` gains `default: true`. An object with no `spec.resolver` still has no `enabled`.",
    way_out: "`default: {}` on the parent makes the defaults reach every object, where the server accepts it: it checks that default before filling in the children, so a required child rules it out. Otherwise use a `set` rule.",
};

pub const HOOKS: &[Hook] = &[Hook::Probes(probes), Hook::ReportUpgraded(report)];

/// The children of the absent parent that gain a default.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct NewDefaults(Vec<String>);

fn probes(context: &Context) -> Vec<Probe> {
    let mut probes = Vec::new();
    let Some((old, new)) = context.compared_versions() else { return probes };
    if !context.changed {
        return probes;
    }
    new.schema.walk(&mut |path, node| {
        let Some(name) = path.name() else { return };
        if node.default.is_some() || path.begins_with("status") {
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
            let parent = path.parent().unwrap_or_default();
            probes.push(Probe { path: parent, ..Probe::new(key, Test::Lacks(name.to_owned())) });
        }
    });
    probes
}

fn accepts_empty_default(node: &Schema, version: &Version, server: KubeVersion) -> bool {
    let root = Schema { properties: Map::from_iter([("parent", node.clone())]), ..Schema::of_type(Type::Object) };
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
        let remedy = if can_be_defaulted {
            format!("If every object should get them, the CRD needs default: {{}} on {path}.")
        } else {
            format!("The server would refuse an empty default on {path}, which is not valid when empty. Use a set rule where it is wanted.")
        };
        // A parent that must be filled in, or that is new, is an optional feature rather than an oversight.
        if can_be_defaulted && old.schema.at(path).is_some() {
            finding.severity = Severity::Warning;
        }
        finding.suggestions = vec![suggest::accept_rule(&finding.crd, &CHECK, path), suggest::set_rule(&finding.crd, path)];
        let consequence = format!("Objects without {path} would not get the new defaults below it.");
        finding.saying(consequence, format!("The new defaults are on {}.", listed(children)), remedy)
    })
}
