//! Reads and writes CRDs.

use std::sync::Arc;

use anyhow::{Context, Result};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;

use super::migration_mark::strip_marks;
use super::request::Part;
use super::{ApiRequest, Cluster, Error, Resource, Tried, WriteMode, retry_on_conflict};
use crate::additions::ADDITIONS_ANNOTATION;
use crate::crd::{Crd, ObjectName, Schema, Type, Version};
use crate::json::{Value, json};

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
        self.crd.generation().unwrap_or_default()
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        self.json["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
    }
}

/// The server's answer to a dry run of a CRD.
pub enum Trial {
    /// With the CRD as the server would store it, which lacks any field that this server drops.
    Accepted(Box<Crd>),
    Refused(Error),
}

/// A version that is neither served nor stored. It has no marker, which an admission policy may forbid.
fn placeholder(name: &str) -> Version {
    Version {
        name: name.to_owned(),
        served: false,
        storage: false,
        schema: Arc::new(Schema::of_type(Type::Object)),
        has_schema: true,
        settings: Default::default(),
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
        let mut pages = self.metadata_pages(&crd_resource());
        let mut all = Vec::new();
        while let Some(page) = pages.next().await? {
            all.extend(page.items);
        }
        Ok(all)
    }

    /// Replaces the spec whole, whoever owns its fields, provided that the CRD is still `live`. Labels and
    /// annotations are added to the live ones, after those of `superseded` are taken out.
    #[expect(clippy::disallowed_methods, reason = "it writes a CRD")]
    pub async fn write_crd(
        &self,
        wanted: &Crd,
        live: Option<&LiveCrd>,
        superseded: Option<&Crd>,
        mode: WriteMode,
    ) -> Result<Value, Error> {
        let mut body = wanted.to_manifest();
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

    /// Sends the CRD that `wanted` makes of the installed one as a dry run. Versions that are still listed as stored
    /// are left in, unserved, so that a CRD from late in a plan can be tried at its start.
    pub async fn try_crd(&self, name: &str, wanted: impl Fn(Option<&Crd>) -> Crd) -> Result<Trial> {
        let attempt = async || {
            let live = self.crd(name).await?;
            let mut sent = wanted(live.as_ref().map(|live| &live.crd));
            let own_versions = sent.versions.len();
            for stored in live.iter().flat_map(|live| live.crd.possibly_stored()) {
                if sent.version(&stored.name).is_none() {
                    sent.versions.push(placeholder(&stored.name));
                }
            }
            match self.write_crd(&sent, live.as_ref(), None, WriteMode::DryRun).await {
                Ok(answer) => {
                    let mut stored = Crd::from_json(&answer)?;
                    stored.versions.truncate(own_versions);
                    Ok(Tried::Done(Trial::Accepted(Box::new(stored))))
                }
                Err(error) if error.is_conflict() && live.is_some() => Ok(Tried::Conflict),
                Err(error) if error.status().is_some() => Ok(Tried::Done(Trial::Refused(error))),
                Err(error) => Err(anyhow::Error::from(error)),
            }
        };
        match retry_on_conflict(attempt).await.with_context(|| format!("cannot try the CRD {name}"))? {
            Tried::Done(trial) => Ok(trial),
            Tried::Conflict => anyhow::bail!("cannot try the CRD {name}: it keeps changing"),
        }
    }

    /// Fails with a conflict if the CRD is no longer `live`.
    pub async fn set_stored_versions(&self, live: &LiveCrd, versions: &[&str]) -> Result<Value, Error> {
        let patch = json!({"metadata": {"resourceVersion": live.json["metadata"]["resourceVersion"]}, "status": {"storedVersions": versions}});
        let (resource, name) = (crd_resource(), crd_name(&live.crd.name));
        self.call(ApiRequest::merge_patch(Part::status(&resource, &name), &patch, WriteMode::Persist)?).await
    }
}
