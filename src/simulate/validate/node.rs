//! A schema in the form in which validation walks it.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use regex::Regex;

use super::number::Limits;
use crate::crd::schema::{DOCUMENTATION, LIST_TYPE, VALIDATIONS};
use crate::crd::{Additional, FieldPath, KubeVersion, Schema, Segment, Type};
use crate::json::{Map, Value};
use crate::simulate::cel::NodeRules;
use crate::simulate::{format, pattern};

const LIST_TYPES_SINCE: KubeVersion = KubeVersion(18);
const CEL_SINCE: KubeVersion = KubeVersion(25);

#[derive(Default)]
pub struct SchemaNode {
    pub kind: Option<Type>,
    pub int_or_string: bool,
    pub nullable: bool,
    pub embedded_resource: bool,
    pub forbids_other_keys: bool,
    /// Whether this node or one below it has CEL rules.
    pub leads_to_rules: bool,
    pub allowed: Vec<Value>,
    pub required: Vec<String>,
    pub length: Bounds,
    pub item_count: Bounds,
    pub key_count: Bounds,
    pub limits: Option<Box<Limits>>,
    pub pattern: Option<LazyPattern>,
    pub format: Option<(String, format::Checker)>,
    pub list_type: ListType,
    pub properties: Map<Arc<SchemaNode>>,
    pub values: Option<Arc<SchemaNode>>,
    pub items: Option<Arc<SchemaNode>>,
    pub junctors: Option<Box<Junctors>>,
    pub rules: Option<Box<LazyRules>>,
}

#[derive(Clone, Copy, Default)]
pub struct Bounds {
    pub min: Option<i64>,
    pub max: Option<i64>,
}

#[derive(Default)]
pub enum ListType {
    #[default]
    Atomic,
    Set,
    Map(Vec<String>),
}

pub struct Junctors {
    pub all_of: Vec<SchemaNode>,
    pub any_of: Vec<SchemaNode>,
    pub one_of: Vec<SchemaNode>,
    pub not: Option<SchemaNode>,
}

pub struct LazyPattern {
    pub source: String,
    compiled: OnceLock<Option<Arc<Regex>>>,
}

/// The CEL rules of a node, compiled when an object first reaches it.
pub struct LazyRules {
    path: FieldPath,
    compiled: OnceLock<Option<NodeRules>>,
}

impl SchemaNode {
    pub fn new(schema: &Schema, server: KubeVersion) -> Self {
        Self::at(schema, &mut FieldPath::root(), server)
    }

    fn at(schema: &Schema, path: &mut FieldPath, server: KubeVersion) -> Self {
        let count = |keyword: &str| schema.keywords.get(keyword).and_then(Value::as_f64).map(|count| count as i64);
        let bounds = |min, max| Bounds { min: count(min), max: count(max) };
        let format = schema.text("format");
        let has_rules = server >= CEL_SINCE && !schema.list(VALIDATIONS).is_empty();
        let mut node = Self {
            kind: schema.kind,
            int_or_string: schema.int_or_string,
            nullable: schema.nullable,
            embedded_resource: schema.embedded_resource,
            forbids_other_keys: schema.additional == Additional::Allowed(false),
            leads_to_rules: has_rules,
            allowed: schema.list("enum").to_vec(),
            required: schema.required().map(str::to_owned).collect(),
            length: bounds("minLength", "maxLength"),
            item_count: bounds("minItems", "maxItems"),
            key_count: bounds("minProperties", "maxProperties"),
            limits: Limits::of(schema, server).map(Box::new),
            pattern: schema
                .text("pattern")
                .map(|source| LazyPattern { source: source.into(), compiled: OnceLock::new() }),
            format: format.and_then(|name| Some((name.to_owned(), format::checker_of(server, name)?))),
            list_type: match schema.text(LIST_TYPE) {
                _ if server < LIST_TYPES_SINCE => ListType::Atomic,
                Some("set") => ListType::Set,
                Some("map") => ListType::Map(schema.list_map_keys().map(str::to_owned).collect()),
                _ => ListType::Atomic,
            },
            junctors: Junctors::of(schema, server).map(Box::new),
            rules: has_rules.then(|| Box::new(LazyRules { path: path.clone(), compiled: OnceLock::new() })),
            ..Self::default()
        };
        let mut properties = Vec::with_capacity(schema.properties.len());
        for (segment, child) in schema.children() {
            path.0.push(segment);
            let child = Self::only_typed(child).unwrap_or_else(|| Arc::new(Self::at(child, path, server)));
            node.leads_to_rules |= child.leads_to_rules;
            match path.0.pop() {
                Some(Segment::Field(name)) => properties.push((name.into(), child)),
                Some(Segment::EachValue) => node.values = Some(child),
                _ => node.items = Some(child),
            }
        }
        node.properties = properties.into();
        node
    }

    /// Most fields are a string or a boolean, and demand nothing more. All of those share one node.
    fn only_typed(schema: &Schema) -> Option<Arc<Self>> {
        static NODES: LazyLock<[Arc<SchemaNode>; 2]> = LazyLock::new(|| {
            [Type::String, Type::Boolean].map(|kind| Arc::new(SchemaNode { kind: Some(kind), ..SchemaNode::default() }))
        });
        let demands_more = schema.nullable
            || schema.int_or_string
            || schema.embedded_resource
            || schema.additional != Additional::Absent
            || schema.children().next().is_some()
            || schema.keywords.keys().any(|keyword| !DOCUMENTATION.contains(&keyword.as_str()));
        NODES.iter().find(|node| node.kind == schema.kind && !demands_more).cloned()
    }

    /// The node of a declared property or a map value.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.values.as_ref()).map(Arc::as_ref)
    }

    pub fn type_name(&self) -> Option<&'static str> {
        if self.int_or_string { Some("integer or string") } else { self.kind.map(Type::name) }
    }

    pub fn has_type(&self, kind: Type) -> bool {
        if self.int_or_string { matches!(kind, Type::Integer | Type::String) } else { self.kind == Some(kind) }
    }
}

impl Junctors {
    fn of(schema: &Schema, server: KubeVersion) -> Option<Self> {
        let branch = |json: &Value| SchemaNode::new(&Schema::from_json(json), server);
        let [all_of, any_of, one_of]: [Vec<SchemaNode>; 3] =
            ["allOf", "anyOf", "oneOf"].map(|keyword| schema.list(keyword).iter().map(branch).collect());
        let not = schema.keywords.get("not").map(branch);
        (all_of.len() + any_of.len() + one_of.len() > 0 || not.is_some()).then_some(Self {
            all_of,
            any_of,
            one_of,
            not,
        })
    }
}

impl LazyPattern {
    /// None if the pattern does not compile.
    pub fn regex(&self) -> Option<&Regex> {
        // The same few patterns recur in every version of every CRD that a plan tries.
        static COMPILED: Mutex<BTreeMap<String, Option<Arc<Regex>>>> = Mutex::new(BTreeMap::new());
        let shared = || {
            let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
            let compile = || pattern::compile(&self.source).ok().map(Arc::new);
            compiled.entry(self.source.clone()).or_insert_with(compile).clone()
        };
        self.compiled.get_or_init(shared).as_deref()
    }
}

impl LazyRules {
    /// `root` is the schema that the tree of nodes was made from.
    pub fn compiled(&self, root: &Schema, root_is_resource: bool, server: KubeVersion) -> Option<&NodeRules> {
        let compile = || {
            let schema = root.at(&self.path)?;
            NodeRules::compile(schema, schema.embedded_resource || (root_is_resource && self.path.is_root()), server)
        };
        self.compiled.get_or_init(compile).as_ref()
    }
}
