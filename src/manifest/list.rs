//! Tells a list from an object that happens to have `items`.

use crate::json::Value;

/// What a list says about items that do not name their own type.
#[derive(Debug)]
pub enum ItemType {
    /// A `FooList`.
    Given { api_version: String, kind: String },
    /// A plain `List`.
    NotGiven,
    /// The list's `kind` has not been read yet.
    Unknown,
}

impl ItemType {
    pub fn of(list: &Value) -> Self {
        match (text(list, "apiVersion"), text(list, "kind").map(|kind| kind.strip_suffix("List"))) {
            (Some(api_version), Some(Some(kind))) if !kind.is_empty() => {
                Self::Given { api_version: api_version.into(), kind: kind.into() }
            }
            (_, Some(_)) => Self::NotGiven,
            (_, None) => Self::Unknown,
        }
    }
}

pub fn text<'a>(value: &'a Value, key: &str) -> Option<&'a str> {
    value[key].as_str().filter(|text| !text.is_empty())
}

pub fn is_named(value: &Value) -> bool {
    text(&value["metadata"], "name").or(text(&value["metadata"], "generateName")).is_some()
}

/// A custom resource may have `items` and a kind such as `AllowList`, but unlike a list it has a name.
pub fn is_list(value: &Value) -> bool {
    value.get("items").is_some() && text(value, "kind").is_some() && may_begin_list(value)
}

/// Whether nothing in the keys read so far rules out a list.
pub fn may_begin_list(head: &Value) -> bool {
    match text(head, "kind") {
        Some("List") if head["apiVersion"] == "v1" => true,
        kind => kind.is_none_or(|kind| kind.ends_with("List")) && !is_named(head),
    }
}

pub fn is_list_cut_short(value: &Value) -> bool {
    let kind = text(value, "kind").unwrap_or_default();
    value.get("items").is_some()
        && value.get("apiVersion").is_some()
        && kind != "List"
        && "List".starts_with(kind)
        && !is_named(value)
}

/// Whether a list is one page of a longer one.
pub fn continues(list: &Value) -> bool {
    let metadata = &list["metadata"];
    text(metadata, "continue").is_some() || metadata["remainingItemCount"].as_u64().is_some_and(|count| count > 0)
}
