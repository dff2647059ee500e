//! Which requests an admission policy or an admission webhook matches.

use super::{Crd, object};
use crate::json::Value;

pub const GROUP: &str = "admissionregistration.k8s.io";
pub const VALIDATING_POLICY: &str = "ValidatingAdmissionPolicy";

/// The rules of one policy, one binding of a policy, or one webhook of a configuration.
pub struct Matcher<'a> {
    rules: &'a [Value],
    /// With `matchPolicy: Equivalent`, a rule for one version also matches requests for the CRD's other versions.
    pub matches_equivalent: bool,
    /// `clientConfig`, for a webhook.
    pub client_config: Option<&'a Value>,
}

/// The matchers of an object, which has none unless it is of the admission API.
pub fn matchers(holder: &Value) -> Vec<Matcher<'_>> {
    if object::group_version(holder).0 != GROUP {
        return Vec::new();
    }
    let spec = &holder["spec"];
    let mut matchers = Vec::new();
    for constraints in [&spec["matchConstraints"], &spec["matchResources"]] {
        if constraints.is_object() {
            matchers.push(Matcher::new(constraints, "resourceRules", None));
        }
    }
    for webhook in list(&holder["webhooks"]) {
        matchers.push(Matcher::new(webhook, "rules", Some(&webhook["clientConfig"])));
    }
    matchers
}

impl<'a> Matcher<'a> {
    fn new(holder: &'a Value, rules_key: &str, client_config: Option<&'a Value>) -> Self {
        Self { rules: list(&holder[rules_key]), matches_equivalent: holder["matchPolicy"] != "Exact", client_config }
    }

    /// The API groups that the rules spell out.
    pub fn groups(&self) -> impl Iterator<Item = &'a str> {
        self.rules.iter().flat_map(|rule| texts(&rule["apiGroups"]))
    }

    /// The versions of the CRD that a rule names for the resource or one of its subresources.
    pub fn versions_of<'c>(&self, crd: &'c Crd) -> Vec<&'c str> {
        let names = crd.versions.iter().map(|version| version.name.as_str());
        names.filter(|version| self.matches(&crd.group, version, &crd.plural)).collect()
    }

    pub fn matches(&self, group: &str, version: &str, plural: &str) -> bool {
        self.rules.iter().any(|rule| {
            let mut resources =
                texts(&rule["resources"]).map(|entry| entry.split_once('/').map_or(entry, |parts| parts.0));
            admits(&rule["apiGroups"], group)
                && admits(&rule["apiVersions"], version)
                && resources.any(|resource| resource == "*" || resource == plural)
        })
    }

    /// Whether an update of this CRD itself is matched.
    pub fn matches_update_of(&self, crd: &Crd) -> bool {
        self.rules.iter().any(|rule| {
            let names = &rule["resourceNames"];
            admits(&rule["apiGroups"], "apiextensions.k8s.io")
                && admits(&rule["operations"], "UPDATE")
                && texts(&rule["resources"]).any(|entry| ["*", "*/*", "customresourcedefinitions"].contains(&entry))
                && (list(names).is_empty() || texts(names).any(|name| name == crd.name))
        })
    }
}

fn admits(entries: &Value, wanted: &str) -> bool {
    texts(entries).any(|entry| entry == "*" || entry == wanted)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    list(value).iter().filter_map(Value::as_str)
}
