//! Reads and writes CRDs.

use anyhow::{Context, Result};

use super::{Cluster, Error, Request, Resource};
use crate::crd::{CRD_KIND, Crd, ObjectName, Schema, Type, Version};
use crate::json::{Value, json};
use crate::plan::schema::preserve::ADDITIONS_ANNOTATION;
use crate::plan::with_live_ca_bundle;

/// A CRD as the server has it.
#[derive(Clone)]
pub struct LiveCrd {
    pub crd: Crd,
    pub json: Value,
}

impl LiveCrd {
    pub fn from_json(json: Value) -> Result<Self> {
        Ok(Self { crd: Crd::from_json(&json)?, json })
    }

    /// It goes up with every change to the spec, so a change that was taken back still shows.
    pub fn generation(&self) -> i64 {
        self.json["metadata"]["generation"].as_i64().unwrap_or_default()
    }

    pub fn condition(&self, kind: &str) -> Option<&Value> {
        self.json["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
    }
}

pub fn crd_resource() -> Resource {
    Resource {
        group: "apiextensions.k8s.io".into(),
        version: "v1".into(),
        plural: "customresourcedefinitions".into(),
        kind: CRD_KIND.into(),
        is_namespaced: false,
    }
}

fn path(name: &str) -> String {
    crd_resource().path(&ObjectName { namespace: None, name: name.to_owned() })
}

impl Cluster {
    pub async fn crd(&self, name: &str) -> Result<Option<LiveCrd>> {
        let json = self.find(Request::get(path(name))).await.with_context(|| format!("cannot read the CRD {name}"))?;
        json.map(LiveCrd::from_json).transpose()
    }

    pub async fn crd_generation(&self, name: &str) -> Result<i64> {
        Ok(self.call(Request::get(path(name)).metadata_only()).await?["metadata"]["generation"]
            .as_i64()
            .unwrap_or_default())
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
        let Some(live) = live else {
            return self.call(Request::post(crd_resource().collection(None), &body).dry_run(is_dry)).await;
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
        self.call(Request::put(path(&wanted.name), &body).dry_run(is_dry)).await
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
                Err(Error::NoAnswer(cause)) => anyhow::bail!("cannot try the CRD {}: {cause}", wanted.name),
                answer => return Ok(answer.map(drop)),
            }
        }
        anyhow::bail!("cannot try the CRD {}: it keeps changing", wanted.name)
    }

    /// Fails with a conflict if the CRD is no longer `live`.
    pub async fn set_stored_versions(&self, live: &LiveCrd, versions: &[&str]) -> Result<Value, Error> {
        let patch = json!({"metadata": {"resourceVersion": live.json["metadata"]["resourceVersion"]}, "status": {"storedVersions": versions}});
        self.call(Request::patch(format!("{}/status", path(&live.crd.name)), &patch)).await
    }
}
