//! The values of a chart, merged as Flux and Argo CD merge them.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use crate::json::Value;
use crate::manifest;

/// Maps are merged, and anything else is replaced. A null stays, since Helm takes it to remove the chart's default.
pub fn merge(lower: &mut Value, higher: &Value) {
    match higher.as_object().filter(|_| lower.is_object()) {
        Some(fields) => fields.iter().for_each(|(key, value)| merge(&mut lower[key.as_str()], value)),
        None => *lower = higher.clone(),
    }
}

/// An empty text gives no values.
pub fn parse(name: &str, text: &str) -> Result<Value> {
    let values = manifest::read_value(name, text).with_context(|| format!("the values in {name} are not YAML"))?;
    Ok(or_empty(&values))
}

pub fn read(file: &Path) -> Result<Value> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let text = fs::File::open(file).and_then(|file| std::io::read_to_string(manifest::decoded(file)));
    parse(&name, &text.with_context(|| format!("{name} cannot be read"))?)
}

pub fn or_empty(values: &Value) -> Value {
    values.as_object().cloned().unwrap_or_default().into()
}

/// As Helm's `--set PATH=TEXT`, and as `--set-string` for a text in quotes. None if that would involve a list.
pub fn at_path(path: &str, text: &str) -> Option<Value> {
    let unquoted = ['"', '\''].iter().find_map(|quote| text.strip_prefix(*quote)?.strip_suffix(*quote));
    if path.contains('[') || text.starts_with('{') {
        return None;
    }
    let leaf = match (unquoted, text.to_lowercase().as_str(), text.parse::<i64>()) {
        (Some(unquoted), ..) => unquoted.into(),
        (_, "true", _) => true.into(),
        (_, "false", _) => false.into(),
        (_, "null", _) => Value::Null,
        (_, _, Ok(number)) if text == "0" || !text.starts_with('0') => number.into(),
        _ => text.into(),
    };
    let escaped = path.replace("\\.", "\0");
    Some(escaped.rsplit('.').fold(leaf, |inner, key| Value::from_iter([(key.replace('\0', "."), inner)])))
}
