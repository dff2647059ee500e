//! Converts the spec of an `apiextensions.k8s.io/v1beta1` CRD to v1, with v1beta1's defaults.

use crate::json::{Value, json};

pub fn spec_to_v1(old: &Value) -> Value {
    let or = |value: &Value, fallback: Value| if value.is_null() { fallback } else { value.clone() };
    let only_version = json!({"name": old["version"], "served": true, "storage": true});
    let listed = old["versions"].as_array().filter(|versions| !versions.is_empty());
    let versions = listed.map_or(std::slice::from_ref(&only_version), Vec::as_slice).iter().map(|version| {
        let columns = or(&version["additionalPrinterColumns"], old["additionalPrinterColumns"].clone());
        json!({
            "name": version["name"],
            "served": version["served"],
            "storage": version["storage"],
            "deprecated": version["deprecated"],
            "deprecationWarning": version["deprecationWarning"],
            "schema": or(&version["schema"], old["validation"].clone()),
            "subresources": or(&version["subresources"], old["subresources"].clone()),
            "selectableFields": or(&version["selectableFields"], old["selectableFields"].clone()),
            "additionalPrinterColumns": columns.as_array().into_iter().flatten().map(column_to_v1).collect::<Value>(),
        })
    });
    let conversion = &old["conversion"];
    let webhook = (conversion["strategy"] == "Webhook").then(|| {
        let review_versions = or(&conversion["conversionReviewVersions"], json!(["v1beta1"]));
        json!({"strategy": "Webhook", "webhook": {"clientConfig": conversion["webhookClientConfig"], "conversionReviewVersions": review_versions}})
    });
    json!({
        "group": old["group"],
        "names": old["names"],
        "scope": or(&old["scope"], "Namespaced".into()),
        "preserveUnknownFields": or(&old["preserveUnknownFields"], true.into()),
        "conversion": webhook,
        "versions": versions.collect::<Value>(),
    })
}

fn column_to_v1(column: &Value) -> Value {
    let rename = |key: &str| if key == "JSONPath" { "jsonPath".to_owned() } else { key.to_owned() };
    column.as_object().into_iter().flatten().map(|(key, value)| (rename(key), value.clone())).collect()
}
