//! Which requests an admission policy or an admission webhook matches.

use std::collections::BTreeSet;

use super::{Crd, ObjectName, Version, object};
use crate::json::Value;

pub const GROUP: &str = "admissionregistration.k8s.io";
pub const VALIDATING_POLICY: &str = "ValidatingAdmissionPolicy";

/// The rules of one policy, one binding of a policy, or one webhook of a configuration.
pub struct Matcher<'a> {
    rules: &'a [Value],
    /// With `matchPolicy: Equivalent`, a rule for one version also matches requests for the CRD's other versions.
    pub matches_equivalent: bool,
    /// `clientConfig`, for a webhook.
    client_config: Option<&'a Value>,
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

    /// The Service that a webhook is called at.
    pub fn service(&self) -> Option<ObjectName> {
        ObjectName::of_service(&self.client_config?["service"])
    }

    /// Whether a rule is about the CRD's resource or one of its subresources, in whatever version.
    pub fn names_resource(&self, crd: &Crd) -> bool {
        self.rules_about(crd).next().is_some()
    }

    /// The `apiVersions` of those rules.
    pub fn named_versions(&self, crd: &Crd) -> BTreeSet<&'a str> {
        self.rules_about(crd).flat_map(|rule| texts(&rule["apiVersions"])).collect()
    }

    /// The versions of the CRD that a rule matches directly, served or not.
    pub fn versions_of<'c>(&self, crd: &'c Crd) -> Vec<&'c Version> {
        let named = self.named_versions(crd);
        crd.versions.iter().filter(|version| named.contains("*") || named.contains(version.name.as_str())).collect()
    }

    /// A rule for every group is about no CRD in particular, whatever versions it lists.
    fn rules_about(&self, crd: &Crd) -> impl Iterator<Item = &'a Value> {
        self.rules.iter().filter(|rule| {
            let resources: Vec<_> = texts(&rule["resources"]).filter_map(|entry| entry.split('/').next()).collect();
            let names_group = texts(&rule["apiGroups"]).any(|group| group == crd.group);
            let names_plural = resources.contains(&crd.plural.as_str());
            (names_group && resources.contains(&"*")) || (names_plural && admits(&rule["apiGroups"], &crd.group))
        })
    }

    /// Whether a rule that is about CRDs matches an update of this one.
    pub fn matches_update_of(&self, crd: &Crd) -> bool {
        self.rules.iter().any(|rule| {
            let names = &rule["resourceNames"];
            texts(&rule["apiGroups"]).any(|group| group == "apiextensions.k8s.io")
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
