//! Gives each finding the file and line of what it is about.

use std::collections::BTreeMap;

use crate::check::Finding;
use crate::crd::Crd;
use crate::manifest::Location;
use crate::plan::releases::CrdSet;

/// Points each finding at its schema node in the new CRD's file, or at the nearest ancestor that is there.
pub fn locate(
    findings: &mut [Finding],
    release: &CrdSet,
    lines_of: impl FnOnce(&[(Location, Vec<Vec<String>>)]) -> Vec<Vec<usize>>,
) {
    let mut by_crd = BTreeMap::<_, Vec<&mut Finding>>::new();
    for finding in findings.iter_mut().filter(|finding| finding.location.is_none()) {
        by_crd.entry(finding.crd.clone()).or_default().push(finding);
    }
    let mut documents = Vec::new();
    let mut located = Vec::new();
    for (name, findings) in by_crd {
        let Some(crd) = release.get(&name) else { continue };
        let Some(start) = &crd.location else { continue };
        documents.push((start.clone(), findings.iter().map(|finding| keys_to(crd, finding)).collect()));
        located.push((start, findings));
    }
    for ((start, findings), lines) in located.into_iter().zip(lines_of(&documents)) {
        for (finding, line) in findings.into_iter().zip(lines) {
            finding.location = Some(Location { line, ..start.clone() });
        }
    }
}

fn keys_to(crd: &Crd, finding: &Finding) -> Vec<String> {
    let Some(index) = crd.versions.iter().position(|version| Some(&version.name) == finding.version.as_ref()) else {
        return Vec::new();
    };
    let index = index.to_string();
    let mut keys = vec!["spec", "versions", &index];
    if let Some(path) = &finding.path {
        keys.extend(["schema", "openAPIV3Schema"]);
        keys.extend(path.schema_keys());
    }
    keys.into_iter().map(str::to_owned).collect()
}
