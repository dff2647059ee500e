//! The read and write paths of an API server that serves one CRD. Conversion is strategy None.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::{Arc, OnceLock};

use super::prune::{self, PruneCause, PrunedField};
use super::server_side_apply::{self, ApplyError, ApplyErrorKind};
use super::validate::Validator;
use super::{Defaults, ValidationResult, Violation};
use crate::crd::schema::{DOCUMENTATION, VALIDATIONS};
use crate::crd::{Crd, FieldPath, KubeVersion, Version, object};
use crate::json::Value;

pub struct Server {
    pub crd: Crd,
    pub kube_version: KubeVersion,
    /// One for each of `crd.versions`.
    handlers: Vec<Handler>,
}

#[derive(Default)]
struct Handler {
    defaults: OnceLock<Defaults>,
    validator: OnceLock<Validator>,
    has_embedded_resources: OnceLock<bool>,
    has_set_of_containers: OnceLock<bool>,
}

/// An object as a read returns it.
pub struct View<'a> {
    /// `apiVersion` is brought up to date only where validation looks at it, which saves a copy.
    pub object: Cow<'a, Value>,
    pub pruned_fields: Vec<PrunedField>,
    pub defaulted: Vec<FieldPath>,
}

/// What a write would do.
pub struct Written {
    /// What etcd would hold.
    pub stored: Value,
    pub pruned_fields: Vec<PrunedField>,
    pub refusals: Vec<Violation>,
}

impl Server {
    pub fn new(crd: Crd, kube_version: KubeVersion) -> Self {
        Self { handlers: crd.versions.iter().map(|_| Handler::default()).collect(), crd, kube_version }
    }

    fn handler(&self, version: &Version) -> &Handler {
        let position = self.crd.versions.iter().position(|own| own.name == version.name);
        &self.handlers[position.expect("a version of this server's CRD")]
    }

    pub fn defaults(&self, version: &Version) -> &Defaults {
        self.handler(version).defaults.get_or_init(|| Defaults::for_server(&version.schema, self.kube_version))
    }

    fn validator(&self, version: &Version) -> &Validator {
        self.handler(version).validator.get_or_init(|| Validator::new(version, self.kube_version))
    }

    /// The metadata of an embedded resource can be reshaped even where no field is pruned.
    fn has_embedded_resources(&self, version: &Version) -> bool {
        let has_one = || version.schema.any(&|node| node.embedded_resource);
        *self.handler(version).has_embedded_resources.get_or_init(has_one)
    }

    /// What this version's schema would take out of the object.
    pub fn pruned_fields(&self, version: &Version, object: &Value) -> Vec<PrunedField> {
        let mut pruned_fields = prune::pruned_fields(&version.schema, object);
        pruned_fields.retain(|pruned| self.prunes(pruned.cause));
        pruned_fields
    }

    fn prunes(&self, cause: PruneCause) -> bool {
        match cause {
            PruneCause::ObjectMeta => true,
            PruneCause::Undeclared => !self.crd.legacy_preserve,
            PruneCause::Null => !self.crd.legacy_preserve && self.kube_version >= prune::NULL_HANDLING_SINCE,
        }
    }

    fn clean(&self, version: &Version, object: &mut Cow<'_, Value>) -> Vec<PrunedField> {
        let pruned_fields = self.pruned_fields(version, object);
        if !pruned_fields.is_empty() || self.has_embedded_resources(version) {
            prune::prune_where(&version.schema, object.to_mut(), |cause| self.prunes(cause));
        }
        pruned_fields
    }

    fn fill(&self, version: &Version, object: &mut Cow<'_, Value>) -> Vec<FieldPath> {
        let missing = self.defaults(version).missing(object);
        if !missing.is_empty() {
            self.defaults(version).apply(object.to_mut());
        }
        missing
    }

    /// `clean(S) -> default(S) -> clean(Q)`. An object in a version that the CRD lacks is taken as migrated to Q.
    pub fn read<'a>(&self, stored: &'a Value, stored_as: &str, through: &Version) -> View<'a> {
        let stored_as = self.crd.version(stored_as).unwrap_or(through);
        let mut object = Cow::Borrowed(stored);
        let mut pruned_fields = self.clean(stored_as, &mut object);
        let mut defaulted = self.fill(stored_as, &mut object);
        if !Arc::ptr_eq(&stored_as.schema, &through.schema) {
            pruned_fields.extend(
                self.clean(through, &mut object).into_iter().filter(|pruned| pruned.path.get(stored).is_some()),
            );
            defaulted.retain(|path| path.get(&object).is_some());
        }
        if looks_at_api_version(through) && object::group_version(&object) != (&self.crd.group, &through.name) {
            object.to_mut()["apiVersion"] = self.crd.api_version(&through.name).into();
        }
        View { object, pruned_fields, defaulted }
    }

    /// The verdict on a write that changes only a label.
    pub fn validate_noop_update(&self, view: &Value, through: &Version) -> ValidationResult {
        let mut new = Cow::Borrowed(view);
        if !self.fill(through, &mut new).is_empty() && through.has_status_subresource() {
            set_status(new.to_mut(), view.get("status"));
        }
        self.validator(through).assess(view, &new)
    }

    /// As [`Self::validate_noop_update`], for a view that was read from `stored_as`.
    pub fn validate_noop_update_as_read(&self, view: &Value, stored_as: &str, through: &Version) -> ValidationResult {
        if self.reads_as_it_writes(stored_as, through) {
            self.validator(through).assess(view, view)
        } else {
            self.validate_noop_update(view, through)
        }
    }

    /// Why a server-side apply of `manifest` through this version fails, whatever validation says of the result.
    pub fn apply_errors(&self, manifest: &Value, through: &Version) -> Vec<ApplyError> {
        server_side_apply::errors(through, manifest, self.crd.legacy_preserve, self.kube_version)
    }

    /// On every write, the server converts the object to each other version that its `managedFields` name, without
    /// pruning. Any of these errors fails a server-side apply, and makes any other write erase `managedFields`.
    pub fn managed_fields_errors(&self, object: &Value, through: &Version) -> Vec<ApplyError> {
        let entries = object::meta_list(object, "managedFields");
        let named: BTreeSet<_> = entries.iter().map(|entry| object::group_version(entry).1).collect();
        let mut errors = Vec::new();
        for name in named {
            match self.crd.version(name) {
                None => errors.push(ApplyError {
                    version: name.to_owned(),
                    path: FieldPath::root(),
                    kind: ApplyErrorKind::VersionRemoved,
                }),
                Some(version) if self.crd.conversion.is_webhook() || Arc::ptr_eq(&version.schema, &through.schema) => {}
                Some(version) => errors.extend(self.apply_errors(object, version)),
            }
        }
        errors
    }

    /// Whether the version has a `set` of objects or lists, without which every valid object can be applied.
    pub fn has_set_of_containers(&self, version: &Version) -> bool {
        let has_one = || version.schema.any(&server_side_apply::is_set_of_containers);
        *self.handler(version).has_set_of_containers.get_or_init(has_one)
    }

    /// Whether a read has already pruned and defaulted all that a write through this version would.
    pub fn reads_as_it_writes(&self, stored_as: &str, through: &Version) -> bool {
        self.crd.version(stored_as).is_none_or(|stored_as| Arc::ptr_eq(&stored_as.schema, &through.schema))
    }

    /// What creating `manifest` would store, whatever validation says of it. The request's status is ignored where
    /// status is a subresource. What a conversion webhook does is unknown, so the result then stays in `through`.
    pub fn create(&self, manifest: &Value, through: &Version) -> Written {
        let mut new = Cow::Borrowed(manifest);
        if through.has_status_subresource() {
            set_status(new.to_mut(), None);
        }
        let mut pruned_fields = self.decode_request(through, &mut new);
        if !self.crd.conversion.is_webhook() {
            pruned_fields.extend(self.clean(self.crd.storage(), &mut new));
        }
        Written { stored: new.into_owned(), pruned_fields, refusals: Vec::new() }
    }

    /// The body of a request is pruned and then defaulted by the version in its URL.
    fn decode_request(&self, through: &Version, body: &mut Cow<'_, Value>) -> Vec<PrunedField> {
        let pruned_fields = self.clean(through, body);
        self.fill(through, body);
        pruned_fields
    }

    /// Replaces `view` by `new`, with a second write for a status that is a subresource.
    pub fn write(&self, view: &Value, new: &Value, through: &Version) -> Written {
        let mut new = Cow::Borrowed(new);
        let mut pruned_fields = self.decode_request(through, &mut new);
        let validator = self.validator(through);
        let refusals = if through.has_status_subresource() && view["status"] != new["status"] {
            let mut first = new.clone().into_owned();
            set_status(&mut first, view.get("status"));
            [validator.assess(view, &first).blocking, validator.status_update(&first, &new)].concat()
        } else {
            validator.assess(view, &new).blocking
        };
        pruned_fields.extend(self.clean(self.crd.storage(), &mut new));
        Written { stored: new.into_owned(), pruned_fields, refusals }
    }
}

pub fn set_status(object: &mut Value, status: Option<&Value>) {
    if let Value::Object(fields) = object {
        match status {
            Some(status) => fields.insert("status", status.clone()),
            None => drop(fields.remove("status")),
        }
    }
}

fn looks_at_api_version(version: &Version) -> bool {
    let constrained =
        |node: &crate::crd::Schema| node.keywords.keys().any(|keyword| !DOCUMENTATION.contains(&keyword.as_str()));
    version.schema.keywords.contains_key(VALIDATIONS)
        || version.schema.properties.get("apiVersion").is_some_and(constrained)
}
