use std::sync::Arc;

use super::context::{Context, Evidence};
use super::probe::{Probe, Test};
use super::tally::FindingKey;
use super::zero_value_defaulted::is_zero;
use super::{Check, Finding, Severity, suggest};
use crate::crd::{KubeVersion, Schema, Type, Version};
use crate::json::{Map, Text, json};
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

pub fn probes(context: &Context) -> Vec<Probe> {
    let Some((old, new)) = context.main_pair().filter(|_| context.changed) else { return Vec::new() };
    let mut probes = Vec::new();
    new.schema.walk(&mut |path, node| {
        let Some((name, parent)) =
            path.name().zip(path.parent()).filter(|_| node.default.is_none() && !path.begins_with("status"))
        else {
            return;
        };
        // To a Go client, a zero default and no value are the same.
        let is_new = |(key, child): &(&Text, &Schema)| {
            child.default.as_ref().is_some_and(|default| !is_zero(default))
                && old.schema.at(&path.field(key)).is_none_or(|old| old.default.is_none())
        };
        let defaulted: Vec<_> = node.properties.iter().filter(is_new).map(|(key, _)| key).collect();
        if !defaulted.is_empty() {
            let cause = FindingKey::new(&CHECK, &new.name, path.clone(), listed(defaulted));
            probes.push(Probe { path: parent, ..Probe::new(cause, Test::Lacks(name.to_owned())) });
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

pub fn report(evidence: &Evidence<'_>) -> Vec<Finding> {
    let Some((old, new)) = evidence.context.main_pair() else { return Vec::new() };
    evidence.each(&CHECK, Severity::Note, |mut finding, cause| {
        let path = &cause.path;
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
        finding.saying(format!("Objects without {path} would not get the new defaults below it."), format!("The new defaults are on {}.", cause.detail), remedy)
    })
}
