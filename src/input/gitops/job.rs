//! All that the rendering of one object depends on. Two equal jobs give the same documents.

use std::path::Path;

use anyhow::Result;

use super::context::{Lookup, Output, Tools};
use super::inputs::Inputs;
use super::objects::Id;
use super::tree::{Checkout, Folder};
use super::{application_set, argocd, flux};
use crate::crd::object;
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

impl Job {
    /// An Application has one for each source, and any other object has one.
    pub async fn all_of(value: &Value, lookup: &mut Lookup<'_, '_>) -> Vec<(Id, Result<Self>)> {
        let job = match object::kind(value) {
            "Kustomization" => flux::kustomization(value, lookup).await.map(Self::Kustomization),
            "HelmRelease" => flux::helm_release(value, lookup).await.map(Self::HelmRelease),
            "Application" => {
                let sources = argocd::sources(value, lookup.checkout).into_iter();
                return sources.map(|(id, source)| (id, source.map(Self::ApplicationSource))).collect();
            }
            _ => application_set::applications(value, lookup).await.map(Self::Generated),
        };
        vec![(Id::of(value), job)]
    }

    /// The folder that it reads, unless that is a packaged chart.
    pub fn folder(&self) -> Option<&Folder> {
        match self {
            Self::Kustomization(build) => Some(&build.folder),
            Self::HelmRelease(release) => release.chart.folder(),
            Self::ApplicationSource(source) => source.folder(),
            Self::Generated(_) => None,
        }
    }

    /// Only for a Kustomize build in the checkout.
    pub fn inputs(&self) -> Option<&Inputs> {
        match self {
            Self::Kustomization(build) => build.inputs.as_ref(),
            Self::ApplicationSource(source) => source.inputs.as_ref(),
            Self::HelmRelease(_) | Self::Generated(_) => None,
        }
    }

    /// Whether its result, or that of an object in its result, can depend on more of the checkout than the job holds.
    pub fn may_lead_to_checkout(&self, checkout: &Checkout) -> bool {
        match self {
            Self::Kustomization(build) => build.folder.tree.is_local() && !self.inputs().is_some_and(Inputs::can_wait),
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
            match checkout.shown(tools.sources.original(Path::new(&*document.location.file))) {
                Some(file) => document.location.file = file.into(),
                None => document.location = place.clone(),
            }
        }
        Ok(output)
    }
}
