//! The side of `--to`: the new CRDs, and the other manifests that come with them, by release.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use rayon::prelude::*;
use regex::Regex;

use super::release_contents::{ONLY_RELEASE, holds_only_data, last_copies};
use super::targets::Targets;
use super::{describe_paths, helm, olm};
use crate::crd::{Crd, object};
use crate::installer::packaging::Packaging;
use crate::json::Value;
use crate::manifest::{Document, Location};
use crate::plan::releases::{CrdSet, Release};

/// They are held in memory, in a few hundred megabytes at most. A large operator has about a hundredth of this.
const MAX_VALUES_BESIDE_CRDS: usize = 2_000_000;
/// Only Flux reads ConfigMaps and Secrets, for values and variables. Past this, they are passed over.
const MAX_DATA_VALUES: usize = 200_000;

/// The releases in `--to`, oldest first. There is at least one.
pub(super) fn releases_of(documents: Vec<Document>, paths: &[PathBuf]) -> Result<Vec<Release>> {
    if !documents.iter().any(|document| Crd::is_crd(&document.value)) {
        // Most charts have no CRD. Any other input without one is more likely the wrong path.
        let is_helm_output = !documents.is_empty() && documents.iter().all(|document| document.helm_source.is_some());
        ensure!(is_helm_output, "{}: there is no CustomResourceDefinition in it", describe_paths(paths));
    }
    if !holds_several_releases(&documents) {
        return Ok(vec![release_of(ONLY_RELEASE.into(), documents)?]);
    }
    split_by_version(documents)?.into_iter().map(|(name, documents)| release_of(name, documents)).collect()
}

/// The CRDs, and the other manifests as far as planning reads them.
pub(super) async fn read_release_documents(paths: &[PathBuf]) -> Result<Vec<Document>> {
    let mut documents = Vec::new();
    let (mut values, mut data_values) = (0, 0);
    Targets::find(paths).await?.read(&mut |batch| {
        for document in batch {
            let value = &document.value;
            if holds_only_data(value) {
                data_values += count_values(value);
                documents.extend((data_values <= MAX_DATA_VALUES).then_some(document));
                continue;
            }
            values += if Crd::is_crd(value) { 0 } else { count_values(value) };
            ensure!(
                values <= MAX_VALUES_BESIDE_CRDS,
                "{}: the manifests other than CRDs are over the limit of {MAX_VALUES_BESIDE_CRDS} values; give only the operator's",
                document.location
            );
            documents.push(document);
        }
        Ok(())
    })?;
    Ok(documents)
}

fn count_values(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(count_values).sum::<usize>(),
        Value::Object(fields) => 1 + fields.values().map(count_values).sum::<usize>(),
        _ => 1,
    }
}

pub(super) fn release_of(name: String, documents: Vec<Document>) -> Result<Release> {
    let (crds, mut manifests): (_, Vec<_>) = documents.into_iter().partition(|document| Crd::is_crd(&document.value));
    let crds = parse_crds(crds)?;
    let helm = helm::recognise_render(&crds, &manifests);
    manifests.retain(|document| !holds_only_data(&document.value));
    let (crds, duplicates) = last_copies(crds)?;
    Ok(Release { name, crds, manifests, packaging: Packaging { helm, duplicates, ..Packaging::default() } })
}

/// Gives the releases' CRDs what their installer adds to them, which depends on what is installed.
pub fn adapt_to_installer(releases: &mut [Release], installed: &CrdSet) {
    for release in releases {
        helm::settle_ownership(release, installed);
        olm::apply_cluster_service_version(release, installed);
    }
}

pub(super) fn parse_crds(documents: Vec<Document>) -> Result<Vec<Crd>> {
    let parse = |Document { value, location, helm_source }| {
        let crd = Crd::from_json(&value).with_context(|| Location::to_string(&location))?;
        Ok(Crd { location: Some(location), helm_source, ..crd })
    };
    // Collected in order before any is looked at, so that the first error in the input is the one reported.
    let crds: Vec<_> = documents.into_par_iter().map(parse).collect();
    crds.into_iter().collect()
}

/// Whether one CRD comes from paths with different version numbers.
fn holds_several_releases(documents: &[Document]) -> bool {
    let mut first_seen_in = HashMap::new();
    for Document { value, location, .. } in documents.iter().filter(|document| Crd::is_crd(&document.value)) {
        if let Some((version, _)) = version_in_path(&location.file)
            && *first_seen_in.entry(object::name(value)).or_insert_with(|| version.clone()) != version
        {
            return true;
        }
    }
    false
}

/// The name and the documents of each release, oldest first. A manifest that is not a CRD and has no version
/// number in its path belongs to every release.
fn split_by_version(documents: Vec<Document>) -> Result<Vec<(String, Vec<Document>)>> {
    let mut releases = BTreeMap::<_, (String, Vec<Document>)>::new();
    let mut shared = Vec::new();
    for document in documents {
        let file = &document.location.file;
        if let Some((version, name)) = version_in_path(file) {
            releases.entry(version).or_insert((name, Vec::new())).1.push(document);
        } else {
            ensure!(
                !Crd::is_crd(&document.value),
                "{file}: several releases were given, but this path has no version number"
            );
            shared.push(document);
        }
    }
    releases.retain(|_, (_, documents)| documents.iter().any(|document| Crd::is_crd(&document.value)));
    for (_, documents) in releases.values_mut() {
        documents.extend(shared.iter().cloned());
    }
    Ok(releases.into_values().collect())
}

/// The innermost version number in a path, parsed and as written.
///
/// A number needs a `v` or a dot. Bare digits are more often a build, a process or a pipe, as in `/dev/fd/63`.
pub(super) fn version_in_path(file: &str) -> Option<(semver::Version, String)> {
    static VERSION: LazyLock<Regex> = LazyLock::new(|| {
        // Any other suffix is more likely the name of a CRD, as in `v1.2.0-buses.yaml`.
        let prerelease = r"-(?i:alpha|beta|rc|preview|pre|dev|snapshot|nightly)(?:[.-]?[0-9]+)*\b";
        Regex::new(&format!(r"(?:^v([0-9]+)$)|v?([0-9]+)\.([0-9]+)(?:\.([0-9]+))?({prerelease})?"))
            .expect("a valid pattern")
    });
    Path::new(file).with_extension("").iter().rev().find_map(|part| {
        let found = VERSION.captures(part.to_str()?)?;
        let group = |index: usize| found.get(index).map(|group| group.as_str());
        let major = group(1).or(group(2))?;
        let minor = group(3).unwrap_or("0");
        let patch = group(4).unwrap_or("0");
        let prerelease = group(5).unwrap_or("");
        Some((format!("{major}.{minor}.{patch}{prerelease}").parse().ok()?, found[0].to_owned()))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_sort_by_semver_whatever_their_spelling() {
        let mut files =
            ["r/v1.10.0/crds.yaml", "r/1.9.yaml", "r/op-v1.10.0-rc.10.yaml", "r/op-v1.10.0-rc.2.yaml", "r/v2/a.yml"];
        files.sort_by_key(|file| version_in_path(file));
        let names = files.map(|file| version_in_path(file).unwrap().1);
        assert_eq!(names, ["1.9", "v1.10.0-rc.2", "v1.10.0-rc.10", "v1.10.0", "v2"]);
        for (file, version) in [
            ("v1.2.0-buses.yaml", "v1.2.0"),
            ("v1.2.0-devices.yaml", "v1.2.0"),
            ("v1.2.0-rc1-trams.yaml", "v1.2.0-rc1"),
            ("v1.2.0/01/crds.yaml", "v1.2.0"),
        ] {
            assert_eq!(version_in_path(file).unwrap().1, version);
        }
    }

    #[test]
    fn bare_digits_and_api_versions_are_not_release_numbers() {
        for file in ["crds/example.com_v1alpha1_buses.yaml", "/dev/fd/63", "/proc/4711/fd/11", "build/17/crds.yaml"] {
            assert_eq!(version_in_path(file), None, "{file}");
        }
    }

    #[tokio::test]
    async fn each_release_keeps_its_other_manifests_and_helms_source_comments() {
        let crd = include_str!("../../testdata/field-renamed/old.yaml");
        let service = |name: &str| format!("apiVersion: v1\nkind: Service\nmetadata: {{name: {name}}}\n");
        let folder = tempfile::tempdir().unwrap();
        for name in ["v1", "v2"] {
            let text =
                format!("---\n# Source: op/crds/a.yaml\n{crd}---\n# Source: op/templates/s.yaml\n{}", service(name));
            std::fs::write(folder.path().join(format!("{name}.yaml")), text).unwrap();
        }
        std::fs::write(folder.path().join("common.yaml"), service("common")).unwrap();

        let releases = releases_of(read_release_documents(&[folder.path().into()]).await.unwrap(), &[]).unwrap();
        assert_eq!(releases.len(), 2);
        for Release { name, crds, manifests, .. } in releases {
            assert_eq!(crds.values().next().unwrap().helm_source.as_deref(), Some("op/crds/a.yaml"));
            let found = manifests.iter().map(|it| (object::name(&it.value), it.helm_source.as_deref()));
            assert_eq!(found.collect::<Vec<_>>(), [(&*name, Some("op/templates/s.yaml")), ("common", None)]);
        }
    }
}
