//! Under which field managers an object is created again, so that it takes as few writes as can be.
//!
//! A write gives every field that it sets to its own manager. So an object that one client has created, and to which one
//! has given a status, is written under their names. Any other needs a last write that sets its `managedFields`.

use std::collections::BTreeSet;

use crate::cluster::FIELD_MANAGER;
use crate::crd::Version;
use crate::crd::object::managed_fields::{self, field_set};
use crate::json::{Value, json};
use crate::plan::recover::UNFINISHED;
use crate::rules::Verb;

pub struct Writes<'a> {
    pub creator: &'a str,
    pub of_status: &'a str,
    last: LastWrite,
}

enum LastWrite {
    Create,
    Status,
    ManagedFields,
}

impl<'a> Writes<'a> {
    /// `managers` are the entries that `wanted` is to have.
    pub fn for_object(wanted: &Value, version: &Version, managers: &'a [Value], rules: &[Verb]) -> Self {
        let by_crdplan = |last| Self { creator: FIELD_MANAGER, of_status: FIELD_MANAGER, last };
        let writes_status = version.has_status_subresource() && !wanted["status"].is_null();
        let last = if writes_status { LastWrite::Status } else { LastWrite::Create };
        // With a default, the status is there before it is written.
        if !rules.is_empty() || version.schema.field("status").is_some_and(|status| status.default.is_some()) {
            return by_crdplan(LastWrite::ManagedFields);
        }
        let manager_of = |subresource: Option<&str>| {
            let entry = managers.iter().find(|entry| entry["subresource"].as_str() == subresource)?;
            let is_repeatable = entry["operation"] == "Update" && entry["apiVersion"] == wanted["apiVersion"];
            entry["manager"].as_str().filter(|name| is_repeatable && !name.is_empty())
        };
        match (managers.len(), manager_of(None), manager_of(Some("status"))) {
            (0, ..) => by_crdplan(last),
            (1, Some(creator), None) if !writes_status => Self { creator, of_status: FIELD_MANAGER, last },
            (2, Some(creator), Some(of_status)) if writes_status => Self { creator, of_status, last },
            _ => by_crdplan(LastWrite::ManagedFields),
        }
    }

    /// The entry to create the object with, if that is not the last write. The server drops an entry that has lost its
    /// last field to another manager.
    pub fn unfinished_entry(&self, wanted: &Value) -> Option<Value> {
        match self.last {
            LastWrite::Create => None,
            LastWrite::Status => Some(unfinished_entry(wanted, json!({"f:status": {}}))),
            LastWrite::ManagedFields => Some(unfinished_entry(wanted, field_that_nobody_sets())),
        }
    }
}

fn field_that_nobody_sets() -> Value {
    json!({"f:metadata": {"f:annotations": {"f:crdplan.io/recreating": {}}}})
}

fn unfinished_entry(object: &Value, fields: Value) -> Value {
    json!({
        "manager": UNFINISHED, "operation": "Update", "apiVersion": object["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": fields,
    })
}

/// The entries of an object that only this run has written, as if it had been created in crdplan's name.
pub fn as_unfinished(object: &Value) -> Vec<Value> {
    let written = managed_fields::entries(object).iter().filter(|entry| entry["manager"] != UNFINISHED);
    let own = written.cloned().map(|mut entry| {
        entry["manager"] = FIELD_MANAGER.into();
        entry
    });
    own.chain([unfinished_entry(object, field_that_nobody_sets())]).collect()
}

/// Whether the entries are equal but for their times and their order.
pub fn have_same_owners(one: &[Value], other: &[Value]) -> bool {
    let owners = |entries: &[Value]| -> BTreeSet<_> {
        let name =
            |entry: &Value| ["manager", "operation", "subresource", "apiVersion"].map(|key| entry[key].to_string());
        entries.iter().map(|entry| (name(entry), field_set(entry))).collect()
    };
    owners(one) == owners(other)
}
