//! Gives each CRD back to its installer once a run is over.
//!
//! A write makes crdplan the field manager of what it changed. Left so, a later server-side apply by Helm 4 or Flux
//! conflicts with it, and even a forced one cannot remove a field that crdplan holds.

use anyhow::{Context, Result};

use super::crd_writer::update_crd;
use super::session::Session;
use crate::cluster::{Cluster, FIELD_MANAGER, LiveCrd, WriteMode, crd_resource};
use crate::crd::object::managed_fields::{
    FieldSet, add_fields, entries, field_set, is_same_manager, lists_field, set_fields,
};
use crate::crd::object::{self, LAST_APPLIED};
use crate::crd::{Conversion, ObjectName};
use crate::installer::field_manager;
use crate::installer::helm::RESOURCE_POLICY;
use crate::json::Value;
use crate::plan::Plan;

const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Hands back every CRD that the plan has steps for. It writes nothing where crdplan manages no field.
pub async fn after_run(session: &Session, plan: &Plan) -> Result<()> {
    let names: std::collections::BTreeSet<_> = plan.steps.iter().filter_map(|step| step.crd.as_deref()).collect();
    hand_back(session, names).await
}

/// A CRD that crdplan created goes to the installer of the others.
pub async fn hand_back<'a>(session: &Session, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
    let cluster = &session.cluster;
    let read_managers = async |name: &'a str| {
        let object_name = ObjectName { namespace: None, name: name.to_owned() };
        let crd = cluster.get_metadata(&crd_resource(), &object_name).await?.unwrap_or_default();
        Ok((
            field_manager::of_installer(entries(&crd), &crd).cloned(),
            entries(&crd).iter().any(is_crdplan).then_some(name),
        ))
    };
    let mut installers = Vec::new();
    let mut held = Vec::new();
    for (found, held_name) in session.for_each_crd(names.into_iter().map(&read_managers)).await? {
        if let Some(found) = found
            && !installers.iter().any(|known| is_same_manager(known, &found))
        {
            installers.push(found);
        }
        held.extend(held_name);
    }
    let hand_over = async |name: &'a str| {
        let cannot = || format!("cannot hand {name} back to its installer; run the same command again");
        edit_crd(cluster, name, update_last_applied).await.with_context(cannot)?;
        // A write that changes a field makes crdplan its manager, so this one must change nothing else.
        edit_crd(cluster, name, |crd| give_up_fields(crd, &installers)).await.with_context(cannot)
    };
    session.for_each_crd(held.into_iter().map(&hand_over)).await.map(drop)
}

/// Writes the CRD if `edit` changes it. `edit` must leave the spec alone.
#[expect(clippy::disallowed_methods, reason = "it writes a CRD")]
pub async fn edit_crd(cluster: &Cluster, name: &str, edit: impl Fn(&mut Value)) -> Result<()> {
    let write = async |live: LiveCrd| {
        let mut crd = live.json.clone();
        edit(&mut crd);
        if crd["metadata"] != live.json["metadata"] {
            cluster.replace_object(&crd_resource(), &crd, WriteMode::Persist).await?;
        }
        Ok(())
    };
    update_crd(cluster, name, write).await.map(drop)
}

fn is_crdplan(entry: &Value) -> bool {
    entry["manager"] == FIELD_MANAGER
}

fn give_up_fields(crd: &mut Value, other_installers: &[Value]) {
    let (ours, mut others): (Vec<Value>, Vec<Value>) = entries(crd).iter().cloned().partition(is_crdplan);
    let handed: FieldSet = ours.iter().flat_map(field_set).filter(|path| is_the_installers(path)).collect();
    // An entry's time says when its fields last changed, and planning reads it to date the schema.
    let written_at = ours.iter().filter_map(|entry| entry["time"].as_str()).max();
    if let Some(own) = field_manager::of_installer(&others, crd).cloned() {
        for entry in others.iter_mut().filter(|entry| is_same_manager(entry, &own)) {
            add_fields(entry, handed.clone());
            entry["time"] = entry["time"].as_str().max(written_at).into();
        }
    } else if ours.iter().any(|entry| lists_field(entry, &["spec", "group"]))
        && let Some(mut entry) = field_manager::of_installer(other_installers, crd).cloned()
    {
        set_fields(&mut entry, &handed);
        entry["time"] = written_at.into();
        others.push(entry);
    }
    // The server ignores an empty list, so crdplan's entry stays if it is the only one.
    if !others.is_empty() {
        crd["metadata"]["managedFields"] = others.into();
    }
}

/// crdplan's own annotations get no manager, since the installer's next apply would remove what it does not have.
fn is_the_installers(path: &[String]) -> bool {
    let keys: Vec<_> = path.iter().map(|key| key.strip_prefix("f:").unwrap_or(key)).collect();
    match keys.as_slice() {
        ["status", ..] | ["metadata", "annotations" | "labels"] => false,
        ["metadata", "annotations", key] => !key.starts_with("crdplan.io/") && *key != RESOURCE_POLICY,
        _ => true,
    }
}

/// Client-side `kubectl apply` removes only the fields that this annotation lists.
fn update_last_applied(crd: &mut Value) {
    let Some(text) = object::annotation(crd, LAST_APPLIED) else { return };
    let Ok(mut applied) = crate::json::parse(text.as_bytes()) else { return };
    let [before, now] = [&applied, &*crd].map(|crd| Conversion::from(crd["spec"]["conversion"].clone()));
    applied["apiVersion"] = crd["apiVersion"].clone();
    applied["spec"] = crd["spec"].clone();
    applied["spec"]["conversion"] = now.as_written_in(&before).json;
    crd["metadata"]["annotations"][LAST_APPLIED] = format!("{applied}\n").into();
    let annotations = crd["metadata"]["annotations"].as_object().into_iter().flatten();
    let size: usize = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    if size > MAX_ANNOTATION_BYTES {
        object::remove_annotation(crd, LAST_APPLIED);
    }
}
