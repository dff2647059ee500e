//! All that the rendering of one object depends on. Two equal jobs give the same documents.

use std::path::Path;

use anyhow::Result;

use super::context::{Output, Tools};
use super::tree::Checkout;
use super::{argocd, flux};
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
