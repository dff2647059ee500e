//! The schemas inside CRD manifests: keeping repeated ones once, and removing their documentation.
//!
//! A schema is never a string, so a string in its place can only be the name of a shared one.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{BodyError, Budget};
use crate::crd::Crd;
use crate::crd::schema::DOCUMENTATION;
use crate::json::Value;
use crate::manifest::QUOTABLE_DEPTH;

/// A smaller schema is easier to read in place than by its name.
const MIN_SHARED_BYTES: usize = 1000;

/// The schema of each version, with the version's name.
fn roots(manifest: &mut Value) -> Vec<(String, &mut Value)> {
    let versions = manifest.at_mut(&["spec", "versions"]).and_then(Value::as_array_mut).into_iter().flatten();
    versions
        .filter_map(|version| {
            Some((version["name"].as_str()?.to_owned(), version.at_mut(&["schema", "openAPIV3Schema"])?))
        })
        .collect()
}

/// The schemas directly below one, each with the name of its field or keyword.
fn children(node: &mut Value) -> Vec<(String, &mut Value)> {
    let mut children = Vec::new();
    for (keyword, value) in node.as_object_mut().into_iter().flat_map(|keywords| keywords.iter_mut()) {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(fields)) => {
                children.extend(fields.iter_mut().map(|(name, field)| (name.to_string(), field)));
            }
            // `additionalProperties: true` is no schema.
            (_, Value::Bool(_)) => {}
            ("items" | "additionalProperties", value) => children.push((keyword.to_string(), value)),
            _ => {}
        }
    }
    children
}

pub fn has_documentation(crd: &Crd) -> bool {
    let mut found = false;
    for version in &crd.versions {
        version
            .schema
            .walk(&mut |_, node| found |= DOCUMENTATION.iter().any(|keyword| node.keywords.contains_key(keyword)));
    }
    found
}

/// Returns whether there was any.
pub fn remove_documentation(manifest: &mut Value) -> bool {
    let mut found = false;
    let mut nodes = roots(manifest);
    while let Some((_, node)) = nodes.pop() {
        if let Value::Object(keywords) = node {
            for keyword in DOCUMENTATION {
                found |= keywords.remove(keyword).is_some();
            }
        }
        nodes.extend(children(node));
    }
    found
}

/// Finds the schemas that occur more than once in a set of manifests. Each distinct schema gets a number, and is kept
/// with numbers in place of its children, so equal schemas are recognised in one pass.
#[derive(Default)]
pub struct Sharing {
    numbers: HashMap<String, usize>,
    distinct: Vec<Distinct>,
    shared: BTreeMap<String, Value>,
}

struct Distinct {
    /// With numbers for children.
    node: Value,
    /// The field at which it was first seen.
    field: String,
    bytes: usize,
    /// How many places in manifests and in other distinct schemas have it.
    uses: usize,
    /// Its key among the shared schemas, once it is there.
    name: Option<String>,
}

impl Sharing {
    /// Returns the manifest with numbers for its schemas, for [`Self::with_names`] once all are added.
    pub fn add(&mut self, mut manifest: Value) -> Value {
        for (field, root) in roots(&mut manifest) {
            let number = self.number(field, root);
            self.distinct[number].uses += 1;
        }
        manifest
    }

    /// Replaces a schema by its number.
    fn number(&mut self, field: String, slot: &mut Value) -> usize {
        let mut node = slot.take();
        let below: Vec<_> = children(&mut node).into_iter().map(|(field, child)| self.number(field, child)).collect();
        let text = node.to_string();
        let bytes = text.len() + below.iter().map(|&child| self.distinct[child].bytes).sum::<usize>();
        let next = self.distinct.len();
        let number = *self.numbers.entry(text).or_insert(next);
        if number == next {
            for child in below {
                self.distinct[child].uses += 1;
            }
            self.distinct.push(Distinct { node, field, bytes, uses: 0, name: None });
        }
        *slot = (number as i64).into();
        number
    }

    /// Replaces each number by its schema, or by the schema's name if it is shared.
    pub fn with_names(&mut self, mut manifest: Value) -> Value {
        for (_, root) in roots(&mut manifest) {
            self.resolve(root);
        }
        manifest
    }

    fn resolve(&mut self, slot: &mut Value) {
        let Some(number) = slot.as_i64().map(|number| number as usize) else { return };
        if let Some(name) = &self.distinct[number].name {
            *slot = name.as_str().into();
            return;
        }
        *slot = self.distinct[number].node.clone();
        for (_, child) in children(slot) {
            self.resolve(child);
        }
        let distinct = &mut self.distinct[number];
        if distinct.uses > 1 && distinct.bytes >= MIN_SHARED_BYTES {
            let name = format!("{}-{}", distinct.field, self.shared.len() + 1);
            self.shared.insert(name.clone(), std::mem::replace(slot, name.as_str().into()));
            distinct.name = Some(name);
        }
    }

    pub fn into_shared(self) -> BTreeMap<String, Value> {
        self.shared
    }
}

/// The manifest with each shared schema in place of its name.
pub fn expand(manifest: &Value, shared: &BTreeMap<String, Value>, budget: &mut Budget) -> Result<Value, BodyError> {
    let mut manifest = manifest.clone();
    let mut nodes: Vec<_> = roots(&mut manifest).into_iter().map(|(_, root)| (0, root)).collect();
    while let Some((depth, node)) = nodes.pop() {
        if depth > QUOTABLE_DEPTH {
            return Err(BodyError::Unbounded);
        }
        if let Some(schema) = node.as_str().and_then(|name| shared.get(name)) {
            budget.spend_on(schema)?;
            *node = schema.clone();
        }
        nodes.extend(children(node).into_iter().map(|(_, child)| (depth + 1, child)));
    }
    Ok(manifest)
}
