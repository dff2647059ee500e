//! Defaulting (`defaulting.Default`): top-down, after pruning, never creating an absent parent.

use super::prune::NULL_HANDLING_SINCE;
use crate::crd::{FieldPath, KubeVersion, Schema, Segment, Trail};
use crate::json::Value;

/// The part of a schema that leads to defaults, so that an object is walked only there.
#[derive(Debug, Default)]
pub struct Defaults {
    value: Option<Value>,
    keeps_null: bool,
    properties: Vec<(String, Defaults)>,
    values: Option<Box<Defaults>>,
    items: Option<Box<Defaults>>,
}

impl Defaults {
    pub fn of(schema: &Schema) -> Self {
        Self::for_server(schema, KubeVersion::NEWEST)
    }

    pub fn for_server(schema: &Schema, server: KubeVersion) -> Self {
        let keeps_null = schema.nullable || server < NULL_HANDLING_SINCE;
        let mut defaults = Self { value: schema.default.clone(), keeps_null, ..Self::default() };
        for (segment, child) in schema.children() {
            let child = Self::for_server(child, server);
            match segment {
                _ if child.is_empty() => {}
                Segment::Field(name) => defaults.properties.push((name, child)),
                Segment::EachValue => defaults.values = Some(Box::new(child)),
                Segment::EachItem | Segment::Index(_) => defaults.items = Some(Box::new(child)),
            }
        }
        defaults
    }

    fn is_empty(&self) -> bool {
        self.value.is_none() && self.properties.is_empty() && self.values.is_none() && self.items.is_none()
    }

    /// The highest concrete paths that defaulting would fill.
    pub fn missing(&self, object: &Value) -> Vec<FieldPath> {
        let mut found = Vec::new();
        self.find(Some(object), Trail::Root, &mut found);
        found
    }

    fn find(&self, value: Option<&Value>, trail: Trail<'_>, found: &mut Vec<FieldPath>) {
        match value {
            Some(Value::Object(fields)) => {
                for (name, child) in &self.properties {
                    child.find(fields.get(name), Trail::Field(&trail, name), found);
                }
                if let Some(values) = &self.values {
                    for (key, value) in fields {
                        values.find(Some(value), Trail::Field(&trail, key), found);
                    }
                }
            }
            Some(Value::Array(elements)) => {
                if let Some(items) = &self.items {
                    for (index, item) in elements.iter().enumerate() {
                        items.find(Some(item), Trail::Index(&trail, index), found);
                    }
                }
            }
            _ if self.default_for(value).is_some() => found.push(trail.to_path()),
            _ => {}
        }
    }

    fn default_for(&self, current: Option<&Value>) -> Option<&Value> {
        let is_unset = current.is_none_or(|value| value.is_null() && !self.keeps_null);
        if is_unset { self.value.as_ref() } else { None }
    }

    pub fn apply(&self, value: &mut Value) {
        if let Some(default) = self.default_for(Some(value)) {
            *value = default.clone();
        }
        match value {
            Value::Object(fields) => {
                for (name, child) in &self.properties {
                    match (fields.get_mut(name), &child.value) {
                        (Some(present), _) => child.apply(present),
                        (None, Some(default)) => child.apply(fields.get_or_insert_with(name, || default.clone())),
                        (None, None) => {}
                    }
                }
                if let Some(values) = &self.values {
                    for value in fields.values_mut() {
                        values.apply(value);
                    }
                }
            }
            Value::Array(elements) => {
                if let Some(items) = &self.items {
                    for item in elements {
                        items.apply(item);
                    }
                }
            }
            _ => {}
        }
    }
}

#[test]
fn defaults_fill_present_parents_only() {
    use crate::json::json;
    let child = json!({"a": {"default": 1}, "n": {"default": 2, "nullable": true}});
    let schema = json!({"properties": {
        "absent": {"properties": child}, "created": {"default": {"a": 9}, "properties": child},
        "list": {"items": {"properties": child}},
    }});
    let defaults = Defaults::of(&Schema::from_json(&schema));
    let mut object = json!({"list": [{"a": null, "n": null}]});
    let missing: Vec<_> = defaults.missing(&object).iter().map(ToString::to_string).collect();
    assert_eq!(missing, ["created", "list[0].a"]);
    defaults.apply(&mut object);
    assert_eq!(object, json!({"created": {"a": 9, "n": 2}, "list": [{"a": 1, "n": null}]}));
}
