//! What a create discards of the object that it repeats: the status and the field managers. For `copy` and `recreate`.

use crate::apply::field_managers;
use crate::apply::for_each_object::Failure;
use crate::apply::object_client::ObjectClient;
use crate::cluster::{FIELD_MANAGER, Tried};
use crate::crd::Version;
use crate::crd::object::managed_fields;
use crate::json::Value;
use crate::plan::recover::UNFINISHED;

/// The `managedFields` of `original` for an object that is written through `objects`.
pub fn managers_of(original: &Value, objects: &ObjectClient<'_>, kept_versions: &[String]) -> Vec<Value> {
    let entries = managed_fields::entries(original);
    field_managers::with_api_version(entries, kept_versions, &objects.resource.api_version())
        .unwrap_or_else(|| entries.to_vec())
}

pub fn is_of_another_client(entry: &Value) -> bool {
    entry["manager"] != FIELD_MANAGER && entry["manager"] != UNFINISHED
}

/// Once another client has written a status, that is newer than the one in `wanted`.
pub async fn write_status(
    objects: &ObjectClient<'_>,
    version: &Version,
    existing: &Value,
    wanted: &Value,
    manager: &str,
) -> Result<Tried<Value>, Failure> {
    let is_written_by_others = managed_fields::entries(existing)
        .iter()
        .any(|entry| is_of_another_client(entry) && managed_fields::lists_field(entry, &["status"]));
    let is_outdated = !wanted["status"].is_null() && existing["status"] != wanted["status"];
    if !version.has_status_subresource() || is_written_by_others || !is_outdated {
        return Ok(Tried::Done(existing.clone()));
    }
    let mut body = existing.clone();
    body["status"] = wanted["status"].clone();
    objects.replace_status_as(existing, &body, manager).await
}
