//! Puts the live spec of each CRD into a manifest, so that Helm's write of that CRD changes no schema or version.
//!
//! Only crdplan's own steps may change a spec, as only they check the objects first. Helm still writes the labels, the
//! annotations and the `caBundle`, which a chart may generate together with the webhook's certificate.

use anyhow::Result;

use super::manifest::Manifest;
use crate::cluster::Cluster;
use crate::crd::{Crd, object};

/// The CRDs of a manifest as the cluster has them, where it does.
pub async fn live_crds(cluster: &Cluster, manifest: &Manifest) -> Result<Vec<Crd>> {
    let mut live = Vec::new();
    for rendered in manifest.resources().filter(|resource| resource.is_crd()) {
        live.extend(cluster.crd(object::name(rendered.value)).await?.map(|found| found.crd));
    }
    Ok(live)
}

/// CRDs that `live` lacks stay as they are.
pub fn substitute(manifest: &mut Manifest, live: &[Crd]) -> Result<()> {
    manifest.edit_specs(live, |live, rendered| {
        let chart = std::mem::replace(rendered, live.clone()).conversion;
        if chart.is_webhook() && chart.has_endpoint_of(&live.conversion) {
            rendered.conversion = live.conversion.as_written_in(&chart);
        }
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::json::{Value, json};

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
            let mut manifest = Manifest::parse(&crd("v2", ca_bundle).to_string()).unwrap();
            substitute(&mut manifest, std::slice::from_ref(&live)).unwrap();
            let written = manifest.resources().next().unwrap().to_crd().unwrap();
            assert!(written.same_spec(&live));
            assert_eq!((written.label("from"), written.conversion.ca_bundle()), (Some("v2"), ca_bundle));
        }
    }
}
