//! Why the server would refuse a CRD (`ValidateCustomResourceDefinition`), judged from its body alone.

mod ca_bundle;
mod conversion;
mod defaults;
mod identity;
mod keywords;
mod settings;
mod size;
mod structural;

use std::sync::Arc;

pub use ca_bundle::is_valid_ca_bundle;

use super::cel;
use crate::crd::schema::{LIST_MAP_KEYS, LIST_TYPE, VALIDATIONS};
use crate::crd::{Crd, FieldPath, KubeVersion, Schema, Version};

/// The first release that does not serve `apiextensions.k8s.io/v1beta1`.
const V1BETA1_REMOVED: KubeVersion = KubeVersion(22);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Refusal {
    pub version: Option<String>,
    /// Of the schema node, as a path into objects.
    pub path: Option<FieldPath>,
    pub reason: String,
}

#[derive(Debug, Default)]
pub struct Review {
    pub refused: Vec<Refusal>,
    /// What only the server can judge.
    pub unchecked: Vec<Refusal>,
}

/// The server waives each of these but `Strict` for a CRD that already breaks it anywhere.
#[derive(Clone, Copy, PartialEq)]
enum Demand {
    Strict,
    Schema,
    TypeName,
    Structural,
    PrunedDefault,
    AtomicSetItems,
    PresentListKeys,
    KnownReviewVersion,
}

/// Collects objections to one CRD.
#[derive(Default)]
struct Objections {
    /// The version that is being looked at.
    version: Option<String>,
    raised: Vec<(Demand, Refusal)>,
    unchecked: Vec<Refusal>,
}

impl Objections {
    fn raise(&mut self, demand: Demand, path: Option<&FieldPath>, reason: impl Into<String>) {
        self.raised.push((demand, self.refusal(path, reason)));
    }

    fn refuse(&mut self, reason: impl Into<String>) {
        self.raise(Demand::Strict, None, reason);
    }

    fn doubt(&mut self, path: Option<&FieldPath>, reason: impl Into<String>) {
        self.unchecked.push(self.refusal(path, reason));
    }

    fn refusal(&self, path: Option<&FieldPath>, reason: impl Into<String>) -> Refusal {
        Refusal { version: self.version.clone(), path: path.cloned(), reason: reason.into() }
    }

    fn concern(&self, demand: Demand) -> bool {
        self.raised.iter().any(|(raised, _)| *raised == demand)
    }

    /// All that does not depend on the installed CRD, but for `unchanged`, which spares work.
    fn to_body(crd: &Crd, unchanged: impl Fn(&Version) -> bool, server: KubeVersion) -> Self {
        let mut objections = Self::default();
        identity::check(crd, &mut objections);
        conversion::check(crd, &mut objections);
        for version in &crd.versions {
            objections.version = Some(version.name.clone());
            settings::check(version, server, &mut objections);
            if !version.has_schema {
                let demand = if version.served && !crd.legacy_preserve { Demand::Strict } else { Demand::Schema };
                objections.raise(demand, None, "a schema is required");
            }
        }
        for version in distinct_schemas(crd) {
            objections.version = Some(version.name.clone());
            let earlier = objections.raised.len();
            keywords::check(&version.schema, &mut objections);
            structural::check(&version.schema, &mut objections);
            if objections.raised.len() == earlier && !unchanged(version) {
                defaults::check(&version.schema, server, &mut objections);
            }
        }
        objections.version = None;
        objections
    }
}

/// What the server would say to `target`, as an update of `installed` or else as a create.
///
/// Left to other checks are stored versions, names that other CRDs hold, and `caBundle`.
pub fn review(target: &Crd, installed: Option<&Crd>, server: KubeVersion) -> Review {
    let installed_schema = |version: &Version| installed?.version(&version.name).map(|old| &old.schema);
    let unchanged = |version: &Version| installed_schema(version) == Some(&version.schema);
    let mut objections = Objections::to_body(target, unchanged, server);
    let through_v1beta1 = target.written_as_v1beta1 && server < V1BETA1_REMOVED;
    if objections.raised.iter().any(|(demand, _)| *demand != Demand::Strict) {
        let precedent = installed.map(|installed| Objections::to_body(installed, |_| false, server));
        let must_be_structural = !target.legacy_preserve || uses(target, needs_structure);
        objections.raised.retain(|(demand, _)| match demand {
            Demand::Strict => true,
            Demand::Structural if must_be_structural => true,
            _ => !through_v1beta1 && !precedent.as_ref().is_some_and(|precedent| precedent.concern(*demand)),
        });
    }
    let has_sound_schemas = objections.raised.iter().all(|(_, refusal)| refusal.path.is_none());

    if !through_v1beta1 {
        identity::check_approval(target, installed, &mut objections);
    }
    if let Some(installed) = installed {
        identity::check_update(target, installed, &mut objections);
    }
    if target.legacy_preserve {
        if !through_v1beta1 && !installed.is_some_and(|installed| installed.legacy_preserve) {
            objections.refuse("spec.preserveUnknownFields cannot be set to true");
        }
        if uses(target, |node| node.default.is_some()) {
            objections.refuse("spec.preserveUnknownFields must be false in order to use defaults");
        }
    }
    size::check(target, &mut objections);
    for version in distinct_schemas(target).filter(|version| has_sound_schemas && !unchanged(version)) {
        objections.version = Some(version.name.clone());
        let rules = cel::review(&version.schema, installed_schema(version).map(Arc::as_ref), server);
        rules.refused.into_iter().for_each(|(path, reason)| objections.raise(Demand::Strict, Some(&path), reason));
        rules.unchecked.into_iter().for_each(|(path, reason)| objections.doubt(Some(&path), reason));
    }
    let refused = objections.raised.into_iter().map(|(_, refusal)| refusal).collect();
    Review { refused, unchecked: objections.unchecked }
}

/// The first version that has each schema.
fn distinct_schemas(crd: &Crd) -> impl Iterator<Item = &Version> {
    let is_first = |(position, version): &(usize, &Version)| {
        version.has_schema && !crd.versions[..*position].iter().any(|other| Arc::ptr_eq(&other.schema, &version.schema))
    };
    crd.versions.iter().enumerate().filter(is_first).map(|(_, version)| version)
}

fn uses(crd: &Crd, feature: impl Fn(&Schema) -> bool) -> bool {
    let mut found = false;
    distinct_schemas(crd).for_each(|version| version.schema.walk(&mut |_, node| found |= feature(node)));
    found
}

fn needs_structure(node: &Schema) -> bool {
    node.default.is_some()
        || node.preserve_unknown
        || node.embedded_resource
        || node.int_or_string
        || [LIST_TYPE, LIST_MAP_KEYS, VALIDATIONS].iter().any(|keyword| node.keywords.contains_key(keyword))
}
