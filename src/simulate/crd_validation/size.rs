//! Limits on the size of a CRD.

use std::sync::Arc;

use super::errors::CrdErrors;
use crate::crd::{Crd, Schema};
use crate::json::Value;
use crate::simulate::object_size::ETCD_BYTES;

const REQUEST_BYTES: usize = 3 << 20;

pub fn check(crd: &Crd, errors: &mut CrdErrors) {
    // Writing out every CRD of a plan would take longer than the rest of the review.
    if crd.versions.iter().map(|version| rough_bytes(&version.schema)).sum::<usize>() < ETCD_BYTES / 2 {
        return;
    }
    let sent = crd.to_manifest().to_string().len();
    // A schema that all versions share is stored once.
    let first = &crd.versions[0].schema;
    let is_shared = crd.versions.iter().all(|version| Arc::ptr_eq(&version.schema, first));
    let stored = if is_shared { sent - (crd.versions.len() - 1) * first.to_json().to_string().len() } else { sent };
    if sent > REQUEST_BYTES {
        errors.refuse(format!("it has {sent} bytes, and a request may have at most {REQUEST_BYTES}"));
    } else if stored > ETCD_BYTES {
        let reason =
            format!("it takes {stored} bytes, and etcd refuses more than {ETCD_BYTES} unless configured otherwise");
        errors.add_unchecked(None, reason);
    }
}

fn rough_bytes(node: &Schema) -> usize {
    let keywords = node.keywords.iter().map(|(keyword, value)| keyword.len() + value_bytes(value));
    let properties = node.properties.iter().map(|(name, child)| name.len() + rough_bytes(child));
    let others = node.items.as_deref().into_iter().chain(node.values()).map(rough_bytes);
    r#""":{"type":"string"},"#.len()
        + keywords.chain(properties).chain(others).chain(node.default.iter().map(value_bytes)).sum::<usize>()
}

fn value_bytes(value: &Value) -> usize {
    value.as_str().map_or_else(|| value.to_string().len(), str::len)
}
