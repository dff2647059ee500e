//! What a kustomization says of other files.

use crate::json::Value;
use crate::manifest::edit::{Editor, split_documents};

fn documents(text: &str) -> impl Iterator<Item = Value> {
    split_documents(text).into_iter().flat_map(Editor::open).map(|editor| editor.value().clone())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The texts in one of its lists, such as `resources`.
pub fn listed_under(kustomization: &str, key: &str) -> Vec<String> {
    let texts =
        |document: Value| items(&document[key]).filter_map(Value::as_str).map(str::to_owned).collect::<Vec<_>>();
    documents(kustomization).flat_map(texts).collect()
}

/// The files that a kustomization, or the configuration of one of its transformers, uses as patches, each with its target.
pub fn patch_files(text: &str) -> Vec<(String, Value)> {
    let mut found = Vec::new();
    for document in documents(text) {
        let is_transformer = document["kind"].as_str().is_some_and(|kind| kind.starts_with("Patch"));
        let lists = ["patches", "patchesJson6902", "patchesStrategicMerge", "paths"].map(|key| &document[key]);
        for entry in lists.into_iter().flat_map(items).chain(is_transformer.then_some(&document)) {
            let path = entry.as_str().or(entry["path"].as_str()).filter(|path| !path.contains('\n'));
            found.extend(path.map(|path| (path.to_owned(), entry["target"].clone())));
        }
    }
    found
}
