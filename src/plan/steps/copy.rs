//! What the copy of an object looks like, in the CRD that replaces its own.

use crate::crd::object::{self, LAST_APPLIED};
use crate::crd::{Crd, ObjectName, digest};
use crate::json::{Value, json};
use crate::plan::rules::{RuleError, Transform};

/// On a copy: `<crd>/<namespace>/<name>` of its original.
const ORIGIN: &str = "crdplan.io/copied-from";
/// On a copy: a hash of what was copied, which shows whether either side was edited since.
pub const CONTENT: &str = "crdplan.io/copied-content-v1";

#[derive(Clone, Copy)]
pub struct Copier<'a> {
    pub source: &'a str,
    pub destination: &'a Crd,
    pub namespace: Option<&'a str>,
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

    /// Finalizers are left out: they are the old controller's, and nothing would remove them.
    pub fn copy(&self, original: &Value) -> Result<Value, RuleError> {
        let (name, mut copy) = (ObjectName::of(original), original.clone());
        self.transform.contract(&mut copy)?;
        object::remove_annotation(&mut copy, LAST_APPLIED);
        let new_name = self.name_of_copy(&name);
        let mut metadata = json!({"name": new_name.name, "namespace": new_name.namespace});
        for key in ["labels", "annotations", "ownerReferences"] {
            metadata[key] = copy["metadata"][key].take();
        }
        // An object cannot be owned from another namespace.
        if name.namespace.is_some() && new_name.namespace.is_none() {
            metadata["ownerReferences"].take();
        }
        metadata.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
        copy["metadata"] = metadata;
        copy["apiVersion"] = self.destination.api_version(&self.destination.request_version().name).into();
        copy["kind"] = self.destination.kind.as_str().into();
        copy["metadata"]["annotations"][CONTENT] = content_hash(&copy).into();
        copy["metadata"]["annotations"][ORIGIN] = self.origin(&name).into();
        Ok(copy)
    }
}

/// A hash of what users write: everything but metadata and status.
fn content_hash(object: &Value) -> String {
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
