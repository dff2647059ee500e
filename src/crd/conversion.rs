//! `spec.conversion`, and the parts of it that the running operator writes and its manifests leave out.
//!
//! Those are the `caBundle`, and for some operators, such as all that are built on Knative's library, the path of the
//! Service. They count in no comparison, and every write keeps them.

use super::object::{self, managed_fields};
use super::{ObjectName, without_empty_settings};
use crate::json::{self, Value, json};

const CLIENT: [&str; 2] = ["webhook", "clientConfig"];
const SERVICE: [&str; 3] = ["webhook", "clientConfig", "service"];

/// `spec.conversion`, with the server's defaults filled in.
#[derive(Clone, Debug)]
pub struct Conversion {
    pub json: Value,
    has_injected_path: bool,
}

impl PartialEq for Conversion {
    fn eq(&self, other: &Self) -> bool {
        self.json == other.json
    }
}

/// As a manifest has it.
impl From<Value> for Conversion {
    fn from(json: Value) -> Self {
        Self { json, has_injected_path: false }
    }
}

impl Conversion {
    pub fn none() -> Self {
        json!({"strategy": "None"}).into()
    }

    /// `json` is the `spec.conversion` of `crd`, in v1 form.
    pub(super) fn of(crd: &Value, json: &Value) -> Self {
        if !json.is_object() {
            return Self::none();
        }
        let mut json = without_empty_settings(json);
        if let Some(Value::Object(service)) = json.at_mut(&SERVICE) {
            service.get_or_insert_with("port", || 443.into());
        }
        let mut conversion = Self::from(json);
        conversion.has_injected_path = conversion.path().is_some() && !installer_has_set_path(crd);
        conversion
    }

    pub fn is_webhook(&self) -> bool {
        self.json["strategy"] == "Webhook"
    }

    /// Whether the two are equal but for what an operator injects.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.compared_with(other) == other.compared_with(self)
    }

    pub fn has_endpoint_of(&self, other: &Self) -> bool {
        self.compared_with(other).at(&CLIENT) == other.compared_with(self).at(&CLIENT)
    }

    fn compared_with(&self, other: &Self) -> Value {
        self.with_path_injected_in(other).with_ca_bundle(None).json
    }

    /// With the path that an operator has given `live`, if this names the same Service and no path.
    pub fn with_path_injected_in(&self, live: &Self) -> Self {
        let takes_path = live.has_injected_path && self.path().is_none() && self.service() == live.service();
        if takes_path {
            Self { has_injected_path: true, ..self.with(&SERVICE, "path", live.path()) }
        } else {
            self.clone()
        }
    }

    /// What an installer writes to leave this live conversion as it is: of the injected parts, only those of `manifest`.
    pub fn as_written_in(&self, manifest: &Self) -> Self {
        let path = manifest.path().and(self.path());
        self.with_ca_bundle(manifest.ca_bundle()).with(&SERVICE, "path", path).json.into()
    }

    fn path(&self) -> Option<&str> {
        self.json.at(&SERVICE)?["path"].as_str()
    }

    /// The Service of the webhook, unless it is called by `url`.
    pub fn service(&self) -> Option<ObjectName> {
        ObjectName::of_service(&self.json["webhook"]["clientConfig"]["service"])
    }

    /// Where the webhook is called, for a sentence.
    pub fn address(&self) -> String {
        let client = &self.json["webhook"]["clientConfig"];
        match self.service() {
            Some(service) => {
                format!(
                    "{service}:{}{}",
                    client["service"]["port"],
                    client["service"]["path"].as_str().unwrap_or_default()
                )
            }
            None => client["url"].as_str().unwrap_or_default().to_owned(),
        }
    }

    pub fn ca_bundle(&self) -> Option<&str> {
        self.json["webhook"]["clientConfig"]["caBundle"].as_str()
    }

    /// The same settings with another `caBundle`. Strategy None has none.
    pub fn with_ca_bundle(&self, bundle: Option<&str>) -> Self {
        self.with(&CLIENT, "caBundle", bundle)
    }

    fn with(&self, holder: &[&str], key: &str, text: Option<&str>) -> Self {
        let mut edited = self.clone();
        if let Some(Value::Object(fields)) = edited.json.at_mut(holder) {
            match text {
                Some(text) => fields.insert(key, text.into()),
                None => drop(fields.remove(key)),
            }
        }
        edited
    }
}

/// Whether the installer has written the Service's path. Where a stored CRD does not show that, an operator may have.
fn installer_has_set_path(crd: &Value) -> bool {
    let field = |name| [&["spec", "conversion"], &SERVICE[..], &[name]].concat();
    let owns_both = |entry| ["name", "path"].iter().all(|name| managed_fields::lists_field(entry, &field(name)));
    let applied = object::annotation(crd, object::LAST_APPLIED).and_then(|text| json::parse(text.as_bytes()).ok());
    let is_manifest = object::meta(crd, "uid").is_empty();
    is_manifest
        || managed_fields::entries(crd).iter().any(owns_both)
        || applied.is_some_and(|applied| applied.at(&field("path")).is_some())
}

#[test]
fn only_a_path_that_the_installer_has_not_set_is_the_operators() {
    let conversion = |metadata: Value, path: Option<&str>| {
        let client = json!({"service": {"namespace": "a", "name": "hook", "path": path}});
        Conversion::of(
            &json!({"metadata": metadata}),
            &json!({"strategy": "Webhook", "webhook": {"clientConfig": client}}),
        )
    };
    let owning = |fields: Value| {
        let service = json!({"f:webhook": {"f:clientConfig": {"f:service": fields}}});
        json!({"uid": "1", "managedFields": [{"fieldsV1": {"f:spec": {"f:conversion": service}}}]})
    };
    let (without, other) = (conversion(json!({}), None), conversion(json!({}), Some("/other")));
    let injected = conversion(owning(json!({"f:path": {}})), Some("/convert"));
    assert!(injected.is_same_as(&without) && without.is_same_as(&injected) && !injected.is_same_as(&other));
    assert_eq!(without.with_path_injected_in(&injected), injected);
    assert_eq!(other.with_path_injected_in(&injected), other);
    assert_eq!(injected.as_written_in(&without), without);

    for metadata in [owning(json!({"f:name": {}, "f:path": {}})), json!({})] {
        let installed = conversion(metadata, Some("/convert"));
        assert!(!installed.is_same_as(&without));
        assert_eq!(without.with_path_injected_in(&installed), without);
    }
}
