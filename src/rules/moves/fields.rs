//! The old and the new field of each move, and where they are in an object.

use std::collections::BTreeSet;
use std::ops::{Index, IndexMut};

use crate::crd::{FieldPath, Schema, Segment};
use crate::json::{Map, Value};
use crate::loss::has_no_scalar;
use crate::rules::elements::{ElementId, Elements};
use crate::rules::places::{bind, remove_all, slot};
use crate::rules::{RunKey, Verb};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    Old,
    New,
}

impl Side {
    pub const BOTH: [Self; 2] = [Self::Old, Self::New];

    pub fn other(self) -> Self {
        match self {
            Self::Old => Self::New,
            Self::New => Self::Old,
        }
    }
}

/// Something that exists once for the old field and once for the new one.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sides<T> {
    pub old: T,
    pub new: T,
}

impl<T> Sides<T> {
    pub fn from_fn(mut of: impl FnMut(Side) -> T) -> Self {
        Self { old: of(Side::Old), new: of(Side::New) }
    }
}

impl<T> Index<Side> for Sides<T> {
    type Output = T;

    fn index(&self, side: Side) -> &T {
        match side {
            Side::Old => &self.old,
            Side::New => &self.new,
        }
    }
}

impl<T> IndexMut<Side> for Sides<T> {
    fn index_mut(&mut self, side: Side) -> &mut T {
        match side {
            Side::Old => &mut self.old,
            Side::New => &mut self.new,
        }
    }
}

/// The moves among some rules, each from its path before all rules to its path after them.
#[derive(Clone)]
pub struct Moves<'a> {
    pub(super) rules: &'a [Verb],
    /// The schema that objects are read through.
    pub(super) schema: &'a Schema,
    /// Those with the shorter old path come first, so that a field is handled before the fields inside it.
    pub(super) paths: Vec<Sides<FieldPath>>,
    /// The fields that a `set` computes, and those that a `drop` takes away. Both are empty unless there are both.
    pub(super) computed: Vec<FieldPath>,
    pub(super) dropped: Vec<FieldPath>,
    /// The first seals a record, and any of them opens one. Empty where objects are only simulated.
    pub(super) keys: &'a [RunKey],
}

/// One move, within one element of each list or map that its two paths share.
#[derive(Clone, Debug, PartialEq)]
pub struct Place {
    /// An index into [`Moves::paths`].
    pub which: usize,
    pub element: Vec<ElementId>,
    /// A wildcard is left in these only where the two paths lead through different lists or maps. All values below
    /// such a wildcard are then treated as one.
    pub paths: Sides<FieldPath>,
}

impl<'a> Moves<'a> {
    pub fn new(rules: &'a [Verb], schema: &'a Schema) -> Self {
        let moves: Vec<_> = (rules.iter())
            .filter_map(|rule| match rule {
                Verb::Move { from, to, .. } => Some((from, to)),
                _ => None,
            })
            .collect();
        let mut candidates = Vec::new();
        for (position, (from, to)) in moves.iter().enumerate() {
            let old = moves[..position].iter().rev().fold((*from).clone(), |path, (from, to)| follow(path, to, from));
            let new = moves[position + 1..].iter().fold((*to).clone(), |path, (from, to)| follow(path, from, to));
            // A move that wraps or unwraps a value happens in place, so the two forms never exist side by side.
            if !old.touches(&new) {
                candidates.push(Sides { old, new });
            }
        }
        candidates.sort_by_key(|paths| (paths.old.0.len(), paths.new.0.len()));
        let mut paths: Vec<Sides<FieldPath>> = Vec::new();
        for candidate in candidates {
            if !paths.iter().any(|outer| outer.old.contains(&candidate.old) && outer.new.contains(&candidate.new)) {
                paths.push(candidate);
            }
        }
        // A field inside a moved value is made anew whenever that value is.
        let stays = |path: &&FieldPath| !moves.iter().any(|(from, to)| from.contains(path) || to.contains(path));
        let fields_of = |wanted: fn(&&Verb) -> bool| {
            let paths = rules.iter().filter(wanted).filter_map(Verb::subject).filter(|path| path.name().is_some());
            Vec::from_iter(paths.filter(stays).cloned().collect::<BTreeSet<_>>())
        };
        let (computed, dropped) =
            (fields_of(|rule| rule.is_computed_set()), fields_of(|rule| matches!(rule, Verb::Drop { .. })));
        let (computed, dropped) =
            if computed.is_empty() || dropped.is_empty() { Default::default() } else { (computed, dropped) };
        Self { rules, schema, paths, computed, dropped, keys: &[] }
    }

    pub fn with_keys(self, keys: &'a [RunKey]) -> Self {
        Self { keys, ..self }
    }

    /// Whether the rules need no record.
    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.computed.is_empty()
    }

    /// The old and the new path of each move.
    pub fn paths(&self) -> impl Iterator<Item = (&FieldPath, &FieldPath)> {
        self.paths.iter().map(|paths| (&paths.old, &paths.new))
    }

    /// The position of the first rule that concerns a path.
    pub(super) fn position_of_rule_for(&self, path: &FieldPath) -> usize {
        let concerns = |rule: &Verb| rule.subject().into_iter().chain(rule.writes()).any(|own| own.touches(path));
        self.rules.iter().position(concerns).unwrap_or_default()
    }

    pub(super) fn is_conditional(&self, place: &Place) -> bool {
        self.rules.iter().any(|rule| {
            matches!(rule, Verb::Move { from, to, when: Some(_) } if from.touches(&place.paths.old) || to.touches(&place.paths.new))
        })
    }

    /// The concrete paths that `pattern` stands for, each with the identity of the elements on its way.
    pub(super) fn places_of(&self, pattern: &FieldPath, object: &Value) -> Vec<(FieldPath, Vec<ElementId>)> {
        let is_unstable = |path: &FieldPath| self.rules.iter().any(|rule| rule.changes(path));
        expand_with_ids(&pattern.0, object, &Elements { schema: self.schema, is_unstable: &is_unstable })
    }

    /// Every place where the object could have a moved value.
    pub(super) fn places(&self, object: &Value) -> Vec<Place> {
        let mut places = Vec::new();
        for (which, paths) in self.paths.iter().enumerate() {
            let common = paths.old.0.iter().zip(&paths.new.0).take_while(|(old, new)| old == new).count();
            let shared = paths.old.0[..common].iter().rposition(Segment::is_wildcard).map_or(0, |last| last + 1);
            for (parent, element) in self.places_of(&FieldPath(paths.old.0[..shared].to_vec()), object) {
                let paths = Sides::from_fn(|side| FieldPath([&parent.0, &paths[side].0[shared..]].concat()));
                places.push(Place { which, element, paths });
            }
        }
        places
    }

    pub(super) fn is_default(&self, place: &Place, side: Side, value: &Value) -> bool {
        self.schema.at(&place.paths[side]).is_some_and(|node| node.default.as_ref() == Some(value))
    }
}

/// Where a move takes the field at `path`, which is `path` itself if the move does not contain it.
fn follow(path: FieldPath, from: &FieldPath, to: &FieldPath) -> FieldPath {
    if !from.contains(&path) {
        return path;
    }
    FieldPath([&bind(to, from, &path).0, &path.0[from.0.len()..]].concat())
}

fn expand_with_ids(pattern: &[Segment], object: &Value, elements: &Elements<'_>) -> Vec<(FieldPath, Vec<ElementId>)> {
    let mut parents = vec![(FieldPath::root(), Vec::new())];
    for segment in pattern {
        let mut children = Vec::new();
        for (parent, ids) in parents {
            let mut add =
                |segment: Segment, id: ElementId| children.push((parent.join(segment), [&ids[..], &[id]].concat()));
            match (segment, parent.get(object)) {
                (Segment::EachItem, Some(Value::Array(items))) => {
                    for (index, id) in elements.identify(&parent, items).into_iter().enumerate() {
                        add(Segment::Index(index), id);
                    }
                }
                (Segment::EachValue, Some(Value::Object(fields))) => {
                    for key in fields.keys() {
                        add(Segment::Field(key.as_str().into()), ElementId::Key(key.to_string()));
                    }
                }
                (Segment::EachItem | Segment::EachValue, _) => {}
                _ => children.push((parent.join(segment.clone()), ids)),
            }
        }
        parents = children;
    }
    parents
}

impl Place {
    fn first_wildcard(&self, side: Side) -> Option<usize> {
        self.paths[side].0.iter().position(Segment::is_wildcard)
    }

    /// The value on one side. Several values below a wildcard are given as a map from their paths.
    pub fn read(&self, side: Side, object: &Value) -> Option<Value> {
        let path = &self.paths[side];
        let Some(depth) = self.first_wildcard(side) else {
            return path.get(object).filter(|value| !value.is_null()).cloned();
        };
        let mut values = Map::new();
        for concrete in path.expand(object) {
            // The part that both sides share is left out, as an element's position in it can change.
            let relative = FieldPath(concrete.0[depth - 1..].to_vec());
            values.insert(&relative.to_string(), concrete.get(object)?.clone());
        }
        (!values.is_empty()).then(|| values.into())
    }

    /// Takes what [`Self::read`] gave. Returns None if a value of another type is in the way.
    pub fn write(&self, side: Side, value: &Value, object: &mut Value) -> Option<()> {
        let path = &self.paths[side];
        let Some(depth) = self.first_wildcard(side) else {
            *slot(path, object)? = value.clone();
            return Some(());
        };
        for (relative, value) in value.as_object()? {
            let relative: FieldPath = relative.parse().ok()?;
            *slot(&FieldPath([&path.0[..depth - 1], &relative.0].concat()), object)? = value.clone();
        }
        Some(())
    }

    pub fn remove(&self, side: Side, object: &mut Value) {
        let path = &self.paths[side];
        remove_all(path, object);
        if let Some(depth) = self.first_wildcard(side) {
            let container = FieldPath(path.0[..depth].to_vec());
            if container.get(object).is_some_and(has_no_scalar) {
                container.remove(object);
            }
        }
    }

    /// Frees one side for a rule to write to. A list element becomes null, so that the later ones keep their position.
    pub fn vacate(&self, side: Side, object: &mut Value) {
        let path = &self.paths[side];
        match (path.0.last(), path.get_mut(object)) {
            (Some(Segment::Index(_)), Some(element)) => *element = Value::Null,
            _ => self.remove(side, object),
        }
    }

    /// Whether the value can stay on this side after it was moved. A list element cannot: each move removes one more.
    pub fn can_stay(&self, side: Side) -> bool {
        !matches!(self.paths[side].0.last(), Some(Segment::Index(_) | Segment::EachItem))
    }
}
