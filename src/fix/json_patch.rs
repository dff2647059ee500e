//! Converts the operations of a JSON patch, which name fields by their paths.

use super::outcome::Obstacle;
use crate::crd::{FieldPath, Schema, Segment};
use crate::json::{Value, json, json_pointer_escape};
use crate::rules::{Extent, ManifestConversion, slot};

/// Gives each operation the path and the value that the rules make of its own.
pub fn convert(conversion: &ManifestConversion, version: &str, operations: &mut [Value]) -> Vec<Obstacle> {
    let mut obstacles = Vec::new();
    for (index, operation) in operations.iter_mut().enumerate() {
        let mut converted = operation.clone();
        match ["path", "from"].into_iter().try_for_each(|key| convert_pointer(conversion, version, &mut converted, key))
        {
            Ok(()) => *operation = converted,
            Err(reason) => obstacles.push(Obstacle::at(FieldPath(vec![Segment::Index(index)]), reason)),
        }
    }
    obstacles
}

/// Puts the operation's value into an otherwise empty object, and sees where the rules take it.
fn convert_pointer(
    conversion: &ManifestConversion,
    version: &str,
    operation: &mut Value,
    key: &str,
) -> Result<(), String> {
    let Some(pointer) = operation[key].as_str().and_then(|pointer| pointer.strip_prefix('/')) else { return Ok(()) };
    let (path, indexes) = parse(pointer, conversion.old_schema(version));
    let rules = conversion.rules_for(version);
    if !rules.iter().any(|rule| rule.subject().is_some_and(|subject| subject.touches(&path))) {
        return Ok(());
    }
    let value = operation.get("value").filter(|_| key == "path").cloned();
    let mut object = json!({});
    *slot(&path, &mut object).expect("the object is empty") = value.clone().unwrap_or_default();
    let applied = conversion.apply_rules(&mut object, version, Extent::Patch).map_err(|error| error.to_string())?;
    let follow = |path: FieldPath, (from, to): &(FieldPath, FieldPath)| match path.0.strip_prefix(&from.0[..]) {
        Some(below) if !(from.contains(to) && value.is_none()) => FieldPath([&to.0[..], below].concat()),
        _ => path,
    };
    let new_path = applied.moves.iter().flatten().fold(path.clone(), follow);
    let Some(new_value) = new_path.get(&object).cloned() else {
        return Err(format!("this operation of a JSON patch is for {path}, which the rules drop or replace"));
    };
    let leaves_value = applied.moves.iter().flatten().any(|(_, to)| !new_path.contains(to) && !to.contains(&new_path));
    let needs_new_parent = operation["op"] == "add" && new_path.parent() != path.parent();
    let mut indexes = indexes.into_iter();
    let token = |segment: &Segment| match segment {
        Segment::Field(key) => format!("/{}", json_pointer_escape(key)),
        _ => format!("/{}", indexes.next().unwrap_or("0")),
    };
    let new_pointer: String = new_path.0.iter().map(token).collect();
    if leaves_value || needs_new_parent {
        return Err(format!("the rules take what this operation of a JSON patch writes at {path} to another parent"));
    }
    operation[key] = new_pointer.into();
    if value.is_some() {
        operation["value"] = new_value;
    }
    Ok(())
}

/// The path with 0 for each list index, and those indexes as they are written.
fn parse<'p>(pointer: &'p str, schema: &Schema) -> (FieldPath, Vec<&'p str>) {
    let (mut path, mut indexes) = (FieldPath::root(), Vec::new());
    for token in pointer.split('/') {
        let is_map = schema.at(&path).is_some_and(|node| node.values().is_some());
        if (token == "-" || token.parse::<usize>().is_ok()) && !is_map && !path.is_root() {
            indexes.push(token);
            path.0.push(Segment::Index(0));
        } else {
            path.0.push(Segment::Field(token.replace("~1", "/").replace("~0", "~")));
        }
    }
    (path, indexes)
}
