//! The CRD manifests of a plan, in the form in which the plan file keeps them.
//!
//! Format 1 has every manifest whole. Format 2 has each CRD once, and each later form of it as a JSON Patch. A large
//! schema that occurs several times, such as an embedded pod template, is kept once too, and so is a patch.

mod json_patch;
mod schemas;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};

use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::json_patch::Operation;
use crate::crd::Crd;
use crate::json::Value;

/// etcd stores about 1.5 MB, so no real CRD has this many JSON values. A damaged file could expand without end.
const MAX_VALUES: usize = 2_000_000;
/// A shorter patch is easier to read in place.
const MIN_SHARED_OPERATIONS: usize = 3;

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bodies {
    /// What each `bridge` and `install` step writes, under the step's id, and what was installed at planning, under
    /// `installed/NAME`. `crdplan report PLAN --body KEY` prints one whole.
    bodies: BTreeMap<String, Body>,
    /// Schemas that occur more than once. A manifest has the name in place of the schema.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    shared_schemas: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Body {
    Difference {
        /// The key of the body that this one is made from.
        from: String,
        /// Whether descriptions, titles and examples are removed before the patch is applied.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        without_documentation: bool,
        patch: Patch,
    },
    Whole(Value),
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Patch {
    Operations(Vec<Operation>),
    /// Generated CRDs often all change alike.
    Shared {
        /// The key of the body that has the operations.
        same_as: String,
    },
}

#[derive(Debug, thiserror::Error)]
pub enum BodyError {
    #[error("it has no CRD under {0}")]
    Absent(String),
    #[error("it has no patch under {0}")]
    NoSuchPatch(String),
    #[error("a patch names {0}, which the CRD lacks")]
    NoSuchPath(String),
    #[error("a CRD is made from itself, or expands past any real size")]
    Unbounded,
}

/// What is left of [`MAX_VALUES`] while one manifest is put together.
struct Budget(usize);

impl Budget {
    fn spend_on(&mut self, value: &Value) -> Result<(), BodyError> {
        self.0 = self.0.checked_sub(json_patch::count_values(value)).ok_or(BodyError::Unbounded)?;
        Ok(())
    }
}

impl Bodies {
    /// `crds` are in the order in which the plan comes to them.
    pub fn pack(crds: &[(String, Crd)]) -> Self {
        let mut by_crd = BTreeMap::<&str, Vec<_>>::new();
        for entry in crds {
            by_crd.entry(&entry.1.name).or_default().push(entry);
        }
        let mut bodies: BTreeMap<_, _> = by_crd.par_iter().flat_map_iter(|(_, forms)| differences(forms)).collect();
        share_patches(&mut bodies);
        let mut sharing = schemas::Sharing::default();
        let first_forms: Vec<_> =
            by_crd.values().map(|forms| (&forms[0].0, sharing.add(forms[0].1.to_manifest()))).collect();
        for (key, manifest) in first_forms {
            bodies.insert(key.clone(), Body::Whole(sharing.with_names(manifest)));
        }
        Self { bodies, shared_schemas: sharing.into_shared() }
    }

    pub fn keys(&self) -> impl Iterator<Item = &String> {
        self.bodies.keys()
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.bodies.contains_key(key)
    }

    /// The whole manifest under a key.
    pub fn manifest(&self, key: &str) -> Result<Value, BodyError> {
        let mut budget = Budget(MAX_VALUES);
        let mut differences = Vec::new();
        let mut key = key;
        let mut manifest = loop {
            match self.bodies.get(key).ok_or_else(|| BodyError::Absent(key.to_owned()))? {
                Body::Whole(manifest) => break schemas::expand(manifest, &self.shared_schemas, &mut budget)?,
                Body::Difference { .. } if differences.len() == self.bodies.len() => return Err(BodyError::Unbounded),
                Body::Difference { from, without_documentation, patch } => {
                    differences.push((*without_documentation, patch));
                    key = from;
                }
            }
        };
        for (without_documentation, patch) in differences.into_iter().rev() {
            if without_documentation {
                schemas::remove_documentation(&mut manifest);
            }
            json_patch::apply(self.operations(patch)?, &mut manifest, &mut budget)?;
        }
        Ok(manifest)
    }

    fn operations<'a>(&'a self, patch: &'a Patch) -> Result<&'a [Operation], BodyError> {
        match patch {
            Patch::Operations(operations) => Ok(operations),
            Patch::Shared { same_as } => match self.bodies.get(same_as) {
                Some(Body::Difference { patch: Patch::Operations(operations), .. }) => Ok(operations),
                _ => Err(BodyError::NoSuchPatch(same_as.clone())),
            },
        }
    }
}

/// Replaces each patch that an earlier body has too by that body's key.
fn share_patches(bodies: &mut BTreeMap<String, Body>) {
    let mut first_keys = HashMap::<Vec<Operation>, &String>::new();
    for (key, body) in bodies {
        if let Body::Difference { patch, .. } = body
            && let Patch::Operations(operations) = patch
            && operations.len() >= MIN_SHARED_OPERATIONS
        {
            let first_key = *first_keys.entry(operations.clone()).or_insert(key);
            if first_key != key {
                *patch = Patch::Shared { same_as: first_key.clone() };
            }
        }
    }
}

/// Each form of one CRD but the first, as a difference from the latest earlier form that has its documentation.
fn differences(forms: &[&(String, Crd)]) -> Vec<(String, Body)> {
    let mut bodies = Vec::new();
    let Some(((first_key, first), later)) = forms.split_first().map(|(first, later)| (*first, later)) else {
        return bodies;
    };
    let mut base = (first_key, first.to_manifest());
    for (key, crd) in later {
        let manifest = crd.to_manifest();
        let mut from = base.1.clone();
        // A bridge has no documentation, and one flag says so better than a patch for each description.
        let without_documentation = !schemas::has_documentation(crd) && schemas::remove_documentation(&mut from);
        let patch = Patch::Operations(json_patch::between(&from, &manifest));
        bodies.push((key.clone(), Body::Difference { from: base.0.clone(), without_documentation, patch }));
        if !without_documentation {
            base = (key, manifest);
        }
    }
    bodies
}
