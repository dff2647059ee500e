//! Stands in for Flux's controllers in one namespace, under Flux's own CRDs, with the real Helm and `flux build`.
//!
//! It follows the source of helm-controller v1.6.3 and kustomize-controller v1.9. A source is fetched only on request,
//! and a Kustomization heals drift twice a second.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::Deserialize;
use serde_json::{Value, json};

use super::repository::Repository;
use crate::harness::{APPLY_PATCH, flux_program};
use crate::support::Ran;

const INTERVAL: Duration = Duration::from_millis(500);
const NOW: &str = "2026-01-01T00:00:00Z";

pub struct StandIn<'a> {
    repository: &'a Repository<'a>,
    /// By uid: what the last reconciliation was for, and when.
    handled: HashMap<Value, (Value, Instant)>,
    /// The id of each folder's content, by `COMMIT:PATH`.
    trees: HashMap<String, String>,
    /// By the Kustomization's name, its patches, and the id of its folder's content.
    builds: HashMap<Value, Vec<Value>>,
    /// By uid, the chart and post-renderers of the last upgrade.
    released: HashMap<Value, Value>,
}

fn documents(text: &str) -> Vec<Value> {
    let parsed = serde_yaml::Deserializer::from_str(text).map(|document| Value::deserialize(document).unwrap());
    parsed.filter(Value::is_object).collect()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn is_ready(object: &Value) -> bool {
    object["status"]["conditions"][0]["status"] == "True"
}

fn is_disabled(object: &Value, what: &str) -> bool {
    object["metadata"]["annotations"][format!("kustomize.toolkit.fluxcd.io/{what}")] == "disabled"
}

fn origin_labels(owner: &Value) -> Value {
    let group = text(&owner["apiVersion"]).split('/').next().unwrap();
    json!({format!("{group}/name"): owner["metadata"]["name"], format!("{group}/namespace"): owner["metadata"]["namespace"]})
}

pub fn object(kind: &str, namespace: &str, name: &str, spec: Value) -> Value {
    let api_version = match kind {
        "Kustomization" => "kustomize.toolkit.fluxcd.io/v1",
        "HelmRelease" => "helm.toolkit.fluxcd.io/v2",
        _ => "source.toolkit.fluxcd.io/v1",
    };
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name, "namespace": namespace}, "spec": spec});
    object["spec"]["interval"] = "1h".into();
    object
}

pub fn path_of(object: &Value) -> String {
    let (api_version, kind) = (text(&object["apiVersion"]), text(&object["kind"]).to_lowercase());
    let prefix = if api_version == "v1" { "/api" } else { "/apis" };
    let namespace = object["metadata"]["namespace"].as_str().map(|it| format!("/namespaces/{it}")).unwrap_or_default();
    let plural = if kind == "bus" { "buses".into() } else { format!("{kind}s").replace("ys", "ies") };
    format!("{prefix}/{api_version}{namespace}/{plural}/{}", text(&object["metadata"]["name"]))
}

impl<'a> StandIn<'a> {
    /// Runs the controllers for as long as `test` takes.
    pub fn during(repository: &'a Repository<'a>, test: impl FnOnce()) {
        static INSTALLED: OnceLock<()> = OnceLock::new();
        INSTALLED.get_or_init(|| {
            let arguments = "install --export --components source-controller,kustomize-controller,helm-controller";
            let mut crds = documents(&repository.output(flux_program().unwrap(), arguments));
            crds.retain(|document| document["kind"] == "CustomResourceDefinition");
            repository.plane.install_all(&crds);
        });
        let is_over = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (handled, trees, builds, released) = Default::default();
                let mut stand_in = Self { repository, handled, trees, builds, released };
                while !is_over.load(Ordering::SeqCst) {
                    stand_in.reconcile_all();
                    std::thread::sleep(Duration::from_millis(150));
                }
            });
            let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(test));
            is_over.store(true, Ordering::SeqCst);
            outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        });
    }

    fn get(&self, kind: &str, name: &Value) -> Value {
        self.repository.plane.get(&path_of(&object(kind, self.repository.name(), text(name), json!({})))).body
    }

    fn reconcile_all(&mut self) {
        for kind in ["GitRepository", "HelmRepository", "HelmChart", "Kustomization", "HelmRelease"] {
            for listed in items(&self.get(kind, &Value::Null)["items"]) {
                // An earlier one may have pruned it.
                let object = self.get(kind, &listed["metadata"]["name"]);
                if object["kind"] == kind {
                    self.reconcile(&object);
                }
            }
        }
    }

    fn reconcile(&mut self, object: &Value) {
        let (kind, metadata) = (text(&object["kind"]), &object["metadata"]);
        let token = &metadata["annotations"]["reconcile.fluxcd.io/requestedAt"];
        let cause = json!([token, metadata["generation"]]);
        let is_handled =
            |(last, at): &(Value, Instant)| *last == cause && (kind != "Kustomization" || at.elapsed() < INTERVAL);
        if self.handled.get(&metadata["uid"]).is_some_and(is_handled) {
            return;
        }
        let mut status = json!({"lastHandledReconcileAt": token});
        let mut is_ready = is_ready(object);
        if object["spec"]["suspend"] != true {
            let outcome = match kind {
                "Kustomization" => self.apply_folder(object, &mut status),
                "HelmRelease" => self.upgrade(object, &mut status),
                "GitRepository" => {
                    let commit = self.repository.git("-C ../origin.git rev-parse main");
                    status["artifact"] = artifact(&format!("main@sha1:{commit}"));
                    Ok(())
                }
                _ => Ok(()),
            };
            is_ready = outcome.is_ok();
            let (reason, message) = outcome.err().unwrap_or(("Succeeded", "done".into()));
            let state = if is_ready { "True" } else { "False" };
            status["conditions"] = json!([{"type": "Ready", "status": state, "reason": reason, "message": message, "lastTransitionTime": NOW}]);
        }
        if is_ready || kind == "HelmRelease" {
            status["observedGeneration"] = metadata["generation"].clone();
        }
        let written = self.repository.plane.patch(&format!("{}/status", path_of(object)), &json!({"status": status}));
        assert!(written.is_ok(), "{}", written.message());
        self.handled.insert(metadata["uid"].clone(), (cause, Instant::now()));
    }

    fn force_apply(&self, manifest: &Value, manager: &str) -> Result<Value, (&'static str, String)> {
        let path = format!("{}?fieldManager={manager}&force=true", path_of(manifest));
        let response = self.repository.plane.request("PATCH", &path, APPLY_PATCH, Some(manifest));
        if response.is_ok() { Ok(response.body) } else { Err(("ReconciliationFailed", response.message().to_owned())) }
    }

    fn apply_folder(&mut self, owner: &Value, status: &mut Value) -> Result<(), (&'static str, String)> {
        let (repository, spec) = (self.repository, &owner["spec"]);
        let revision = self.get("GitRepository", &spec["sourceRef"]["name"])["status"]["artifact"]["revision"].take();
        let Some((_, commit)) = text(&revision).split_once(':') else { return Err(("ArtifactFailed", "none".into())) };
        for dependency in items(&spec["dependsOn"]).map(|it| self.get("Kustomization", &it["name"])) {
            let is_observed = dependency["status"]["observedGeneration"] == dependency["metadata"]["generation"];
            if !is_ready(&dependency) || !is_observed || dependency["status"]["lastAppliedRevision"] != revision {
                return Err(("DependencyNotReady", format!("{} is not up to date", dependency["metadata"]["name"])));
            }
        }
        status["lastAttemptedRevision"] = revision.clone();
        let mut entries = Vec::new();
        for manifest in self.build(owner, commit) {
            let (metadata, api_version) = (&manifest["metadata"], text(&manifest["apiVersion"]));
            let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
            let id = [text(&metadata["namespace"]), text(&metadata["name"]), group, text(&manifest["kind"])].join("_");
            entries.push(json!({"id": id, "v": version}));
            let live = repository.plane.get(&path_of(&manifest)).body;
            if !is_disabled(&live, "reconcile") && !is_disabled(&manifest, "reconcile") {
                self.force_apply(&manifest, "kustomize-controller")?;
            }
        }
        let is_gone = |old: &&Value| entries.iter().all(|entry| entry["id"] != old["id"]);
        for entry in items(&owner["status"]["inventory"]["entries"]).filter(is_gone) {
            let [namespace, name, group, kind] = text(&entry["id"]).split('_').collect::<Vec<_>>()[..] else {
                panic!()
            };
            let api_version = format!("{group}/{}", text(&entry["v"]));
            let metadata = json!({"name": name, "namespace": Some(namespace).filter(|it| !it.is_empty())});
            let path = path_of(
                &json!({"apiVersion": api_version.trim_start_matches('/'), "kind": kind, "metadata": metadata}),
            );
            let live = repository.plane.get(&path).body;
            if !is_disabled(&live, "reconcile") && !is_disabled(&live, "prune") {
                repository.plane.delete(&path);
            }
        }
        (status["inventory"], status["lastAppliedRevision"]) = (json!({"entries": entries}), revision);
        Ok(())
    }

    fn build(&mut self, owner: &Value, commit: &str) -> Vec<Value> {
        let (repository, spec, name) = (self.repository, &owner["spec"], text(&owner["metadata"]["name"]));
        let folder = format!("{commit}:{}", text(&spec["path"]));
        let find = || repository.git(&format!("-C ../origin.git rev-parse {folder}"));
        let tree = &*self.trees.entry(folder.clone()).or_insert_with(find);
        let build = || {
            let artifact = tempfile::tempdir().unwrap();
            let (root, namespace) = (artifact.path().display(), repository.name());
            repository.git(&format!("-C ../origin.git archive -o {root}/source.tar --prefix source/ {tree}"));
            repository.output("tar", &format!("xf {root}/source.tar -C {root}"));
            let file = object("Kustomization", namespace, name, spec.clone());
            fs::write(artifact.path().join("owner.json"), file.to_string()).unwrap();
            let arguments = format!(
                "build kustomization {name} -n {namespace} --dry-run --path {root}/source --kustomization-file {root}/owner.json"
            );
            documents(&repository.output(flux_program().unwrap(), &arguments))
        };
        self.builds.entry(json!([name, spec["patches"], tree])).or_insert_with(build).clone()
    }

    fn upgrade(&mut self, release: &Value, status: &mut Value) -> Result<(), (&'static str, String)> {
        let (repository, spec, name) = (self.repository, &release["spec"], text(&release["metadata"]["name"]));
        let (namespace, version) = (repository.name(), text(&spec["chart"]["spec"]["version"]));
        let chart = object("HelmChart", namespace, &format!("{namespace}-{name}"), spec["chart"]["spec"].clone());
        let generation = self.force_apply(&chart, "helm-controller")?["metadata"]["generation"].take();
        let fetched = json!({"status": {"artifact": artifact(version), "observedGeneration": generation}});
        repository.plane.patch(&format!("{}/status", path_of(&chart)), &fetched).ok();
        status["helmChart"] = format!("{namespace}/{namespace}-{name}").into();
        status["lastAttemptedRevision"] = version.into();
        status["lastAttemptedGeneration"] = release["metadata"]["generation"].clone();
        let wanted = json!([version, spec["postRenderers"]]);
        if self.released.get(&release["metadata"]["uid"]) == Some(&wanted) {
            return Ok(());
        }

        let folder = repository.desk.path(&format!("charts/{version}"));
        // With the policy unset, these releases of Flux overwrite the CRDs of crds/.
        if let Ok(text) = fs::read_to_string(folder.join("crds/crd.yaml"))
            && spec["upgrade"]["crds"] != "Skip"
        {
            let mut crd = documents(&text).remove(0);
            crd["metadata"]["labels"] = origin_labels(release);
            self.force_apply(&crd, "helm-controller")?;
        }
        let patches: Vec<_> = items(&spec["postRenderers"]).flat_map(|it| items(&it["kustomize"]["patches"])).collect();
        let kustomization =
            json!({"resources": ["all.yaml"], "patches": patches, "labels": [{"pairs": origin_labels(release)}]});
        repository.write("../post-render/kustomization.yaml", &[kustomization]);
        let script = repository.desk.path("post-render/run");
        fs::write(&script, "#!/bin/sh\ncd \"$(dirname \"$0\")\" && cat > all.yaml && kubectl kustomize\n").unwrap();
        fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
        let (folder, script) = (folder.display(), script.display());
        let arguments =
            format!("upgrade --install {name} {folder} -n {namespace} --skip-crds --post-renderer {script}");
        let ran = Ran::of(&mut repository.program("helm", &arguments));
        if ran.code != Some(0) {
            return Err(("UpgradeFailed", ran.err));
        }
        self.released.insert(release["metadata"]["uid"].clone(), wanted);
        status["storageNamespace"] = namespace.into();
        status["history"] = json!([{
            "name": name, "namespace": namespace, "chartName": "operator", "chartVersion": version, "version": 1,
            "status": "deployed", "digest": "sha256:0", "configDigest": "sha256:0", "firstDeployed": NOW, "lastDeployed": NOW,
        }]);
        Ok(())
    }
}

fn artifact(revision: &str) -> Value {
    json!({"revision": revision, "digest": "sha256:0", "lastUpdateTime": NOW, "path": "artifact", "url": "http://source-controller/artifact"})
}
