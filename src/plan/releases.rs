//! Releases: telling them apart in the input, and finding those that lie ahead.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;

use crate::crd::Crd;
use crate::plan::model::file::ReleaseChoice;

pub type CrdSet = BTreeMap<String, Crd>;

pub struct Release {
    pub name: String,
    pub crds: CrdSet,
}

/// CRDs by name. A CRD may be given twice only if both say the same.
pub fn by_name(crds: Vec<Crd>) -> Result<CrdSet> {
    let mut set = CrdSet::new();
    for crd in crds {
        match set.get(&crd.name) {
            Some(earlier) if !earlier.same_spec(&crd) => {
                let place = |crd: &Crd| crd.location.as_ref().map(ToString::to_string).unwrap_or_default();
                bail!(
                    "{}: the CRD {} differs from the one at {}; if these are releases, put each version number in a file or folder name",
                    place(&crd),
                    crd.name,
                    place(earlier)
                );
            }
            Some(_) => {}
            None => drop(set.insert(crd.name.clone(), crd)),
        }
    }
    Ok(set)
}

/// The input holds several releases if one CRD comes from paths with different version numbers.
pub fn split(crds: Vec<Crd>) -> Result<Vec<Release>> {
    let labels: Vec<_> = crds.iter().map(|crd| version_in_path(&crd.location.as_ref()?.file)).collect();
    let distinct: BTreeSet<_> =
        crds.iter().zip(&labels).filter_map(|(crd, label)| Some((&crd.name, label.as_ref()?))).collect();
    if distinct.iter().map(|(name, _)| name).collect::<BTreeSet<_>>().len() == distinct.len() {
        return Ok(vec![Release { name: "target".into(), crds: by_name(crds)? }]);
    }
    let mut releases: BTreeMap<semver::Version, (String, Vec<Crd>)> = BTreeMap::new();
    for (crd, label) in crds.into_iter().zip(labels) {
        let file = crd.location.as_ref().map(|location| location.file.clone()).unwrap_or_default();
        let (version, name) = label
            .with_context(|| format!("{file}: several releases were given, but this path has no version number"))?;
        releases.entry(version).or_insert((name, Vec::new())).1.push(crd);
    }
    releases.into_values().map(|(name, crds)| Ok(Release { name, crds: by_name(crds)? })).collect()
}

/// The innermost version number in a path, parsed and as written.
fn version_in_path(file: &str) -> Option<(semver::Version, String)> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        // Any other suffix is more likely the name of a CRD, as in `v1.2.0-buses.yaml`.
        let prerelease = r"-(?i:alpha|beta|rc|preview|pre|dev|snapshot|nightly)(?:[.-]?[0-9]+)*\b";
        Regex::new(&format!(r"(?:^v?([0-9]+)$)|v?([0-9]+)\.([0-9]+)(?:\.([0-9]+))?({prerelease})?"))
            .expect("a valid pattern")
    });
    Path::new(file).with_extension("").iter().rev().find_map(|part| {
        let found = VERSION.captures(part.to_str()?)?;
        let group = |index: usize| found.get(index).map(|group| group.as_str());
        let text = format!(
            "{}.{}.{}{}",
            group(1).or(group(2))?,
            group(3).unwrap_or("0"),
            group(4).unwrap_or("0"),
            group(5).unwrap_or("")
        );
        Some((text.parse().ok()?, found[0].to_owned()))
    })
}

/// The releases that lie between the installed one and the goal, in the order of travel, and those that do not.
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
    use crate::crd::diff::{Difference, changes};
    let is_addition = |difference: &Difference| match difference {
        Difference::Added => true,
        Difference::Removed => false,
        Difference::Keyword { name, before, .. } => {
            before.is_none() && (name == crate::crd::schema::PRESERVE_UNKNOWN || name == "nullable")
        }
    };
    let has_additions = live.annotation(crate::plan::schema::preserve::ADDITIONS_ANNOTATION).is_some();
    live.same_spec(release)
        || has_additions
            && release.versions.len() == live.versions.len()
            && release.versions.iter().zip(&live.versions).all(|(wanted, have)| {
                (&wanted.name, wanted.served, wanted.storage) == (&have.name, have.served, have.storage)
                    && changes(&wanted.schema, &have.schema).iter().all(|change| is_addition(&change.difference))
            })
}

#[test]
fn releases_sort_by_semver_whatever_their_spelling() {
    let mut files =
        ["r/v1.10.0/crds.yaml", "r/1.9.yaml", "r/op-v1.10.0-rc.10.yaml", "r/op-v1.10.0-rc.2.yaml", "r/v2/a.yml"];
    files.sort_by_key(|file| version_in_path(file));
    let names = files.map(|file| version_in_path(file).unwrap().1);
    assert_eq!(names, ["1.9", "v1.10.0-rc.2", "v1.10.0-rc.10", "v1.10.0", "v2"]);
    for (file, version) in
        [("v1.2.0-buses.yaml", "v1.2.0"), ("v1.2.0-devices.yaml", "v1.2.0"), ("v1.2.0-rc1-trams.yaml", "v1.2.0-rc1")]
    {
        assert_eq!(version_in_path(file).unwrap().1, version);
    }
    assert_eq!(version_in_path("crds/example.com_v1alpha1_buses.yaml"), None);
}
