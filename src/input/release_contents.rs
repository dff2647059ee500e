//! What a release holds, whether it comes from files or from a chart.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::crd::{Crd, object};
use crate::installer::packaging::Duplicate;
use crate::json::Value;
use crate::plan::releases::{CrdSet, by_name};

/// The name of the release when `--to` holds only one.
pub(super) const ONLY_RELEASE: &str = "target";

/// Of two copies of a CRD in one file or chart, an installer ends with the last. Two files that differ are refused,
/// as they are more likely two releases.
pub(super) fn last_copies(crds: impl IntoIterator<Item = Crd>) -> Result<(CrdSet, Vec<Duplicate>)> {
    let (last, duplicates) = last_in_each(crds, |crd| crd.location.as_ref().map(|location| location.file.clone()));
    Ok((by_name(last)?, duplicates))
}

/// Several objects of Flux or Argo CD may install one CRD. They are all one release.
pub(super) fn last_of_all(crds: Vec<Crd>) -> (CrdSet, Vec<Duplicate>) {
    let (last, duplicates) = last_in_each(crds, |_| ());
    (last.into_iter().map(|crd| (crd.name.clone(), crd)).collect(), duplicates)
}

/// Planning reads neither of these.
pub(super) fn holds_only_data(manifest: &Value) -> bool {
    manifest["apiVersion"] == "v1" && ["ConfigMap", "Secret"].contains(&object::kind(manifest))
}

fn last_in_each<F: Ord>(crds: impl IntoIterator<Item = Crd>, file: impl Fn(&Crd) -> F) -> (Vec<Crd>, Vec<Duplicate>) {
    let place = |crd: &Crd| match (&crd.helm_source, &crd.location) {
        (Some(source), _) => source.to_string(),
        (None, Some(location)) => location.to_string(),
        (None, None) => "a hook".to_owned(),
    };
    let mut last_in_file = BTreeMap::<_, Crd>::new();
    let mut duplicates = Vec::new();
    for crd in crds {
        let key = (file(&crd), crd.name.clone());
        if let Some(earlier) = last_in_file.remove(&key).filter(|earlier| !earlier.same_spec(&crd)) {
            duplicates.push(Duplicate { earlier_place: place(&earlier), later_place: place(&crd), earlier });
        }
        last_in_file.insert(key, crd);
    }
    (last_in_file.into_values().collect(), duplicates)
}
