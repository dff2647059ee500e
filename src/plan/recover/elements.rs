//! Finds the elements of a saved list in the live list, which a client may have reordered or edited.

use std::collections::HashMap;

use crate::crd::Schema;
use crate::json::Value;

/// For each saved element, its position in `live`. The saved elements have been pruned as the live ones were.
///
/// A value that goes into the wrong element is worse than one that is left out, so a doubtful match is no match.
pub fn match_elements(saved: &[Value], live: &[Value], list: Option<&Schema>) -> Vec<Option<usize>> {
    let mut keys: Vec<&str> = list.into_iter().flat_map(Schema::list_map_keys).collect();
    let is_as_saved = saved.len() == live.len() && saved.iter().zip(live).all(|(saved, live)| is_part_of(saved, live));
    if is_as_saved {
        return (0..saved.len()).map(Some).collect();
    }
    // By convention, `name` identifies the elements of a list that declares no keys.
    if keys.is_empty() && saved.iter().all(|element| element["name"].is_string()) {
        keys.push("name");
    }
    let identity = |element: &Value| -> Value {
        if keys.is_empty() { element.clone() } else { keys.iter().map(|key| element[*key].clone()).collect() }
    };
    let positions_in = |elements: &[Value]| {
        let mut positions = HashMap::<Value, Vec<usize>>::new();
        for (position, element) in elements.iter().enumerate() {
            positions.entry(identity(element)).or_default().push(position);
        }
        positions
    };
    let in_live = positions_in(live);
    let mut matches = vec![None; saved.len()];
    for (identity, in_saved) in positions_in(saved) {
        if let ([index], Some([position])) = (&in_saved[..], in_live.get(&identity).map(Vec::as_slice)) {
            matches[*index] = Some(*position);
        }
    }
    matches
}

/// Whether `whole` has every value of `part`. It can have more, from defaults or from an earlier restore.
fn is_part_of(part: &Value, whole: &Value) -> bool {
    match (part, whole) {
        (Value::Object(fields), Value::Object(_)) => {
            fields.iter().all(|(key, value)| is_part_of(value, &whole[key.as_str()]))
        }
        (Value::Array(part), Value::Array(whole)) => {
            part.len() == whole.len() && part.iter().zip(whole).all(|(part, whole)| is_part_of(part, whole))
        }
        _ => part == whole,
    }
}
