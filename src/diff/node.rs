//! A schema node together with what it leaves implicit: which undeclared values it keeps, and the resource fields.

use std::sync::LazyLock;

use super::strings::WantedString;
use crate::crd::object::is_resource_field;
use crate::crd::{Additional, Crd, FieldPath, Schema, Segment, Type, Version};
use crate::json::{Value, json};

const ALL_TYPES: [Type; 6] = [Type::String, Type::Integer, Type::Boolean, Type::Number, Type::Object, Type::Array];

/// An undeclared field that is kept with everything below it.
static PRESERVED: LazyLock<Schema> = LazyLock::new(|| Schema { nullable: true, ..Schema::anything() });
/// A value under `additionalProperties: true`. Scalars are kept, and the server empties every object in it.
static UNTYPED: LazyLock<Schema> = LazyLock::new(|| Schema { nullable: true, ..Schema::default() });
static TYPE_FIELD: LazyLock<Schema> = LazyLock::new(|| Schema::from_json(&json!({"type": "string", "minLength": 1})));
/// The part of ObjectMeta that a CRD usually constrains.
static OBJECT_META: LazyLock<Schema> = LazyLock::new(|| {
    let subdomain = r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
    let name = json!({"type": "string", "maxLength": 253, "pattern": subdomain});
    let texts = json!({"type": "object", "additionalProperties": {"type": "string"}});
    let fields = json!({"name": name, "generateName": name, "labels": texts, "annotations": texts});
    Schema::from_json(&json!({"type": "object", "properties": fields}))
});

#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub schema: &'a Schema,
    pub is_root: bool,
    /// False under `spec.preserveUnknownFields: true`, and in fields that are exempt from pruning.
    pub is_pruned: bool,
    /// `x-kubernetes-preserve-unknown-fields` on a list carries into its items.
    inherits_preservation: bool,
}

impl<'a> Node<'a> {
    pub fn root(crd: &Crd, version: &'a Version) -> Self {
        Self { schema: &version.schema, is_root: true, is_pruned: !crd.legacy_preserve, inherits_preservation: false }
    }

    fn below(self, schema: &'a Schema) -> Self {
        Self { schema, is_root: false, is_pruned: self.is_pruned, inherits_preservation: false }
    }

    pub fn without_pruning(self) -> Self {
        Self { is_pruned: false, ..self }
    }

    /// Whether `apiVersion`, `kind` and `metadata` have their Kubernetes meaning here.
    pub fn is_resource(self) -> bool {
        self.is_root || self.schema.embedded_resource
    }

    /// Whether the CRD has no schema for this value, and keeps it all the same.
    pub fn is_undeclared(self) -> bool {
        std::ptr::eq(self.schema, &*PRESERVED) || std::ptr::eq(self.schema, &*UNTYPED)
    }

    pub fn preserves_unknown_fields(self) -> bool {
        self.schema.preserve_unknown || self.inherits_preservation || !self.is_pruned
    }

    /// The node of any key that `properties` does not list. None if such keys are pruned or forbidden.
    pub fn other_keys(self) -> Option<Self> {
        match &self.schema.additional {
            Additional::Schema(values) => Some(self.below(values)),
            Additional::Allowed(true) => Some(self.below(&UNTYPED)),
            Additional::Absent if self.preserves_unknown_fields() => Some(self.below(&PRESERVED)),
            Additional::Absent | Additional::Allowed(false) => None,
        }
    }

    /// None if an object cannot hold this key.
    pub fn field(self, name: &str) -> Option<Self> {
        let declared = self.schema.properties.get(name);
        if self.is_resource() && is_resource_field(name) {
            let schema = match declared {
                Some(declared) if name != "metadata" || !declared.properties.is_empty() => declared,
                _ if name == "metadata" => &OBJECT_META,
                _ => &TYPE_FIELD,
            };
            return Some(Self { is_pruned: true, ..self.below(schema) });
        }
        match declared {
            Some(declared) => Some(self.below(declared)),
            None => self.other_keys(),
        }
    }

    pub fn items(self) -> Self {
        match self.schema.items.as_deref() {
            Some(items) => Self { inherits_preservation: self.preserves_unknown_fields(), ..self.below(items) },
            None if self.preserves_unknown_fields() => self.below(&PRESERVED),
            None => self.below(&UNTYPED),
        }
    }

    pub fn child(self, segment: &Segment) -> Option<Self> {
        match segment {
            Segment::Field(name) => self.field(name),
            Segment::EachValue => self.other_keys(),
            Segment::EachItem | Segment::Index(_) => Some(self.items()),
        }
    }

    pub fn at(self, path: &FieldPath) -> Option<Self> {
        path.0.iter().try_fold(self, Self::child)
    }

    /// The JSON types of the values that can be valid here, the most ordinary first.
    pub fn types(self) -> Vec<Type> {
        let mut types = match self.schema.kind {
            _ if self.schema.int_or_string => vec![Type::String, Type::Integer],
            _ if self.is_root => vec![Type::Object],
            Some(Type::Number) => vec![Type::Integer, Type::Number],
            Some(kind) => vec![kind],
            None => ALL_TYPES.to_vec(),
        };
        let entries = self.schema.list("enum");
        if !entries.is_empty() {
            types.retain(|kind| entries.iter().any(|entry| Type::of(entry) == Some(*kind)));
        }
        types
    }

    /// Whether the node's `type` admits this JSON type, whatever its `enum` says.
    pub fn has_type(self, kind: Type) -> bool {
        match self.schema.kind {
            _ if self.schema.int_or_string => matches!(kind, Type::Integer | Type::String),
            Some(Type::Number) => matches!(kind, Type::Integer | Type::Number),
            declared => declared.is_none_or(|declared| declared == kind),
        }
    }

    pub fn admits(self, kind: Type) -> bool {
        self.types().contains(&kind)
    }

    /// A null fails every `enum`, even one that lists it.
    pub fn admits_null(self) -> bool {
        self.schema.nullable && self.schema.list("enum").is_empty()
    }

    /// Every value that can be valid here, if there are only a few.
    pub fn finite_values(self) -> Option<Vec<Value>> {
        match self.schema.list("enum") {
            [] if self.types() == [Type::Boolean] => Some(vec![true.into(), false.into()]),
            [] => None,
            entries => Some(entries.iter().filter(|entry| !entry.is_null()).cloned().collect()),
        }
    }

    /// Whether every stored object that has this node has the field too.
    pub fn always_has(self, name: &str) -> bool {
        let has_default = self.schema.properties.get(name).is_some_and(|field| field.default.is_some());
        has_default
            || (self.is_resource() && matches!(name, "apiVersion" | "kind"))
            || (self.is_root && name == "metadata")
            || self.schema.required().any(|required| required == name)
    }

    /// The strings that the node's pattern and lengths allow.
    pub fn strings(self) -> WantedString {
        let (min_length, max_length) = self.size_range("minLength", "maxLength");
        WantedString {
            matching: self.schema.text("pattern").map(Into::into),
            not_matching: None,
            min_length,
            max_length,
        }
    }

    pub fn number(self, keyword: &str) -> Option<f64> {
        self.schema.keywords.get(keyword)?.as_f64()
    }

    /// The range that a pair of keywords such as `minItems` and `maxItems` allows.
    pub fn size_range(self, min: &str, max: &str) -> (usize, usize) {
        (self.number(min).map_or(0, |min| min as usize), self.number(max).map_or(usize::MAX, |max| max as usize))
    }
}
