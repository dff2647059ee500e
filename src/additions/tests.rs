use super::AdditionKind::{Declaration, Marker, Nullable};
use super::*;
use crate::crd::Segment;

fn crd(version: &str, properties: Value) -> Crd {
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": properties}});
    let manifest = json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": "things.a.b"},
        "spec": {
            "group": "a.b", "scope": "Cluster", "names": {"plural": "things", "kind": "Thing"},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    });
    Crd::from_json(&manifest).unwrap()
}

#[test]
fn a_schema_can_keep_the_values_without_the_addition() {
    let is_kept = |kind, path: &str, spec: Value| {
        let addition = Addition { fields: ["weave".into()].into(), ..Addition::new("v1", path.parse().unwrap(), kind) };
        !addition.is_missing_from(&crd("v1", json!({"spec": spec})))
    };
    assert!(is_kept(Marker, "spec", json!({"properties": {"weave": {"type": "string"}}})));
    assert!(!is_kept(Marker, "spec", json!({"properties": {"width": {"type": "string"}}})));
    assert!(!is_kept(Marker, "spec", json!({PRESERVE_UNKNOWN: true, "additionalProperties": true})));
    assert!(is_kept(Declaration, "spec.a.b", json!({PRESERVE_UNKNOWN: true})));
    assert!(!is_kept(Declaration, "spec.a.b", json!({"type": "object"})));
    assert!(!is_kept(Nullable, "spec.a", json!({"properties": {"a": {"type": "string"}}})));
}

#[test]
fn additions_are_carried_over_or_the_later_crd_is_refused() {
    let carried = |kept: &Value, mut later: Crd| {
        let mut live = crd("v1", json!({"spec": {"type": "object", "properties": {"old": {"type": "integer"}}}}));
        let record = json!({"target": "", "kept": kept}).to_string();
        live.metadata.insert("annotations", json!({ADDITIONS_ANNOTATION: record}));
        carry_over(&live, &mut later).map(|_| later.same_spec(&live)).map_err(|error| error.to_string())
    };
    let kept = json!([{"version": "v1", "path": "spec.old", "kind": "declaration"}]);
    let spec = json!({"spec": {"type": "object"}});
    assert_eq!(carried(&kept, crd("v1", spec.clone())), Ok(true), "the declaration has its type from the live CRD");
    assert!(carried(&kept, crd("v1", json!({}))).unwrap_err().contains("has no place for"));
    assert!(carried(&kept, crd("v2", spec.clone())).unwrap_err().contains("the storage version becomes v2"));
    assert!(carried(&json!([]), crd("v1", spec)).unwrap_err().contains("without listing them"));
}

fn random_node(random: &mut fastrand::Rng, depth: u32) -> Value {
    let mut node = match random.u8(if depth == 0 { 0..2 } else { 0..5 }) {
        0 => json!({}),
        1 => json!({"additionalProperties": true}),
        2 => json!({"additionalProperties": random_node(random, depth - 1)}),
        3 => json!({"items": random_node(random, depth - 1)}),
        _ => json!({"properties": {"a": random_node(random, depth - 1), "b": random_node(random, depth - 1)}}),
    };
    node["nullable"] = random.bool().into();
    node[PRESERVE_UNKNOWN] = (random.u8(..3) == 0).then_some(true).into();
    node
}

#[test]
fn removing_additions_gives_the_release_back_exactly() {
    for seed in 0..2000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let released = crd("v1", json!({"spec": random_node(&mut random, 3)}));
        let (mut result, mut made) = (released.clone(), Vec::new());
        for _ in 0..6 {
            let mut nodes = Vec::new();
            result.storage().schema.walk(&mut |path, _| nodes.push(path.clone()));
            let (node, kind) = (random.choice(nodes).unwrap(), random.choice([Marker, Declaration, Nullable]).unwrap());
            let field = Segment::Field(random.char('a'..'d').into());
            let addition = Addition::new("v1", if kind == Declaration { node.join(field) } else { node }, kind);
            made.extend(addition.apply(&mut result, &[]));
            assert!(!addition.is_missing_from(&result), "seed {seed}: {addition}");
        }
        assert_eq!(without(result, &made).spec(), released.spec(), "seed {seed}");
    }
}
