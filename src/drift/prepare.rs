//! Brings a manifest and its object into one form, so that what still differs is drift.

use super::compare::{self, Node, Typing};
use super::field_managers::FieldManagers;
use super::{Note, Problem, builtin};
use crate::check::manifest_not_compared::Obstacle;
use crate::crd::{FieldPath, Version, object};
use crate::json::{Map, Value};
use crate::loss::LossPolicy;
use crate::simulate::prune::PrunedField;
use crate::simulate::{Server, set_status};

/// The prefixes of labels and annotations that a tool adds on the way from Git, or that the cluster keeps.
const BOOKKEEPING: &[&str] = &[
    object::LAST_APPLIED,
    "deployment.kubernetes.io/revision",
    "deprecated.daemonset.template.generation",
    "kustomize.toolkit.fluxcd.io/name",
    "helm.toolkit.fluxcd.io/name",
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "argocd.argoproj.io/installation-id",
    "meta.helm.sh/",
    "applyset.kubernetes.io/part-of",
];
/// Labels that tools add, and that manifests set too.
const SHARED_LABELS: &[&str] = &["app.kubernetes.io/instance", "app.kubernetes.io/managed-by"];

/// Without its CRD, a kind is taken to have the status subresource, as nearly all do.
pub fn ignores_status(installed: Option<&Server>, version: &str) -> bool {
    installed.is_none_or(|server| {
        server.crd.version(version).unwrap_or(server.crd.request_version()).has_status_subresource()
    })
}

/// Removes the fields that `version` prunes, and returns the paths of those that held data.
fn prune(server: &Server, version: &Version, resource: &mut Value) -> Vec<FieldPath> {
    let pruned_fields = server.pruned_fields(version, resource);
    remove_fields(pruned_fields, resource)
}

fn remove_fields(pruned_fields: Vec<PrunedField>, resource: &mut Value) -> Vec<FieldPath> {
    // A null in a manifest asks for the field to be unset, which the default policy takes it for too.
    let policy = LossPolicy::default();
    let mut lost = Vec::new();
    for pruned in pruned_fields {
        let is_loss = policy.is_loss(&pruned, resource);
        pruned.path.remove(resource);
        if is_loss {
            lost.push(pruned.path);
        }
    }
    lost
}

/// The paths at which a write through `version` would prune data from a manifest.
pub fn lost_on_write(server: &Server, version: &Version, manifest: &Value) -> Vec<FieldPath> {
    remove_fields(server.create(manifest, version).pruned_fields, &mut manifest.clone())
}

/// A manifest or an object without what the server and the tools keep in it for themselves.
fn content(resource: &Value, manifest: &Value, has_own_status: bool) -> Value {
    let mut content = resource.clone();
    builtin::normalise(&mut content);
    let mut metadata = Map::new();
    for field in ["labels", "annotations"] {
        let mut entries = resource["metadata"][field].as_object().cloned().unwrap_or_default();
        entries.retain(|key, _| {
            let is_bookkeeping = BOOKKEEPING.iter().any(|prefix| key.starts_with(prefix));
            let is_added_by_a_tool =
                SHARED_LABELS.contains(&key.as_str()) && manifest["metadata"][field].get(key).is_none();
            !is_bookkeeping && !is_added_by_a_tool
        });
        metadata.insert(field, entries.into());
    }
    metadata.insert("finalizers", object::meta_list(resource, "finalizers").to_vec().into());
    content["metadata"] = metadata.into();
    if has_own_status {
        set_status(&mut content, None);
    }
    content
}

/// A manifest with every default that its object can show: those of the write through `own`, and those that a read
/// takes from the version in which the object is stored.
fn with_defaults(server: &Server, own: &Version, shown: &Version, desired: &Value) -> Value {
    let mut filled = server.create(desired, own).stored;
    if !server.crd.conversion.is_webhook() {
        for stored_in in [server.crd.storage()].into_iter().chain(server.crd.possibly_stored()) {
            server.defaults(stored_in).apply(&mut filled);
        }
    }
    prune(server, shown, &mut filled);
    prune(server, own, &mut filled);
    filled
}

/// The differences between a manifest and its object, or why they cannot be told.
pub fn compare(
    manifest: &Value,
    object: &Value,
    installed: Option<&Server>,
    show_values: bool,
) -> Result<Vec<Note>, Obstacle> {
    let (group, version) = object::group_version(manifest);
    let read_as = object::group_version(object).1;
    let has_own_status = ignores_status(installed, version);
    let mut desired = content(manifest, manifest, has_own_status);
    let mut stored = content(object, manifest, has_own_status);
    let last_applied = object::annotation(object, object::LAST_APPLIED)
        .and_then(|text| serde_json::from_str(text).ok())
        .filter(Value::is_object)
        .map(|last| content(&last, manifest, has_own_status));
    let can_convert = installed.is_some_and(|server| !server.crd.conversion.is_webhook());
    if desired["apiVersion"] != stored["apiVersion"] && !can_convert {
        return Err(Obstacle::OtherVersion(read_as.into()));
    }
    stored["apiVersion"] = desired["apiVersion"].clone();

    let mut notes = Vec::new();
    let mut schema = None;
    let mut defaulted = None;
    if let Some(server) = installed {
        let crd = &server.crd;
        let shown = crd.version(read_as).ok_or_else(|| Obstacle::OtherVersion(read_as.into()))?;
        // A file that was not dumped from a server may lack what every read would fill in.
        if object::meta(object, "uid").is_empty() {
            server.defaults(shown).apply(&mut stored);
        }
        let own = crd.version(version);
        if let Some(own) = own {
            remove_fields(server.create(&desired, own).pruned_fields, &mut desired);
            prune(server, own, &mut stored);
        }
        let hidden = prune(server, shown, &mut desired).into_iter();
        notes.extend(hidden.map(|path| Note::at(path, Problem::NotCompared(Obstacle::HiddenBy(read_as.into())))));
        let own = own.unwrap_or(shown);
        defaulted = Some(with_defaults(server, own, shown, &desired));
        schema = Some(&*own.schema);
    }
    let root = Node {
        path: FieldPath::root(),
        typing: match schema {
            Some(_) => Typing::Schema,
            None if builtin::is_group(group) => Typing::BuiltIn,
            None => Typing::Unknown,
        },
        schema,
        desired: &desired,
        defaulted: defaulted.as_ref().unwrap_or(&desired),
        stored: &stored,
        last_applied: last_applied.as_ref(),
        managers: FieldManagers::of(object, manifest),
        is_atomic: false,
    };
    notes.extend(compare::differences(&root, show_values));
    Ok(notes)
}
