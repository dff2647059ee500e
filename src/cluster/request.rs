//! One request to an API server, built by `kube::core`, with the permission that it needs.

use http::{HeaderValue, header};
use kube::core::params::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, WatchParams};
use serde::Serialize;

use super::{Error, Permission, Resource};
use crate::crd::ObjectName;
use crate::json::Value;

/// The name under which crdplan's writes appear in `managedFields`.
pub const FIELD_MANAGER: &str = "crdplan";

const JSON: &str = "application/json";
// Aggregated APIs may not offer the metadata-only forms, so plain JSON is accepted too.
const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";
const TABLE: &str = "application/json;as=Table;g=meta.k8s.io;v=v1";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteMode {
    Persist,
    /// The server runs admission and validation, and stores nothing.
    DryRun,
}

impl WriteMode {
    fn post_params(self, manager: &str) -> PostParams {
        PostParams { dry_run: self == Self::DryRun, field_manager: Some(manager.into()) }
    }

    fn patch_params(self) -> PatchParams {
        PatchParams { dry_run: self == Self::DryRun, field_manager: Some(FIELD_MANAGER.into()), ..Default::default() }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Purpose {
    Read,
    /// A list of metadata, as in the search through every kind, where deprecation warnings would be noise.
    Search,
    /// The answer is a stream with no end.
    Watch,
    /// It changes the cluster, so it is sent only while the Lease is held.
    Write,
}

#[derive(Clone)]
pub(super) struct ApiRequest {
    pub(super) http: http::Request<Vec<u8>>,
    pub(super) purpose: Purpose,
    /// None where admission plays no part, so that any 403 comes from authorization.
    pub(super) permission: Option<Permission>,
}

impl ApiRequest {
    fn read(http: http::Request<Vec<u8>>) -> Self {
        Self { http, purpose: Purpose::Read, permission: None }.accepting(JSON)
    }

    fn write(http: http::Request<Vec<u8>>, mode: WriteMode, permission: Permission) -> Self {
        let purpose = if mode == WriteMode::Persist { Purpose::Write } else { Purpose::Read };
        Self { purpose, permission: Some(permission), ..Self::read(http) }
    }

    pub(super) fn accepting(mut self, media_types: &'static str) -> Self {
        self.http.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(media_types));
        self
    }

    /// Asks for the form that `kubectl get` prints, with each whole object in its row.
    pub(super) fn answered_as_table(mut self) -> Result<Self, Error> {
        let uri = format!("{}&includeObject=Object", self.http.uri()).parse::<http::Uri>();
        *self.http.uri_mut() = uri.map_err(|cause| kube::core::request::Error::BuildRequest(cause.into()))?;
        Ok(self.accepting(TABLE))
    }

    /// A GET of something that is not a resource, such as discovery.
    pub(super) fn get_path(path: &str) -> Result<Self, Error> {
        let http = http::Request::get(path).body(Vec::new());
        Ok(Self::read(http.map_err(kube::core::request::Error::BuildRequest)?))
    }

    /// A POST that stores nothing, such as an access review or a ConversionReview.
    pub(super) fn review(path: &str, body: &impl Serialize) -> Result<Self, Error> {
        let http = http::Request::post(path).header(header::CONTENT_TYPE, JSON).body(encoded(body)?);
        Ok(Self::read(http.map_err(kube::core::request::Error::BuildRequest)?))
    }

    pub(super) fn get_object(resource: &Resource, name: &ObjectName, params: &GetParams) -> Result<Self, Error> {
        Ok(Self::read(builder(resource, name.namespace.as_deref()).get(&name.name, params)?))
    }

    pub(super) fn get_metadata(resource: &Resource, name: &ObjectName, params: &GetParams) -> Result<Self, Error> {
        Ok(Self::get_object(resource, name, params)?.accepting(METADATA))
    }

    pub(super) fn list(resource: &Resource, namespace: Option<&str>, params: &ListParams) -> Result<Self, Error> {
        Ok(Self::read(builder(resource, namespace).list(params)?))
    }

    pub(super) fn list_metadata(
        resource: &Resource,
        namespace: Option<&str>,
        params: &ListParams,
    ) -> Result<Self, Error> {
        Ok(Self { purpose: Purpose::Search, ..Self::list(resource, namespace, params)?.accepting(METADATA_LIST) })
    }

    pub(super) fn watch(resource: &Resource, params: &WatchParams, resource_version: &str) -> Result<Self, Error> {
        Ok(Self { purpose: Purpose::Watch, ..Self::read(builder(resource, None).watch(params, resource_version)?) })
    }

    pub(super) fn create(
        resource: &Resource,
        namespace: Option<&str>,
        body: &impl Serialize,
        mode: WriteMode,
        manager: &str,
    ) -> Result<Self, Error> {
        let http = builder(resource, namespace).create(&mode.post_params(manager), encoded(body)?)?;
        let mut permission = Permission::new("create", &resource.group, &resource.plural);
        permission.namespace = namespace.map(str::to_owned);
        Ok(Self::write(http, mode, permission))
    }

    pub(super) fn replace(
        target: Part<'_>,
        body: &impl Serialize,
        mode: WriteMode,
        manager: &str,
    ) -> Result<Self, Error> {
        let (name, params) = (&target.name.name, mode.post_params(manager));
        let http = match target.subresource {
            Some(subresource) => target.builder().replace_subresource(subresource, name, &params, encoded(body)?)?,
            None => target.builder().replace(name, &params, encoded(body)?)?,
        };
        Ok(Self::write(http, mode, target.permission("update")))
    }

    pub(super) fn delete(target: Part<'_>) -> Result<Self, Error> {
        let http = target.builder().delete(&target.name.name, &DeleteParams::default())?;
        Ok(Self::write(http, WriteMode::Persist, target.permission("delete")))
    }

    /// A JSON merge patch. Unlike a server-side apply, it cannot bring a deleted object back.
    pub(super) fn merge_patch(target: Part<'_>, patch: &Value, mode: WriteMode) -> Result<Self, Error> {
        let (name, params) = (&target.name.name, mode.patch_params());
        let http = match target.subresource {
            Some(subresource) => {
                target.builder().patch_subresource(subresource, name, &params, &Patch::Merge(patch))?
            }
            None => target.builder().patch(name, &params, &Patch::Merge(patch))?,
        };
        Ok(Self::write(http, mode, target.permission("patch")))
    }
}

/// An object, or one of its subresources.
#[derive(Clone, Copy)]
pub(super) struct Part<'a> {
    resource: &'a Resource,
    name: &'a ObjectName,
    subresource: Option<&'static str>,
}

impl<'a> Part<'a> {
    pub fn object(resource: &'a Resource, name: &'a ObjectName) -> Self {
        Self { resource, name, subresource: None }
    }

    pub fn status(resource: &'a Resource, name: &'a ObjectName) -> Self {
        Self { resource, name, subresource: Some("status") }
    }

    fn builder(&self) -> kube::core::Request {
        builder(self.resource, self.name.namespace.as_deref())
    }

    fn permission(&self, verb: &'static str) -> Permission {
        let mut permission = Permission::new(verb, &self.resource.group, &self.resource.plural).named(&self.name.name);
        if let Some(subresource) = self.subresource {
            permission.resource = format!("{}/{subresource}", self.resource.plural);
        }
        permission.namespace = self.name.namespace.clone();
        permission
    }
}

fn builder(resource: &Resource, namespace: Option<&str>) -> kube::core::Request {
    kube::core::Request::new(resource.collection(namespace))
}

fn encoded(body: &impl Serialize) -> Result<Vec<u8>, Error> {
    Ok(serde_json::to_vec(body).map_err(kube::core::request::Error::SerializeBody)?)
}
