//! Reads a saved plan. One of an earlier version is upgraded as JSON, by one file here for each part of a plan.

mod findings;
mod helm;

use std::path::Path;

use anyhow::Context;
use rayon::prelude::*;

use crate::crd::{Crd, digest};
use crate::json::Value;
use crate::manifest;
use crate::plan::{PLAN_API_VERSION, Plan};

/// `crdplan/v1` differs from `crdplan/v2` only in holding every CRD manifest whole, which later versions allow too.
const EARLIER_VERSIONS: [&str; 2] = ["crdplan/v1", "crdplan/v2"];

#[derive(Debug, thiserror::Error)]
pub enum PlanFileError {
    #[error("this is not a plan: it has no `kind: Plan`")]
    NotAPlan,
    #[error("the plan's apiVersion is {0}, and this crdplan reads up to {PLAN_API_VERSION}; use a newer crdplan")]
    Version(Value),
    #[error(
        "the plan is damaged or was edited by hand: its checksum does not match; make it again with `crdplan plan`"
    )]
    Checksum,
    #[error("the plan is damaged: {0}")]
    Malformed(String),
}

pub fn read(path: &Path) -> anyhow::Result<Plan> {
    from_json(manifest::read_one(path)?.value).with_context(|| path.display().to_string())
}

/// The checksum is over the parsed content, so line endings and comments do not count. An upgraded plan keeps the
/// checksum that it was saved with, since that names its journal and its backup.
pub fn from_json(mut json: Value) -> Result<Plan, PlanFileError> {
    if json["kind"] != "Plan" {
        return Err(PlanFileError::NotAPlan);
    }
    let is_earlier = EARLIER_VERSIONS.iter().any(|version| json["apiVersion"] == *version);
    if !is_earlier && json["apiVersion"] != PLAN_API_VERSION {
        return Err(PlanFileError::Version(json["apiVersion"].take()));
    }
    let checksum = std::mem::replace(&mut json["checksum"], "".into());
    if checksum != digest(&json) {
        return Err(PlanFileError::Checksum);
    }
    json["checksum"] = checksum;
    if is_earlier {
        findings::upgrade(&mut json);
        helm::upgrade(&mut json);
    }
    let plan: Plan = json.decode().map_err(|error| PlanFileError::Malformed(error.to_string()))?;
    // From here on, `body` gives None only for a key that the plan lacks.
    let keys: Vec<_> = plan.bodies.keys().collect();
    keys.into_par_iter().try_for_each(|key| {
        let damaged = |cause: String| PlanFileError::Malformed(format!("{key}: {cause}"));
        let manifest = plan.bodies.manifest(key).map_err(|error| damaged(error.to_string()))?;
        Crd::from_json(&manifest).map(drop).map_err(|error| damaged(error.to_string()))
    })?;
    Ok(plan)
}
