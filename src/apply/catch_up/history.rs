//! The earlier revisions of one object, read from etcd one by one.

use crate::cluster::{Cluster, Error, Past, Resource, Revision, revision_of};
use crate::crd::ObjectName;
use crate::json::Value;

/// Each revision costs a request, so the history of a very busy object counts as incomplete.
const MAX_REVISIONS: usize = 200;

pub struct Revisions {
    /// The newest first, without the object itself.
    pub earlier: Vec<Value>,
    /// False if some of those that were asked for can no longer be read.
    pub is_complete: bool,
}

/// Goes back to the revision that was current at `since`, to the object's creation, or to a revision for which
/// `is_far_enough` holds.
pub async fn earlier_revisions(
    cluster: &Cluster,
    resource: &Resource,
    object: &Value,
    since: Revision,
    is_far_enough: impl Fn(&Value) -> bool,
) -> Result<Revisions, Error> {
    let name = ObjectName::of(object);
    let mut earlier: Vec<Value> = Vec::new();
    while earlier.len() < MAX_REVISIONS {
        let oldest = earlier.last().unwrap_or(object);
        let Some(written_at) = revision_of(oldest) else { break };
        if written_at <= since || is_far_enough(oldest) {
            return Ok(Revisions { earlier, is_complete: true });
        }
        match cluster.object_at(resource, &name, written_at - 1).await? {
            Past::Object(previous) if previous["metadata"]["uid"] == object["metadata"]["uid"] => {
                earlier.push(previous)
            }
            Past::Object(_) | Past::Absent => return Ok(Revisions { earlier, is_complete: true }),
            Past::Unavailable => break,
        }
    }
    Ok(Revisions { earlier, is_complete: false })
}
