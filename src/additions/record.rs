//! The annotation in which a live CRD records its additions.
//!
//! It belongs to no installer, so it outlasts a sync that removes the additions themselves. That is how their loss is
//! noticed, and how `post-render` puts them into a later release without a plan file.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::Addition;
use crate::crd::{Crd, FieldPath, digest};
use crate::json::{Value, json};

/// The annotation that holds an [`AdditionsRecord`] as JSON.
pub const ADDITIONS_ANNOTATION: &str = "crdplan.io/additions-v1";
const PLAN_INSTEAD: &str = "Plan this upgrade with crdplan plan, which looks at the objects";

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct AdditionsRecord {
    /// The start of the digest of the versions that the additions were made to.
    target: String,
    /// By version, the fields that are kept although the plan's input could not show whether they are in use.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub unseen: BTreeSet<(String, FieldPath)>,
    /// Empty if the annotation does not list them. They could then be anywhere.
    #[serde(default)]
    pub kept: Vec<Addition>,
}

impl AdditionsRecord {
    pub fn of(crd: &Crd) -> Option<Self> {
        serde_json::from_str(crd.annotation(ADDITIONS_ANNOTATION)?).ok()
    }

    /// The record to extend for additions to `target`. In an audit, and when hidden values are uncovered, the target is
    /// the installed CRD, with additions of its own.
    pub fn starting_from(target: &Crd) -> Self {
        let mut record = Self::of(target).unwrap_or_else(|| Self { target: digest_of(target), ..Self::default() });
        record.kept.retain(|kept| !kept.is_missing_from(target));
        record
    }

    /// Records additions without their patches, which fit only one manifest.
    pub fn write(mut self, additions: &[Addition], crd: &mut Crd) {
        let unplaced = |addition: &Addition| Addition { version_index: None, patch: Vec::new(), ..addition.clone() };
        self.kept.extend(additions.iter().map(unplaced));
        crd.metadata.get_or_insert_with("annotations", Value::default)[ADDITIONS_ANNOTATION] =
            json!(self).to_string().into();
    }

    /// Whether `crd` is the one that the additions were made to, without them.
    pub fn is_for(&self, crd: &Crd) -> bool {
        self.target == digest_of(crd)
    }
}

fn digest_of(crd: &Crd) -> String {
    digest(&crd.spec()["versions"])[..12].to_owned()
}

/// Puts the additions that `live` records into a later release's CRD, and returns those that it needed. Fails where they
/// cannot be made, rather than let values be pruned.
pub fn carry_over(live: &Crd, later: &mut Crd) -> Result<Vec<Addition>> {
    let Some(record) = AdditionsRecord::of(live) else { return Ok(Vec::new()) };
    let name = &live.name;
    ensure!(
        !record.kept.is_empty() || later.same_spec(live),
        "{name}: its annotation records additions without listing them. {PLAN_INSTEAD} and lists them"
    );
    let mut made = Vec::new();
    for kept in &record.kept {
        let storage = later.storage();
        let takes_over_storage = kept.version == live.storage().name && storage.name != kept.version;
        ensure!(
            !takes_over_storage || kept.is_kept_by(&storage.schema),
            "{name}: the storage version becomes {}, which prunes the values kept by {kept}. {PLAN_INSTEAD}",
            storage.name
        );
        made.extend(kept.apply(later, live.version(&kept.version).map(|version| &*version.schema).as_slice()));
        ensure!(!kept.is_missing_from(later), "{name}: the new schema has no place for {kept}. {PLAN_INSTEAD}");
    }
    Ok(made)
}
