//! Brings a manifest and its object into one form, so that what still differs is drift.

use super::compare::{self, Place, Typing};
use super::owners::Owners;
use super::{Note, Problem, builtin};
use crate::check::manifest_not_compared::Obstacle;
use crate::crd::{Crd, FieldPath, Version, object};
use crate::json::{Map, Value};
use crate::simulate::prune::PruneCause;
use crate::simulate::{Server, set_status};

/// The starts of labels and annotations that a tool adds on the way from Git, or that the cluster keeps.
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

/// The versions that prune a write through `version`, as far as that can be told without a webhook.
fn write_path<'a>(crd: &'a Crd, version: &'a Version) -> impl Iterator<Item = &'a Version> {
    [version].into_iter().chain((!crd.conversion.is_webhook()).then(|| crd.storage()))
}

/// Takes out what `version` does not declare, and returns the places that held a value.
fn prune(server: &Server, version: &Version, resource: &mut Value) -> Vec<FieldPath> {
    let pruned_fields = server.pruned_fields(version, resource).into_iter();
    let lost = |pruned: &crate::simulate::prune::PrunedField| {
        pruned.path.remove(resource).is_some_and(|value| !value.is_null()) && pruned.cause == PruneCause::Undeclared
    };
    pruned_fields.filter(lost).map(|pruned| pruned.path).collect()
}

/// What a write through `version` would leave of a manifest, and what it would lose.
pub fn written(server: &Server, version: &Version, manifest: &Value) -> (Value, Vec<FieldPath>) {
    let mut kept = manifest.clone();
    if version.has_status_subresource() {
        set_status(&mut kept, None);
    }
    let lost = write_path(&server.crd, version).flat_map(|version| prune(server, version, &mut kept)).collect();
    (kept, lost)
}

/// A manifest or an object without what the server and the tools keep in it for themselves.
fn content(resource: &Value, manifest: &Value, has_own_status: bool) -> Value {
    let mut content = resource.clone();
    builtin::normalise(&mut content);
    let mut metadata = Map::new();
    for field in ["labels", "annotations"] {
        let mut entries = resource["metadata"][field].as_object().cloned().unwrap_or_default();
        entries.retain(|key, _| {
            !BOOKKEEPING.iter().any(|start| key.starts_with(start))
                && (!SHARED_LABELS.contains(&key.as_str()) || manifest["metadata"][field].get(key).is_some())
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
    let [mut stated, mut stored] = [manifest, object].map(|resource| content(resource, manifest, has_own_status));
    let last_applied = object::annotation(object, object::LAST_APPLIED)
        .and_then(|text| serde_json::from_str(text).ok())
        .filter(Value::is_object)
        .map(|last| content(&last, manifest, has_own_status));
    if stated["apiVersion"] != stored["apiVersion"] && installed.is_none_or(|server| server.crd.conversion.is_webhook())
    {
        return Err(Obstacle::OtherVersion(read_as.into()));
    }
    stored["apiVersion"] = stated["apiVersion"].clone();

    let (mut notes, mut schema, mut defaulted) = (Vec::new(), None, None);
    if let Some(server) = installed {
        let crd = &server.crd;
        let shown = crd.version(read_as).ok_or_else(|| Obstacle::OtherVersion(read_as.into()))?;
        // A file that was not dumped from a server may lack what every read would fill in.
        if object::meta(object, "uid").is_empty() {
            server.defaults(shown).apply(&mut stored);
        }
        let own = crd.version(version);
        if let Some(own) = own {
            stated = written(server, own, &stated).0;
            prune(server, own, &mut stored);
        }
        let hidden = prune(server, shown, &mut stated).into_iter();
        notes.extend(hidden.map(|path| Note::at(path, Problem::NotCompared(Obstacle::HiddenBy(read_as.into())))));
        let own = own.unwrap_or(shown);
        let filled = defaulted.insert(stated.clone());
        let earlier = crd.possibly_stored().filter(|_| !crd.conversion.is_webhook());
        write_path(crd, own).chain(earlier).for_each(|version| server.defaults(version).apply(filled));
        prune(server, shown, filled);
        prune(server, own, filled);
        schema = Some(&*own.schema);
    }
    let root = Place {
        path: FieldPath::root(),
        typing: match schema {
            Some(_) => Typing::Schema,
            None if builtin::is_group(group) => Typing::BuiltIn,
            None => Typing::Unknown,
        },
        schema,
        stated: &stated,
        defaulted: defaulted.as_ref().unwrap_or(&stated),
        stored: &stored,
        last_applied: last_applied.as_ref(),
        owners: Owners::of(object, manifest),
        is_whole: false,
    };
    notes.extend(compare::differences(&root, show_values));
    Ok(notes)
}
