//! Searches all that crdplan wrote, but the backup folder and the Secrets, for stored values and credentials.

use std::fs;

use serde_json::Value;

use super::scenario::SECRET;
use crate::harness::{ControlPlane, crd};
use crate::support::Desk;

/// Returns the first place that has one. Of `written`, only the metadata is searched.
pub fn find(plane: &ControlPlane, desk: &Desk, written: impl Iterator<Item = Value>) -> Option<String> {
    let mut places: Vec<_> = written
        .map(|object| (format!("the metadata of {}", crd::name(&object)), object["metadata"].to_string()))
        .collect();
    for (api, resource) in [("api/v1", "configmaps"), ("apis/coordination.k8s.io/v1", "leases")] {
        let list = plane.get(&format!("/{api}/namespaces/{}/{resource}", desk.namespace)).ok();
        places.push((format!("the {resource}"), list.to_string()));
    }
    for file in fs::read_dir(desk.path("")).unwrap().map(|entry| entry.unwrap().path()).filter(|path| path.is_file()) {
        places.push((file.display().to_string(), fs::read_to_string(&file).unwrap_or_default()));
    }
    let leak = places.into_iter().find(|(_, text)| text.contains(SECRET) || text.contains(plane.token()))?;
    Some(format!("{}: {}", leak.0, leak.1))
}
