//! A Helm chart as a release: one that crdplan renders for an installed release, or a render that it is given.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};

use super::release_contents::{ONLY_RELEASE, last_copies};
use crate::check::version_unserved::departing;
use crate::cluster::{Cluster, Connection};
use crate::crd::Crd;
use crate::helm::{self, ChartInput};
use crate::installer::helm::{
    CHART_LABEL, ChartFolder, HelmRelease, NamedVersion, ReleasesByVersion, is_label_of_chart,
};
use crate::installer::packaging::{HelmChart, Packaging};
use crate::json::Value;
use crate::manifest::Document;
use crate::plan::model::helm::HelmUpgrade;
use crate::plan::releases::{CrdSet, Release};

/// Renders the chart as the upgrade of `release`, which is `[NAMESPACE/]NAME`, would.
pub async fn read_chart(connection: &Connection, release: &str, request: ChartInput) -> Result<(Release, HelmUpgrade)> {
    let prepared = helm::prepare(connection, release, request).await?;
    let (crds, duplicates) = last_copies(prepared.crds)?;
    let packaging = Packaging { helm: Some(prepared.chart), duplicates, ..Packaging::default() };
    Ok((Release { name: ONLY_RELEASE.into(), crds, manifests: prepared.other_resources, packaging }, prepared.upgrade))
}

/// The Helm releases that name a version which one of `releases` stops serving. None if the records cannot be read.
pub async fn read_helm_records(
    cluster: &Cluster,
    installed: &CrdSet,
    releases: &[Release],
) -> Result<Option<ReleasesByVersion>> {
    let mut versions = BTreeSet::new();
    for target in releases.iter().flat_map(|release| release.crds.values()) {
        if let Some(live) = installed.get(&target.name) {
            versions.extend(departing(live, target).map(|version| NamedVersion::of(live, version)));
        }
    }
    helm::releases_naming(cluster, &versions).await
}

/// What the `# Source:` comments say of a render. None if it has none, as manifests from anywhere else have not.
pub(super) fn recognise_render(crds: &[Crd], others: &[Document]) -> Option<HelmChart> {
    let folder = |crd: &Crd| ChartFolder::of_source(crd.helm_source.as_deref()?);
    if !crds.iter().all(|crd| folder(crd).is_some()) {
        return None;
    }
    let is_template = |crd: &&Crd| folder(crd) == Some(ChartFolder::Templates) && !crd.is_helm_hook();
    let resources: Vec<&Value> = others.iter().map(|document| &document.value).collect();
    Some(HelmChart {
        templates: crds.iter().filter(is_template).map(|crd| crd.name.clone()).collect(),
        crd_writing_hooks: helm::hooks_writing_crds(&resources),
        name_in_render: others.iter().find_map(|it| Some(it.helm_source.as_deref()?.split('/').next()?.to_owned())),
        ..HelmChart::default()
    })
}

/// A render without CRDs may be the next version of a chart that had some. Only a cluster can tell.
pub async fn find_release_of_render(release: &mut Release, cluster: Option<&Connection>) -> Result<()> {
    let is_bare = |chart: &&mut HelmChart| chart.release.is_none() && release.crds.is_empty();
    let Some(chart) = release.packaging.helm.as_mut().filter(is_bare) else { return Ok(()) };
    let connection =
        cluster.context("the chart has no CustomResourceDefinition (helm template needs --include-crds)")?;
    if let Some(name) = &chart.name_in_render {
        chart.release = helm::release_with_crds(&Cluster::connect(connection).await?.0, name).await?;
    }
    Ok(())
}

/// Finds the release that a given render is for, and makes it the owner of the CRDs that the plan may give it.
pub(super) fn settle_ownership(release: &mut Release, installed: &CrdSet) {
    let Some(chart) = &mut release.packaging.helm else { return };
    if chart.release.is_none() {
        chart.release = release_of_render(&release.crds, installed);
    }
    let Some(owner) = chart.release.clone() else { return };
    for crd in release.crds.values_mut() {
        let live = installed.get(&crd.name);
        let other_owner = live.and_then(HelmRelease::owning_crd).filter(|other| *other != owner);
        if !chart.templates.contains(&crd.name) {
            // Helm would not touch this file of crds/, and the copy that a chart bundles is often the older one.
            if let (Some(other), Some(live), Some(_)) = (other_owner, live, &chart.run) {
                *crd = live.clone();
                chart.left_to_others.insert(crd.name.clone(), other);
            }
            continue;
        }
        let may_adopt = chart.run.as_ref().is_some_and(|run| other_owner.is_none() || run.takes_ownership);
        if live.is_none() || may_adopt {
            let mut metadata = Value::from(std::mem::take(&mut crd.metadata));
            owner.claim(&mut metadata);
            crd.metadata = metadata.as_object().cloned().unwrap_or_default();
        }
    }
}

/// The release that owns most of the rendered CRDs. If it owns none of them, the one that installed this chart.
fn release_of_render(rendered: &CrdSet, installed: &CrdSet) -> Option<HelmRelease> {
    let mut owned = BTreeMap::<HelmRelease, usize>::new();
    for owner in rendered.keys().filter_map(|name| HelmRelease::owning_crd(installed.get(name)?)) {
        *owned.entry(owner).or_default() += 1;
    }
    if let Some((owner, _)) = owned.into_iter().max_by_key(|(_, count)| *count) {
        return Some(owner);
    }
    let charts: BTreeSet<_> =
        rendered.values().filter_map(|crd| crd.helm_source.as_deref()?.split('/').next()).collect();
    let is_from_this_chart =
        |crd: &&Crd| charts.iter().any(|chart| is_label_of_chart(crd.label(CHART_LABEL).unwrap_or_default(), chart));
    installed.values().filter(is_from_this_chart).find_map(HelmRelease::owning_crd)
}
