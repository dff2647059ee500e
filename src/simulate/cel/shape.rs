//! What CEL knows of a schema node: how its values read, and how large they can be.

use super::escape::escape;
use crate::crd::schema::LIST_TYPE;
use crate::crd::{KubeVersion, Schema, Type};
use crate::json::{Map, Value};

/// The largest request body, which bounds whatever the schema leaves unbounded.
pub const REQUEST_BYTES: u64 = 3 * 1024 * 1024;
/// A request's worth of text, less the quotes or brackets around it.
const CONTENT_BYTES: u64 = REQUEST_BYTES - 2;

/// From this release, cost estimates take the limits of ObjectMeta on the name of a resource into account.
const NAME_LIMITS_SINCE: KubeVersion = KubeVersion(37);
const NAME_LIMITS: [(&str, u64); 2] = [("name", 253), ("generateName", 252)];

#[derive(Debug)]
pub struct Shape {
    pub form: Form,
    pub nullable: bool,
    /// The most elements, entries or bytes that the server's cost estimate assumes.
    pub max_size: u64,
    /// The length of the shortest JSON text of a value.
    pub min_bytes: u64,
}

#[derive(Debug)]
pub enum Form {
    Bool,
    Int,
    Double,
    String,
    Bytes,
    Duration,
    Date,
    DateTime,
    IntOrString,
    List(Box<ListShape>),
    Map(Box<Shape>),
    Object(Map<Shape>),
    /// Preserved data with no type. Rules cannot name it, but `==` on its parent compares it.
    Untyped,
    /// In the expressions of a rules file: any value, with the type of its JSON. See [`super::Variable`].
    Dynamic {
        is_partial: bool,
    },
}

#[derive(Debug)]
pub struct ListShape {
    pub items: Shape,
    pub kind: ListKind,
}

#[derive(Debug)]
pub enum ListKind {
    Atomic,
    Set,
    /// The names under which the server looks for an element's key.
    Map(Vec<String>),
}

impl Shape {
    pub fn of(node: &Schema, is_resource_root: bool) -> Self {
        let shape = match node.kind {
            _ if node.int_or_string => Self::new(Form::IntOrString, utf8_bytes(node).unwrap_or(CONTENT_BYTES), 1),
            Some(Type::Boolean) => Self::new(Form::Bool, 0, 4),
            Some(Type::Integer) => Self::new(Form::Int, 0, 1),
            Some(Type::Number) => Self::new(Form::Double, 0, 1),
            Some(Type::String) => Self::string(node),
            Some(Type::Array) if let Some(items) = &node.items => Self::list(node, Self::of(items, false)),
            Some(Type::Object) if let Some(values) = node.values() => {
                let values = Self::of(values, false);
                let max_size = bound(node, "maxProperties").unwrap_or(CONTENT_BYTES / (values.min_bytes + 6));
                Self::new(Form::Map(Box::new(values)), max_size, 2)
            }
            Some(Type::Object) => Self::object(node, is_resource_root || node.embedded_resource),
            Some(Type::Array) | None => Self::new(Form::Untyped, 0, 0),
        };
        Self { nullable: node.nullable, ..shape }
    }

    /// The shape as the cost estimate of this server sees it. `self` is the shape of a whole object.
    pub fn with_name_limits(mut self, server: KubeVersion) -> Self {
        if server >= NAME_LIMITS_SINCE
            && let Form::Object(fields) = &mut self.form
            && let Some(Self { form: Form::Object(metadata), .. }) = fields.get_mut("metadata")
        {
            for (key, limit) in NAME_LIMITS {
                if let Some(name) = metadata.get_mut(key) {
                    name.max_size = name.max_size.min(limit);
                }
            }
        }
        self
    }

    /// Whether a rule can refer to values of this shape.
    pub fn is_exposed(&self) -> bool {
        !matches!(self.form, Form::Untyped) && self.element().is_none_or(Self::is_exposed)
    }

    /// The shape of a list's elements or a map's values.
    pub fn element(&self) -> Option<&Self> {
        match &self.form {
            Form::List(list) => Some(&list.items),
            Form::Map(values) => Some(values),
            _ => None,
        }
    }

    /// The shape of the value under a key of an object or a map.
    pub fn field(&self, name: &str) -> Option<&Self> {
        match &self.form {
            Form::Object(fields) => fields.get(name),
            Form::Map(values) => Some(values),
            _ => None,
        }
    }

    pub fn new(form: Form, max_size: u64, min_bytes: u64) -> Self {
        Self { form, nullable: false, max_size, min_bytes }
    }

    fn string(node: &Schema) -> Self {
        match node.text("format") {
            Some("byte") => Self::new(Form::Bytes, bound(node, "maxLength").unwrap_or(CONTENT_BYTES), 2),
            Some("duration") => Self::new(Form::Duration, 32, 3),
            Some("date") => Self::new(Form::Date, 12, 12),
            Some("date-time") => Self::new(Form::DateTime, 32, 21),
            _ => {
                let longest_choice = node.list("enum").iter().map(|v| v.as_str().map_or(0, str::len) as u64).max();
                Self::new(Form::String, utf8_bytes(node).or(longest_choice).unwrap_or(CONTENT_BYTES), 2)
            }
        }
    }

    fn list(node: &Schema, items: Self) -> Self {
        let kind = match node.text(LIST_TYPE) {
            Some("set") => ListKind::Set,
            // The server looks escaped names up in unescaped data, so a key such as `namespace` is always absent.
            Some("map") => {
                ListKind::Map(node.list_map_keys().map(|key| escape(key).unwrap_or_else(|| key.into())).collect())
            }
            _ => ListKind::Atomic,
        };
        let max_size = bound(node, "maxItems").unwrap_or(CONTENT_BYTES / (items.min_bytes + 1));
        Self::new(Form::List(Box::new(ListShape { items, kind })), max_size, 2)
    }

    fn object(node: &Schema, is_resource: bool) -> Self {
        let mut fields: Map<_> =
            node.properties.iter().map(|(name, child)| (name.clone(), Self::of(child, false))).collect();
        if is_resource && !declares_identity(node) {
            let text = |name: &str| (name.to_owned(), Self::new(Form::String, CONTENT_BYTES, 2));
            let metadata = Form::Object([text("name"), text("generateName")].into_iter().collect());
            fields.extend([text("apiVersion"), text("kind"), ("metadata".into(), Self::new(metadata, 0, 2))]);
        }
        let always_sent = |name: &str| {
            node.required().any(|required| required == name)
                && node.properties.get(name).is_none_or(|child| child.default.is_none())
        };
        let content: u64 = fields
            .iter()
            .filter(|(name, field)| always_sent(name) && field.is_exposed())
            .map(|(name, field)| name.len() as u64 + field.min_bytes + 4)
            .sum();
        Self::new(Form::Object(fields), 0, content + 2)
    }
}

/// A size keyword such as `maxItems`.
pub fn bound(node: &Schema, keyword: &str) -> Option<u64> {
    node.keywords.get(keyword).and_then(Value::as_f64).map(|limit| limit as u64)
}

fn utf8_bytes(node: &Schema) -> Option<u64> {
    bound(node, "maxLength").map(|characters| characters.saturating_mul(4))
}

/// Whether a resource declares all four fields that rules can always read. If not, the server replaces them all.
fn declares_identity(node: &Schema) -> bool {
    let has_strings = |parent: &Schema, names: [&str; 2]| {
        names.iter().all(|name| parent.properties.get(name).is_some_and(|field| field.kind == Some(Type::String)))
    };
    has_strings(node, ["apiVersion", "kind"])
        && node.properties.get("metadata").is_some_and(|metadata| has_strings(metadata, ["name", "generateName"]))
}
