//! Releases, and finding those that lie between the installed one and the goal.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::additions::ADDITIONS_ANNOTATION;
use crate::crd::diff::{self, Difference};
use crate::crd::schema::PRESERVE_UNKNOWN;
use crate::crd::{Crd, KubeVersion, Version};
use crate::installer::packaging::Packaging;
use crate::manifest::Document;
use crate::simulate::drop_unsupported_fields;

pub type CrdSet = BTreeMap<String, Crd>;

#[derive(Clone)]
pub struct Release {
    pub name: String,
    pub crds: CrdSet,
    /// The release's other manifests, such as Services, admission policies and hook Jobs, in input order.
    pub manifests: Vec<Document>,
    pub packaging: Packaging,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct ReleaseChoice {
    pub name: String,
    pub skipped: bool,
    /// Why it can or cannot be skipped.
    pub reason: String,
}

/// CRDs by name. A CRD may be given twice only if both say the same.
pub fn by_name(crds: Vec<Crd>) -> Result<CrdSet> {
    let mut set = CrdSet::new();
    for crd in crds {
        match set.get(&crd.name) {
            Some(earlier) if !earlier.same_spec(&crd) => {
                let place = |crd: &Crd| crd.location.as_ref().map(ToString::to_string).unwrap_or_default();
                bail!(
                    "{}: the CRD {} differs from the one at {}; if these are releases, put each version number, such as v2 or 1.4.0, in a file or folder name",
                    place(&crd),
                    crd.name,
                    place(earlier)
                );
            }
            Some(_) => {}
            None => {
                set.insert(crd.name.clone(), crd);
            }
        }
    }
    Ok(set)
}

/// Removes the fields that this Kubernetes release would drop, so that each planned CRD is the one that gets stored.
pub fn adapt_to_server(releases: &mut [Release], installed: &mut CrdSet, server: KubeVersion) {
    // A CRD with no uid is a manifest, which no server has stored yet.
    for manifest in installed.values_mut().filter(|crd| crd.uid().is_none()) {
        drop_unsupported_fields(manifest, None, server);
    }
    for (name, crd) in releases.iter_mut().flat_map(|release| &mut release.crds) {
        drop_unsupported_fields(crd, installed.get(name), server);
    }
}

/// The releases that lie between the installed one and the goal, in the order of the upgrade, and those that do not.
pub fn towards(
    mut releases: Vec<Release>,
    installed: &CrdSet,
    goal: Option<&str>,
) -> Result<(Vec<Release>, Vec<ReleaseChoice>)> {
    let is_named = |release: &Release, goal: &str| release.name.trim_start_matches('v') == goal.trim_start_matches('v');
    let end = match goal {
        Some(goal) => releases
            .iter()
            .position(|release| is_named(release, goal))
            .with_context(|| format!("--release {goal}: --to holds no such release"))?,
        None => releases.len() - 1,
    };
    let is_installed = |release: &Release| {
        release.crds.values().all(|crd| installed.get(&crd.name).is_some_and(|live| is_installed_as(crd, live)))
    };
    let start =
        (0..releases.len()).filter(|&index| is_installed(&releases[index])).min_by_key(|index| index.abs_diff(end));
    let ahead = match start {
        Some(start) if start > end => end..start,
        Some(start) => (start + 1).min(end)..end + 1,
        None => 0..end + 1,
    };
    let mut route: Vec<_> = releases.drain(ahead).collect();
    if start.is_some_and(|start| start > end) {
        route.reverse();
    }
    let reason = |release: &Release| if is_installed(release) { "It is installed." } else { "It is not on the way." };
    let aside = releases.iter().map(|release| ReleaseChoice {
        name: release.name.clone(),
        skipped: true,
        reason: reason(release).into(),
    });
    Ok((route, aside.collect()))
}

/// Whether `live` is `release`'s CRD, allowing for the markers and declarations that a plan adds.
pub fn is_installed_as(release: &Crd, live: &Crd) -> bool {
    if live.same_spec(release) {
        return true;
    }
    let has_additions = live.annotation(ADDITIONS_ANNOTATION).is_some();
    let mut versions = release.versions.iter().zip(&live.versions);
    has_additions
        && release.versions.len() == live.versions.len()
        && versions.all(|(released, live)| differs_only_by_additions(released, live))
}

fn differs_only_by_additions(released: &Version, live: &Version) -> bool {
    let is_addition = |difference: &Difference| match difference {
        Difference::Added => true,
        Difference::Removed => false,
        Difference::Keyword { name, before, .. } => {
            before.is_none() && (name == PRESERVE_UNKNOWN || name == "nullable")
        }
    };
    (&released.name, released.served, released.storage) == (&live.name, live.served, live.storage)
        && diff::changes(&released.schema, &live.schema).iter().all(|change| is_addition(&change.difference))
}
