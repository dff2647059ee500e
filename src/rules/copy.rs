//! What the copy of an object looks like, in the CRD that replaces its own.

use serde::{Deserialize, Serialize};

use crate::crd::object::{self, LAST_APPLIED};
use crate::crd::{Crd, FieldPath, ObjectName, digest};
use crate::json::{Value, json};
use crate::rules::evaluate::{Evaluator, Extent};
use crate::rules::model::Verb;
use crate::rules::{Problem, RuleError, Transform};
use crate::simulate::cel::Expression;

/// On a copy: `<crd>/<namespace>/<name>` of its original.
const ORIGIN: &str = "crdplan.io/copied-from";
/// On a copy: a hash of what was copied, which shows whether the original was edited since.
pub const CONTENT: &str = "crdplan.io/copied-content-v1";
/// On a copy: a [`LastWrite`], which shows whether the copy was edited since.
pub const LAST_WRITE: &str = "crdplan.io/copied-as-v1";

/// A copy as crdplan's last write left it. Either field alone can change without an edit: the generation with a
/// status that is no subresource, and the hash with a mutating admission webhook.
#[derive(Serialize, Deserialize)]
struct LastWrite {
    generation: i64,
    /// The hash of the content, with the defaults of the copy's CRD.
    content: String,
}

/// Whether a `copy` rule with this `when` applies to an object. The other rules change only the copy, so it sees the original.
pub fn is_copied(when: Option<&Expression>, original: &Value) -> Result<bool, Problem> {
    when.map_or(Ok(true), |when| Evaluator::new(&[], Extent::Whole).holds(when, &FieldPath::root(), original))
}

#[derive(Clone, Copy)]
pub struct Copier<'a> {
    pub source: &'a str,
    pub destination: &'a Crd,
    pub namespace: Option<&'a str>,
    pub when: Option<&'a Expression>,
    pub transform: Transform<'a>,
}

impl Copier<'_> {
    pub fn name_of_copy(&self, original: &ObjectName) -> ObjectName {
        let namespace = original.namespace.as_deref().or(self.namespace).filter(|_| self.destination.is_namespaced());
        ObjectName { namespace: namespace.map(str::to_owned), name: original.name.clone() }
    }

    pub fn origin(&self, original: &ObjectName) -> String {
        format!("{}/{original}", self.source)
    }

    /// The name of a copy's original. None for an object that is not a copy from this source.
    pub fn original_of(&self, copy: &Value) -> Option<ObjectName> {
        let origin = origin_of(copy)?.strip_prefix(self.source)?.strip_prefix('/')?;
        Some(match origin.split_once('/') {
            Some((namespace, name)) => ObjectName { namespace: Some(namespace.into()), name: name.into() },
            None => ObjectName { namespace: None, name: origin.into() },
        })
    }

    /// Finalizers are left out: they are the old operator's, and nothing would remove them.
    pub fn copy(&self, original: &Value) -> Result<Value, RuleError> {
        let name = ObjectName::of(original);
        let version = &self.destination.request_version().name;
        let mut copy = as_new_object(original, self.destination, version, self.transform)?;
        if let Some(namespace) = self.name_of_copy(&name).namespace {
            copy["metadata"]["namespace"] = namespace.into();
        }
        copy["metadata"]["annotations"][CONTENT] = content_hash(&copy).into();
        copy["metadata"]["annotations"][ORIGIN] = self.origin(&name).into();
        Ok(copy)
    }
}

/// `original` with the rules applied, to be created in `crd` through `version`. Of its metadata it keeps the name, the
/// labels, the annotations and the owners.
pub fn as_new_object(original: &Value, crd: &Crd, version: &str, transform: Transform<'_>) -> Result<Value, RuleError> {
    let mut new = original.clone();
    transform.contract(&mut new)?;
    match last_applied(original, crd, version, transform) {
        Some(applied) => new["metadata"]["annotations"][LAST_APPLIED] = format!("{applied}\n").into(),
        None => drop(object::remove_annotation(&mut new, LAST_APPLIED)),
    }
    // An object cannot be owned from another namespace.
    let leaves_its_namespace = object::namespace(original).is_some() && !crd.is_namespaced();
    if let Some(Value::Object(metadata)) = new.get_mut("metadata") {
        metadata.retain(|key, value| match key.as_str() {
            _ if value.is_null() => false,
            "namespace" | "ownerReferences" => !leaves_its_namespace,
            key => ["name", "labels", "annotations"].contains(&key),
        });
    }
    new["apiVersion"] = crd.api_version(version).into();
    new["kind"] = crd.kind.as_str().into();
    Ok(new)
}

/// Client-side `kubectl apply` removes only the fields that this lists. What a `set` rule adds was never applied.
fn last_applied(original: &Value, crd: &Crd, version: &str, transform: Transform<'_>) -> Option<Value> {
    let mut applied =
        crate::json::parse(object::annotation(original, LAST_APPLIED)?.as_bytes()).ok().filter(Value::is_object)?;
    let rules: Vec<_> = transform.rules.iter().filter(|rule| !matches!(rule, Verb::Set { .. })).cloned().collect();
    Transform { rules: &rules, ..transform }.contract(&mut applied).ok()?;
    applied["apiVersion"] = crd.api_version(version).into();
    applied["kind"] = crd.kind.as_str().into();
    if !crd.is_namespaced() {
        applied.get_mut("metadata")?.as_object_mut()?.remove("namespace");
    }
    Some(applied)
}

/// What a copy's annotations say of it.
pub struct ExistingCopy {
    pub origin: String,
    /// The hash of the content that was copied.
    pub content: String,
    pub was_edited: bool,
}

impl ExistingCopy {
    /// None for an object that is not a copy.
    pub fn of(object: &Value) -> Option<Self> {
        let content = object::annotation(object, CONTENT).unwrap_or_default().to_owned();
        Some(Self { origin: origin_of(object)?.to_owned(), content, was_edited: was_edited(object) })
    }
}

/// A hash of what users write: everything but metadata and status.
pub fn content_hash(object: &Value) -> String {
    let fields =
        object.as_object().into_iter().flatten().filter(|(key, _)| !object::is_resource_field(key) && *key != "status");
    digest(&fields.map(|(key, value)| (key.clone(), value.clone())).collect())[..12].to_owned()
}

pub fn origin_of(copy: &Value) -> Option<&str> {
    object::annotation(copy, ORIGIN)
}

/// Whether two copies were made from the same content.
pub fn same_content(a: &Value, b: &Value) -> bool {
    object::annotation(a, CONTENT) == object::annotation(b, CONTENT)
}

/// Notes on a copy that is about to be written which generation that write gives it.
pub fn note_written(copy: &mut Value, generation: i64) {
    let last_write = LastWrite { generation, content: content_hash(copy) };
    copy["metadata"]["annotations"][LAST_WRITE] = json!(last_write).to_string().into();
}

/// Whether a client other than crdplan has changed a copy's content.
pub fn was_edited(copy: &Value) -> bool {
    let noted = object::annotation(copy, LAST_WRITE).and_then(|text| serde_json::from_str::<LastWrite>(text).ok());
    noted.is_none_or(|last_write| {
        copy["metadata"]["generation"].as_i64() != Some(last_write.generation)
            && content_hash(copy) != last_write.content
    })
}

/// An existing copy with the content of `wanted`. Labels and annotations that the copy has keep their values.
pub fn updated(existing: &Value, wanted: &Value) -> Value {
    let mut body = wanted.clone();
    body["metadata"] = existing["metadata"].clone();
    for field in ["labels", "annotations"] {
        for (key, value) in wanted["metadata"][field].as_object().into_iter().flatten() {
            if key == CONTENT || existing["metadata"][field].get(key).is_none() {
                body["metadata"][field][key] = value.clone();
            }
        }
    }
    let is_content_changed = content_hash(&body) != content_hash(existing);
    let generation = existing["metadata"]["generation"].as_i64().unwrap_or_default();
    note_written(&mut body, generation + i64::from(is_content_changed));
    body
}
