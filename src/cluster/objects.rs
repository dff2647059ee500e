//! Reads and writes single objects: as JSON for any resource, and as k8s-openapi types for built-in ones.

use kube::core::params::{GetParams, ListParams};
use serde::Deserialize;

use super::request::Part;
use super::{ApiRequest, BuiltIn, Cluster, Error, Resource, WriteMode};
use crate::crd::ObjectName;
use crate::json::Value;

#[derive(Deserialize)]
struct Items<K> {
    items: Option<Vec<K>>,
}

impl Cluster {
    /// None if the object does not exist.
    pub async fn get_object(&self, resource: &Resource, name: &ObjectName) -> Result<Option<Value>, Error> {
        self.find(ApiRequest::get_object(resource, name, &GetParams::default())?).await
    }

    /// As `get_object`, but only `metadata` is sure to be there.
    pub async fn get_metadata(&self, resource: &Resource, name: &ObjectName) -> Result<Option<Value>, Error> {
        self.find(ApiRequest::get_metadata(resource, name, &GetParams::default())?).await
    }

    /// The first object in list order, if the resource has any.
    pub async fn first_object(&self, resource: &Resource) -> Result<Option<Value>, Error> {
        let mut list = self.call(ApiRequest::list(resource, None, &ListParams::default().limit(1))?).await?;
        Ok(list["items"].as_array_mut().and_then(Vec::pop))
    }

    pub async fn create_object(&self, resource: &Resource, object: &Value, mode: WriteMode) -> Result<Value, Error> {
        self.call(ApiRequest::create(
            resource,
            ObjectName::of(object).namespace.as_deref(),
            object,
            mode,
            &self.field_manager,
        )?)
        .await
    }

    /// Fails with a conflict unless the stored object still has the resourceVersion of `object`.
    pub async fn replace_object(&self, resource: &Resource, object: &Value, mode: WriteMode) -> Result<Value, Error> {
        self.call(ApiRequest::replace(
            Part::object(resource, &ObjectName::of(object)),
            object,
            mode,
            &self.field_manager,
        )?)
        .await
    }

    /// As `replace_object`, through the status subresource.
    pub async fn replace_status(&self, resource: &Resource, object: &Value, mode: WriteMode) -> Result<Value, Error> {
        self.call(ApiRequest::replace(
            Part::status(resource, &ObjectName::of(object)),
            object,
            mode,
            &self.field_manager,
        )?)
        .await
    }

    /// Sends a JSON merge patch. A resourceVersion in the patch is a precondition.
    pub async fn patch_object(
        &self,
        resource: &Resource,
        name: &ObjectName,
        patch: &Value,
        mode: WriteMode,
    ) -> Result<Value, Error> {
        let request = ApiRequest::merge_patch(Part::object(resource, name), patch, mode)?;
        match &self.required_mark {
            Some(mark) => self.write_under_mark(request, mark).await,
            None => self.call(request).await,
        }
    }

    /// Only for crdplan's own temporary objects. One that is gone already is no error.
    pub async fn delete_object(&self, resource: &Resource, name: &ObjectName) -> Result<(), Error> {
        self.find(ApiRequest::delete(Part::object(resource, name))?).await.map(drop)
    }

    pub async fn get_built_in<K: BuiltIn>(&self, namespace: &str, name: &str) -> Result<Option<K>, Error> {
        let name = ObjectName { namespace: Some(namespace.to_owned()), name: name.to_owned() };
        let request = ApiRequest::get_object(&Resource::built_in::<K>(), &name, &GetParams::default())?;
        match self.call_for(request, K::KIND).await {
            Err(error) if error.is_absent() => Ok(None),
            found => found.map(Some),
        }
    }

    /// All objects that match, in one request: for small sets only.
    pub async fn list_built_in<K: BuiltIn>(&self, namespace: &str, label_selector: &str) -> Result<Vec<K>, Error> {
        let params = ListParams::default().labels(label_selector);
        let request = ApiRequest::list(&Resource::built_in::<K>(), Some(namespace), &params)?;
        Ok(self.call_for::<Items<K>>(request, "a list").await?.items.unwrap_or_default())
    }

    /// Creates an object that has no resourceVersion, and replaces one that has. Either can end in a conflict.
    pub async fn save_built_in<K: BuiltIn>(&self, object: &K, mode: WriteMode) -> Result<K, Error> {
        let resource = Resource::built_in::<K>();
        let metadata = object.metadata();
        let name =
            ObjectName { namespace: metadata.namespace.clone(), name: metadata.name.clone().unwrap_or_default() };
        let request = match metadata.resource_version {
            Some(_) => ApiRequest::replace(Part::object(&resource, &name), object, mode, &self.field_manager)?,
            None => ApiRequest::create(&resource, name.namespace.as_deref(), object, mode, &self.field_manager)?,
        };
        self.call_for(request, K::KIND).await
    }
}
