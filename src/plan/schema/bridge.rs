//! The bridge: a CRD that holds the old and the new together.

use std::sync::Arc;

use crate::crd::schema::{JUNCTORS, VALIDATIONS};
use crate::crd::{Additional, Crd, FieldPath, Schema, Version, diff};
use crate::plan::rules::Verb;
use crate::plan::schema::merge::{Holders, TOPOLOGY, make_atomic, make_structural, merge, opened};
use crate::plan::steps::per_crd::{Direction, Transition};

/// `current` is the installed CRD after any steps that come before the bridge. Storage stays where it is.
pub fn bridge(current: &Crd, transition: &Transition<'_>) -> Crd {
    let result = transition.result;
    let adds_version = result.served().any(|version| !current.serves(&version.name))
        || current.storage().name != result.storage().name;
    // An old webhook cannot convert to a version that it does not know.
    let keeps_conversion = !result.conversion.is_webhook() && !adds_version;
    let mut bridge = Crd {
        conversion: if keeps_conversion { &current.conversion } else { &result.conversion }.clone(),
        legacy_preserve: result.legacy_preserve,
        metadata: approval(current, result),
        ..current.clone()
    };
    let short_names: Vec<_> =
        current.short_names().filter(|name| result.short_names().any(|kept| kept == *name)).collect();
    bridge.names.remove("shortNames");
    bridge.names.extend((!short_names.is_empty()).then(|| ("shortNames", short_names.into_iter().collect())));
    bridge.versions.extend(
        result
            .versions
            .iter()
            .filter(|v| current.version(&v.name).is_none())
            .map(|v| Version { storage: false, ..v.clone() }),
    );

    let old_schema = |name: &str| {
        let schema = &current.version(name)?.schema;
        Some(if current.legacy_preserve { opened_root(schema) } else { (**schema).clone() })
    };
    let new_schema = |name: &str| result.version(name).map(|version| (*version.schema).clone());
    let both = |old: Option<Schema>, new: Option<Schema>| {
        let old = old.or(new.clone()).unwrap_or_default();
        merge(&old, new.as_ref().unwrap_or(&old), Holders::First)
    };
    let relabels = !bridge.conversion.is_webhook();
    let holds_data = |name: &str| {
        let is_stored = current.possibly_stored().any(|stored| stored.name == name) && !current.conversion.is_webhook();
        is_stored
            || [current.storage(), current.request_version(), result.storage(), result.request_version()]
                .iter()
                .any(|version| version.name == name)
    };
    // Under strategy None the data passes through all these versions as it is, so they share one schema.
    let hub = relabels.then(|| {
        let mut holders: Vec<_> = bridge.versions.iter().filter(|version| holds_data(&version.name)).collect();
        holders.sort_by_key(|version| !version.storage);
        let converted = |version: &&&Version| version.storage || !current.conversion.is_webhook();
        let old = holders
            .iter()
            .filter(converted)
            .filter_map(|version| old_schema(&version.name))
            .reduce(|a, b| merge(&a, &b, Holders::Both));
        holders.iter().fold(old, |hub, version| Some(both(hub, new_schema(&version.name)))).unwrap_or_default()
    });

    for version in &mut bridge.versions {
        let (name, was) = (version.name.clone(), current.version(&version.name));
        let needed_the_webhook = relabels
            && current.conversion.is_webhook()
            && !holds_data(&name)
            && version.schema != current.storage().schema;
        version.served = result.serves(&name) || current.serves(&name) && !needed_the_webhook;
        if result.legacy_preserve {
            continue;
        }
        let is_written_through = transition.managers.is_none_or(|named| named.contains(&name)) && version.served;
        let own = || both(old_schema(&name), new_schema(&name));
        let mut schema = match &hub {
            Some(hub) if holds_data(&name) => hub.clone(),
            Some(hub) if is_written_through => merge(hub, &own(), Holders::First),
            _ => own(),
        };
        let old_defaults = was.filter(|_| transition.direction == Direction::Forward).map(|version| &*version.schema);
        let inherited = (relabels && holds_data(&name)).then(|| result.storage());
        let new_defaults: Vec<_> =
            result.version(&name).into_iter().chain(inherited).map(|version| &*version.schema).collect();
        let rules = || transition.rules.iter().chain(transition.late_rules);
        let written: Vec<_> = rules().filter_map(Verb::writes).collect();
        copy_defaults(&mut schema, &FieldPath::root(), &|path| {
            let default_in = |schema: &Schema| schema.at(path)?.default.clone();
            // A new default must not take the place that a rule is about to fill.
            let is_free =
                transition.direction == Direction::Back || !written.iter().any(|written| path.contains(written));
            old_defaults
                .and_then(default_in)
                .or_else(|| new_defaults.iter().copied().filter(|_| is_free).find_map(default_in))
        });
        rules().for_each(|rule| make_room(&mut schema, rule));
        make_structural(&mut schema);
        drop_unselectable_fields(version, &schema);
        (version.schema, version.has_schema) = (Arc::new(schema), true);
    }
    // Read back as the server would hold it, without the settings that the edits left empty.
    Crd { stored_versions: bridge.stored_versions.clone(), ..Crd::from_json(&bridge.to_manifest()).unwrap_or(bridge) }
}

/// The one annotation that the server reads: a group under `k8s.io` is refused without it.
fn approval(current: &Crd, result: &Crd) -> crate::json::Map {
    const KEY: &str = "api-approved.kubernetes.io";
    let approval = current.annotation(KEY).or(result.annotation(KEY));
    approval.map(|text| ("annotations".to_owned(), crate::json::json!({KEY: text}))).into_iter().collect()
}

/// What a legacy CRD's schema becomes once the flag is off, if nothing is to be pruned.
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

fn copy_defaults(node: &mut Schema, path: &FieldPath, default_at: &impl Fn(&FieldPath) -> Option<crate::json::Value>) {
    node.default = default_at(path);
    for segment in node.children().map(|(segment, _)| segment).collect::<Vec<_>>() {
        if let Some(child) = node.child_mut(&segment) {
            copy_defaults(child, &path.join(segment), default_at);
        }
    }
}

/// Lifts whatever could refuse a rule's write, such as immutability, or the old and new field side by side.
fn make_room(root: &mut Schema, rule: &Verb) {
    for path in rule.subject().into_iter().chain(rule.writes()) {
        let mut node = Some(&mut *root);
        for (depth, segment) in path.0.iter().enumerate() {
            let Some(parent) = node else { break };
            let lifted = |keyword: &str| {
                JUNCTORS.contains(&keyword) || [VALIDATIONS, "minProperties", "maxProperties"].contains(&keyword)
            };
            parent.keywords.retain(|keyword, _| !lifted(keyword));
            if parent.additional == Additional::Allowed(false) {
                parent.additional = Additional::Absent;
            }
            let key = FieldPath(path.0[depth..(depth + 2).min(path.0.len())].to_vec());
            if rule.removes() == Some(path) && parent.list_map_keys().any(|name| Some(name) == key.name()) {
                make_atomic(parent);
            }
            if let (Some(crate::json::Value::Array(required)), true) =
                (parent.keywords.get_mut("required"), depth + 1 == path.0.len())
            {
                required.retain(|name| name.as_str() != path.name());
            }
            node = parent.child_mut(segment);
        }
        let Some(node) = node else { continue };
        if matches!(rule, Verb::Convert { .. }) && !node.int_or_string {
            *node = Schema { nullable: node.nullable, default: node.default.take(), ..Schema::anything() };
        }
        node.edit_all(&mut |node| node.keywords.retain(|keyword, _| TOPOLOGY.contains(&keyword.as_str())));
    }
}

/// A selectable field must be a string, an integer or a boolean, which a field of two types is not.
fn drop_unselectable_fields(version: &mut Version, schema: &Schema) {
    if let Some(crate::json::Value::Array(fields)) = version.settings.get_mut("selectableFields") {
        let node = |field: &crate::json::Value| schema.at(&field["jsonPath"].as_str()?.parse().ok()?);
        fields.retain(|field| {
            node(field).is_some_and(|node| ["string", "integer", "boolean"].contains(&node.type_name()))
        });
    }
}
