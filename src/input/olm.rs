//! An OLM bundle, whose CRDs get their conversion webhook from the ClusterServiceVersion.

use crate::crd::{Conversion, Crd, ObjectName, object};
use crate::installer::packaging::OlmBundle;
use crate::json::{Value, json};
use crate::plan::releases::{CrdSet, Release};

const PACKAGE_LABEL_PREFIX: &str = "operators.coreos.com/";
/// Where a Subscription is made by default.
const DEFAULT_NAMESPACE: &str = "operators";

/// Gives each CRD the conversion settings that OLM will write into it.
pub(super) fn apply_cluster_service_version(release: &mut Release, installed: &CrdSet) {
    let is_csv = |value: &&Value| {
        object::kind(value) == "ClusterServiceVersion" && object::group_version(value).0 == "operators.coreos.com"
    };
    let Some(csv) = release.manifests.iter().map(|document| &document.value).find(is_csv) else { return };
    let mut bundle = OlmBundle { name: ObjectName::of(csv).name, ..OlmBundle::default() };
    let webhooks = csv["spec"]["webhookdefinitions"].as_array().into_iter().flatten();
    for webhook in webhooks.filter(|webhook| webhook["type"] == "ConversionWebhook") {
        for name in webhook["conversionCRDs"].as_array().into_iter().flatten().filter_map(Value::as_str) {
            let (Some(crd), Some(live)) = (release.crds.get_mut(name), installed.get(name)) else { continue };
            // OLM makes the Service and its certificate, so the live settings are the only ones that work.
            crd.conversion =
                if live.conversion.is_webhook() { live.conversion.clone() } else { declared(webhook, live) };
            bundle.converted_crds.insert(name.to_owned());
        }
    }
    release.packaging.olm = Some(bundle);
}

fn declared(webhook: &Value, live: &Crd) -> Conversion {
    // OLM labels each CRD with `operators.coreos.com/PACKAGE.NAMESPACE`.
    let labels = live.metadata["labels"].as_object().into_iter().flatten();
    let package = labels.filter_map(|(key, _)| key.strip_prefix(PACKAGE_LABEL_PREFIX)).next();
    let namespace = package.and_then(|package| package.rsplit_once('.')).map_or(DEFAULT_NAMESPACE, |(_, last)| last);
    let service = json!({
        "namespace": namespace,
        "name": format!("{}-service", webhook["deploymentName"].as_str().unwrap_or_default().replace('.', "-")),
        "path": webhook["webhookPath"].as_str().unwrap_or("/"),
        "port": webhook["containerPort"].as_i64().unwrap_or(443),
    });
    let settings =
        json!({"clientConfig": {"service": service}, "conversionReviewVersions": webhook["admissionReviewVersions"]});
    json!({"strategy": "Webhook", "webhook": settings}).into()
}
