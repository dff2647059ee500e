//! Saves objects before a conversion webhook rewrites them, and puts back in a rollback what it has dropped.

use anyhow::Result;

use crate::apply::context::Run;
use crate::crd::object::shortfall::shortfalls;
use crate::crd::{Crd, FieldPath, Version, object};
use crate::json::Value;
use crate::plan::at_risk::content_of;
use crate::rules::slot;
use crate::stored::saved_values::Reason;

/// The versions that an object may be stored in, and from which a write would convert it.
pub fn versions_to_convert(crd: &Crd) -> impl Iterator<Item = &Version> {
    let is_converted = |version: &&Version| !version.storage || crd.request_version().name != version.name;
    crd.possibly_stored().filter(|version| crd.conversion.is_webhook() && version.served).filter(is_converted)
}

/// The records that are in the version of `object`, the oldest first.
pub fn saved_as(run: &Run<'_>, object: &Value) -> Result<Vec<Value>> {
    let mut records = run.upgrade.saved.of(Reason::Unconverted, object)?;
    records.retain(|saved| saved["apiVersion"] == object["apiVersion"]);
    Ok(records)
}

/// Whether this very revision of the object has been saved in that version.
pub fn is_saved(run: &Run<'_>, object: &Value, version: &Version) -> Result<bool> {
    let is_this_revision = |saved: &Value| {
        object::group_version(saved).1 == version.name
            && saved["metadata"]["resourceVersion"] == object["metadata"]["resourceVersion"]
    };
    Ok(run.upgrade.saved.of(Reason::Unconverted, object)?.iter().any(is_this_revision))
}

/// `object` was read through a version that it may be stored in.
pub fn save(run: &Run<'_>, crd: &str, object: &Value) -> Result<()> {
    let content = content_of(object);
    let has_it_all = |saved: &Value| {
        shortfalls(&content, saved).is_empty() && saved["metadata"]["generation"] == content["metadata"]["generation"]
    };
    if saved_as(run, object)?.last().is_some_and(has_it_all) {
        return Ok(());
    }
    run.upgrade.saved.add(Reason::Unconverted, crd, content)
}

/// A pass for the moments after which a client's write may convert its object: before the new operator starts, and
/// before the storage version moves.
pub async fn save_all(run: &Run<'_>, crd: &Crd) -> Result<()> {
    let saved = run.upgrade.saved;
    let save_one = async |object: Value| {
        save(run, &crd.name, &object)?;
        Ok(saved.flush_if_many().await.map(|()| false)?)
    };
    run.session.for_each_object("save", crd, &save_one).await?;
    saved.flush().await
}

/// The object, which is back in its old version, without what the conversions did to it. `lossy` are the paths that the
/// webhook was allowed or seen to drop.
pub fn restored(run: &Run<'_>, object: &Value, lossy: &[FieldPath]) -> Result<Value> {
    Ok(restored_from(&saved_as(run, object)?, object, lossy))
}

fn restored_from(saved: &[Value], object: &Value, lossy: &[FieldPath]) -> Value {
    let mut restored = object.clone();
    // A conversion does not raise the generation, so no client has changed the spec since the first record that has it.
    if let Some(unedited) = saved.iter().find(|it| it["metadata"]["generation"] == object["metadata"]["generation"]) {
        let is_spec = |key: &str| !object::is_resource_field(key) && key != "status";
        let fields = restored.as_object_mut().expect("an object is a map");
        fields.retain(|key, _| !is_spec(key));
        fields.extend(
            unedited
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| is_spec(key))
                .map(|(key, value)| (key.clone(), value.clone())),
        );
    }
    for earlier in saved.iter().rev() {
        for path in lossy.iter().flat_map(|pattern| pattern.expand(earlier)) {
            if path.get(&restored).is_none() && is_in_same_element(&path, earlier, &restored, lossy) {
                slot(&path, &mut restored)
                    .zip(path.get(earlier))
                    .into_iter()
                    .for_each(|(slot, value)| *slot = value.clone());
            }
        }
    }
    restored
}

/// A position in a list names the same element only if nothing else in that element has changed.
fn is_in_same_element(path: &FieldPath, earlier: &Value, now: &Value, lossy: &[FieldPath]) -> bool {
    let Some(last) = path.0.iter().rposition(|segment| matches!(segment, crate::crd::Segment::Index(_))) else {
        return true;
    };
    let element = FieldPath(path.0[..=last].to_vec());
    let is_lossy = |changed: &FieldPath| lossy.iter().any(|pattern| pattern.contains(changed));
    element.get(now).is_some()
        && shortfalls(earlier, now).iter().all(|it| !element.contains(&it.path) || is_lossy(&it.path))
}

#[test]
fn an_edited_object_gets_back_only_what_the_webhook_may_drop() {
    use crate::json::json;
    let object = |generation: i64, spec: Value| json!({"metadata": {"generation": generation}, "spec": spec});
    let shelves = json!([{"name": "a", "glaze": 1}, {"name": "b", "glaze": 2}]);
    let saved = [object(1, json!({"degrees": 900, "glaze": "celadon", "note": "x", "shelves": shelves}))];
    let lossy = ["spec.glaze", "spec.shelves[].glaze"].map(|path| path.parse().unwrap());
    let now = json!({"degrees": 800, "cutoff": 1, "shelves": [{"name": "a"}, {"name": "c"}]});
    assert_eq!(restored_from(&saved, &object(1, now.clone()), &lossy), saved[0]);
    let expected = json!({"degrees": 800, "cutoff": 1, "glaze": "celadon", "shelves": [shelves[0], {"name": "c"}]});
    assert_eq!(restored_from(&saved, &object(2, now), &lossy)["spec"], expected);
}
