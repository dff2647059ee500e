//! Makes small values and objects that are valid under one version of a CRD.
//!
//! A value is built from the leaves up, with its required fields only. Where that breaks a junctor or a CEL rule of a
//! list or an object, the generator tries random contents made of what the constraint mentions. The random numbers are
//! seeded, so the same CRDs always give the same objects.

use std::collections::HashMap;
use std::rc::Rc;

use fastrand::Rng;

use crate::crd::schema::{JUNCTORS, LIST_TYPE, VALIDATIONS};
use crate::crd::{Crd, FieldPath, KubeVersion, Schema, Segment, Type, Version};
use crate::diff::hints::Hints;
use crate::diff::isolated::NodeValidator;
use crate::diff::node::Node;
use crate::diff::scalars;
use crate::json::{Map, Value};

/// The key that stands for `*` in a path.
pub const EXAMPLE_KEY: &str = "exampleKey";
/// How many random contents are tried for one list or object.
const ATTEMPTS_PER_NODE: usize = 150;
/// How many are tried in all between two calls of [`Generator::restart`], since attempts nest.
const ATTEMPTS_PER_SEARCH: usize = 1_500;
const ATTEMPTS_PER_FURTHER_VALUE: usize = 4;
/// The most items or keys that a witness may hold in one list or map.
const MAX_SIZE: usize = 10_001;
/// The most that it holds only because a rule mentions a number.
const MAX_HINTED_SIZE: f64 = 130.0;

/// What an object must hold at one path. The rest of the object is the generator's choice.
#[derive(Clone, Copy)]
pub struct Demand<'d> {
    /// Relative to the node that is being generated.
    pub path: &'d [Segment],
    /// None demands that the field is absent, and its parent present.
    pub value: Option<&'d Value>,
}

pub struct Generator<'a> {
    crd: &'a Crd,
    version: &'a Version,
    kube_version: KubeVersion,
    random: Rng,
    attempts_left: usize,
    validators: HashMap<*const Schema, NodeValidator>,
    valid_scalars: HashMap<*const Schema, Rc<[Value]>>,
    smallest: HashMap<*const Schema, Value>,
}

impl<'a> Generator<'a> {
    pub fn new(crd: &'a Crd, version: &'a Version, kube_version: KubeVersion) -> Self {
        Self {
            crd,
            version,
            kube_version,
            random: Rng::with_seed(0),
            attempts_left: ATTEMPTS_PER_SEARCH,
            validators: HashMap::new(),
            valid_scalars: HashMap::new(),
            smallest: HashMap::new(),
        }
    }

    /// Begins a search with a full allowance of attempts.
    pub fn restart(&mut self) {
        self.random = Rng::with_seed(0);
        self.attempts_left = ATTEMPTS_PER_SEARCH;
    }

    /// Lets a long search go on at a lower cost for each further value.
    pub fn allow_more_attempts(&mut self) {
        self.attempts_left += ATTEMPTS_PER_FURTHER_VALUE;
    }

    pub fn root(&self) -> Node<'a> {
        Node::root(self.crd, self.version)
    }

    /// A whole object that holds `value` at `path`, or lacks the field there if `value` is None.
    pub fn object_with(&mut self, path: &FieldPath, value: Option<&Value>) -> Option<Value> {
        let mut object = self.value(self.root(), Some(Demand { path: &path.0, value }), None)?;
        if self.crd.is_namespaced() {
            object["metadata"]["namespace"] = "default".into();
        }
        Some(object)
    }

    pub fn smallest_object(&mut self) -> Option<Value> {
        let object = self.smallest(self.root())?;
        self.object_with(&FieldPath::root(), Some(&object))
    }

    pub fn smallest(&mut self, node: Node<'a>) -> Option<Value> {
        if let Some(known) = self.smallest.get(&address(node)) {
            return Some(known.clone());
        }
        let value = self.value(node, None, None)?;
        self.smallest.insert(address(node), value.clone());
        Some(value)
    }

    pub fn random_value(&mut self, node: Node<'a>, hints: &Hints) -> Option<Value> {
        self.value(node, None, Some(hints))
    }

    /// A list or an object with at least this many entries.
    pub fn container(&mut self, node: Node<'a>, kind: Type, size: usize) -> Option<Value> {
        let value = self.fill(node, kind, size, None, None)?;
        self.accepts(node, &value).then_some(value)
    }

    pub fn accepts(&mut self, node: Node<'a>, value: &Value) -> bool {
        let validator = self.validators.entry(address(node));
        validator.or_insert_with(|| NodeValidator::whole(node, self.kube_version)).accepts(value)
    }

    /// A few valid values of a node that is a scalar or has an `enum`, the most ordinary first.
    pub fn valid_scalars(&mut self, node: Node<'a>) -> Rc<[Value]> {
        if let Some(known) = self.valid_scalars.get(&address(node)) {
            return Rc::clone(known);
        }
        let mut values = scalars::likely_values(node);
        if has_constraint_across_parts(node) && node.finite_values().is_none() {
            let hints = Hints::default().with_node(node.schema);
            let mut random = Rng::with_seed(0);
            let hinted: Vec<_> =
                (0..40).filter_map(|_| scalars::hinted_value(node, &values, &hints, &mut random)).collect();
            values.extend(hinted);
        }
        let mut valid = Vec::new();
        for value in values {
            if !valid.contains(&value) && self.accepts(node, &value) {
                valid.push(value);
            }
        }
        Rc::clone(self.valid_scalars.entry(address(node)).or_insert(valid.into()))
    }

    fn value(&mut self, node: Node<'a>, demand: Option<Demand<'_>>, hints: Option<&Hints>) -> Option<Value> {
        let kind = match demand.map(|demand| (demand.path.first(), demand.value)) {
            Some((None, value)) => return value.cloned(),
            Some((Some(Segment::Field(_) | Segment::EachValue), _)) => Type::Object,
            Some((Some(Segment::Index(_) | Segment::EachItem), _)) => Type::Array,
            None => match node.types()[..] {
                [kind @ (Type::Object | Type::Array)] if node.finite_values().is_none() => kind,
                _ => return self.scalar(node, hints),
            },
        };
        let first = self.fill(node, kind, 0, demand, hints)?;
        let may_repeat_items = node.schema.text(LIST_TYPE).is_some() && first.as_array().is_some_and(|it| it.len() > 1);
        if !has_constraint_across_parts(node) && !may_repeat_items || self.accepts(node, &first) {
            return Some(first);
        }
        let hints = hints.cloned().unwrap_or_default().with_node(node.schema);
        for _ in 0..ATTEMPTS_PER_NODE {
            self.attempts_left = self.attempts_left.checked_sub(1)?;
            if let Some(value) = self.fill(node, kind, 0, demand, Some(&hints))
                && self.accepts(node, &value)
            {
                return Some(value);
            }
        }
        None
    }

    fn child(&mut self, node: Node<'a>, hints: Option<&Hints>) -> Option<Value> {
        match hints {
            Some(hints) => self.random_value(node, hints).or_else(|| self.smallest(node)),
            None => self.smallest(node),
        }
    }

    fn scalar(&mut self, node: Node<'a>, hints: Option<&Hints>) -> Option<Value> {
        let valid = self.valid_scalars(node);
        let Some(hints) = hints else { return valid.first().cloned() };
        if node.finite_values().is_none() && self.random.u8(..3) > 0 {
            for _ in 0..3 {
                if let Some(value) = scalars::hinted_value(node, &valid, hints, &mut self.random)
                    && self.accepts(node, &value)
                {
                    return Some(value);
                }
            }
        }
        self.random.choice(valid.iter()).cloned()
    }

    /// A list or an object of valid parts. Constraints across the parts are left to the caller.
    fn fill(
        &mut self,
        node: Node<'a>,
        kind: Type,
        size: usize,
        demand: Option<Demand<'_>>,
        hints: Option<&Hints>,
    ) -> Option<Value> {
        let [min, max] =
            if kind == Type::Array { ["minItems", "maxItems"] } else { ["minProperties", "maxProperties"] };
        let (least, most) = node.size_range(min, max);
        let has_free_size = kind == Type::Array || node.schema.values().is_some();
        let hinted_size = match hints {
            Some(hints) if has_free_size => self.random_size(hints).min(most),
            _ => 0,
        };
        let size = size.max(least).max(hinted_size);
        if size > MAX_SIZE {
            return None;
        }
        if kind == Type::Array { self.list(node, size, demand, hints) } else { self.object(node, size, demand, hints) }
    }

    fn random_size(&mut self, hints: &Hints) -> usize {
        match self.random.choice(&hints.numbers) {
            Some(mentioned) if *mentioned <= MAX_HINTED_SIZE && self.random.u8(..8) == 0 => *mentioned as usize + 1,
            _ => [0, 1, 1, 1, 2, 2, 3][self.random.usize(..7)],
        }
    }

    fn list(
        &mut self,
        node: Node<'a>,
        size: usize,
        demand: Option<Demand<'_>>,
        hints: Option<&Hints>,
    ) -> Option<Value> {
        let mut items = Vec::with_capacity(size);
        if let Some(demand) = demand {
            items.push(self.value(node.items(), Some(Demand { path: &demand.path[1..], ..demand }), hints)?);
        }
        while items.len() < size {
            // A rule that demands unique items is broken by a copy, which chance would hardly produce.
            let repeats = hints.is_some() && !items.is_empty() && self.random.u8(..4) == 0;
            let item = match hints {
                _ if repeats => items[0].clone(),
                Some(_) if size <= 3 => self.child(node.items(), hints)?,
                _ => self.numbered(node.items(), node, items.len())?,
            };
            items.push(item);
        }
        Some(items.into())
    }

    /// A valid item that differs from those at other positions, as far as the schema allows.
    pub fn numbered(&mut self, node: Node<'a>, list: Node<'a>, position: usize) -> Option<Value> {
        let mut value = self.smallest(node)?;
        if position == 0 {
            return Some(value);
        }
        if let Value::Object(fields) = &mut value {
            let mut names: Vec<String> = fields.keys().map(ToString::to_string).collect();
            names.extend(list.schema.list_map_keys().map(str::to_owned));
            if names.is_empty() {
                names.extend(node.schema.properties.keys().next().map(ToString::to_string));
            }
            for name in names {
                let field = node.field(&name)?;
                fields.insert(&name, self.numbered(field, field, position)?);
            }
            return Some(value);
        }
        let numbered = scalars::numbered_value(&value, position);
        if numbered != value && self.accepts(node, &numbered) {
            return Some(numbered);
        }
        Some(self.valid_scalars(node).get(position).cloned().unwrap_or(value))
    }

    fn object(
        &mut self,
        node: Node<'a>,
        size: usize,
        demand: Option<Demand<'_>>,
        hints: Option<&Hints>,
    ) -> Option<Value> {
        let mut fields = Map::new();
        let mut demanded_key = None;
        if let Some(demand) = demand {
            let key = match &demand.path[0] {
                Segment::Field(name) => name.as_str(),
                _ => EXAMPLE_KEY,
            };
            let rest = Demand { path: &demand.path[1..], ..demand };
            if rest.value.is_some() || !rest.path.is_empty() {
                fields.insert(key, self.value(node.field(key)?, Some(rest), hints)?);
            }
            demanded_key = Some(key);
        }
        let is_free = |fields: &Map, name: &str| demanded_key != Some(name) && !fields.contains_key(name);
        if node.is_resource() {
            self.add_resource_fields(node, &mut fields, hints)?;
        }
        for name in node.schema.required() {
            let field = node.field(name)?;
            if is_free(&fields, name) && field.schema.default.is_none() {
                fields.insert(name, self.child(field, hints)?);
            }
        }
        if let Some(hints) = hints {
            // Some constraints are met by few fields, and others by many.
            let percent = [0, 20, 50, 50, 90][self.random.usize(..5)];
            for name in hints.fields.iter().filter(|name| node.schema.properties.contains_key(name)) {
                let field = node.field(name)?;
                let is_wanted =
                    self.random.u8(..100) < percent.max(if field.finite_values().is_some() { 40 } else { 0 });
                if is_wanted
                    && is_free(&fields, name)
                    && let Some(value) = self.child(field, Some(hints))
                {
                    fields.insert(name, value);
                }
            }
        }
        for name in node.schema.properties.keys() {
            if fields.len() < size
                && is_free(&fields, name)
                && let Some(value) = self.smallest(node.field(name)?)
            {
                fields.insert(name, value);
            }
        }
        if let Some(values) = node.other_keys() {
            for position in fields.len()..size {
                let hinted = hints
                    .and_then(|hints| self.random.choice(hints.texts.iter().chain(&hints.fields).collect::<Vec<_>>()));
                let key = match hinted {
                    Some(key) if is_free(&fields, key) && self.random.bool() => key.clone(),
                    _ => format!("key{position:05}"),
                };
                fields.insert(&key, self.child(values, hints)?);
            }
        }
        Some(fields.into())
    }

    fn add_resource_fields(&mut self, node: Node<'a>, fields: &mut Map, hints: Option<&Hints>) -> Option<()> {
        if node.is_root {
            fields.insert("apiVersion", self.crd.api_version(&self.version.name).into());
            fields.insert("kind", self.crd.kind.as_str().into());
            let metadata = fields.get_or_insert_with("metadata", || Map::new().into());
            if metadata.get("name").is_none() {
                let name = node.field("metadata")?.field("name");
                metadata["name"] = match name {
                    Some(name) => self.child(name, hints)?,
                    None => "example".into(),
                };
            }
            return Some(());
        }
        for (name, usual) in [("apiVersion", "v1"), ("kind", "ConfigMap")] {
            let (field, usual) = (node.field(name)?, Value::from(usual));
            if !fields.contains_key(name) {
                let value = if self.accepts(field, &usual) { usual } else { self.smallest(field)? };
                fields.insert(name, value);
            }
        }
        Some(())
    }
}

fn address(node: Node<'_>) -> *const Schema {
    node.schema
}

/// Whether a value can be invalid although each of its parts is valid.
fn has_constraint_across_parts(node: Node<'_>) -> bool {
    let keywords = JUNCTORS.iter().chain(&[VALIDATIONS, "enum", "minProperties", "maxProperties"]);
    keywords.into_iter().any(|keyword| node.schema.keywords.contains_key(keyword))
}
