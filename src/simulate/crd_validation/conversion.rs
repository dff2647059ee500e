//! `spec.conversion`.

use super::errors::{CrdErrors, Requirement};
use crate::crd::Crd;
use crate::json::Value;
use crate::simulate::names;
use crate::simulate::url::Url;

pub fn check(crd: &Crd, errors: &mut CrdErrors) {
    let webhook = &crd.conversion.json["webhook"];
    let (client, review_versions) = (&webhook["clientConfig"], &webhook["conversionReviewVersions"]);
    match crd.conversion.json["strategy"].as_str() {
        Some("None") if client.is_null() && review_versions.is_null() => {}
        Some("None") => errors.refuse("spec.conversion.webhook must not be set with strategy None"),
        Some("Webhook") => {
            if crd.legacy_preserve {
                errors.refuse("spec.conversion.strategy must be None if spec.preserveUnknownFields is true");
            }
            if let Some(cause) = client_config_error(client) {
                errors.refuse(format!("spec.conversion.webhook.clientConfig {cause}"));
            }
            check_review_versions(review_versions.as_array().map_or(&[], Vec::as_slice), errors);
        }
        _ => errors.refuse("spec.conversion.strategy must be None or Webhook"),
    }
}

fn client_config_error(client: &Value) -> Option<&'static str> {
    match (client["url"].as_str(), &client["service"]) {
        (Some(url), Value::Null) => {
            let is_valid = Url::with_fragment(url).is_some_and(is_webhook_url);
            (!is_valid).then_some("needs an https url with a host, and no user, query or fragment")
        }
        (None, service @ Value::Object(_)) => {
            if !service["name"].is_string() || !service["namespace"].is_string() {
                Some("needs a service with a name and a namespace")
            } else if !service["port"].as_i64().is_some_and(|port| (1..=65535).contains(&port)) {
                Some("needs a service port from 1 to 65535")
            } else if !service["path"].as_str().is_none_or(is_service_path) {
                Some("needs a service path of lower-case DNS names, each after a slash")
            } else {
                None
            }
        }
        _ => Some("needs exactly one of url and service"),
    }
}

/// An empty query or fragment passes.
fn is_webhook_url(url: Url) -> bool {
    let has_query = url.query.is_some_and(|query| !query.is_empty());
    url.scheme == "https" && !url.host.is_empty() && url.user.is_none() && !has_query && url.fragment.is_empty()
}

fn is_service_path(path: &str) -> bool {
    path.strip_prefix('/').is_some_and(|rest| rest.split_terminator('/').all(names::is_subdomain))
}

fn check_review_versions(versions: &[Value], errors: &mut CrdErrors) {
    const FIELD: &str = "spec.conversion.webhook.conversionReviewVersions";
    let is_sound = |(position, version): (usize, &Value)| {
        version.as_str().is_some_and(names::is_identifier) && !versions[..position].contains(version)
    };
    if versions.is_empty() || !versions.iter().enumerate().all(is_sound) {
        errors.refuse(format!("{FIELD} must list version names, each once"));
    } else if !versions.iter().any(|version| version == "v1" || version == "v1beta1") {
        errors.raise(Requirement::KnownReviewVersion, None, format!("{FIELD} must include v1 or v1beta1"));
    }
}
