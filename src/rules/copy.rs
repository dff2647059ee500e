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

    /// Client-side `kubectl apply` removes only the fields that this lists. What a `set` rule adds was never applied.
    fn last_applied(&self, original: &Value) -> Option<Value> {
        let mut applied =
            crate::json::parse(object::annotation(original, LAST_APPLIED)?.as_bytes()).ok().filter(Value::is_object)?;
        let rules: Vec<_> =
            self.transform.rules.iter().filter(|rule| !matches!(rule, Verb::Set { .. })).cloned().collect();
        Transform { rules: &rules, ..self.transform }.contract(&mut applied).ok()?;
        applied["apiVersion"] = self.destination.api_version(&self.destination.request_version().name).into();
        applied["kind"] = self.destination.kind.as_str().into();
        if !self.destination.is_namespaced() {
            applied.get_mut("metadata")?.as_object_mut()?.remove("namespace");
        }
        Some(applied)
    }

    /// Finalizers are left out: they are the old controller's, and nothing would remove them.
    pub fn copy(&self, original: &Value) -> Result<Value, RuleError> {
        let name = ObjectName::of(original);
        let mut copy = original.clone();
        self.transform.contract(&mut copy)?;
        match self.last_applied(original) {
            Some(applied) => copy["metadata"]["annotations"][LAST_APPLIED] = format!("{applied}\n").into(),
            None => {
                object::remove_annotation(&mut copy, LAST_APPLIED);
            }
        }
        let new_name = self.name_of_copy(&name);
        let mut metadata = json!({"name": new_name.name, "namespace": new_name.namespace});
        for key in ["labels", "annotations", "ownerReferences"] {
            metadata[key] = copy["metadata"][key].take();
        }
        // An object cannot be owned from another namespace.
        if name.namespace.is_some() && new_name.namespace.is_none() {
            metadata["ownerReferences"].take();
        }
        if let Some(fields) = metadata.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        copy["metadata"] = metadata;
        copy["apiVersion"] = self.destination.api_version(&self.destination.request_version().name).into();
        copy["kind"] = self.destination.kind.as_str().into();
        copy["metadata"]["annotations"][CONTENT] = content_hash(&copy).into();
        copy["metadata"]["annotations"][ORIGIN] = self.origin(&name).into();
        Ok(copy)
    }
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
