//! Looks for a witness of a risk: a small object that the old CRD accepts and that the new one harms.

mod generator;
mod harm;

use std::collections::VecDeque;

pub use self::generator::Generator;
use self::harm::Trial;
pub use self::harm::{Harm, created};
use super::hints::Hints;
use super::isolated::{IsolatedRule, NodeValidator};
use super::node::Node;
use super::risk::keywords::Tightened;
use super::risk::{Cause, Risk};
use super::version_pair::VersionPair;
use crate::crd::object::is_resource_field;
use crate::crd::{FieldPath, Segment, Type};
use crate::json::Value;
use crate::rules::Verb;
use crate::simulate::Defaults;

/// How many random values are tried against one constraint.
const RANDOM_VALUES: usize = 600;
/// How many of those that break it are built into an object, which costs far more.
const RANDOM_OBJECTS: usize = 12;
/// How many levels of newly required fields, one inside the other, a witness is given.
const REQUIRED_LEVELS: usize = 3;
/// A list or map with more entries is as large as it is on purpose, so no entry is tried for removal.
const MAX_SHRUNK_SIZE: usize = 140;

pub struct Witness {
    pub object: Value,
    pub harm: Harm,
}

pub enum Search {
    Found(Witness),
    /// Every value that the old CRD allows was tried.
    RuledOut,
    NotFound,
}

/// `rules` are applied to each object before the new CRD judges it.
pub fn search<'a>(
    pair: &'a VersionPair<'a>,
    risk: &'a Risk<'a>,
    rules: &'a [Verb],
    generator: &mut Generator<'a>,
) -> Search {
    generator.restart();
    let mut searcher = Searcher { trial: Trial { pair, risk, rules }, generator, rule_failure: None };
    match (searcher.run(), searcher.rule_failure) {
        (Search::NotFound | Search::RuledOut, Some(witness)) => Search::Found(witness),
        (result, _) => result,
    }
}

/// Every path at and below `path` that the schema declares, the shallowest first.
pub fn paths_below<'a>(node: Node<'a>, path: &FieldPath) -> impl Iterator<Item = (FieldPath, Node<'a>)> + use<'a> {
    let mut queue = VecDeque::from([(path.clone(), node)]);
    std::iter::from_fn(move || {
        let (path, node) = queue.pop_front()?;
        for (segment, _) in node.schema.children() {
            let is_exempt = node.is_resource() && matches!(&segment, Segment::Field(name) if is_resource_field(name));
            if !is_exempt && let Some(child) = node.child(&segment) {
                queue.push_back((path.join(segment), child));
            }
        }
        Some((path, node))
    })
}

struct Searcher<'a, 'g> {
    trial: Trial<'a>,
    generator: &'g mut Generator<'a>,
    /// An object on which one of the user's rules fails. An object that stays harmed says more, so the search goes on.
    rule_failure: Option<Witness>,
}

impl<'a> Searcher<'a, '_> {
    fn run(&mut self) -> Search {
        let path = &self.trial.risk.path;
        let found = match &self.trial.risk.cause {
            Cause::FieldRemoved(old) => self.with_value_below(*old),
            Cause::UnknownFieldsPruned => self.with_unknown_field(),
            Cause::NullRefused => self.attempt(path, Some(&Value::Null), &[]),
            Cause::KeyForbidden(old) => self.generator.smallest(*old).and_then(|it| self.attempt(path, Some(&it), &[])),
            Cause::TypeChanged { old, new } => self.with_other_type(*old, *new),
            Cause::Required | Cause::DefaultChanged { .. } | Cause::DefaultAdded { .. } => {
                self.attempt(path, None, &[])
            }
            Cause::ListTypeChanged { old, new } => self.with_repeated_items(*old, *new),
            Cause::Tightened { old, new, tightened } => return self.against_keywords(*old, *new, tightened),
            Cause::Rule { old, new, rule } => return self.against_rule(*old, *new, rule),
            Cause::MergeChanged => None,
        };
        found.map_or(Search::NotFound, Search::Found)
    }

    /// Builds an object around the value, and asks the simulator about it.
    fn attempt(&mut self, path: &FieldPath, value: Option<&Value>, unmet: &[String]) -> Option<Witness> {
        let mut object = self.generator.object_with(path, value)?;
        if matches!(self.trial.risk.cause, Cause::Rule { .. }) {
            self.add_newly_required_fields(&mut object);
        }
        let witness = Witness { harm: self.trial.harm(&object, unmet)?, object };
        if matches!(witness.harm, Harm::RuleFails(_)) {
            self.rule_failure.get_or_insert(witness);
            return None;
        }
        // Pruning harms an empty object too, but the reader should see a value that is lost.
        let kept = matches!(witness.harm, Harm::Lost).then_some(path);
        Some(self.shrunk(witness, kept, unmet))
    }

    /// The API server skips all CEL rules for an object that lacks a required field.
    fn add_newly_required_fields(&mut self, object: &mut Value) {
        for _ in 0..REQUIRED_LEVELS {
            for path in self.trial.missing_fields(object) {
                let value = self.trial.pair.old_root().at(&path).and_then(|node| self.generator.smallest(node));
                let parent = path.parent().and_then(|parent| parent.get_mut(object));
                if let (Some(value), Some(parent), Some(name)) = (value, parent, path.name()) {
                    parent[name] = value;
                }
            }
        }
    }

    /// Removes every field and item that the witness does not need.
    fn shrunk(&self, mut witness: Witness, kept: Option<&FieldPath>, unmet: &[String]) -> Witness {
        let mut pending = entries_of(&witness.object, &FieldPath::root());
        pending.retain(|path| !path.name().is_some_and(is_resource_field));
        // The last item of a list is tried first, so that a removal shifts no index that is still pending.
        while let Some(path) = pending.pop() {
            let mut smaller = witness.object.clone();
            path.remove(&mut smaller);
            let holds_kept_value = kept.is_some_and(|kept| kept.touches(&path));
            let harm = if holds_kept_value { None } else { self.trial.harm(&smaller, unmet) };
            match harm {
                Some(harm) if is_as_bad(&harm, &witness.harm) => witness = Witness { object: smaller, harm },
                _ => pending.extend(entries_of(&witness.object, &path)),
            }
        }
        witness
    }

    /// Tries each field below the node, since a rule may move some of them and leave others.
    fn with_value_below(&mut self, old: Node<'a>) -> Option<Witness> {
        let path = &self.trial.risk.path;
        let leaves = paths_below(old, path).filter(|(_, node)| node.schema.children().next().is_none());
        for (path, node) in leaves.chain([(path.clone(), old)]) {
            if let Some(value) = self.generator.smallest(node)
                && let Some(witness) = self.attempt(&path, Some(&value), &[])
            {
                return Some(witness);
            }
        }
        None
    }

    fn with_unknown_field(&mut self) -> Option<Witness> {
        let path = self.trial.risk.path.join(Segment::EachValue);
        let value = self.generator.smallest(self.trial.pair.old_root().at(&path)?)?;
        self.attempt(&path, Some(&value), &[])
    }

    fn with_other_type(&mut self, old: Node<'a>, new: Node<'a>) -> Option<Witness> {
        let mut values = self.generator.valid_scalars(old).to_vec();
        for kind in [Type::Object, Type::Array].into_iter().filter(|kind| old.admits(*kind)) {
            values.extend([1, 0].into_iter().filter_map(|size| self.generator.container(old, kind, size)));
        }
        values.extend(self.generator.smallest(old));
        values.retain(|value| Type::of(value).is_some_and(|kind| !new.has_type(kind)));
        values.iter().find_map(|value| self.attempt(&self.trial.risk.path, Some(value), &[]))
    }

    fn with_repeated_items(&mut self, old: Node<'a>, new: Node<'a>) -> Option<Witness> {
        let items = old.items();
        let mut first = self.generator.smallest(items)?;
        let new_keys: Vec<_> = new.schema.list_map_keys().collect();
        for key in &new_keys {
            if first.get(key).is_none()
                && let Some(value) = items.field(key).and_then(|field| self.generator.smallest(field))
            {
                first[key] = value;
            }
        }
        let mut seconds = vec![first.clone()];
        // Where the old list has unique items already, two of them may still agree in the new keys.
        let other_fields = old.schema.list_map_keys().chain(items.schema.properties.keys().map(|name| name.as_str()));
        for name in other_fields.filter(|name| !new_keys.contains(name)) {
            if let Some(value) = items.field(name).and_then(|field| self.generator.numbered(field, field, 1)) {
                let mut second = first.clone();
                second[name] = value;
                seconds.push(second);
            }
        }
        let mut lists = vec![vec![first.clone()]];
        lists.extend(seconds.into_iter().map(|second| vec![first.clone(), second]));
        for mut list in lists {
            let least = old.size_range("minItems", "maxItems").0;
            list.extend((list.len()..least).filter_map(|position| self.generator.numbered(items, old, position)));
            let list = Value::from(list);
            if self.generator.accepts(old, &list)
                && let Some(witness) = self.attempt(&self.trial.risk.path, Some(&list), &[])
            {
                return Some(witness);
            }
        }
        None
    }

    fn against_keywords(&mut self, old: Node<'a>, new: Node<'a>, tightened: &Tightened) -> Search {
        let validator = NodeValidator::own_keywords(new, self.trial.pair.new.kube_version);
        let mut values = tightened.boundary_values.clone();
        values.retain(|value| self.generator.accepts(old, value));
        for kind in [Type::Object, Type::Array].into_iter().filter(|kind| old.admits(*kind)) {
            for size in tightened.boundary_sizes.iter().chain(&[0, 1]) {
                values.extend(self.generator.container(old, kind, *size));
            }
        }
        let hints = || Hints::default().with_node(new.schema);
        self.against(old, values, &|value| validator.unmet_demands(value), hints)
    }

    fn against_rule(&mut self, old: Node<'a>, new: Node<'a>, rule: &Value) -> Search {
        let isolated = IsolatedRule::new(new, rule, self.trial.pair.new.kube_version);
        let new_defaults = Defaults::of(new.schema);
        let unmet = |value: &Value| {
            let mut value = value.clone();
            new_defaults.apply(&mut value);
            isolated.unmet_demands(&value)
        };
        match self.against(old, Vec::new(), &unmet, || Hints::default().with_rule(rule)) {
            // `risk::rules` has tried every value already, so the rule restricts updates or was not evaluated.
            Search::RuledOut => Search::NotFound,
            result => result,
        }
    }

    /// Tries ordinary values, then `values`, then random ones, until one that breaks the constraint is harmed.
    fn against(
        &mut self,
        old: Node<'a>,
        values: Vec<Value>,
        unmet_demands: &dyn Fn(&Value) -> Vec<String>,
        hints: impl FnOnce() -> Hints,
    ) -> Search {
        let path = &self.trial.risk.path;
        let old_defaults = Defaults::of(old.schema);
        let unmet_when_stored = |value: &Value| {
            let mut stored = value.clone();
            old_defaults.apply(&mut stored);
            unmet_demands(&stored)
        };
        let mut candidates = self.generator.valid_scalars(old).to_vec();
        candidates.extend(self.generator.smallest(old));
        candidates.extend(values);
        if old.admits_null() {
            candidates.push(Value::Null);
        }
        let mut some_value_fails = false;
        for value in &candidates {
            let unmet = unmet_when_stored(value);
            some_value_fails |= !unmet.is_empty();
            if !unmet.is_empty()
                && let Some(witness) = self.attempt(path, Some(value), &unmet)
            {
                return Search::Found(witness);
            }
        }
        if let Some(entries) = old.finite_values() {
            // A new default inside an entry could still make it invalid.
            let is_exhaustive = entries.iter().all(|entry| !entry.is_object() && !entry.is_array());
            return if is_exhaustive && !some_value_fails { Search::RuledOut } else { Search::NotFound };
        }

        let hints = hints();
        let mut objects_left = RANDOM_OBJECTS;
        for _ in 0..RANDOM_VALUES {
            self.generator.allow_more_attempts();
            let Some(value) = self.generator.random_value(old, &hints) else { break };
            let unmet = unmet_when_stored(&value);
            if unmet.is_empty() {
                continue;
            }
            if let Some(witness) = self.attempt(path, Some(&value), &unmet) {
                return Search::Found(witness);
            }
            objects_left -= 1;
            if objects_left == 0 {
                break;
            }
        }
        Search::NotFound
    }
}

fn entries_of(object: &Value, path: &FieldPath) -> Vec<FieldPath> {
    match path.get(object) {
        Some(Value::Object(fields)) if fields.len() <= MAX_SHRUNK_SIZE => {
            fields.keys().map(|key| path.field(key)).collect()
        }
        Some(Value::Array(items)) if items.len() <= MAX_SHRUNK_SIZE => {
            (0..items.len()).map(|index| path.join(Segment::Index(index))).collect()
        }
        _ => Vec::new(),
    }
}

fn is_as_bad(harm: &Harm, original: &Harm) -> bool {
    match (harm, original) {
        (Harm::Invalid { is_frozen, .. }, Harm::Invalid { is_frozen: was_frozen, .. }) => is_frozen >= was_frozen,
        _ => std::mem::discriminant(harm) == std::mem::discriminant(original),
    }
}
