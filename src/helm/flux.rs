//! Refuses a release that Flux made.
//!
//! Helm cannot repeat what Flux did. It would put resources into the namespace of the record rather than Flux's
//! `targetNamespace`, drop the values of `valuesFiles` and Flux's patches, and stay a field manager of every resource.

use anyhow::{Result, bail};

use super::record::Record;
use crate::installer::helm::HelmRelease;
use crate::json::Value;

const ORIGIN_LABEL: &str = "helm.toolkit.fluxcd.io/name";
const FIELD_MANAGER: &str = "helm-controller";

/// `stored` is the Secret or ConfigMap that holds `record`.
pub fn refuse_its_release(stored_as: &HelmRelease, stored: &Value, record: &Record) -> Result<()> {
    let managers = crate::crd::object::managed_fields::entries(stored);
    let sign = if record.release().namespace != stored_as.namespace {
        format!("its record lies in {} and its resources in {}", stored_as.namespace, record.release().namespace)
    } else if record.manifest()?.resources().any(|it| it.value["metadata"]["labels"].get(ORIGIN_LABEL).is_some()) {
        format!("its resources have the label {ORIGIN_LABEL}")
    } else if managers.iter().any(|entry| entry["manager"] == FIELD_MANAGER) {
        format!("{FIELD_MANAGER} wrote its record")
    } else {
        return Ok(());
    };
    let HelmRelease { namespace, name } = record.release();
    bail!(
        "Flux made the release {name}: {sign}. The helm command would not upgrade it as Flux does, so leave that to Flux, \
         and plan the CRDs alone:\n  helm template {name} CHART --namespace {namespace} --values VALUES --include-crds | crdplan plan --to - --out plan.yaml\n\
         `crdplan apply` then suspends the HelmRelease until Git has the new chart."
    )
}
