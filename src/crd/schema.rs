//! The OpenAPI schema of one CRD version.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use super::{FieldPath, Segment};
use crate::json::{Map, SharedMap, Value};

pub const PRESERVE_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";
pub const INT_OR_STRING: &str = "x-kubernetes-int-or-string";
pub const EMBEDDED_RESOURCE: &str = "x-kubernetes-embedded-resource";
pub const LIST_TYPE: &str = "x-kubernetes-list-type";
pub const LIST_MAP_KEYS: &str = "x-kubernetes-list-map-keys";
pub const MAP_TYPE: &str = "x-kubernetes-map-type";
pub const VALIDATIONS: &str = "x-kubernetes-validations";

/// Keywords that only document a field.
pub const DOCUMENTATION: [&str; 4] = ["description", "title", "example", "externalDocs"];
pub const JUNCTORS: [&str; 4] = ["allOf", "anyOf", "oneOf", "not"];
pub const LOWER_BOUNDS: [&str; 4] = ["minimum", "minLength", "minItems", "minProperties"];
pub const UPPER_BOUNDS: [&str; 4] = ["maximum", "maxLength", "maxItems", "maxProperties"];
/// The remaining keywords that the API server decodes. The server drops any keyword that it does not know.
const OTHER_KEYWORDS: [&str; 28] = [
    "type",
    "nullable",
    "properties",
    "additionalProperties",
    "items",
    "required",
    "enum",
    "format",
    "pattern",
    "exclusiveMinimum",
    "exclusiveMaximum",
    "multipleOf",
    "uniqueItems",
    "id",
    "$schema",
    "$ref",
    "definitions",
    "dependencies",
    "patternProperties",
    "additionalItems",
    "default",
    PRESERVE_UNKNOWN,
    INT_OR_STRING,
    EMBEDDED_RESOURCE,
    LIST_TYPE,
    LIST_MAP_KEYS,
    MAP_TYPE,
    VALIDATIONS,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
}

impl Type {
    const ALL: [Self; 6] = [Self::Object, Self::Array, Self::String, Self::Integer, Self::Number, Self::Boolean];

    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "object",
            Self::Array => "array",
            Self::String => "string",
            Self::Integer => "integer",
            Self::Number => "number",
            Self::Boolean => "boolean",
        }
    }

    /// The type of a value; a null has none.
    pub fn of(value: &Value) -> Option<Self> {
        Some(match value {
            Value::Null => return None,
            Value::Bool(_) => Self::Boolean,
            Value::Number(number) if number.is_i64() => Self::Integer,
            Value::Number(_) => Self::Number,
            Value::String(_) => Self::String,
            Value::Array(_) => Self::Array,
            Value::Object(_) => Self::Object,
        })
    }
}

/// `additionalProperties`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Additional {
    #[default]
    Absent,
    Allowed(bool),
    Schema(Box<Schema>),
}

/// One schema node. What shapes the data is typed; what only validates it stays JSON, in `keywords`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Schema {
    pub kind: Option<Type>,
    pub nullable: bool,
    pub int_or_string: bool,
    pub preserve_unknown: bool,
    pub embedded_resource: bool,
    pub default: Option<Value>,
    pub properties: SharedMap<Schema>,
    pub additional: Additional,
    pub items: Option<Box<Schema>>,
    /// Every other keyword, and any of the above in a form that the server refuses.
    pub keywords: SharedMap,
}

impl Schema {
    /// Reads a node as the server stores it: without unknown keywords and empty settings.
    pub fn from_json(json: &Value) -> Self {
        // So that the nodes without properties share one empty map.
        static EMPTY: LazyLock<Schema> = LazyLock::new(Schema::default);
        let mut schema = EMPTY.clone();
        for (keyword, value) in json.as_object().into_iter().flatten() {
            match (keyword.as_str(), value) {
                (_, Value::Null) => {}
                ("default", _) => schema.default = Some(value.clone()),
                ("type", Value::String(name)) if let Some(kind) = Type::ALL.into_iter().find(|t| t.name() == name) => {
                    schema.kind = Some(kind)
                }
                ("nullable", Value::Bool(on)) => schema.nullable = *on,
                (INT_OR_STRING, Value::Bool(on)) => schema.int_or_string = *on,
                (EMBEDDED_RESOURCE, Value::Bool(on)) => schema.embedded_resource = *on,
                (PRESERVE_UNKNOWN, Value::Bool(true)) => schema.preserve_unknown = true,
                ("properties", Value::Object(fields)) => {
                    *schema.properties =
                        fields.iter().map(|(name, child)| (name.clone(), Self::from_json(child))).collect();
                }
                ("additionalProperties", Value::Bool(allowed)) => schema.additional = Additional::Allowed(*allowed),
                ("additionalProperties", Value::Object(_)) => {
                    schema.additional = Additional::Schema(Box::new(Self::from_json(value)))
                }
                ("items", Value::Object(_)) => schema.items = Some(Box::new(Self::from_json(value))),
                _ if let Some(stored) = stored_keyword(keyword, value) => schema.keywords.insert(keyword, stored),
                _ => {}
            }
        }
        schema
    }

    pub fn to_json(&self) -> Value {
        let mut json = self.own_keywords();
        if !self.properties.is_empty() {
            json.insert(
                "properties",
                self.properties.iter().map(|(name, child)| (name.clone(), child.to_json())).collect(),
            );
        }
        if let Some(values) = self.values() {
            json.insert("additionalProperties", values.to_json());
        }
        if let Some(items) = &self.items {
            json.insert("items", items.to_json());
        }
        json.into()
    }

    /// This node's keywords, without those that hold child schemas.
    pub fn own_keywords(&self) -> Map {
        let mut json = Map::clone(&self.keywords);
        let flags = [
            ("nullable", self.nullable),
            (INT_OR_STRING, self.int_or_string),
            (PRESERVE_UNKNOWN, self.preserve_unknown),
            (EMBEDDED_RESOURCE, self.embedded_resource),
        ];
        json.extend(flags.into_iter().filter(|(_, on)| *on).map(|(flag, _)| (flag, true.into())));
        json.extend(self.kind.map(|kind| ("type", kind.name().into())));
        json.extend(self.default.clone().map(|default| ("default", default)));
        if let Additional::Allowed(allowed) = self.additional {
            json.insert("additionalProperties", allowed.into());
        }
        json
    }

    /// A node that keeps any value as it is.
    pub fn anything() -> Self {
        Self { preserve_unknown: true, ..Self::default() }
    }

    pub fn of_type(kind: Type) -> Self {
        Self { kind: Some(kind), ..Self::default() }
    }

    /// Types and nesting alone: it holds what this node holds, and demands nothing else.
    pub fn shape(&self) -> Self {
        let mut shape = self.clone();
        shape.edit_all(&mut |node| {
            node.default = None;
            node.keywords = SharedMap::default();
        });
        shape
    }

    /// The schema of a map's values.
    pub fn values(&self) -> Option<&Self> {
        match &self.additional {
            Additional::Schema(values) => Some(values),
            _ => None,
        }
    }

    /// The schema of the value under a key: a declared property, or a map value.
    pub fn field(&self, name: &str) -> Option<&Self> {
        self.properties.get(name).or(self.values())
    }

    pub fn child(&self, segment: &Segment) -> Option<&Self> {
        match segment {
            Segment::Field(name) => self.field(name),
            Segment::EachValue => self.values(),
            Segment::Index(_) | Segment::EachItem => self.items.as_deref(),
        }
    }

    pub fn child_mut(&mut self, segment: &Segment) -> Option<&mut Self> {
        match (segment, &mut self.additional) {
            (Segment::Index(_) | Segment::EachItem, _) => self.items.as_deref_mut(),
            (Segment::Field(name), _) if self.properties.contains_key(name) => self.properties.get_mut(name),
            (_, Additional::Schema(values)) => Some(values),
            _ => None,
        }
    }

    pub fn at(&self, path: &FieldPath) -> Option<&Self> {
        path.0.iter().try_fold(self, Self::child)
    }

    pub fn at_mut(&mut self, path: &FieldPath) -> Option<&mut Self> {
        path.0.iter().try_fold(self, Self::child_mut)
    }

    pub fn children(&self) -> impl Iterator<Item = (Segment, &Self)> {
        let properties = self.properties.iter().map(|(name, child)| (Segment::Field(name.to_string()), child));
        let values = self.values().map(|values| (Segment::EachValue, values));
        properties.chain(values).chain(self.items.as_deref().map(|items| (Segment::EachItem, items)))
    }

    /// Visits this node and all below it, parents first.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&FieldPath, &'a Self)) {
        fn descend<'a>(node: &'a Schema, path: &mut FieldPath, visit: &mut impl FnMut(&FieldPath, &'a Schema)) {
            visit(path, node);
            for (segment, child) in node.children() {
                path.0.push(segment);
                descend(child, path, visit);
                path.0.pop();
            }
        }
        descend(self, &mut FieldPath::root(), visit);
    }

    /// Whether this node, or any below it, has the feature.
    pub fn any(&self, feature: &impl Fn(&Self) -> bool) -> bool {
        let mut below = self.properties.values().chain(self.values()).chain(self.items.as_deref());
        feature(self) || below.any(|child| child.any(feature))
    }

    /// Edits this node and all below it, parents first.
    pub fn edit_all(&mut self, edit: &mut impl FnMut(&mut Self)) {
        edit(self);
        for child in self.properties.values_mut() {
            child.edit_all(edit);
        }
        if let Additional::Schema(values) = &mut self.additional {
            values.edit_all(edit);
        }
        if let Some(items) = &mut self.items {
            items.edit_all(edit);
        }
    }

    /// Turns a concrete path into the path of its schema node: indexes become `[]`, and map keys `*`.
    pub fn generalise(&self, path: &FieldPath) -> FieldPath {
        let mut node = Some(self);
        let general = path.0.iter().map(|segment| {
            let is_map = node.is_some_and(|n| n.additional != Additional::Absent);
            let general = match segment {
                Segment::Index(_) => Segment::EachItem,
                Segment::Field(name) if is_map && node.is_some_and(|n| !n.properties.contains_key(name)) => {
                    Segment::EachValue
                }
                other => other.clone(),
            };
            node = node.and_then(|n| n.child(segment));
            general
        });
        FieldPath(general.collect())
    }

    /// Whether a value is of this node's type. Nulls and untyped nodes always agree.
    pub fn has_type_of(&self, value: &Value) -> bool {
        match (Type::of(value), self.kind) {
            (None, _) => true,
            (Some(actual), _) if self.int_or_string => matches!(actual, Type::Integer | Type::String),
            (_, None) | (Some(Type::Integer), Some(Type::Number)) => true,
            (actual, declared) => actual == declared,
        }
    }

    pub fn type_name(&self) -> &'static str {
        if self.int_or_string { "int-or-string" } else { self.kind.map_or("any", Type::name) }
    }

    pub fn text(&self, keyword: &str) -> Option<&str> {
        self.keywords.get(keyword)?.as_str()
    }

    /// The entries of a keyword that holds a list; none if it is absent.
    pub fn list(&self, keyword: &str) -> &[Value] {
        self.keywords.get(keyword).and_then(Value::as_array).map_or(&[], Vec::as_slice)
    }

    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.list("required").iter().filter_map(Value::as_str)
    }

    pub fn list_map_keys(&self) -> impl Iterator<Item = &str> {
        self.list(LIST_MAP_KEYS).iter().filter_map(Value::as_str)
    }
}

pub fn find_unknown_keywords(node: &Value, found: &mut BTreeSet<String>) {
    for (keyword, value) in node.as_object().into_iter().flatten() {
        match (keyword.as_str(), value) {
            ("properties", Value::Object(children)) => {
                for child in children.values() {
                    find_unknown_keywords(child, found);
                }
            }
            ("allOf" | "anyOf" | "oneOf", Value::Array(children)) => {
                for child in children {
                    find_unknown_keywords(child, found);
                }
            }
            ("items" | "additionalProperties" | "not", _) => find_unknown_keywords(value, found),
            _ if is_known_keyword(keyword) => {}
            _ => {
                found.insert(keyword.to_string());
            }
        }
    }
}

pub fn is_known_keyword(keyword: &str) -> bool {
    [&OTHER_KEYWORDS[..], &DOCUMENTATION, &JUNCTORS, &LOWER_BOUNDS, &UPPER_BOUNDS]
        .iter()
        .any(|known| known.contains(&keyword))
}

/// What the server keeps of a keyword after decoding and encoding it again.
fn stored_keyword(keyword: &str, value: &Value) -> Option<Value> {
    let nested = |json: &Value| Schema::from_json(json).to_json();
    match (keyword, value) {
        _ if !is_known_keyword(keyword) => None,
        ("example" | PRESERVE_UNKNOWN, _) => Some(value.clone()),
        (_, Value::Bool(false)) => None,
        (_, Value::String(text)) if text.is_empty() => None,
        (_, Value::Array(items)) if items.is_empty() => None,
        ("minimum" | "maximum" | "multipleOf", Value::Number(bound)) => bound.as_f64().map(super::number),
        ("not", Value::Object(_)) => Some(nested(value)),
        ("allOf" | "anyOf" | "oneOf", Value::Array(branches)) => Some(branches.iter().map(nested).collect()),
        (VALIDATIONS, Value::Array(rules)) => Some(rules.iter().map(super::without_empty_settings).collect()),
        _ => Some(value.clone()),
    }
}

#[cfg(test)]
mod tests {
    use crate::json::json;

    use super::*;

    #[test]
    fn a_schema_keeps_what_the_server_keeps() {
        let written = json!({
            "type": "object", "const": 1, "nullable": false, "required": [], "description": "", "default": null,
            "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 9_007_199_254_740_993_i64, "default": 0}},
        });
        let stored = json!({
            "type": "object",
            "properties": {"n": {"type": "integer", "minimum": 0, "maximum": 9_007_199_254_740_992_i64, "default": 0}},
        });
        assert_eq!(Schema::from_json(&written).to_json(), stored);
    }

    #[test]
    fn map_keys_and_indexes_generalise() {
        let schema = Schema::from_json(&json!({"properties": {"m": {"additionalProperties": {"items": {}}}}}));
        assert_eq!(schema.generalise(&"m.secret[3].x".parse().unwrap()).to_string(), "m.*[].x");
    }
}
