//! Held against `flux build kustomization` and `flux debug helmrelease`.

use serde::Deserialize;

use super::*;

pub fn flux_object(api: &str, kind: &str, name: &str, mut spec: Value) -> Value {
    spec["interval"] = "1h".into();
    json!({"apiVersion": api, "kind": kind, "metadata": {"name": name, "namespace": "flux-system"}, "spec": spec})
}

pub fn source(kind: &str, name: &str, url: &str) -> Value {
    flux_object("source.toolkit.fluxcd.io/v1", kind, name, json!({"url": url}))
}

pub fn flux_kustomization(name: &str, mut spec: Value) -> Value {
    (spec["prune"], spec["sourceRef"]) = (true.into(), json!({"kind": "GitRepository", "name": "flux-system"}));
    flux_object("kustomize.toolkit.fluxcd.io/v1", "Kustomization", name, spec)
}

pub fn helm_release(name: &str, version: &str, mut spec: Value) -> Value {
    let source = json!({"kind": "HelmRepository", "name": "charts", "namespace": "flux-system"});
    spec["chart"]["spec"] = json!({"chart": name, "version": version, "sourceRef": source});
    flux_object("helm.toolkit.fluxcd.io/v2", "HelmRelease", name, spec)
}

pub fn holder(kind: &str, name: &str, namespace: &str, data: Value) -> Value {
    let field = if kind == "Secret" { "stringData" } else { "data" };
    json!({"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, field: data})
}

fn adding(field: &str) -> Value {
    let path = format!("/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/{field}");
    let patch = json!([{"op": "add", "path": path, "value": {"type": "string"}}]);
    json!({"patch": patch.to_string(), "target": {"kind": "CustomResourceDefinition"}})
}

pub fn kustomization(repository: &Repository<'_>) {
    let text = "${A} ${NONE:=b} ${NONE:-${A}} ${EMPTY:=c} ${A^^} $${A} $$ $A ${NONE} end";
    let mut typed = repository.crd_showing("typed", "a");
    typed["spec"]["versions"][0]["served"] = "${SERVED}".into();
    let mut untouched = repository.crd_showing("untouched", text);
    untouched["metadata"]["annotations"] = json!({"kustomize.toolkit.fluxcd.io/substitute": "disabled"});
    repository.write("apps/deep/loose.yml", &[repository.crd_showing("loose", text), typed, untouched]);
    repository.write("apps/ignored.json", &[repository.crd("ignored", &["seats"])]);
    repository.write("apps/built/unlisted.yaml", &[repository.crd("unlisted", &["seats"])]);
    repository.write("shared/crd.yaml", &[repository.crd("shared", &["seats"])]);
    let built = json!({"resources": ["../../shared/crd.yaml"], "patches": [adding("own")]});
    repository.write("apps/built/kustomization.yaml", &[built]);
    let component =
        json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "patches": [adding("part")]});
    repository.write("component/kustomization.yaml", &[component]);

    let substitute = json!({"substitute": {"A": "a", "EMPTY": "", "SERVED": "true"}});
    for (path, component) in [("./apps", "../component"), ("apps/built", "../../component")] {
        let spec =
            json!({"path": path, "patches": [adding("flux")], "components": [component], "postBuild": substitute});
        repository.write("cluster/apps.yaml", &[flux_kustomization("apps", spec)]);
        repository
            .write("cluster/source.yaml", &[source("GitRepository", "flux-system", "ssh://git@git.test/org/fleet")]);
        let build = format!("build kustomization apps --path {path} --kustomization-file cluster/apps.yaml --dry-run");
        let expected = repository.output(flux_program().unwrap(), &build);
        assert!(
            expected.contains("part:") && expected.contains("flux:") && !expected.contains("unlisted"),
            "{expected}"
        );
        repository.assert_renders("cluster", &expected);
    }
}

pub fn values(repository: &Repository<'_>) {
    let (plane, namespace) = (repository.plane, &repository.desk.namespace);
    let template = repository.template_showing_values("values");
    repository.publish("operator", "1.0.0", &[("templates/crd.yaml", &template)]);
    let first = "a: {b: 1, c: 1, list: [1, 2]}\nd: yes\nreplaced: {x: 1}\n";
    let holders = [
        holder("ConfigMap", "first", namespace, json!({"values.yaml": first, "flag": "true", "quoted": "'7'"})),
        holder("Secret", "second", namespace, json!({"other.yaml": "a: {c: 2, list: [3]}\ne: hunter2\n"})),
    ];
    let values_from = json!([
        {"kind": "ConfigMap", "name": "first"},
        {"kind": "Secret", "name": "second", "valuesKey": "other.yaml"},
        {"kind": "ConfigMap", "name": "first", "valuesKey": "flag", "targetPath": "a.x\\.y"},
        {"kind": "ConfigMap", "name": "first", "valuesKey": "quoted", "targetPath": "f.g"},
    ]);
    let spec = json!({"valuesFrom": values_from, "values": {"a": {"b": 3}, "replaced": 0}, "targetNamespace": "buses"});
    let mut release = helm_release("operator", "1.x", spec);
    release["metadata"]["namespace"] = namespace.as_str().into();

    let manifests = repository.output(flux_program().unwrap(), "install --export --components helm-controller");
    let mut documents = serde_yaml::Deserializer::from_str(&manifests).map(|it| Value::deserialize(it).unwrap());
    let crd = documents.find(|it| it["metadata"]["name"] == "helmreleases.helm.toolkit.fluxcd.io").unwrap();
    plane.create(&plane.install(&crd), &release);
    for (resource, holder) in ["configmaps", "secrets"].iter().zip(&holders) {
        plane.post(&format!("/api/v1/namespaces/{namespace}/{resource}"), holder).ok();
    }
    let merged =
        repository.output(flux_program().unwrap(), &format!("debug helmrelease operator -n {namespace} --show-values"));
    repository.write_text("../merged.yaml", &merged);
    let by_hand = "template buses-operator ../charts/1.0.0/operator -n buses -f ../merged.yaml";
    let expected = repository.output(&repository.helm, by_hand);
    assert!(expected.contains("hunter2"), "{expected}");

    let charts = source("HelmRepository", "charts", &repository.charts.url());
    repository.write("cluster/release.yaml", &[release, charts]);
    repository.write("cluster/values.yaml", &holders);
    repository.assert_renders("cluster", &expected);

    // Git has the Secret only encrypted.
    let mut encrypted = holder("Secret", "second", namespace, json!({"other.yaml": "ENC[AES256_GCM,data:00]"}));
    encrypted["sops"] = json!({"mac": "ENC[AES256_GCM,data:00]"});
    repository.write("cluster/values.yaml", &[holders[0].clone(), encrypted]);
    let offline = repository.run("diff --from ../expected.yaml --to cluster");
    assert!(
        matches!(&not_rendered(&offline)[..], [(text, false)] if text.contains("the values in Secret")),
        "{}",
        offline.out
    );

    // The cluster has it decrypted, and this chart would put it into the CRD.
    let leaking = repository.run("plan --to cluster --out ../plan.yaml").exits(0);
    assert!(
        matches!(&not_rendered(&leaking)[..], [(text, _)] if text.contains("a text in a Secret")),
        "{}",
        leaking.out
    );
    let plan = fs::read_to_string(repository.desk.path("plan.yaml")).unwrap();
    assert!(![leaking.out, leaking.err, plan].concat().contains("hunter2"));
}

pub fn pull_request(repository: &Repository<'_>) {
    for (version, names) in [("1.0.0", &["seats", "wait"][..]), ("2.0.0", &["seats"])] {
        let template =
            format!("{{{{ if .Values.crds }}}}\n{}{{{{ end }}}}", yaml(&[repository.crd("operator", names)]));
        let files = [("templates/crd.yaml", template.as_str()), ("with-crds.yaml", "crds: true")];
        repository.publish("operator", version, &files);
        repository.publish("folder", version, &[("crds/crd.yaml", &yaml(&[repository.crd("folder", names)]))]);
        repository.publish(
            "website",
            version,
            &[("templates/fail.yaml", "{{ if .Values.x }}{{ fail .Values.x }}{{ end }}")],
        );
    }
    let from_generator = json!({"valuesFrom": [{"kind": "ConfigMap", "name": "values"}]});
    let bump = |name: &str, version: &str, spec: &Value| {
        repository.write(&format!("apps/{name}.yaml"), &[helm_release(name, version, spec.clone())]);
    };
    let generator = json!({"name": "values", "files": ["values.yaml"], "options": {"disableNameSuffixHash": true}});
    let resources = ["operator.yaml", "folder.yaml", "website.yaml"];
    repository.write("apps/kustomization.yaml", &[json!({"resources": resources, "configMapGenerator": [generator]})]);
    repository.write_text("apps/values.yaml", "crds: ${WITH_CRDS}\n");
    bump("operator", "1.x", &from_generator);
    ["folder", "website"].iter().for_each(|name| bump(name, "1.0.0", &json!({})));
    // Its variables and its charts' source come from a Kustomization that is listed after it.
    let variables = json!({"substituteFrom": [{"kind": "ConfigMap", "name": "variables"}]});
    let apps =
        flux_kustomization("apps", json!({"path": "./apps", "targetNamespace": "buses", "postBuild": variables}));
    repository.write("cluster/all.yaml", &[apps, flux_kustomization("shared", json!({"path": "./shared"}))]);
    let variables = holder("ConfigMap", "variables", "flux-system", json!({"WITH_CRDS": "true"}));
    repository.write("shared/all.yaml", &[variables, source("HelmRepository", "charts", &repository.charts.url())]);
    repository.commit();
    let diff = || repository.run("diff --base HEAD --to cluster");
    let pruned = |ran: Ran| -> Vec<Value> {
        ran.findings("field-pruned").iter().map(|it| json!([it["path"], it["location"]["file"]])).collect()
    };
    let downloads = || repository.downloads.load(Ordering::SeqCst);

    assert_eq!((diff().exits(0).json()["verdict"].take(), downloads()), (json!("safe-as-is"), 0));
    bump("website", "2.0.0", &json!({}));
    assert_eq!((diff().exits(0).json()["crds"].take(), downloads()), (json!([]), 2));
    assert_eq!(repository.run("plan --base HEAD --to cluster").exits(0).json()["verdict"], "safe-as-is");
    bump("website", "2.0.0", &json!({"values": {"x": "hunter2"}}));
    let failed = diff().exits(3).says("hunter2");
    assert!(matches!(&not_rendered(&failed)[..], [(text, true)] if text.contains("HelmRelease buses/website")));
    assert!(!failed.out.contains("hunter2") && downloads() == 2, "{}", failed.out);
    repository.git("checkout -q .");

    bump("folder", "2.0.0", &json!({}));
    assert_eq!(pruned(diff().exits(3)), [json!(["spec.wait", "apps/folder.yaml"])]);
    repository.git("checkout -q .");

    bump("operator", "2.x", &from_generator);
    assert_eq!(pruned(diff().exits(3)), [json!(["spec.wait", "apps/operator.yaml"])]);
    let mut installed = repository.crd("operator", &["seats", "wait"]);
    installed["metadata"] = json!({
        "name": installed["metadata"]["name"],
        "labels": {"helm.toolkit.fluxcd.io/name": "operator", "helm.toolkit.fluxcd.io/namespace": "buses", "app.kubernetes.io/managed-by": "Helm"},
        "annotations": {"meta.helm.sh/release-name": "operator", "meta.helm.sh/release-namespace": "buses"},
    });
    buses::fleet(repository.plane, &installed, 1, &["wait"]);
    let planned = repository.run("plan --base HEAD --to cluster");
    assert_eq!(planned.findings("field-pruned")[0]["examples"][0]["name"], buses::name(0));

    // A post-renderer declares the field again, and a file of the chart switches the CRD on.
    let mut release =
        helm_release("operator", "2.x", json!({"postRenderers": [{"kustomize": {"patches": [adding("wait")]}}]}));
    release["spec"]["chart"]["spec"]["valuesFiles"] = json!(["with-crds.yaml"]);
    repository.write("apps/operator.yaml", &[release]);
    assert_eq!(diff().exits(3).findings("field-type-changed")[0]["path"], "spec.wait");

    // The value that renders the CRD goes, and with it the CRD.
    bump("operator", "1.x", &json!({}));
    assert_eq!(diff().exits(3).findings("crd-missing").len(), 1);
    assert_eq!(repository.run("plan --base HEAD --to cluster").exits(3).findings("crd-deleted").len(), 1);
}
