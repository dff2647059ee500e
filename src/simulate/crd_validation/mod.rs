//! CRD validation (`ValidateCustomResourceDefinition`): why the server would refuse a CRD, judged from the CRD alone.

mod ca_bundle;
mod conversion;
mod defaults;
mod errors;
mod identity;
mod keywords;
mod settings;
mod size;
mod structural;

use std::sync::Arc;

pub use ca_bundle::{ca_bundle_expiry, is_valid_ca_bundle};
pub use errors::CrdValidationError;
use errors::{CrdErrors, Requirement};
pub use settings::SharedAlone;

use super::cel;
use crate::crd::schema::{LIST_MAP_KEYS, LIST_TYPE, VALIDATIONS};
use crate::crd::{Crd, KubeVersion, Schema, Version};

/// The first release that does not serve `apiextensions.k8s.io/v1beta1`.
const V1BETA1_REMOVED: KubeVersion = KubeVersion(22);

#[derive(Debug, Default)]
pub struct CrdValidation {
    pub errors: Vec<CrdValidationError>,
    /// Errors that the server may or may not raise. Only a dry run can tell.
    pub unchecked: Vec<CrdValidationError>,
}

/// Validates `target`, as an update of `installed` or else as a create.
///
/// Left to other checks are stored versions, names that other CRDs hold, and `caBundle`.
pub fn validate(target: &Crd, installed: Option<&Crd>, server: KubeVersion) -> CrdValidation {
    let installed_schema = |version: &Version| installed?.version(&version.name).map(|old| &old.schema);
    let unchanged = |version: &Version| installed_schema(version) == Some(&version.schema);
    let mut errors = validate_spec(target, unchanged, server);
    let through_v1beta1 = target.written_as_v1beta1 && server < V1BETA1_REMOVED;
    if errors.raised.iter().any(|(requirement, _)| *requirement != Requirement::Strict) {
        let installed_errors = installed.map(|installed| validate_spec(installed, |_| false, server));
        let must_be_structural = !target.legacy_preserve || target.uses(needs_structure);
        errors.raised.retain(|(requirement, _)| match requirement {
            Requirement::Strict => true,
            Requirement::Structural if must_be_structural => true,
            _ => {
                !through_v1beta1
                    && !installed_errors
                        .as_ref()
                        .is_some_and(|installed_errors| installed_errors.has_unmet(*requirement))
            }
        });
    }
    let has_sound_schemas = errors.raised.iter().all(|(_, error)| error.path.is_none());

    if !through_v1beta1 {
        identity::check_approval(target, installed, &mut errors);
    }
    if let Some(installed) = installed {
        identity::check_update(target, installed, &mut errors);
    }
    if target.legacy_preserve {
        if !through_v1beta1 && !installed.is_some_and(|installed| installed.legacy_preserve) {
            errors.refuse("spec.preserveUnknownFields cannot be set to true");
        }
        if target.uses(|node| node.default.is_some()) {
            errors.refuse("spec.preserveUnknownFields must be false in order to use defaults");
        }
    }
    size::check(target, &mut errors);
    for version in &target.versions {
        errors.version = Some(version.name.clone());
        let installed_version = installed.and_then(|installed| installed.version(&version.name));
        settings::check_selectable_field_count(version, installed_version, server, &mut errors);
    }
    for version in distinct_schemas(target).filter(|version| has_sound_schemas && !unchanged(version)) {
        errors.version = Some(version.name.clone());
        let rules = cel::validate_rules(&version.schema, installed_schema(version).map(Arc::as_ref), server);
        for (path, reason) in rules.refused {
            errors.raise(Requirement::Strict, Some(&path), reason);
        }
        for (path, reason) in rules.unchecked {
            errors.add_unchecked(Some(&path), reason);
        }
    }
    let refused = errors.raised.into_iter().map(|(_, error)| error).collect();
    CrdValidation { errors: refused, unchecked: errors.unchecked }
}

/// The first version that has each schema.
fn distinct_schemas(crd: &Crd) -> impl Iterator<Item = &Version> {
    let is_first = |(position, version): &(usize, &Version)| {
        version.has_schema && !crd.versions[..*position].iter().any(|other| Arc::ptr_eq(&other.schema, &version.schema))
    };
    crd.versions.iter().enumerate().filter(is_first).map(|(_, version)| version)
}

fn needs_structure(node: &Schema) -> bool {
    node.default.is_some()
        || node.preserve_unknown
        || node.embedded_resource
        || node.int_or_string
        || [LIST_TYPE, LIST_MAP_KEYS, VALIDATIONS].iter().any(|keyword| node.keywords.contains_key(keyword))
}

/// The errors that do not depend on the installed CRD. The defaults of an `unchanged` version are not validated again.
fn validate_spec(crd: &Crd, unchanged: impl Fn(&Version) -> bool, server: KubeVersion) -> CrdErrors {
    let mut errors = CrdErrors::default();
    identity::check(crd, &mut errors);
    conversion::check(crd, &mut errors);
    settings::check_selectable_fields_across_versions(crd, server, &mut errors);
    for version in &crd.versions {
        errors.version = Some(version.name.clone());
        settings::check(version, server, &mut errors);
        if !version.has_schema {
            let requirement =
                if version.served && !crd.legacy_preserve { Requirement::Strict } else { Requirement::Schema };
            errors.raise(requirement, None, "a schema is required");
        }
    }
    for version in distinct_schemas(crd) {
        errors.version = Some(version.name.clone());
        let earlier = errors.raised.len();
        keywords::check(&version.schema, &mut errors);
        structural::check(&version.schema, server, &mut errors);
        if errors.raised.len() == earlier && !unchanged(version) {
            defaults::check(&version.schema, server, &mut errors);
        }
    }
    errors.version = None;
    errors
}
