//! Rules to paste, and guesses at renames. Nothing acts on a guess.

use std::cell::RefCell;
use std::collections::BTreeMap;

use serde::Serialize;

use crate::crd::{FieldPath, Schema, Segment, Type};
use crate::json::{Value, json};
use crate::manifest::to_flow_yaml;
pub use crate::rules::PLACEHOLDER;

/// The least likeness, from 0 to 1, that is worth a guess.
const LIKELY: f64 = 0.7;
/// A field is compared with at most this many new fields beyond its own parent, which keeps the cost linear.
const MAX_DISTANT_CANDIDATES: usize = 300;

/// One rule, with its keys in the order in which people read them.
pub fn rule(crd: &str, verb: &str, arguments: &[(&str, Value)]) -> String {
    struct InOrder<'a>(&'a [(&'a str, Value)]);
    impl Serialize for InOrder<'_> {
        fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
            serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
        }
    }
    format!("{{crd: {}, {verb}: {}}}", to_flow_yaml(&crd), to_flow_yaml(&InOrder(arguments)))
}

pub fn move_rule(crd: &str, from: &FieldPath, to: &FieldPath) -> String {
    rule(crd, "move", &[("from", json!(from)), ("to", json!(to))])
}

pub fn drop_rule(crd: &str, path: &FieldPath) -> String {
    rule(crd, "drop", &[("path", json!(path))])
}

pub fn set_rule(crd: &str, path: &FieldPath) -> String {
    rule(crd, "set", &[("path", json!(path)), ("value", json!(PLACEHOLDER))])
}

pub fn map_rule(crd: &str, path: &FieldPath) -> String {
    rule(crd, "map", &[("path", json!(path)), ("values", json!({PLACEHOLDER: PLACEHOLDER}))])
}

pub fn copy_rule(crd: &str, to: &str) -> String {
    rule(crd, "copy", &[("to", json!(to))])
}

pub fn accept_rule(crd: &str, check: &str, path: &FieldPath) -> String {
    let mut arguments = vec![("check", json!(check))];
    if !path.is_root() {
        arguments.push(("path", json!(path)));
    }
    arguments.push(("reason", json!(PLACEHOLDER)));
    rule(crd, "accept", &arguments)
}

/// Where the field at `gone` has most likely gone, judged by name, type and description.
pub fn rename_of(old: &Schema, new: &Schema, gone: &FieldPath) -> Option<FieldPath> {
    Renames::default().guess(old, new, gone)
}

/// The fields that a new schema has and an old one lacks.
type AddedFields<'a> = BTreeMap<FieldPath, &'a Schema>;

/// As [`rename_of`], for many fields: each pair of schemas is compared once.
#[derive(Default)]
pub struct Renames<'a>(RefCell<BTreeMap<[*const Schema; 2], AddedFields<'a>>>);

impl<'a> Renames<'a> {
    pub fn guess(&self, old: &'a Schema, new: &'a Schema, gone: &FieldPath) -> Option<FieldPath> {
        let name = gone.name()?;
        if let Some(respelt) = respelt_sibling(old, new, gone) {
            return Some(respelt);
        }
        let node = old.at(gone)?;
        let mut by_schemas = self.0.borrow_mut();
        let added = by_schemas.entry([old, new].map(std::ptr::from_ref)).or_insert_with(|| added_fields(old, new));
        let mut best: Option<(f64, FieldPath)> = None;
        for (path, candidate) in candidates(added, gone).filter(|(path, _)| is_near(gone, path)) {
            let new_name = path.name().unwrap_or_default();
            let (path, candidate) = match candidate.items.as_deref() {
                Some(item) if node.kind != Some(Type::Array) => (path.join(Segment::Index(0)), item),
                _ => (path.clone(), candidate),
            };
            let moved_parent = if path.parent() == gone.parent() { 0.0 } else { 0.05 };
            let score = likeness((name, node), (new_name, candidate)) - moved_parent;
            if score >= best.as_ref().map_or(LIKELY, |(score, _)| *score + f64::EPSILON) {
                best = Some((score, path));
            }
        }
        best.map(|(_, path)| path)
    }
}

/// A field of the new schema whose name differs from that of `gone` only in letter case, dashes or underscores. The
/// old schema may have had both names, or neither, as where it was a map or preserved unknown fields.
fn respelt_sibling(old: &Schema, new: &Schema, gone: &FieldPath) -> Option<FieldPath> {
    let letters = |name: &str| name.replace(['-', '_'], "").to_lowercase();
    let name = gone.name()?;
    let parent = gone.parent()?;
    let has_same_type =
        |node: &Schema| old.at(gone).is_none_or(|was| was.kind.is_none() || was.type_name() == node.type_name());
    let mut siblings = new.at(&parent)?.properties.iter();
    let (respelt, _) =
        siblings.find(|(key, node)| key.as_str() != name && letters(key) == letters(name) && has_same_type(node))?;
    Some(parent.field(respelt))
}

fn added_fields<'a>(old: &Schema, new: &'a Schema) -> AddedFields<'a> {
    let mut added = AddedFields::new();
    new.walk(&mut |path, node| {
        if path.name().is_some() && old.at(path).is_none() {
            added.insert(path.clone(), node);
        }
    });
    added
}

/// The added fields below the highest ancestor of `gone` that does not have too many, or else below its parent.
fn candidates<'a, 's>(
    added: &'a AddedFields<'s>,
    gone: &FieldPath,
) -> impl Iterator<Item = (&'a FieldPath, &'s Schema)> {
    let below = |ancestor: FieldPath| {
        let from_there = added.range(ancestor.clone()..);
        from_there.take_while(move |(path, _)| path.0.starts_with(&ancestor.0)).map(|(path, node)| (path, *node))
    };
    let mut ancestor = gone.parent().unwrap_or_default();
    while let Some(higher) = ancestor.parent()
        && !higher.is_root()
        && below(higher.clone()).nth(MAX_DISTANT_CANDIDATES).is_none()
    {
        ancestor = higher;
    }
    below(ancestor)
}

/// The field of the old schema that the new, required one at `wanted` most likely replaces.
pub fn origin_of(old: &Schema, new: &Schema, wanted: &FieldPath) -> Option<(FieldPath, FieldPath)> {
    let parent = wanted.parent()?;
    let siblings =
        old.at(&parent)?.properties.keys().map(|name| parent.field(name)).filter(|path| new.at(path).is_none());
    siblings
        .filter_map(|from| Some((rename_of(old, new, &from).filter(|to| wanted.contains(to))?, from)))
        .map(|(to, from)| (from, to))
        .next()
}

/// Fields move a level or two, within the same lists and maps, and not between spec and status.
fn is_near(a: &FieldPath, b: &FieldPath) -> bool {
    let shared = a.0.iter().zip(&b.0).take_while(|(a, b)| a == b).count();
    let rest = || a.0[shared..].iter().chain(&b.0[shared..]);
    shared >= 1 && rest().count() <= 4 && !rest().any(Segment::is_wildcard)
}

fn likeness((old_name, old): (&str, &Schema), (new_name, new): (&str, &Schema)) -> f64 {
    if old.type_name() != new.type_name() {
        return 0.0;
    }
    let (old_name, new_name) = (old_name.to_lowercase(), new_name.to_lowercase());
    let one_extends_the_other = old_name.contains(&new_name) || new_name.contains(&old_name);
    let by_name =
        strsim::normalized_levenshtein(&old_name, &new_name).max(if one_extends_the_other { 0.76 } else { 0.0 });
    let by_description =
        old.text("description").zip(new.text("description")).map_or(0.0, |(a, b)| strsim::sorensen_dice(a, b) - 0.1);
    let shared_fields = old.properties.keys().filter(|key| new.properties.contains_key(key)).count();
    let by_fields = if shared_fields > 1 {
        0.85 * shared_fields as f64 / old.properties.len().max(new.properties.len()) as f64
    } else {
        0.0
    };
    by_name.max(by_description).max(by_fields)
}

#[test]
fn renames_are_guessed_from_name_type_and_description() {
    let schema = |fields: Value| Schema::from_json(&json!({"properties": {"spec": {"properties": fields}}}));
    let pause = json!({"type": "integer", "description": "Seconds spent at a stop."});
    let old = schema(
        json!({"wait": pause, "chime": {"type": "string"}, "ref": {"type": "object"}, "colour": {"type": "string"}}),
    );
    let new = schema(json!({
        "dwell": pause, "sound": {"properties": {"chime": {"type": "string"}}}, "color": {"type": "integer"},
        "refs": {"type": "array", "items": {"type": "object"}},
    }));
    let guess = |name| rename_of(&old, &new, &FieldPath::of(&["spec", name])).map(|path| path.to_string());
    assert_eq!(
        ["wait", "chime", "ref", "colour"].map(guess),
        [Some("spec.dwell".into()), Some("spec.sound.chime".into()), Some("spec.refs[0]".into()), None]
    );
}
