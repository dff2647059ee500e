//! Earlier revisions of an object, which etcd keeps until it compacts them, by default for five to ten minutes.

use kube::core::params::{ListParams, VersionMatch};

use super::{ApiRequest, Cluster, Error, Resource};
use crate::crd::{ObjectName, object};
use crate::json::Value;

/// A resourceVersion of a custom resource. It is etcd's revision, so those of one resource can be ordered.
pub type Revision = u64;

pub fn revision_of(object: &Value) -> Option<Revision> {
    object::meta(object, "resourceVersion").parse().ok()
}

/// An object as it was at a revision.
pub enum Past {
    Object(Value),
    /// No object had the name then.
    Absent,
    /// etcd has compacted that revision, or holds it in a version that the CRD no longer has.
    Unavailable,
}

/// The server answers a read of a removed version with a 500, and only its message tells that from any other.
const REMOVED_VERSION: &str = "request to convert CR from an invalid group/version";

impl Cluster {
    /// The revision from which a watch of the resource shows every later write.
    pub async fn current_revision(&self, resource: &Resource) -> Result<Revision, Error> {
        let list = self.call(ApiRequest::list(resource, None, &ListParams::default().limit(1))?).await?;
        revision_of(&list).ok_or_else(|| self.unexpected("a list with a numeric resourceVersion"))
    }

    /// Reads through the CRD as it is now, so a field that was pruned on read at that time shows if it is declared now.
    pub async fn object_at(&self, resource: &Resource, name: &ObjectName, revision: Revision) -> Result<Past, Error> {
        // A GET cannot ask for an exact revision, and a list can. Before 1.19 the limit is what makes it exact.
        let params = ListParams::default()
            .fields(&format!("metadata.name={}", name.name))
            .limit(2)
            .at(&revision.to_string())
            .matching(VersionMatch::Exact);
        let mut list = match self.call(ApiRequest::list(resource, name.namespace.as_deref(), &params)?).await {
            Err(error) if error.code() == Some(410) => return Ok(Past::Unavailable),
            Err(Error::Refused(status)) if status.message.contains(REMOVED_VERSION) => return Ok(Past::Unavailable),
            answer => answer?,
        };
        if revision_of(&list) != Some(revision) {
            return Ok(Past::Unavailable);
        }
        Ok(list["items"].as_array_mut().and_then(Vec::pop).map_or(Past::Absent, Past::Object))
    }
}
