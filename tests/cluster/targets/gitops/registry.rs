//! Charts and artifacts in an OCI registry. The real `helm` and `flux` pull them from a stand-in that only serves.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Mutex;

use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

use super::flux::{flux_kustomization, flux_object};
use super::*;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const HELM_TYPES: [&str; 2] =
    ["application/vnd.cncf.helm.config.v1+json", "application/vnd.cncf.helm.chart.content.v1.tar+gzip"];
const FLUX_TYPES: [&str; 2] =
    ["application/vnd.cncf.flux.config.v1+json", "application/vnd.cncf.flux.content.v1.tar+gzip"];

struct Registry {
    url: String,
    /// By the path of the request.
    content: Arc<Mutex<BTreeMap<String, Vec<u8>>>>,
}

fn digest(content: &[u8]) -> String {
    format!("sha256:{:x}", Sha256::digest(content))
}

impl Registry {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let content = Arc::new(Mutex::new(BTreeMap::from([("/v2/".to_owned(), Vec::new())])));
        let registry = Self { url: format!("oci://{}/org", listener.local_addr().unwrap()), content: content.clone() };
        std::thread::spawn(move || {
            for mut socket in listener.incoming().flatten() {
                let mut reader = BufReader::new(&socket);
                // `flux` tries TLS first.
                if !reader.fill_buf().is_ok_and(|start| start.first().is_some_and(u8::is_ascii_uppercase)) {
                    continue;
                }
                let head: Vec<_> = reader.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let found = content.lock().unwrap().get(head[0].split([' ', '?']).nth(1).unwrap()).cloned();
                let (status, body) = found.map_or((404, Vec::new()), |body| (200, body));
                let fields = format!("Content-Type: {MANIFEST}\r\nDocker-Content-Digest: {}", digest(&body));
                write!(
                    socket,
                    "HTTP/1.1 {status} -\r\n{fields}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n",
                    body.len()
                )
                .ok();
                socket.write_all(if head[0].starts_with("HEAD") { &[] } else { &body }).ok();
            }
        });
        registry
    }

    /// Returns the digest of its manifest.
    fn push(&self, name: &str, tags: &[&str], [config_type, layer_type]: [&str; 2], layer: Vec<u8>) -> String {
        let mut content = self.content.lock().unwrap();
        let mut blob = |media_type: &str, bytes: Vec<u8>| {
            let descriptor = json!({"mediaType": media_type, "digest": digest(&bytes), "size": bytes.len()});
            content.insert(format!("/v2/org/{name}/blobs/{}", digest(&bytes)), bytes);
            descriptor
        };
        let config = blob(config_type, json!({"name": name, "version": tags[0]}).to_string().into());
        let manifest =
            json!({"schemaVersion": 2, "mediaType": MANIFEST, "config": config, "layers": [blob(layer_type, layer)]});
        let (manifest, prefix) = (manifest.to_string().into_bytes(), format!("/v2/org/{name}/manifests/"));
        for reference in tags.iter().copied().chain([digest(&manifest).as_str()]) {
            content.insert(format!("{prefix}{reference}"), manifest.clone());
        }
        let tags = content.keys().filter_map(|path| path.strip_prefix(&prefix)).filter(|tag| !tag.contains(':'));
        let listing = json!({"name": name, "tags": tags.collect::<Vec<_>>()}).to_string();
        content.insert(format!("/v2/org/{name}/tags/list"), listing.into());
        digest(&manifest)
    }

    fn source(&self, kind: &str, path: &str, reference: Value) -> Value {
        let spec = json!({"url": format!("{}{path}", self.url), "insecure": true, "ref": reference});
        flux_object("source.toolkit.fluxcd.io/v1", kind, "source", spec)
    }
}

fn archive(name: &str, text: &str) -> Vec<u8> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    let mut header = tar::Header::new_gnu();
    header.set_size(text.len() as u64);
    header.set_mode(0o644);
    archive.append_data(&mut header, name, text.as_bytes()).unwrap();
    archive.into_inner().unwrap().finish().unwrap()
}

pub fn sources(repository: &Repository<'_>) {
    let registry = Registry::start();
    let crd = |version: &str| yaml(&[repository.crd_showing("oci", version)]);
    let mut digests = Vec::new();
    for tags in [&["1.0.0", "latest"][..], &["1.1.0", "stable"], &["2.0.0"]] {
        repository.publish("operator", tags[0], &[("templates/crd.yaml", &crd(tags[0]))]);
        let package = fs::read(repository.desk.path(&format!("published/operator-{}.tgz", tags[0]))).unwrap();
        let chart = registry.push("operator", tags, HELM_TYPES, package);
        digests.push([chart, registry.push("crds", tags, FLUX_TYPES, archive("deploy/crd.yaml", &crd(tags[0])))]);
    }
    let assert_gives = |version: &str, objects: &[Value]| {
        repository.write("cluster.yaml", objects);
        repository.assert_renders("cluster.yaml", &crd(version));
    };
    let release = |spec| flux_object("helm.toolkit.fluxcd.io/v2", "HelmRelease", "operator", spec);
    let by_reference = |kind: &str| release(json!({"chartRef": {"kind": kind, "name": "source"}}));
    for (reference, version) in [
        (json!({"tag": "2.0.0"}), "2.0.0"),
        (json!({"tag": "stable"}), "1.1.0"),
        (Value::Null, "1.0.0"),
        (json!({"tag": "2.0.0", "semver": "1.x"}), "1.1.0"),
        (json!({"semver": "*", "digest": digests[0][0]}), "1.0.0"),
    ] {
        assert_gives(
            version,
            &[registry.source("OCIRepository", "/operator", reference), by_reference("OCIRepository")],
        );
    }
    let charts = registry.source("HelmRepository", "", Value::Null);
    let chart =
        json!({"chart": "operator", "version": "<2.0.0", "sourceRef": {"kind": "HelmRepository", "name": "source"}});
    assert_gives("1.1.0", &[charts.clone(), release(json!({"chart": {"spec": chart}}))]);
    let chart = flux_object("source.toolkit.fluxcd.io/v1", "HelmChart", "source", chart);
    assert_gives("1.1.0", &[charts, chart, by_reference("HelmChart")]);

    let mut kustomization = flux_kustomization("crds", json!({"path": "./deploy"}));
    kustomization["spec"]["sourceRef"] = json!({"kind": "OCIRepository", "name": "source"});
    let manifests = |reference| [registry.source("OCIRepository", "/crds", reference), kustomization.clone()];
    assert_gives("2.0.0", &manifests(json!({"tag": "2.0.0"})));
    assert_gives("1.1.0", &manifests(json!({"semver": "1.x"})));
    assert_gives("1.0.0", &manifests(json!({"digest": digests[0][1]})));
    repository.write("cluster.yaml", &manifests(json!({"tag": "latest"})));
    let moving = not_rendered(&repository.run("diff --from ../expected.yaml --to cluster.yaml"));
    assert!(matches!(&moving[..], [(text, _)] if text.contains("a tag that can move")), "{moving:?}");
}
