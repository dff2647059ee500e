//! The three kinds of backup that `recover` reads.

use serde_json::{Value, json};

use crate::harness::{ControlPlane, crd};
use crate::support::{Desk, Ran};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backup {
    Etcd,
    /// The archive in Velero's layout. Velero itself is not run.
    Velero,
    /// The folder that a run of crdplan leaves.
    Own,
}

impl Backup {
    pub const ALL: [Self; 3] = [Self::Etcd, Self::Velero, Self::Own];

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// Returns its path in the desk's folder. Only Velero's has the ConfigMaps of the namespace `default` whole.
    pub fn take(self, plane: &ControlPlane, desk: &Desk, crds: &[Value]) -> String {
        match self {
            Self::Etcd => {
                plane.save_etcd_snapshot(&desk.path("etcd.db"));
                "etcd.db".into()
            }
            Self::Velero => {
                let save = |resource: &str, object: Value| {
                    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("namespaces/{name}"));
                    let (scope, name) = (scope.unwrap_or("cluster".into()), crd::name(&object).to_owned());
                    desk.write(&format!("nightly/resources/{resource}/{scope}/{name}.json"), &[object]);
                };
                for definition in crds {
                    save("customresourcedefinitions.apiextensions.k8s.io", plane.crd(crd::name(definition)));
                    plane.objects(definition).into_iter().for_each(|object| save(crd::name(definition), object));
                }
                for listed in plane.get("/api/v1/namespaces/default/configmaps").ok()["items"].as_array().unwrap() {
                    let path = format!("/api/v1/namespaces/default/configmaps/{}", crd::name(listed));
                    save("configmaps", plane.get(&path).ok());
                }
                Ran::of(desk.program("tar").args(["czf", "nightly.tar.gz", "-C", "nightly", "resources"])).exits(0);
                "nightly.tar.gz".into()
            }
            Self::Own => {
                let mut next = crds.to_vec();
                for definition in &mut next {
                    definition["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["description"] = json!("Next.");
                }
                desk.plan(&next, json!([])).exits(0);
                desk.apply("--backup-dir own").exits(0);
                "own".into()
            }
        }
    }
}
