//! Requests to a control plane.

use std::io;
use std::thread::sleep;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use ureq::Body;
use ureq::http::{self, Request};

use super::ControlPlane;
use super::crd::{self, text};

pub const CRDS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
pub const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
pub const APPLY_PATCH: &str = "application/apply-patch+yaml";

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// A body that is not JSON is held as a string.
    pub body: Value,
}

impl Response {
    pub fn is_ok(&self) -> bool {
        self.status < 300
    }

    /// The body of a success. Panics on a refusal.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(self.is_ok(), "the API server answered {}: {}", self.status, self.body);
        self.body
    }

    /// The words of a refusal.
    pub fn message(&self) -> &str {
        self.body["message"].as_str().or(self.body.as_str()).unwrap_or_default()
    }
}

/// One API server, as a proxy of a test calls it: as the administrator, and from any thread.
pub struct Upstream {
    agent: ureq::Agent,
    url: String,
    token: String,
}

impl Upstream {
    /// A null body is not sent.
    pub fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        accept: &str,
        body: &Value,
    ) -> http::Response<Body> {
        let request = Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.url))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type)
            .header("Accept", accept);
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.agent.run(request.body(body).unwrap()).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }
}

impl ControlPlane {
    /// `port` is this control plane's own, or that of a second server.
    pub fn upstream(&self, port: u16) -> Upstream {
        Upstream { agent: self.agent.clone(), url: format!("https://127.0.0.1:{port}"), token: self.token.clone() }
    }

    pub fn get(&self, path: &str) -> Response {
        self.request("GET", path, JSON, None)
    }

    pub fn post(&self, path: &str, body: &Value) -> Response {
        self.request("POST", path, JSON, Some(body))
    }

    pub fn put(&self, path: &str, body: &Value) -> Response {
        self.request("PUT", path, JSON, Some(body))
    }

    /// A JSON merge patch.
    pub fn patch(&self, path: &str, body: &Value) -> Response {
        self.request("PATCH", path, MERGE_PATCH, Some(body))
    }

    pub fn delete(&self, path: &str) -> Response {
        self.request("DELETE", path, JSON, None)
    }

    /// Any request, as the administrator. Panics only if no answer comes.
    pub fn request(&self, method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Response {
        self.try_request(method, path, content_type, body).unwrap_or_else(|error| panic!("{method} {path}: {error}"))
    }

    pub fn try_request(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<Response, ureq::Error> {
        read(self.send(method, path, content_type, body)?)
    }

    fn send(
        &self,
        method: &str,
        path: &str,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<http::Response<Body>, ureq::Error> {
        let request = Request::builder()
            .method(method)
            .uri(self.url() + path)
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type);
        match body {
            Some(body) => self.agent.run(request.body(body.to_string())?),
            None => self.agent.run(request.body(())?),
        }
    }

    /// The installed CRD of this name.
    pub fn crd(&self, name: &str) -> Value {
        self.get(&format!("{CRDS}/{name}")).ok()
    }

    /// A forced server-side apply, with no waiting.
    pub fn apply_crd(&self, crd: &Value) -> Response {
        let metadata = &crd["metadata"];
        let mut body = json!({"apiVersion": crd["apiVersion"], "kind": crd["kind"], "spec": crd["spec"]});
        for key in ["name", "labels", "annotations"].into_iter().filter(|key| !metadata[key].is_null()) {
            body["metadata"][key] = metadata[key].clone();
        }
        let (api_version, name) = (text(&crd["apiVersion"]), crd::name(crd));
        let path = format!("/apis/{api_version}/customresourcedefinitions/{name}?fieldManager=installer&force=true");
        self.request("PATCH", &path, APPLY_PATCH, Some(&body))
    }

    /// Creates or updates a CRD, waits until its objects are served by this very definition, and returns it.
    #[track_caller]
    pub fn install(&self, crd: &Value) -> Value {
        self.install_all(std::slice::from_ref(crd)).remove(0)
    }

    /// As `install`, with one wait for all.
    #[track_caller]
    pub fn install_all(&self, crds: &[Value]) -> Vec<Value> {
        let mut installed = Vec::new();
        for response in self.try_install_all(crds) {
            installed.push(response.ok());
        }
        installed
    }

    /// As `install_all`, giving each installed CRD or its refusal.
    pub fn try_install_all(&self, crds: &[Value]) -> Vec<Response> {
        let mut applied = Vec::new();
        for crd in crds {
            let before = self.get(&format!("{CRDS}/{}", crd::name(crd)));
            let watch = self.watch_nothing(&before.body);
            applied.push((before, watch, self.apply_crd(crd), Instant::now()));
        }
        let settle = |(before, watch, after, at): (Response, Option<Body>, Response, Instant)| {
            if !after.is_ok() {
                return after;
            }
            if !before.is_ok() {
                self.wait_until_established(crd::name(&after.body));
            } else if before.body["metadata"]["generation"] != after.body["metadata"]["generation"] {
                // An update is acknowledged before it takes effect. The old handler closes its watches as it goes.
                match watch {
                    Some(watch) => drop(io::copy(&mut watch.into_reader(), &mut io::sink())),
                    None => sleep(Duration::from_secs(2).saturating_sub(at.elapsed())),
                }
            }
            self.get(&format!("{CRDS}/{}", crd::name(&after.body)))
        };
        applied.into_iter().map(settle).collect()
    }

    fn watch_nothing(&self, crd: &Value) -> Option<Body> {
        let list = crd::list_path(crd, crd::main_version(crd)?);
        // Without a resourceVersion, a watch may end at once because the cache is behind.
        let path = format!("{list}?watch=true&resourceVersion=0&fieldSelector=metadata.name%3D-&timeoutSeconds=60");
        let response = self.send("GET", &path, JSON, None).ok()?;
        (response.status() == 200).then(|| response.into_body())
    }

    fn wait_until_established(&self, name: &str) {
        wait_for(&format!("{name} to be established"), || {
            let mut crd = self.crd(name);
            let conditions = crd["status"]["conditions"].as_array_mut().into_iter().flatten();
            let mut established = conditions.filter(|c| c["type"] == "Established" && c["status"] == "True");
            let Some(condition) = established.next() else { return false };
            // The server delays each create by two seconds while this time is recent.
            condition["lastTransitionTime"] = json!("2020-01-01T00:00:00Z");
            let patch = json!({
                "metadata": {"resourceVersion": crd["metadata"]["resourceVersion"]},
                "status": {"conditions": crd["status"]["conditions"]},
            });
            self.patch(&format!("{CRDS}/{name}/status"), &patch).is_ok()
        });
        let crd = self.crd(name);
        let Some(version) = crd::main_version(&crd) else { return };
        let discovery = format!("/apis/{}/{version}", text(&crd["spec"]["group"]));
        wait_for(&format!("{name} to be served"), || {
            let resources = self.get(&discovery).body["resources"].take();
            resources.as_array().into_iter().flatten().any(|entry| entry["name"] == crd["spec"]["names"]["plural"])
                && self.get(&crd::list_path(&crd, version)).status != 404
        });
    }

    /// Creates `object` through its own apiVersion, with its namespace and its status, and returns it.
    #[track_caller]
    pub fn create(&self, crd: &Value, object: &Value) -> Value {
        let mut response = self.post(&crd::create_path(crd, object), object);
        if response.status == 404 && response.body["details"]["kind"] == "namespaces" {
            self.post("/api/v1/namespaces", &json!({"metadata": {"name": object["metadata"]["namespace"]}}));
            response = self.post(&crd::create_path(crd, object), object);
        }
        let mut created = response.ok();
        if object["status"].is_null() || object["status"] == created["status"] {
            return created;
        }
        let path = crd::object_path(crd, &created);
        created["status"] = object["status"].clone();
        let response = self.put(&format!("{path}/status"), &created);
        if response.status == 404 {
            // No status subresource: the status went in with the rest, and differs by pruning or defaults.
            return self.get(&path).ok();
        }
        response.ok()
    }

    /// All objects of an installed CRD, read through its storage version, or else the first served one.
    #[track_caller]
    pub fn objects(&self, crd: &Value) -> Vec<Value> {
        self.objects_at(crd, crd::main_version(crd).expect("a served version"))
    }

    #[track_caller]
    pub fn objects_at(&self, crd: &Value, version: &str) -> Vec<Value> {
        let path = crd::list_path(crd, version);
        let mut response = self.get(&path);
        // 429 says that the server is still filling its cache.
        wait_for(&path, || {
            response.status != 429 || {
                response = self.get(&path);
                false
            }
        });
        serde_json::from_value(response.ok()["items"].take()).expect("a list")
    }

    /// The objects of a CRD as etcd holds them: not pruned, defaulted or converted.
    pub fn stored(&self, crd: &Value) -> Vec<Value> {
        let prefix = format!("/registry/{}/{}", text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["plural"]));
        // "0" is the character after "/".
        let [key, range_end] = ["/", "0"].map(|last| BASE64_STANDARD.encode(format!("{prefix}{last}")));
        let range = self.call_etcd("range", &json!({"key": key, "range_end": range_end}));
        let decode = |pair: &Value| serde_json::from_slice(&BASE64_STANDARD.decode(text(&pair["value"])).unwrap());
        range["kvs"].as_array().into_iter().flatten().map(|pair| decode(pair).expect("JSON in etcd")).collect()
    }

    /// Writes a namespaced object straight to etcd, so that it keeps its uid, generation and `managedFields`.
    pub fn store(&self, crd: &Value, object: &Value) {
        let (group, plural) = (text(&crd["spec"]["group"]), text(&crd["spec"]["names"]["plural"]));
        let (namespace, name) = (text(&object["metadata"]["namespace"]), text(&object["metadata"]["name"]));
        let key = BASE64_STANDARD.encode(format!("/registry/{group}/{plural}/{namespace}/{name}"));
        self.call_etcd("put", &json!({"key": key, "value": BASE64_STANDARD.encode(object.to_string())}));
    }

    /// Gives a CRD of one version another schema in etcd, past the server's validation.
    pub fn store_schema(&self, name: &str, schema: &Value) {
        let key = BASE64_STANDARD.encode(format!("/registry/apiextensions.k8s.io/customresourcedefinitions/{name}"));
        let stored = self.call_etcd("range", &json!({"key": key}))["kvs"][0]["value"].take();
        let mut stored: Value = serde_json::from_slice(&BASE64_STANDARD.decode(text(&stored)).unwrap()).unwrap();
        // etcd holds a CRD as v1beta1.
        stored["spec"]["validation"] = schema.clone();
        self.call_etcd("put", &json!({"key": key, "value": BASE64_STANDARD.encode(stored.to_string())}));
    }

    /// Discards every earlier revision, as the API server has etcd do every five minutes.
    pub fn compact_etcd(&self) {
        let revision =
            self.call_etcd("range", &json!({"key": BASE64_STANDARD.encode("/")}))["header"]["revision"].take();
        self.call_etcd("compaction", &json!({"revision": revision, "physical": true}));
    }

    fn call_etcd(&self, method: &str, request: &Value) -> Value {
        let response = self.agent.post(format!("{}/v3/kv/{method}", self.etcd_url)).send(request.to_string());
        response.and_then(read).expect("reach etcd").ok()
    }
}

fn read(response: http::Response<Body>) -> Result<Response, ureq::Error> {
    let status = response.status().as_u16();
    let bytes = response.into_body().into_with_config().limit(u64::MAX).read_to_vec()?;
    let body = serde_json::from_slice(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
    Ok(Response { status, body })
}

/// Polls until `done`, and panics after two minutes.
#[track_caller]
pub fn wait_for(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        sleep(Duration::from_millis(25));
    }
}
