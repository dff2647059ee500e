//! Puts the live spec of each CRD into a manifest, so that Helm's write of that CRD changes no schema or version.
//!
//! Only crdplan's own steps may change a spec, as only they check the objects first. Helm still writes the labels, the
//! annotations and the `caBundle`, which a chart may generate together with the webhook's certificate.

use std::collections::BTreeMap;

use anyhow::Result;

use super::manifest::Manifest;
use crate::crd::{Crd, object};
use crate::json::Value;

/// Returns whether the manifest changed. CRDs that `live` lacks stay as they are.
pub fn substitute(manifest: &mut Manifest, live: &BTreeMap<String, Crd>) -> Result<bool> {
    manifest.edit_crds(|rendered| match live.get(object::name(rendered)) {
        Some(live) => substitute_one(rendered, live),
        None => Ok(()),
    })
}

fn substitute_one(manifest: &mut Value, live: &Crd) -> Result<()> {
    let rendered = Crd::from_json(manifest)?;
    if rendered.same_spec(live) {
        return Ok(());
    }
    let mut wanted = live.clone();
    if rendered.conversion.is_webhook() && rendered.conversion.has_endpoint_of(&live.conversion) {
        wanted.conversion = live.conversion.with_ca_bundle(rendered.conversion.ca_bundle());
    }
    let mut wanted = wanted.to_manifest();
    manifest["apiVersion"] = wanted["apiVersion"].take();
    manifest["spec"] = wanted["spec"].take();
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::json;

    fn crd(version: &str, ca_bundle: Option<&str>) -> Value {
        let client = json!({"service": {"namespace": "a", "name": "b"}, "caBundle": ca_bundle});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
            "metadata": {"name": "things.a.b", "labels": {"from": version}},
            "spec": {
                "group": "a.b", "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
                "versions": [{"name": version, "served": true, "storage": true}],
                "conversion": {"strategy": "Webhook", "webhook": {"clientConfig": client}},
            },
        })
    }

    #[test]
    fn the_chart_keeps_its_metadata_and_its_ca_bundle_or_the_lack_of_one() {
        let live = Crd::from_json(&crd("v1", Some("live"))).unwrap();
        for ca_bundle in [Some("generated"), None] {
            let mut manifest = crd("v2", ca_bundle);
            substitute_one(&mut manifest, &live).unwrap();
            let written = Crd::from_json(&manifest).unwrap();
            assert!(written.same_spec(&live));
            assert_eq!((written.label("from"), written.conversion.ca_bundle()), (Some("v2"), ca_bundle));
        }
    }
}
