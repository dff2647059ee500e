//! Puts the additions that the live CRDs record into a later render, which is what `crdplan post-render` does.

use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use crate::additions::{AdditionKind, AdditionsRecord, KeptField};
use crate::crd::{Additional, Crd, Schema};
use crate::json::Value;
use crate::plan::schema::merge::shape_of;

const PLAN_INSTEAD: &str = "Plan this upgrade with crdplan plan, which looks at the objects";

/// Returns the additions that it made. Fails where they cannot be made, rather than let values be pruned.
pub fn keep_additions(manifest: &mut Value, live: &Crd) -> Result<Vec<KeptField>> {
    let Some(record) = AdditionsRecord::of(live) else { return Ok(Vec::new()) };
    let mut rendered = Crd::from_json(manifest)?;
    ensure!(
        !record.kept.is_empty() || rendered.same_spec(live),
        "{}: an earlier crdplan made additions to this CRD without listing them. {PLAN_INSTEAD} and lists them",
        live.name
    );
    let new_storage = rendered.storage();
    for kept in record.kept.iter().filter(|kept| kept.version == live.storage().name) {
        let is_pruned_in_storage = new_storage.name != kept.version && !kept.is_kept_by(&new_storage.schema);
        ensure!(
            !is_pruned_in_storage,
            "{}: the storage version becomes {}, which prunes the values kept by {kept}. {PLAN_INSTEAD}",
            live.name,
            new_storage.name
        );
    }

    let mut made = Vec::new();
    for kept in &record.kept {
        let Some(version) = rendered.versions.iter_mut().find(|version| version.name == kept.version) else { continue };
        if kept.is_kept_by(&version.schema) {
            continue;
        }
        let live_node = live.version(&kept.version).and_then(|version| version.schema.at(&kept.path));
        add(Arc::make_mut(&mut version.schema), kept, live_node);
        if !kept.is_kept_by(&version.schema) {
            bail!("{}: the new schema has no place for {kept}. {PLAN_INSTEAD}", live.name);
        }
        made.push(kept.clone());
    }
    if !made.is_empty() {
        let mut edited = rendered.to_manifest();
        manifest["apiVersion"] = edited["apiVersion"].take();
        manifest["spec"] = edited["spec"].take();
    }
    Ok(made)
}

/// Does nothing if the schema lacks the node that the addition goes into.
fn add(root: &mut Schema, kept: &KeptField, live_node: Option<&Schema>) {
    if kept.kind == AdditionKind::Declaration {
        let parent = kept.path.parent().and_then(|parent| root.at_mut(&parent));
        if let (Some(parent), Some(name)) = (parent, kept.path.name()) {
            parent.properties.insert(name, live_node.map_or_else(Schema::anything, shape_of));
        }
        return;
    }
    let Some(node) = root.at_mut(&kept.path) else { return };
    let is_open_map = node.additional == Additional::Allowed(true) && node.properties.is_empty();
    if kept.kind == AdditionKind::Nullable {
        node.nullable = true;
    } else if is_open_map {
        // `additionalProperties: true` empties the objects below it whatever marker stands beside it.
        node.additional = Additional::Schema(Box::new(Schema { nullable: true, ..Schema::anything() }));
    } else {
        node.preserve_unknown = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::additions::ADDITIONS_ANNOTATION;
    use crate::json::json;

    fn crd(version: &str, properties: Value) -> Value {
        let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "things.a.b"},
            "spec": {
                "group": "a.b", "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
                "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
            },
        })
    }

    fn post_rendered(kept: Value, mut manifest: Value) -> Result<Value> {
        let mut live = crd("v1", json!({"spec": {"type": "object", "properties": {"old": {"type": "integer"}}}}));
        live["metadata"]["annotations"][ADDITIONS_ANNOTATION] = json!({"target": "", "kept": kept}).to_string().into();
        keep_additions(&mut manifest, &Crd::from_json(&live).unwrap())?;
        Ok(manifest["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"].take())
    }

    #[test]
    fn a_declaration_takes_its_type_from_the_live_crd() {
        let kept = json!([{"version": "v1", "path": "spec.old", "kind": "declaration"}]);
        let spec = post_rendered(kept, crd("v1", json!({"spec": {"type": "object"}}))).unwrap();
        assert_eq!(spec, json!({"type": "object", "properties": {"old": {"type": "integer"}}}));
    }

    #[test]
    fn a_render_that_cannot_take_the_additions_is_refused() {
        let marker = json!([{"version": "v1", "path": "spec", "kind": "marker"}]);
        let spec = json!({"spec": {"type": "object"}});
        let refusal = |kept: &Value, manifest| post_rendered(kept.clone(), manifest).unwrap_err().to_string();
        assert!(refusal(&marker, crd("v1", json!({}))).contains("has no place for"));
        assert!(refusal(&marker, crd("v2", spec.clone())).contains("the storage version becomes v2"));
        assert!(refusal(&json!([]), crd("v1", spec)).contains("without listing them"));
    }
}
