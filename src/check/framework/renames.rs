//! Guesses at where a removed field has gone. A guess suggests a rule or asks for a decision, and never moves a value.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::crd::{FieldPath, Schema, Segment, Type};

/// The least likeness, from 0 to 1, that is worth suggesting a rule.
const POSSIBLE: f64 = 0.7;
/// The least that is worth stopping a plan. `docs/planning.md` has how often such a guess is right, as printed by
/// `CRDPLAN_CORPUS=FOLDER cargo test --lib a_successor -- --ignored --nocapture`.
const PROBABLE: f64 = 0.755;
/// A field is compared with at most this many new fields beyond its own parent, which keeps the cost linear.
const MAX_DISTANT_CANDIDATES: usize = 300;

pub struct Successor {
    pub path: FieldPath,
    likeness: f64,
}

impl Successor {
    pub fn is_probable(&self) -> bool {
        self.likeness >= PROBABLE
    }
}

/// The fields that a new schema has and an old one lacks.
type AddedFields<'a> = BTreeMap<FieldPath, &'a Schema>;

/// Each pair of schemas is compared once.
#[derive(Default)]
pub struct Renames<'a>(RefCell<BTreeMap<[*const Schema; 2], AddedFields<'a>>>);

impl<'a> Renames<'a> {
    /// Where the field at `gone` has most likely gone, judged by name, type and description.
    pub fn guess(&self, old: &'a Schema, new: &'a Schema, gone: &FieldPath) -> Option<Successor> {
        let name = gone.name()?;
        if let Some(path) = respelt_sibling(old, new, gone) {
            return Some(Successor { path, likeness: 1.0 });
        }
        let node = old.at(gone)?;
        let mut by_schemas = self.0.borrow_mut();
        let added = by_schemas.entry([old, new].map(std::ptr::from_ref)).or_insert_with(|| added_fields(old, new));
        let mut best: Option<Successor> = None;
        for (path, candidate) in candidates(added, gone).filter(|(path, _)| is_near(gone, path)) {
            let new_name = path.name().unwrap_or_default();
            let (path, candidate) = match candidate.items.as_deref() {
                Some(item) if node.kind != Some(Type::Array) => (path.join(Segment::Index(0)), item),
                _ => (path.clone(), candidate),
            };
            let moved_parent = if path.parent() == gone.parent() { 0.0 } else { 0.05 };
            let score = likeness((name, node), (new_name, candidate)) - moved_parent;
            if score >= best.as_ref().map_or(POSSIBLE, |best| best.likeness + f64::EPSILON) {
                best = Some(Successor { path, likeness: score });
            }
        }
        best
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
    let renames = Renames::default();
    let mut gone = old.at(&parent)?.properties.keys().map(|name| parent.field(name)).filter(|it| new.at(it).is_none());
    gone.find_map(|from| {
        let to = renames.guess(old, new, &from)?.path;
        wanted.contains(&to).then_some((from, to))
    })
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
    let by_name = likeness_of_names(old_name, new_name);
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

fn likeness_of_names(old: &str, new: &str) -> f64 {
    // Names that differ only in a number or a bound, such as `ipv4` and `ipv6`, stand for different things.
    let stem = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "").replace("min", "max").replace("Min", "Max");
    if old != new && stem(old) == stem(new) {
        return 0.0;
    }
    let extends = |long: &str, short: &str| {
        let starts_word = |at: usize| long.get(at..).is_some_and(|rest| rest.starts_with(char::is_uppercase));
        let ends_word = |at: usize| at == long.len() || starts_word(at) || long.get(at..) == Some("s");
        let (long_lower, short_lower) = (long.to_ascii_lowercase(), short.to_ascii_lowercase());
        long_lower
            .match_indices(&short_lower)
            .any(|(at, _)| (at == 0 || starts_word(at)) && ends_word(at + short.len()))
    };
    let by_words = if extends(old, new) || extends(new, old) { 0.76 } else { 0.0 };
    strsim::normalized_levenshtein(&old.to_lowercase(), &new.to_lowercase()).max(by_words)
}

#[test]
fn names_are_alike_by_whole_words() {
    for (old, new) in [("ref", "templateRef"), ("tls", "tlsConfig"), ("colour", "color"), ("ref", "refs")] {
        assert!(likeness_of_names(old, new) >= PROBABLE, "{old} {new}");
    }
    for (old, new) in [("name", "namespace"), ("port", "sort"), ("minReplicas", "maxReplicas"), ("field1", "field2")] {
        assert!(likeness_of_names(old, new) < PROBABLE, "{old} {new}");
    }
}

#[test]
fn renames_are_guessed_from_name_type_and_description() {
    use crate::json::{Value, json};
    let schema = |fields: Value| Schema::from_json(&json!({"properties": {"spec": {"properties": fields}}}));
    let pause = json!({"type": "integer", "description": "Seconds spent at a stop."});
    let old = schema(
        json!({"wait": pause, "chime": {"type": "string"}, "ref": {"type": "object"}, "colour": {"type": "string"}}),
    );
    let new = schema(json!({
        "dwell": pause, "sound": {"properties": {"chime": {"type": "string"}}}, "color": {"type": "integer"},
        "refs": {"type": "array", "items": {"type": "object"}},
    }));
    let guess =
        |name| Renames::default().guess(&old, &new, &FieldPath::of(&["spec", name])).map(|it| it.path.to_string());
    assert_eq!(
        ["wait", "chime", "ref", "colour"].map(guess),
        [Some("spec.dwell".into()), Some("spec.sound.chime".into()), Some("spec.refs[0]".into()), None]
    );
}

/// Prints each guess for the storage versions of real upgrades, to be read against their release notes.
#[test]
#[ignore = "needs CRDPLAN_CORPUS, a folder of real upgrades"]
fn a_successor_in_real_upgrades_is_a_field_of_the_new_schema() {
    use crate::crd::Crd;
    let corpus = std::env::var_os("CRDPLAN_CORPUS").expect("CRDPLAN_CORPUS names a folder of upgrades");
    for upgrade in std::fs::read_dir(corpus).unwrap().map(|entry| entry.unwrap().path()).filter(|it| it.is_dir()) {
        let [old_crds, new_crds] = ["old.yaml", "new.yaml"].map(|file| {
            let documents = crate::manifest::read_all(&[upgrade.join(file)]).unwrap();
            documents.iter().filter_map(|document| Crd::from_json(&document.value).ok()).collect::<Vec<_>>()
        });
        for old_crd in &old_crds {
            let Some(new_crd) = new_crds.iter().find(|crd| crd.name == old_crd.name) else { continue };
            let (old, new) = (&*old_crd.storage().schema, &*new_crd.storage().schema);
            let renames = Renames::default();
            for gone in crate::crd::diff::gaps(old, new).iter().filter(|path| !path.begins_with("status")) {
                match renames.guess(old, new, gone) {
                    Some(Successor { path, likeness }) => {
                        assert!(new.at(&path).is_some(), "{path}");
                        println!("{likeness:.2} {} {gone} -> {path}", old_crd.kind);
                    }
                    None => println!("none {} {gone}", old_crd.kind),
                }
            }
        }
    }
}
