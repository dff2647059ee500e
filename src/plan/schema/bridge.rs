//! The bridge: a temporary CRD under which neither the old nor the new operator's fields are pruned.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::merge::{Holders, TOPOLOGY, make_atomic, make_structural, merge, opened};
use crate::crd::schema::{JUNCTORS, VALIDATIONS};
use crate::crd::{Additional, Crd, FieldPath, Schema, Version, diff};
use crate::json::{Map, Value, json};
use crate::rules::Verb;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Forward,
    /// A rollback, which takes the newer defaults out again.
    Back,
}

/// What a bridge is built from.
pub struct Bridge<'a> {
    /// The installed CRD, after any steps that come before the bridge. Its storage version stays.
    pub current: &'a Crd,
    /// The CRD that the bridge leads to.
    pub result: &'a Crd,
    /// The rules whose writes the bridge has to accept.
    pub rules: Vec<&'a Verb>,
    /// The versions that `managedFields` name; none if that is unknown.
    pub manager_versions: Option<&'a BTreeSet<String>>,
    pub direction: Direction,
}

impl Bridge<'_> {
    pub fn build(&self) -> Crd {
        let mut bridge = self.with_all_versions();
        // Under strategy None an object passes through the versions unchanged, so those that hold data share a schema.
        let shared = (!bridge.conversion.is_webhook()).then(|| self.shared_schema(&bridge.versions));
        for version in &mut bridge.versions {
            version.served = self.serves(version, shared.is_some());
            // With `spec.preserveUnknownFields` still on, no schema prunes anything.
            if !self.result.legacy_preserve {
                version.schema = Arc::new(self.schema_for(version, shared.as_ref()));
                version.has_schema = true;
            }
        }
        super::selectable::settle(&mut bridge);
        // Read back as the server would hold it, without the settings that the edits left empty.
        let stored_versions = bridge.stored_versions.clone();
        Crd { stored_versions, ..Crd::from_json(&bridge.to_manifest()).unwrap_or(bridge) }
    }

    /// The current CRD with the result's new versions, and with the settings that the bridge has.
    fn with_all_versions(&self) -> Crd {
        let Self { current, result, .. } = *self;
        let adds_version = result.served().any(|version| !current.serves(&version.name))
            || current.storage().name != result.storage().name;
        // An old webhook cannot convert to a version that it does not know.
        let keeps_conversion = !result.conversion.is_webhook() && !adds_version;
        let mut bridge = Crd {
            conversion: if keeps_conversion { &current.conversion } else { &result.conversion }.clone(),
            legacy_preserve: result.legacy_preserve,
            metadata: approval_annotation(current, result),
            ..current.clone()
        };
        // A short name that the result gives up may be another CRD's by now.
        let short_names: Vec<_> =
            current.short_names().filter(|name| result.short_names().any(|kept| kept == *name)).collect();
        bridge.names.remove("shortNames");
        if !short_names.is_empty() {
            bridge.names.insert("shortNames", short_names.into_iter().collect());
        }
        let new_versions = result.versions.iter().filter(|version| current.version(&version.name).is_none());
        bridge.versions.extend(new_versions.map(|version| Version { storage: false, ..version.clone() }));
        bridge
    }

    fn serves(&self, version: &Version, uses_strategy_none: bool) -> bool {
        let loses_its_webhook = uses_strategy_none
            && self.current.conversion.is_webhook()
            && !self.holds_data(&version.name)
            && version.schema != self.current.storage().schema;
        self.result.serves(&version.name) || (self.current.serves(&version.name) && !loses_its_webhook)
    }

    /// Whether objects are stored in this version, or the plan's steps read or write them through it.
    fn holds_data(&self, name: &str) -> bool {
        let Self { current, result, .. } = *self;
        let is_stored_unconverted =
            !current.conversion.is_webhook() && current.possibly_stored().any(|stored| stored.name == name);
        let used_by_steps = [current.storage(), current.request_version(), result.storage(), result.request_version()];
        is_stored_unconverted || used_by_steps.iter().any(|version| version.name == name)
    }

    fn current_schema(&self, name: &str) -> Option<Schema> {
        let schema = &self.current.version(name)?.schema;
        Some(if self.current.legacy_preserve { opened_root(schema) } else { Schema::clone(schema) })
    }

    /// `old` merged with the result's schema of this version. Either may be absent.
    fn merged_with_result(&self, old: Option<Schema>, name: &str) -> Schema {
        let new = self.result.version(name).map(|version| &*version.schema);
        let old = old.or_else(|| new.cloned()).unwrap_or_default();
        merge(&old, new.unwrap_or(&old), Holders::First)
    }

    /// One schema that holds what any version with data holds, before or after.
    fn shared_schema(&self, versions: &[Version]) -> Schema {
        let mut with_data: Vec<_> = versions.iter().filter(|version| self.holds_data(&version.name)).collect();
        with_data.sort_by_key(|version| !version.storage);
        // If the current CRD has a webhook, every object has been converted to its storage version by now.
        let with_objects = with_data.iter().filter(|version| version.storage || !self.current.conversion.is_webhook());
        let current_schemas = with_objects.filter_map(|version| self.current_schema(&version.name));
        let mut shared = current_schemas.reduce(|a, b| merge(&a, &b, Holders::Both));
        for version in with_data {
            shared = Some(self.merged_with_result(shared, &version.name));
        }
        shared.unwrap_or_default()
    }

    fn schema_for(&self, version: &Version, shared: Option<&Schema>) -> Schema {
        let name = &version.name;
        let own = || self.merged_with_result(self.current_schema(name), name);
        let may_have_writers = version.served && self.manager_versions.is_none_or(|named| named.contains(name));
        let mut schema = match shared {
            Some(shared) if self.holds_data(name) => shared.clone(),
            Some(shared) if may_have_writers => merge(shared, &own(), Holders::First),
            _ => own(),
        };
        self.set_defaults(&mut schema, name, shared.is_some() && self.holds_data(name));
        for rule in &self.rules {
            allow_writes_of(&mut schema, rule);
        }
        make_structural(&mut schema);
        schema
    }

    /// Going forward, the current defaults stay until the final CRD goes in, and new ones are added beside them.
    fn set_defaults(&self, schema: &mut Schema, name: &str, takes_storage_defaults: bool) {
        let is_forward = self.direction == Direction::Forward;
        let current = if is_forward { self.current.version(name) } else { None };
        let storage = takes_storage_defaults.then(|| self.result.storage());
        let of_result: Vec<_> = self.result.version(name).into_iter().chain(storage).collect();
        let written_by_rules: Vec<_> = self.rules.iter().filter_map(|rule| rule.writes()).collect();
        set_each_default(schema, &FieldPath::root(), &|path| {
            let default_in = |version: &Version| version.schema.at(path)?.default.clone();
            if let Some(default) = current.and_then(default_in) {
                return Some(default);
            }
            let default = of_result.iter().copied().find_map(default_in)?;
            // A new default must not take the place that a rule is about to fill.
            let is_filled_by_rule = is_forward && written_by_rules.iter().any(|written| path.contains(written));
            (!is_filled_by_rule).then_some(default)
        });
    }
}

/// The one annotation that the server reads: a group under `k8s.io` is refused without it.
fn approval_annotation(current: &Crd, result: &Crd) -> Map {
    const KEY: &str = "api-approved.kubernetes.io";
    let approval = current.annotation(KEY).or(result.annotation(KEY));
    approval.map(|text| ("annotations".to_owned(), json!({KEY: text}))).into_iter().collect()
}

/// What a legacy CRD's schema becomes once `spec.preserveUnknownFields` is off, if nothing is to be pruned.
pub fn opened_root(schema: &Schema) -> Schema {
    let mut open = opened(schema);
    make_structural(&mut open);
    open
}

/// Whether two CRDs treat objects alike.
pub fn is_equivalent(a: &Crd, b: &Crd) -> bool {
    let without_schemas = |crd: &Crd| Crd {
        versions: crd.versions.iter().map(|v| Version { schema: Arc::default(), ..v.clone() }).collect(),
        ..crd.clone()
    };
    without_schemas(a).same_spec(&without_schemas(b))
        && a.versions.iter().zip(&b.versions).all(|(a, b)| diff::changes(&a.schema, &b.schema).is_empty())
}

fn set_each_default(node: &mut Schema, path: &FieldPath, default_at: &impl Fn(&FieldPath) -> Option<Value>) {
    node.default = default_at(path);
    for segment in node.children().map(|(segment, _)| segment).collect::<Vec<_>>() {
        if let Some(child) = node.child_mut(&segment) {
            set_each_default(child, &path.join(segment), default_at);
        }
    }
}

/// Removes the validation that could refuse a rule's write, such as immutability, or a `oneOf` of the old and new field.
fn allow_writes_of(root: &mut Schema, rule: &Verb) {
    for path in rule.subject().into_iter().chain(rule.writes()) {
        let mut node = Some(&mut *root);
        for (depth, segment) in path.0.iter().enumerate() {
            let Some(ancestor) = node else { break };
            loosen_ancestor(ancestor, path, depth, rule.may_remove() == Some(path));
            node = ancestor.child_mut(segment);
        }
        let Some(node) = node else { continue };
        if matches!(rule, Verb::Convert { .. }) && !node.int_or_string {
            *node = Schema { nullable: node.nullable, default: node.default.take(), ..Schema::anything() };
        }
        node.edit_all(&mut |node| node.keywords.retain(|keyword, _| TOPOLOGY.contains(&keyword.as_str())));
    }
}

/// `ancestor` is the node at the first `depth` segments of `path`.
fn loosen_ancestor(ancestor: &mut Schema, path: &FieldPath, depth: usize, is_removed: bool) {
    let constrains_children = |keyword: &str| {
        JUNCTORS.contains(&keyword) || [VALIDATIONS, "minProperties", "maxProperties"].contains(&keyword)
    };
    ancestor.keywords.retain(|keyword, _| !constrains_children(keyword));
    if ancestor.additional == Additional::Allowed(false) {
        ancestor.additional = Additional::Absent;
    }
    let item_field = FieldPath(path.0[depth..(depth + 2).min(path.0.len())].to_vec());
    if is_removed && ancestor.list_map_keys().any(|key| Some(key) == item_field.name()) {
        make_atomic(ancestor);
    }
    let is_parent = depth + 1 == path.0.len();
    if is_parent && let Some(Value::Array(required)) = ancestor.keywords.get_mut("required") {
        required.retain(|name| name.as_str() != path.name());
    }
}

#[test]
fn a_bridge_holds_both_sides_and_keeps_storage_and_old_defaults() {
    let crd = |version: &str, spec: Value| {
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": spec}}});
        let versions =
            json!([{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}]);
        Crd::from_json(&json!({
            "apiVersion": "apiextensions.k8s.io/v1", "metadata": {"name": "buses.example.com"},
            "spec": {"group": "example.com", "scope": "Cluster", "names": {"kind": "Bus", "plural": "buses"}, "versions": versions},
        }))
        .unwrap()
    };
    let number = |default: i64| json!({"type": "integer", "default": default});
    let current = crd("v1", json!({"wait": {"type": "integer"}, "seats": number(3)}));
    let result = crd("v2", json!({"dwell": number(9), "seats": number(5), "doors": number(2)}));
    let rule: Verb = json!({"move": {"from": "spec.wait", "to": "spec.dwell"}}).decode().unwrap();
    let bridge = Bridge {
        current: &current,
        result: &result,
        rules: vec![&rule],
        manager_versions: None,
        direction: Direction::Forward,
    }
    .build();
    assert_eq!((bridge.storage().name.as_str(), bridge.served().count()), ("v1", 2));
    assert_eq!(
        bridge.storage().schema.to_json()["properties"]["spec"]["properties"],
        json!({"wait": {"type": "integer"}, "dwell": {"type": "integer"}, "seats": number(3), "doors": number(2)})
    );
}
