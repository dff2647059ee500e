//! Which operator and which releases an upgrade is about. CRDs have no field for that, so this reads the usual labels.

use std::collections::BTreeMap;

use super::releases::version_in_path;
use crate::crd::Crd;
use crate::json::Value;
use crate::plan::model::identity::Identity;
use crate::plan::releases::{CrdSet, Release};

/// The labels that name an operator, the most telling first.
const NAME_LABELS: [&str; 3] = ["app.kubernetes.io/part-of", "app.kubernetes.io/name", "app"];
const VERSION_LABEL: &str = "app.kubernetes.io/version";
/// controller-gen records its own version in every CRD.
const GENERATOR_VERSION: &str = "controller-gen.kubebuilder.io/version";

/// `context` is left to the caller.
pub fn identify(installed: &CrdSet, release: &Release) -> Identity {
    let name_of = |crd: &Crd| NAME_LABELS.iter().find_map(|label| crd.label(label)).map(str::to_owned);
    let mut from = of_most(installed, stated_version);
    let mut to = of_most(&release.crds, stated_version);
    let (from_path, to_path) = (of_most(installed, path_version), of_most(&release.crds, path_version));
    // The same number in both paths belongs to a folder above them.
    if from_path != to_path {
        from = from.or(from_path);
        to = to.or(to_path);
    }
    let first_file = release.crds.values().filter_map(|crd| crd.location.as_ref()).min();
    Identity {
        name: of_most(&release.crds, name_of),
        from,
        to,
        context: None,
        file: first_file.map(|location| location.file.to_string()),
    }
}

/// The value that at least half of the CRDs agree on. The CRDs of many operators have none.
fn of_most(crds: &CrdSet, value_of: impl Fn(&Crd) -> Option<String>) -> Option<String> {
    let mut counts = BTreeMap::<String, usize>::new();
    for value in crds.values().filter_map(value_of) {
        *counts.entry(value).or_default() += 1;
    }
    let (value, count) = counts.into_iter().max_by_key(|(_, count)| *count)?;
    (count * 2 >= crds.len()).then_some(value)
}

/// Projects use keys such as `operator.prometheus.io/version` and `gateway.networking.k8s.io/bundle-version`.
fn stated_version(crd: &Crd) -> Option<String> {
    let entries = ["labels", "annotations"].into_iter().filter_map(|key| crd.metadata.get(key)?.as_object()).flatten();
    let states_version = |(key, _): &(&crate::json::Text, &Value)| {
        (key.ends_with("/version") || key.ends_with("/bundle-version")) && *key != GENERATOR_VERSION
    };
    let own_key = || entries.into_iter().find(states_version)?.1.as_str();
    crd.label(VERSION_LABEL).or_else(own_key).map(str::to_owned)
}

fn path_version(crd: &Crd) -> Option<String> {
    Some(version_in_path(&crd.location.as_ref()?.file)?.1)
}
