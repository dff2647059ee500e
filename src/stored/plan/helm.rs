//! Upgrades the Helm release of a plan of `crdplan/v1` or `crdplan/v2`.

use crate::json::{Value, json};

pub fn upgrade(plan: &mut Value) {
    if let Some(helm @ Value::Object(_)) = plan.get_mut("helm") {
        helm["resetsValues"] = false.into();
        helm["objects"] = json!({});
        // These plans do not say, and the rollback that this leads to works either way.
        helm["hasOwnObjects"] = true.into();
    }
}
