//! All that the rendering of one object depends on. Two equal jobs give the same documents.

use std::collections::HashMap;
use std::path::Path;

use anyhow::Result;

use super::objects::{Id, Objects};
use super::tree::Checkout;
use super::{Tools, argocd, flux};
use crate::cluster::Cluster;
use crate::json::Value;
use crate::manifest::{Document, Location};

#[derive(PartialEq)]
pub enum Job {
    Kustomization(flux::Build),
    HelmRelease(flux::Release),
    ApplicationSource(argocd::Source),
    /// The Applications that the cluster has of an ApplicationSet.
    Generated(Vec<Value>),
}

#[derive(Default)]
pub struct Output {
    pub documents: Vec<Document>,
    /// What the rendering had to do without, where that may change its CRDs.
    pub missing: Vec<String>,
    /// The same for single documents, where it may change what is rendered from them.
    pub missing_in: HashMap<Id, Vec<String>>,
}

/// What the making of a job can consult.
pub struct Lookup<'a> {
    pub objects: &'a Objects,
    pub checkout: &'a Checkout,
    pub cluster: Option<&'a Cluster>,
    pub missing: Vec<String>,
}

impl Lookup<'_> {
    pub async fn get(&mut self, group: &str, id: &Id) -> Option<Value> {
        self.missing.extend_from_slice(self.objects.missing_in(id));
        self.objects.get(group, id, self.cluster).await
    }
}

impl Job {
    /// Whether its result, or that of an object in its result, can depend on more of the checkout than the job holds.
    pub fn may_lead_to_checkout(&self, checkout: &Checkout) -> bool {
        match self {
            Self::Kustomization(build) => build.folder.is_in_checkout(),
            Self::HelmRelease(release) => release.chart.may_lead_to_checkout(&release.values, checkout),
            Self::ApplicationSource(source) => source.may_lead_to_checkout(checkout),
            Self::Generated(_) => true,
        }
    }

    /// `place` is that of the object. A document that has no file in the checkout gets it too.
    pub async fn run(&self, place: &Location, checkout: &Checkout, tools: &mut Tools<'_>) -> Result<Output> {
        let mut output = match self {
            Self::Kustomization(build) => build.run(checkout, tools)?,
            Self::HelmRelease(release) => release.run(checkout, tools).await?,
            Self::ApplicationSource(source) => source.run(checkout, tools).await?,
            Self::Generated(applications) => {
                let document =
                    |value: &Value| Document { value: value.clone(), location: place.clone(), helm_source: None };
                return Ok(Output { documents: applications.iter().map(document).collect(), ..Output::default() });
            }
        };
        for document in &mut output.documents {
            // Flux or Argo CD writes these, and not the Helm command.
            document.helm_source = None;
            match checkout.shown(Path::new(&*document.location.file)) {
                Some(file) => document.location.file = file.into(),
                None => document.location = place.clone(),
            }
        }
        Ok(output)
    }
}
