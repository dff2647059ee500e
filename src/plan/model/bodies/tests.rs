use super::*;
use crate::json::json;

fn random_schema(random: &mut fastrand::Rng, depth: usize) -> Value {
    let mut node = json!({"type": "object"});
    if random.bool() {
        node["description"] = "Long enough to be worth sharing. ".repeat(random.usize(0..2) * 40).into();
    }
    match random.u8(0..5) {
        0 => node["default"] = json!({"properties": {"items": "not a schema"}}),
        1 => node["additionalProperties"] = true.into(),
        2 if depth > 0 => node["items"] = random_schema(random, depth - 1),
        _ => {}
    }
    for name in ["description", "a/b~c", "properties"] {
        if depth > 0 && random.bool() {
            node["properties"][name] = random_schema(random, depth - 1);
        }
    }
    node
}

fn crd_manifest(plural: &str, versions: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "metadata": {"name": format!("{plural}.a.b")},
        "spec": {"group": "a.b", "scope": "Cluster", "names": {"kind": "A", "plural": plural}, "versions": versions},
    })
}

fn random_crd(random: &mut fastrand::Rng, plural: &str) -> Crd {
    let mut names = ["v1", "v2", "v3", "v4"];
    random.shuffle(&mut names);
    let count = random.usize(1..=4);
    let version = |name: &&str| {
        // Few seeds, so that schemas recur.
        let schema = random_schema(&mut fastrand::Rng::with_seed(random.u64(0..8)), 3);
        json!({"name": name, "served": random.bool(), "schema": {"openAPIV3Schema": schema}})
    };
    let versions: Value = names[..count].iter().map(version).collect();
    let mut manifest = crd_manifest(plural, versions);
    if random.bool() {
        schemas::remove_documentation(&mut manifest);
    }
    Crd::from_json(&manifest).unwrap()
}

#[test]
fn every_manifest_comes_back_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut shared = 0;
    for _ in 0..150 {
        let crds: Vec<_> =
            (0..6).map(|n| (format!("step-{n}"), random_crd(&mut random, ["as", "bs"][n % 2]))).collect();
        let packed: Bodies = json!(Bodies::pack(&crds)).decode().unwrap();
        shared += packed.shared_schemas.len();
        for (key, crd) in &crds {
            assert_eq!(packed.manifest(key).unwrap(), crd.to_manifest(), "{key}");
        }
    }
    assert!(shared > 0);
}

#[test]
fn crds_that_change_alike_share_a_patch() {
    let form = |plural: &str, release: u8, field_type: &str| {
        let field = json!({"type": field_type, "nullable": true, "description": "Stays as it is."});
        let schema = json!({"type": "object", "properties": {"a": field, "b": field, "c": field}});
        let manifest = crd_manifest(plural, json!([{"name": "v1", "schema": {"openAPIV3Schema": schema}}]));
        (format!("{plural}-{release}"), Crd::from_json(&manifest).unwrap())
    };
    let crds = [form("as", 1, "string"), form("as", 2, "integer"), form("bs", 1, "string"), form("bs", 2, "integer")];
    let packed = json!(Bodies::pack(&crds));
    assert_eq!(packed["bodies"]["bs-2"]["patch"], json!({"sameAs": "as-2"}));
    assert_eq!(packed.decode::<Bodies>().unwrap().manifest("bs-2").unwrap(), crds[3].1.to_manifest());
}

#[test]
fn bodies_that_never_end_are_refused() {
    let with_schema =
        |schema: Value| json!({"spec": {"versions": [{"name": "v1", "schema": {"openAPIV3Schema": schema}}]}});
    let doubling: Vec<_> =
        (0..40).map(|n| json!({"op": "copy", "from": "/spec", "path": format!("/spec/{n}")})).collect();
    for damaged in [
        json!({"bodies": {"a": {"from": "a", "patch": []}}}),
        json!({"bodies": {"a": with_schema(json!("s"))}, "sharedSchemas": {"s": {"items": "s"}}}),
        json!({"bodies": {"a": {"from": "b", "patch": doubling}, "b": with_schema(json!({}))}}),
    ] {
        let error = std::thread::Builder::new().stack_size(crate::json::STACK_SIZE);
        let error = error.spawn(move || damaged.decode::<Bodies>().unwrap().manifest("a").unwrap_err());
        assert!(matches!(error.unwrap().join().unwrap(), BodyError::Unbounded));
    }
}
