//! What a release holds, whether it comes from files or from a chart.

use std::collections::BTreeMap;

use anyhow::Result;

use crate::crd::Crd;
use crate::installer::packaging::Duplicate;
use crate::plan::releases::{CrdSet, by_name};

/// The name of the release when `--to` holds only one.
pub(super) const ONLY_RELEASE: &str = "target";

/// Of two copies of a CRD in one file or chart, an installer ends with the last. Two files that differ are refused,
/// as they are more likely two releases.
pub(super) fn last_copies(crds: impl IntoIterator<Item = Crd>) -> Result<(CrdSet, Vec<Duplicate>)> {
    let file = |crd: &Crd| crd.location.as_ref().map(|location| location.file.clone());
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
    Ok((by_name(last_in_file.into_values().collect())?, duplicates))
}
