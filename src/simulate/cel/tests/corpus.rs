//! The rules of real operators' CRDs, from the folder that `CRDPLAN_CORPUS` names.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::*;
use crate::crd::{Crd, Type};
use crate::manifest;

/// A value of the schema's types, with every field present, down to some depth.
fn sample(node: &Schema, depth: usize) -> Value {
    match node.kind {
        _ if let Some(choice) = node.list("enum").first() => choice.clone(),
        Some(Type::Array) if depth == 0 => json!([]),
        Some(Type::Object) if depth == 0 => json!({}),
        Some(Type::Array) => node.items.iter().map(|items| sample(items, depth - 1)).collect(),
        Some(Type::Object) => {
            let fields = node.properties.iter().map(|(name, field)| (name.as_str(), field));
            let fields = fields.chain(node.values().map(|values| ("key", values)));
            fields.map(|(name, field)| (name, sample(field, depth - 1))).collect()
        }
        Some(Type::Boolean) => true.into(),
        Some(Type::String) if node.text("format") == Some("date-time") => "2024-01-01T00:00:00Z".into(),
        Some(Type::String) => "1s".into(),
        _ => 1.into(),
    }
}

#[test]
#[ignore = "needs CRDPLAN_CORPUS, a folder of real operators' CRDs"]
fn every_rule_is_accepted_and_evaluated() {
    let folder = std::env::var_os("CRDPLAN_CORPUS").expect("CRDPLAN_CORPUS names a folder of CRDs");
    let documents = manifest::read_all(&[PathBuf::from(folder)]).unwrap();
    let crds = documents.iter().filter(|document| Crd::is_crd(&document.value));
    let (mut total, mut errors, mut distinct) = (0, 0, BTreeSet::new());
    for crd in crds.map(|document| Crd::from_json(&document.value).unwrap()) {
        for version in &crd.versions {
            assert_eq!(
                validate_rules(&version.schema, None, KubeVersion::NEWEST),
                RuleValidation::default(),
                "{}",
                crd.name
            );
            version.schema.walk(&mut |path, node| {
                let Some(rules) = NodeRules::compile(node, path.is_root(), KubeVersion::NEWEST) else { return };
                let (value, mut failures) = (sample(node, 8), Vec::new());
                rules.evaluate(&value, Some(&value), &mut RequestBudget::new(), &mut failures);
                assert_eq!(
                    failures.iter().find(|failure| failure.outcome == FailureKind::NotEvaluated),
                    None,
                    "{path}"
                );
                total += rules.rules.len();
                errors += failures.iter().filter(|failure| failure.outcome == FailureKind::Error).count();
                distinct.extend(rules.rules.iter().map(|prepared| prepared.rule.text.clone()));
            });
        }
    }
    assert!(total > 0, "the corpus has no rules");
    println!("{total} rules, {} distinct; on a generated value {errors} raise an error", distinct.len());
}
