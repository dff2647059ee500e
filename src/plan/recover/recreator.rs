//! Makes of a deleted object's copies in the backups the object that is to be created.
//!
//! Planning and the `recreate` step both use this, so the step sends what was proved.

use crate::crd::object::{self, LAST_APPLIED};
use crate::crd::{Crd, FieldPath, KubeVersion, Version};
use crate::json::Value;
use crate::loss::LossPolicy;
use crate::plan::model::recreation::RecreatedKind;
use crate::rules::copy::as_new_object;
use crate::rules::{Transform, removed_paths};
use crate::simulate::Server;
use crate::simulate::prune::PrunedField;

/// An object has a `managedFields` entry of this name from its creation until it has its status and its field managers
/// back. Unlike an annotation, an entry can be removed by the very write that restores the status.
pub const UNFINISHED: &str = "crdplan-recreating";

pub fn is_unfinished(object: &Value) -> bool {
    object::managed_fields::entries(object).iter().any(|entry| entry["manager"] == UNFINISHED)
}

pub struct Recreator {
    pub kind: RecreatedKind,
    /// The CRD in which the objects are created.
    pub server: Server,
    /// The CRD as the backup has it, or else as above.
    saved: Server,
}

/// An object with the rules applied, which no schema has pruned yet.
pub struct Draft<'a> {
    pub object: Value,
    /// The version to create it through.
    pub version: &'a Version,
    /// The fields that hold data, and that a create would prune.
    pub lost: Vec<PrunedField>,
}

/// Why an object cannot be created. Paths have wildcards, and no text holds a stored value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Refusal {
    /// The backup has it in this version, which the CRD does not serve and only its webhook could convert.
    Version(String),
    Rule(FieldPath, String),
    Pruned(FieldPath),
    Invalid(FieldPath, String),
    /// As `Invalid`, where a rule has accepted that the object stays deleted.
    LeftOut(FieldPath, String),
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Version(version) => write!(f, "the backup has it as {version}, which is not served"),
            Self::Pruned(path) => write!(f, "it would lose {path}"),
            Self::Rule(path, cause) | Self::Invalid(path, cause) | Self::LeftOut(path, cause) => {
                write!(f, "{}: {cause}", crate::crd::wording::named(path))
            }
        }
    }
}

/// Orders the states of the objects that have had one name, the earliest first.
pub fn age(object: &Value) -> (&str, Option<i64>, Option<u64>) {
    let revision = object::meta(object, "resourceVersion").parse().ok();
    (object::meta(object, "creationTimestamp"), object["metadata"]["generation"].as_i64(), revision)
}

impl Recreator {
    pub fn new(kind: RecreatedKind, crd: &Crd, saved_crd: Option<&Crd>, kube_version: KubeVersion) -> Self {
        let server = |crd: &Crd| Server::new(crd.clone(), kube_version);
        Self { kind, server: server(crd), saved: server(saved_crd.unwrap_or(crd)) }
    }

    /// The latest state among the copies of one name. A backup can hold that through several versions.
    pub fn latest(&self, mut copies: Vec<Value>) -> Value {
        let is_preferred = |copy: &Value| object::group_version(copy).1 == self.server.crd.request_version().name;
        copies.sort_by(|a, b| (age(a), is_preferred(a)).cmp(&(age(b), is_preferred(b))));
        let mut latest = copies.pop().unwrap_or_default();
        // A webhook can give a field another name in each version, so its copies do not complete each other.
        for other in copies.into_iter().filter(|_| !self.saved.crd.conversion.is_webhook()) {
            if age(&other) == age(&latest) && other["apiVersion"] != latest["apiVersion"] {
                latest.fill_in(other);
            }
        }
        latest
    }

    /// The version of the backup's CRD that the object is in.
    pub fn saved_as(&self, saved: &Value) -> &Version {
        self.saved.crd.version(object::group_version(saved).1).unwrap_or(self.saved.crd.request_version())
    }

    pub fn draft(&self, saved: &Value) -> Result<Draft<'_>, Refusal> {
        let crd = &self.server.crd;
        let version = if crd.conversion.is_webhook() {
            let name = object::group_version(saved).1;
            crd.version(name).filter(|version| version.served).ok_or_else(|| Refusal::Version(name.to_owned()))?
        } else {
            crd.request_version()
        };
        // etcd lacks the defaults that every read showed, and the CRD of today may have others.
        let (mut shown, saved_as) = (saved.clone(), self.saved_as(saved));
        self.saved.defaults(saved_as).apply(&mut shown);
        let transform = Transform { rules: &self.kind.rules, schema: &saved_as.schema };
        let mut new = as_new_object(&shown, crd, &version.name, transform)
            .map_err(|error| Refusal::Rule(saved_as.schema.generalise(&error.path), error.problem.to_string()))?;
        // The same operator removes them.
        if let Some(finalizers) = saved["metadata"].get("finalizers") {
            new["metadata"]["finalizers"] = finalizers.clone();
        }
        if let Some(applied) = object::annotation(saved, LAST_APPLIED).filter(|_| self.kind.rules.is_empty()) {
            new["metadata"]["annotations"][LAST_APPLIED] = applied.into();
        }

        let mut lost = self.server.pruned_fields(version, &new);
        if !crd.conversion.is_webhook() && !version.storage {
            lost.extend(self.server.pruned_fields(crd.storage(), &new));
        }
        if !lost.is_empty() {
            // The field managers tell a value from a default that nobody set.
            let mut managed = new.clone();
            managed["apiVersion"] = saved["apiVersion"].clone();
            managed["metadata"]["managedFields"] = saved["metadata"]["managedFields"].clone();
            let policy =
                LossPolicy::for_objects_of(&saved_as.schema).with_removed_by_rules(removed_paths(&self.kind.rules));
            lost.retain(|field| policy.is_loss(field, &managed));
        }
        Ok(Draft { object: new, version, lost })
    }

    /// The object as the server would store it, with its status.
    pub fn prove(&self, saved: &Value) -> Result<Value, Refusal> {
        let Draft { object, version, lost } = self.draft(saved)?;
        if let Some(field) = lost.first() {
            return Err(Refusal::Pruned(version.schema.generalise(&field.path)));
        }
        let stored = self.server.read(&object, &version.name, version).object.into_owned();
        let violations = self.server.validate_noop_update(&stored, version).invalid;
        let refusals = violations.into_iter().map(|violation| {
            let path = version.schema.generalise(&violation.path);
            match self.kind.leave_out.iter().any(|accepted| accepted.contains(&path)) {
                true => Refusal::LeftOut(path, violation.rule),
                false => Refusal::Invalid(path, violation.rule),
            }
        });
        // An object that is left out anyway needs no decision about its other faults.
        refusals.min_by_key(|refusal| !matches!(refusal, Refusal::LeftOut(..))).map_or(Ok(stored), Err)
    }
}
