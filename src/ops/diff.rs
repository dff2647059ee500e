//! `diff`: compares two sets of CRDs, with no cluster and no objects.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::planning::read_proposal;
use super::webhook::{WebhookAddress, WebhookConverter};
use crate::cluster::Connection;
use crate::crd::KubeVersion;
use crate::diff::{self, Comparison, Request};
use crate::input::{Proposed, RulesFromFile, describe_paths, identify};
use crate::plan::releases::{CrdSet, Release};
use crate::progress::Progress;
use crate::runtime::block_on;
use crate::simulate::Converter;
use crate::{manifest, plan};

pub struct DiffRequest {
    pub old: OldCrds,
    pub to: Vec<PathBuf>,
    pub rules: RulesFromFile,
    pub kube_version: KubeVersion,
    pub webhook: Option<WebhookAddress>,
}

pub enum OldCrds {
    Paths(Vec<PathBuf>),
    /// The paths of the new CRDs, as they were at this Git commit.
    AtCommit(String),
}

/// Both sides, which a comparison borrows.
pub struct Sides {
    request: DiffRequest,
    old: CrdSet,
    new: Release,
    converter: Option<WebhookConverter>,
}

pub fn read(request: DiffRequest, connection: &Connection, progress: &dyn Progress) -> Result<Sides> {
    let one_release = |paths: &[PathBuf], base: Option<&str>| {
        let Proposed { mut releases, at_base } =
            block_on(read_proposal(paths, base)?.render(None, request.kube_version, progress))?;
        let count = releases.len();
        ensure!(count == 1, "{}: it holds {count} releases, and diff compares one with one", describe_paths(paths));
        Ok((releases.remove(0), at_base.unwrap_or_default()))
    };
    let (new, old) = match &request.old {
        OldCrds::AtCommit(reference) => one_release(&request.to, Some(reference))?,
        OldCrds::Paths(paths) => {
            let ((mut new, _), (old, _)) = (one_release(&request.to, None)?, one_release(paths, None)?);
            new.packaging.not_rendered.extend(old.packaging.not_rendered);
            (new, old.crds)
        }
    };
    request.rules.check_against(&old, std::slice::from_ref(&new))?;
    let converter = request.webhook.as_ref().map(|webhook| webhook.converter(&new, connection)).transpose()?;
    Ok(Sides { request, old, new, converter })
}

pub fn compare(Sides { request, old, new, converter }: &Sides) -> Result<Comparison<'_>> {
    let mut identity = identify(old, new);
    if let OldCrds::AtCommit(reference) = &request.old {
        identity.from = Some(reference.clone());
        identity.to = Some("working tree".into());
    }
    let mut comparison = diff::compare(&Request {
        old,
        new,
        rules: &request.rules.rules,
        identity,
        kube_version: request.kube_version,
        converter: converter.as_ref().map(|converter| converter as &dyn Converter),
    })?;
    plan::locate(&mut comparison.findings, &new.crds, manifest::lines_of_many);
    Ok(comparison)
}
