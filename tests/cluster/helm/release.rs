//! A Helm release with a namespace, an API group and a folder of its own, and the charts for it.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::harness::{CRDS, ControlPlane, Helm, crd, wait_for};
use crate::support::{Desk, Ran};

pub const NAME: &str = "demo";
pub const SECRET_VALUE: &str = "gold-secret";
const OPERATOR: &str = r#"apiVersion: v1
kind: ConfigMap
metadata: {name: operator}
data: {version: "{{ .Chart.Version }}", tier: "{{ .Values.tier }}", size: "{{ .Values.size }}"}
"#;

pub struct Release<'a> {
    pub plane: &'a ControlPlane,
    pub helm: Helm,
    pub desk: Desk,
}

impl<'a> Release<'a> {
    pub fn new(plane: &'a ControlPlane, helm: Helm, namespace: &str) -> Self {
        Self { plane, helm, desk: Desk::new(plane, namespace) }
    }

    pub fn group(&self) -> String {
        format!("{}.example.com", self.desk.namespace)
    }

    /// Each version with the string fields of its spec. The last version is the storage version.
    pub fn crd(&self, kind: &str, versions: &[(&str, &[&str])]) -> Value {
        string_fields_crd(&self.group(), kind, versions)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.desk.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    pub fn write_script(&self, name: &str, body: &str) -> PathBuf {
        self.write(name, &format!("#!/bin/sh\n{body}\n"));
        fs::set_permissions(self.desk.path(name), fs::Permissions::from_mode(0o755)).unwrap();
        self.desk.path(name)
    }

    /// Writes the chart `./chart-MAJOR`, with the operator and these templates.
    pub fn chart(&self, major: u32, templates: &[&Value]) {
        self.write(
            &format!("chart-{major}/Chart.yaml"),
            &format!("apiVersion: v2\nname: {NAME}\nversion: {major}.0.0\n"),
        );
        self.write(&format!("chart-{major}/values.yaml"), &format!("tier: basic\nsize: default-{major}\n"));
        self.write(&format!("chart-{major}/templates/operator.yaml"), OPERATOR);
        for template in templates {
            self.add(&format!("chart-{major}/templates"), template);
        }
    }

    pub fn add(&self, folder: &str, resource: &Value) {
        self.write(&format!("{folder}/{}.yaml", crd::name(resource)), &serde_yaml::to_string(resource).unwrap());
    }

    fn with_helm_settings(&self, mut command: Command) -> Command {
        for variable in ["HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"] {
            command.env(variable, self.desk.path(".helm"));
        }
        // Helm's plugins look for crdplan on the PATH.
        let own_folder = Path::new(env!("CARGO_BIN_EXE_crdplan")).parent().unwrap();
        command.env("PATH", format!("{}:/usr/bin:/bin", own_folder.display()));
        command.env("HELM_BIN", self.helm.program().unwrap()).env("KUBECACHEDIR", self.desk.path(".kube"));
        command
    }

    pub fn helm(&self, arguments: &str) -> Ran {
        let mut command = self.with_helm_settings(self.desk.program(self.helm.program().unwrap().to_str().unwrap()));
        Ran::of(command.args(shlex::split(arguments).unwrap()).args(["--namespace", &self.desk.namespace]))
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.with_helm_settings(self.desk.command(arguments))
    }

    pub fn shell(&self, script: &str) -> Command {
        let mut command = self.with_helm_settings(self.desk.program("sh"));
        command.args(["-c", script]);
        command
    }

    pub fn crdplan(&self, arguments: &str) -> Ran {
        Ran::of(&mut self.command(arguments))
    }

    pub fn crdplan_with_input(&self, arguments: &str, input: &str) -> Ran {
        let mut file = tempfile::NamedTempFile::new().unwrap();
        file.write_all(input.as_bytes()).unwrap();
        Ran::of(self.command(arguments).stdin(file.reopen().unwrap()))
    }

    /// Installs chart 1, and creates the object `one`.
    pub fn install(&self, definition: &Value, spec: Value) {
        self.helm(&format!("install {NAME} ./chart-1 --set tier={SECRET_VALUE}")).exits(0);
        let version = crd::storage_version(definition);
        let object = json!({
            "apiVersion": format!("{}/{version}", self.group()), "kind": definition["spec"]["names"]["kind"],
            "metadata": {"name": "one", "namespace": self.desk.namespace}, "spec": spec,
        });
        wait_for("the CRD to be served", || self.plane.post(&crd::create_path(definition, &object), &object).is_ok());
    }

    pub fn plan(&self, major: u32, more: &str) -> Ran {
        let release = format!("{}/{NAME}", self.desk.namespace);
        self.crdplan(&format!(
            "plan --helm-release {release} --chart ./chart-{major} --out plan.yaml --format json {more}"
        ))
    }

    pub fn apply(&self, more: &str) -> Ran {
        self.crdplan(&format!("apply plan.yaml --yes --settle 200ms {more}"))
    }

    pub fn operator(&self) -> Value {
        self.plane.get(&format!("/api/v1/namespaces/{}/configmaps/operator", self.desk.namespace)).ok()["data"].take()
    }

    pub fn live(&self, definition: &Value) -> Value {
        self.plane.crd(crd::name(definition))
    }

    pub fn exists(&self, definition: &Value) -> bool {
        let found = self.plane.get(&format!("{CRDS}/{}", crd::name(definition)));
        found.is_ok() && found.body["metadata"]["deletionTimestamp"].is_null()
    }

    /// The spec of `one` in etcd after one more write, which erases any value that the CRD hides.
    pub fn stored_spec(&self, definition: &Value) -> Value {
        let live = self.live(definition);
        let mut object = self.plane.objects(&live).into_iter().find(|object| crd::name(object) == "one").unwrap();
        object["metadata"]["labels"]["touched"] = object["metadata"]["resourceVersion"].clone();
        self.plane.put(&crd::object_path(&live, &object), &object).ok();
        self.plane.stored(&live).into_iter().find(|object| crd::name(object) == "one").unwrap()["spec"].take()
    }

    /// The status of each revision, oldest first.
    pub fn history(&self) -> Vec<String> {
        let history = self.helm(&format!("history {NAME} --output json")).exits(0).json();
        history.as_array().unwrap().iter().map(|revision| revision["status"].as_str().unwrap().to_owned()).collect()
    }

    pub fn manifest(&self, revision: u32) -> String {
        self.helm(&format!("get manifest {NAME} --revision {revision}")).exits(0).out
    }

    /// Asserts that a revision lists exactly these CRDs, as the cluster has them, and that crdplan manages no field.
    #[track_caller]
    pub fn assert_record_is_true(&self, revision: u32, definitions: &[&Value]) {
        let mut recorded = documents(&self.manifest(revision));
        // Helm 3 records a List as it was rendered.
        recorded.extend(recorded.clone().iter().filter_map(|document| document["items"].as_array()).flatten().cloned());
        recorded.retain(|document| document["kind"] == "CustomResourceDefinition");
        assert_eq!(recorded.len(), definitions.len());
        for definition in definitions {
            let live = self.live(definition);
            let in_record = recorded.iter().find(|document| crd::name(document) == crd::name(definition)).unwrap();
            assert_eq!(in_record["spec"]["versions"], live["spec"]["versions"]);
            assert!(!field_managers(&live).contains(&"crdplan"), "{}", live["metadata"]);
        }
    }
}

pub fn string_fields_crd(group: &str, kind: &str, versions: &[(&str, &[&str])]) -> Value {
    let version = |(name, fields): &(&str, &[&str])| {
        let properties: Value = fields.iter().map(|field| (*field, json!({"type": "string"}))).collect();
        let schema = json!({"type": "object", "properties": {"spec": {"type": "object", "properties": properties}}});
        let is_last = *name == versions[versions.len() - 1].0;
        json!({"name": name, "served": true, "storage": is_last, "schema": {"openAPIV3Schema": schema}})
    };
    let plural = format!("{}s", kind.to_lowercase());
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"plural": plural, "kind": kind},
            "versions": versions.iter().map(version).collect::<Value>(),
        },
    })
}

pub fn documents(yaml: &str) -> Vec<Value> {
    serde_yaml::Deserializer::from_str(yaml).map(|document| Value::deserialize(document).unwrap()).collect()
}

pub fn field_managers(resource: &Value) -> Vec<&str> {
    resource["metadata"]["managedFields"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|entry| entry["manager"].as_str())
        .collect()
}
