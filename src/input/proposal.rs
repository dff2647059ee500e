//! `--to`, with `--base` if that is given: read once, and rendered for each cluster.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::base::Base;
use super::gitops::{self, Checkout, Root, is_installer_object};
use super::kustomize::repository_of;
use super::release_contents::{ONLY_RELEASE, last_of_all};
use super::releases::{parse_crds, read_release_documents, release_of, releases_of};
use crate::cluster::Cluster;
use crate::crd::{Crd, KubeVersion};
use crate::installer::packaging::Packaging;
use crate::manifest::Document;
use crate::plan::releases::{CrdSet, Release};
use crate::progress::Progress;

pub enum Proposal {
    Manifests(Proposed),
    /// It has objects of Flux or Argo CD, which may need a cluster's ConfigMaps and Secrets.
    GitOps {
        new: Root,
        base: Option<Box<Root>>,
    },
}

#[derive(Clone)]
pub struct Proposed {
    /// Oldest first. There is at least one.
    pub releases: Vec<Release>,
    /// The CRDs that the same paths or objects had in the base.
    pub at_base: Option<CrdSet>,
}

impl Proposal {
    pub async fn read(paths: &[PathBuf], base: Option<&str>) -> Result<Self> {
        if base.is_some() {
            paths.iter().try_for_each(|path| gitops::check_stays_inside(path))?;
        }
        let documents = read_release_documents(paths).await?;
        let mut base = base.map(Base::new);
        let old_documents = match &mut base {
            Some(base) => Some(base.read(paths).await?),
            None => None,
        };
        if !documents.iter().chain(old_documents.iter().flatten()).any(|it| is_installer_object(&it.value)) {
            let at_base = old_documents.map(|documents| release_of(ONLY_RELEASE.into(), documents)).transpose()?;
            let releases = releases_of(documents, paths)?;
            return Ok(Self::Manifests(Proposed { releases, at_base: at_base.map(|release| release.crds) }));
        }
        let top =
            repository_of(paths.iter().map(PathBuf::as_path).find(|path| path.exists()).unwrap_or(Path::new(".")))?;
        let checkout = Checkout::new(top.clone());
        let base = match base.zip(old_documents) {
            Some((mut base, documents)) => Some(Root { documents, checkout: checkout.at(base.commit_of(&top)?) }),
            None => None,
        };
        Ok(Self::GitOps { new: Root { documents, checkout }, base: base.map(Box::new) })
    }

    pub fn can_use_a_cluster(&self) -> bool {
        matches!(self, Self::GitOps { .. })
    }

    pub async fn render(
        &self,
        cluster: Option<&Cluster>,
        server: KubeVersion,
        progress: &dyn Progress,
    ) -> Result<Proposed> {
        let (new, base) = match self {
            Self::Manifests(proposed) => return Ok(proposed.clone()),
            Self::GitOps { new, base } => (new, base.as_deref()),
        };
        let rendering = gitops::render(new.clone(), base.cloned(), cluster, server, progress).await?;
        let (crds, manifests) = rendering.documents.into_iter().partition(|it: &Document| Crd::is_crd(&it.value));
        let (crds, duplicates) = last_of_all(parse_crds(crds)?);
        let (old_crds, _) = last_of_all(parse_crds(rendering.at_base).context("in the base")?);
        let (not_rendered, sources) = (rendering.not_rendered, rendering.sources);
        let packaging = Packaging { duplicates, not_rendered, sources, ..Packaging::default() };
        let release = Release { name: ONLY_RELEASE.into(), crds, manifests, packaging };
        Ok(Proposed { releases: vec![release], at_base: base.is_some().then_some(old_crds) })
    }
}

impl Proposed {
    /// Leaves out the CRDs if they are all as in the base. Returns the names of those that only the base has.
    pub fn keep_to_what_differs(&mut self) -> Vec<String> {
        let (Some(old), [new]) = (&self.at_base, &mut self.releases[..]) else { return Vec::new() };
        let leaving: Vec<_> = old.keys().filter(|name| !new.crds.contains_key(*name)).cloned().collect();
        if leaving.is_empty() && new.crds.values().all(|crd| old.get(&crd.name).is_some_and(|old| old.same_spec(crd))) {
            new.crds.clear();
        }
        leaving
    }
}
