//! Reads and writes CRDs.

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::migration_mark::strip_marks;
use super::request::Part;
use super::{Cluster, Error, Request, Resource, WriteMode};
use crate::crd::{Crd, ObjectName, Schema, Type, Version};
use crate::json::{Value, json};
use crate::plan::schema::preserve::ADDITIONS_ANNOTATION;
use crate::plan::with_live_ca_bundle;

/// A CRD as the server has it, less any migration mark, so that a mark that a killed run left changes no comparison.
#[derive(Clone)]
pub struct LiveCrd {
    pub crd: Crd,
    pub json: Value,
    pub has_migration_mark: bool,
}

impl LiveCrd {
    pub fn from_json(mut json: Value) -> Result<Self> {
        let has_migration_mark = strip_marks(&mut json);
        Ok(Self { crd: Crd::from_json(&json)?, json, has_migration_mark })
    }

    /// The generation rises with every change to the spec, so even a change that was reverted shows in it.
    pub fn generation(&self) -> i64 {
        self.json["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        self.json["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
    }
}

pub fn crd_resource() -> Resource {
    Resource::cluster_scoped::<CustomResourceDefinition>()
}

pub(super) fn crd_name(name: &str) -> ObjectName {
    ObjectName { namespace: None, name: name.to_owned() }
}

impl Cluster {
    pub async fn crd(&self, name: &str) -> Result<Option<LiveCrd>> {
        let found = self.get_object(&crd_resource(), &crd_name(name)).await;
        found.with_context(|| format!("cannot read the CRD {name}"))?.map(LiveCrd::from_json).transpose()
    }

    pub async fn crd_generation(&self, name: &str) -> Result<i64> {
        let found = self.get_metadata(&crd_resource(), &crd_name(name)).await?;
        let generation = found.with_context(|| format!("{name} was deleted"))?["metadata"]["generation"].as_i64();
        generation.with_context(|| format!("{name} has no metadata.generation"))
    }

    /// The metadata of every CRD. Their schemas can come to hundreds of megabytes.
    pub async fn crd_index(&self) -> Result<Vec<Value>> {
        let (mut pages, mut all) = (self.metadata_pages(&crd_resource()), Vec::new());
        while let Some(page) = pages.next().await? {
            all.extend(page.items);
        }
        Ok(all)
    }

    /// Replaces the spec whole, whoever owns its fields, provided that the CRD is still `live`. Labels and
    /// annotations are added to the live ones, after those of `superseded` are taken out.
    pub async fn write_crd(
        &self,
        wanted: &Crd,
        live: Option<&LiveCrd>,
        superseded: Option<&Crd>,
        is_dry: bool,
    ) -> Result<Value, Error> {
        let mut body = with_live_ca_bundle(wanted.clone(), live.map(|live| &live.crd)).to_manifest();
        let mode = if is_dry { WriteMode::DryRun } else { WriteMode::Persist };
        let Some(live) = live else {
            return self.create_object(&crd_resource(), &body, mode).await;
        };
        let mut metadata = live.json["metadata"].clone();
        metadata["managedFields"].take();
        for field in ["labels", "annotations"] {
            let is_superseded = |key: &str| {
                key == ADDITIONS_ANNOTATION
                    || superseded.is_some_and(|old| old.metadata.get(field).is_some_and(|map| map.get(key).is_some()))
            };
            let mut entries = metadata[field].as_object().cloned().unwrap_or_default();
            entries.retain(|key, _| !is_superseded(key));
            entries.extend(body["metadata"][field].as_object().cloned().unwrap_or_default());
            metadata[field] = entries.into();
        }
        body["metadata"] = metadata;
        self.replace_object(&crd_resource(), &body, mode).await
    }

    /// Asks whether the server would take a CRD. Versions that are still listed as stored are left in, unserved,
    /// so that a body from late in a plan can be tried at its start.
    pub async fn try_crd(&self, wanted: &Crd) -> Result<Result<(), Error>> {
        for _ in 0..5 {
            let (live, mut body) = (self.crd(&wanted.name).await?, wanted.clone());
            let stored = live
                .iter()
                .flat_map(|live| live.crd.possibly_stored())
                .filter(|version| wanted.version(&version.name).is_none());
            let anything = std::sync::Arc::new(Schema { kind: Some(Type::Object), ..Schema::anything() });
            let placeholder = |version: &Version| Version {
                name: version.name.clone(),
                served: false,
                storage: false,
                schema: anything.clone(),
                has_schema: true,
                settings: Default::default(),
            };
            body.versions.extend(stored.map(placeholder));
            match self.write_crd(&body, live.as_ref(), None, true).await {
                Err(error) if error.is_conflict() && live.is_some() => {}
                Err(error) if error.status().is_none() => {
                    return Err(error).with_context(|| format!("cannot try the CRD {}", wanted.name));
                }
                answer => return Ok(answer.map(drop)),
            }
        }
        anyhow::bail!("cannot try the CRD {}: it keeps changing", wanted.name)
    }

    /// Fails with a conflict if the CRD is no longer `live`.
    pub async fn set_stored_versions(&self, live: &LiveCrd, versions: &[&str]) -> Result<Value, Error> {
        let patch = json!({"metadata": {"resourceVersion": live.json["metadata"]["resourceVersion"]}, "status": {"storedVersions": versions}});
        let (resource, name) = (crd_resource(), crd_name(&live.crd.name));
        self.call(Request::merge_patch(Part::status(&resource, &name), &patch, WriteMode::Persist)?).await
    }
}
