//! The part of JSON Patch (RFC 6902) that describes how one CRD manifest differs from another.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BodyError, Budget};
use crate::json::{Value, json_pointer_escape};

const VERSIONS: &str = "/spec/versions";
/// An operation takes about as much room in the file as this many values do.
const VALUES_PER_OPERATION: usize = 4;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "op", rename_all = "lowercase")]
pub enum Operation {
    Add { path: String, value: Value },
    Remove { path: String },
    Replace { path: String, value: Value },
    Copy { from: String, path: String },
}

pub fn count_values(value: &Value) -> usize {
    match value {
        Value::Object(fields) => 1 + fields.values().map(count_values).sum::<usize>(),
        Value::Array(items) => 1 + items.iter().map(count_values).sum::<usize>(),
        _ => 1,
    }
}

/// The patch that turns `old` into `new`.
pub fn between(old: &Value, new: &Value) -> Vec<Operation> {
    let mut patch = Patch::default();
    patch.compare(old, new, "");
    patch.operations
}

#[derive(Default)]
struct Patch {
    operations: Vec<Operation>,
    /// The room that the operations take, in values.
    size: usize,
}

impl Patch {
    fn push(&mut self, operation: Operation) {
        self.size += VALUES_PER_OPERATION;
        if let Operation::Add { value, .. } | Operation::Replace { value, .. } = &operation {
            self.size += count_values(value);
        }
        self.operations.push(operation);
    }

    fn compare(&mut self, old: &Value, new: &Value, path: &str) {
        if old == new {
            return;
        }
        let mut parts = Self::default();
        match (old, new) {
            (Value::Object(old), Value::Object(new)) => {
                let below = |key: &str| format!("{path}/{}", json_pointer_escape(key));
                for key in old.keys().filter(|key| !new.contains_key(key)) {
                    parts.push(Operation::Remove { path: below(key) });
                }
                for (key, value) in new {
                    match old.get(key) {
                        Some(old) if old == value => {}
                        Some(old) => parts.compare(old, value, &below(key)),
                        None => parts.push(Operation::Add { path: below(key), value: value.clone() }),
                    }
                }
            }
            (Value::Array(old), Value::Array(new)) if path == VERSIONS && !old.is_empty() => {
                parts.compare_versions(old, new);
            }
            _ => parts.push(Operation::Replace { path: path.to_owned(), value: new.clone() }),
        }
        if parts.size > VALUES_PER_OPERATION + count_values(new) {
            self.push(Operation::Replace { path: path.to_owned(), value: new.clone() });
        } else {
            self.size += parts.size;
            self.operations.extend(parts.operations);
        }
    }

    /// Versions are matched by name. A new one starts as a copy of the version before it, which it usually resembles.
    fn compare_versions(&mut self, old: &[Value], new: &[Value]) {
        let at = |index: usize| format!("{VERSIONS}/{index}");
        let mut current: Vec<&Value> = old.iter().collect();
        for (index, wanted) in new.iter().enumerate() {
            let same_name = (index..current.len()).find(|&position| current[position]["name"] == wanted["name"]);
            if same_name != Some(index) {
                let source = same_name.unwrap_or(index.saturating_sub(1));
                self.push(Operation::Copy { from: at(source), path: at(index) });
                current.insert(index, current[source]);
            }
            self.compare(current[index], wanted, &at(index));
            current[index] = wanted;
        }
        for index in (new.len()..current.len()).rev() {
            self.push(Operation::Remove { path: at(index) });
        }
    }
}

pub fn apply(patch: &[Operation], document: &mut Value, budget: &mut Budget) -> Result<(), BodyError> {
    for operation in patch {
        let (path, done) = match operation {
            Operation::Add { path, value } => (path, add(document, path, value.clone())),
            Operation::Remove { path } => (path, remove(document, path)),
            Operation::Replace { path, value } => (path, at(document, path).map(|slot| *slot = value.clone())),
            Operation::Copy { from, path } => {
                let value = at(document, from).ok_or_else(|| BodyError::NoSuchPath(from.clone()))?;
                budget.spend_on(value)?;
                let value = value.clone();
                (path, add(document, path, value))
            }
        };
        done.ok_or_else(|| BodyError::NoSuchPath(path.clone()))?;
    }
    Ok(())
}

fn unescape(token: &str) -> String {
    token.replace("~1", "/").replace("~0", "~")
}

fn at<'a>(document: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    path.split('/').skip(1).try_fold(document, |value, token| match value {
        Value::Object(fields) => fields.get_mut(&unescape(token)),
        Value::Array(items) => items.get_mut(token.parse::<usize>().ok()?),
        _ => None,
    })
}

fn add(document: &mut Value, path: &str, value: Value) -> Option<()> {
    let (parent, token) = path.rsplit_once('/')?;
    match at(document, parent)? {
        Value::Object(fields) => fields.insert(&unescape(token), value),
        Value::Array(items) => items.insert(token.parse().ok().filter(|index| *index <= items.len())?, value),
        _ => return None,
    }
    Some(())
}

fn remove(document: &mut Value, path: &str) -> Option<()> {
    let (parent, token) = path.rsplit_once('/')?;
    match at(document, parent)? {
        Value::Object(fields) => fields.remove(&unescape(token))?,
        Value::Array(items) => items.remove(token.parse().ok().filter(|index| *index < items.len())?),
        _ => return None,
    };
    Some(())
}
