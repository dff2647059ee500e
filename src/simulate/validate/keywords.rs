//! One walk over a value that checks every keyword but CEL (`validate.SchemaValidator`).

use super::field_error::{FieldError, Ratcheting};
use super::node::{Bounds, Junctors, SchemaNode};
use super::number::Num;
use super::{embedded, lists};
use crate::crd::{Trail, Type};
use crate::json::{Map, Value};
use crate::simulate::cel::characters;
use crate::simulate::{Violation, ViolationKind};

/// How many entries of an `enum` a message lists.
const LISTED_ENTRIES: usize = 12;

/// What was broken, which decides the kind of violation and whether CEL rules still run.
#[derive(Clone, Copy, PartialEq)]
enum ErrorType {
    Type,
    /// A null or a failed format, which the server counts as a wrong type; or too great a size.
    Shape,
    Required,
    Enum,
    Constraint,
    NoValidValue,
}

#[derive(Default)]
pub struct KeywordWalk {
    pub errors: Vec<FieldError>,
    pub not_evaluated: Vec<Violation>,
    /// Set while a branch of a junctor is tried, where only the outcome counts: whether it has failed.
    branch_failed: Option<bool>,
}

impl KeywordWalk {
    pub fn of(node: &SchemaNode, value: &Value, trail: Trail<'_>) -> Self {
        let mut walk = Self::default();
        walk.value(node, value, trail);
        walk
    }

    fn value(&mut self, node: &SchemaNode, value: &Value, trail: Trail<'_>) {
        let has_type = self.check_type(node, value, trail);
        match value {
            Value::String(text) => self.string(node, text, value, trail),
            Value::Number(number) if let Some(limits) = &node.limits => {
                let error_type =
                    if limits.reject_every_value() { ErrorType::NoValidValue } else { ErrorType::Constraint };
                limits.check(Num::of(number), |rule| {
                    self.fail(error_type, trail, value, || rule.to_string());
                });
            }
            Value::Array(items) => self.list(node, items, value, trail),
            Value::Object(fields) => self.object(node, fields, value, trail),
            _ => {}
        }
        // On a value of the wrong type, `enum` and the junctors would only repeat that error.
        if has_type {
            self.check_enum(node, value, trail);
            if !value.is_null()
                && let Some(junctors) = &node.junctors
            {
                self.junctors(junctors, value, trail);
            }
        }
    }

    fn fail(&mut self, error_type: ErrorType, trail: Trail<'_>, value: &Value, rule: impl FnOnce() -> String) {
        if let Some(failed) = &mut self.branch_failed {
            *failed = true;
            return;
        }
        let kind = match error_type {
            ErrorType::Type => ViolationKind::WrongType,
            ErrorType::Required => ViolationKind::Required,
            ErrorType::Enum => ViolationKind::Enum,
            ErrorType::NoValidValue => ViolationKind::NoValidValue,
            ErrorType::Shape | ErrorType::Constraint => ViolationKind::Other,
        };
        let path = trail.to_path();
        // An absent field is an error of the object that lacks it.
        let ratcheting = Ratcheting::IfUnchanged(path.0.len() - usize::from(error_type == ErrorType::Required));
        let error = FieldError::new(path, kind, rule(), Some(value));
        self.errors.push(FieldError {
            ratcheting,
            stops_rules: !matches!(error_type, ErrorType::Constraint | ErrorType::NoValidValue),
            ..error
        });
    }

    fn check_type(&mut self, node: &SchemaNode, value: &Value, trail: Trail<'_>) -> bool {
        let is_numeric = || node.has_type(Type::Integer) || node.has_type(Type::Number);
        let fits = match (value, Type::of(value)) {
            (_, None) => node.nullable || node.type_name().is_none(),
            (_, Some(actual)) if node.has_type(actual) => true,
            _ if node.type_name().is_none() && node.format.is_none() => true,
            (Value::Number(number), _) => {
                node.has_type(Type::Number) || (node.has_type(Type::Integer) && Num::of(number).counts_as_integer())
            }
            // A known format takes the place of the type for these two.
            (Value::String(_) | Value::Array(_), _) => node.format.is_some() && !is_numeric(),
            _ => false,
        };
        match node.type_name() {
            _ if fits => {}
            Some(name) if !value.is_null() => {
                self.fail(ErrorType::Type, trail, value, || format!("must be of type {name}"))
            }
            Some(_) => self.fail(ErrorType::Shape, trail, &Value::Array(Vec::new()), || "must not be null".into()),
            None => self.fail(ErrorType::Shape, trail, value, || "must be a string, since it has a format".into()),
        }
        fits
    }

    fn check_enum(&mut self, node: &SchemaNode, value: &Value, trail: Trail<'_>) {
        let matches = |entry: &Value| match value {
            Value::Null => false,
            Value::Number(number) => Num::of(number).matches_entry(entry),
            _ => entry == value,
        };
        if !node.allowed.is_empty() && !node.allowed.iter().any(matches) {
            self.fail(ErrorType::Enum, trail, value, || {
                let listed: Vec<_> = node.allowed.iter().take(LISTED_ENTRIES).map(Value::to_string).collect();
                let more = node.allowed.len() - listed.len();
                let more = if more > 0 { format!(" and {more} more") } else { String::new() };
                format!("must be one of {}{more}", listed.join(", "))
            });
        }
    }

    fn check_size(&mut self, bounds: Bounds, size: usize, unit: &str, value: &Value, trail: Trail<'_>) -> bool {
        let plural = |count| if count == 1 { "" } else { "s" };
        if let Some(max) = bounds.max.filter(|max| size as i64 > *max) {
            self.fail(ErrorType::Shape, trail, value, || format!("must have at most {max} {unit}{}", plural(max)));
        } else if let Some(min) = bounds.min.filter(|min| (size as i64) < *min) {
            self.fail(ErrorType::Constraint, trail, value, || {
                format!("must have at least {min} {unit}{}", plural(min))
            });
        } else {
            return true;
        }
        false
    }

    fn string(&mut self, node: &SchemaNode, text: &str, value: &Value, trail: Trail<'_>) {
        let is_unbounded = node.length.min.is_none() && node.length.max.is_none();
        let has_length = is_unbounded || self.check_size(node.length, characters(text), "character", value, trail);
        if has_length && let Some(pattern) = &node.pattern {
            let rule = || format!("must match the pattern {}", pattern.source);
            match pattern.regex() {
                Some(regex) if regex.is_match(text) => {}
                Some(_) => self.fail(ErrorType::Constraint, trail, value, rule),
                None => self.not_evaluated.push(Violation {
                    validated_depth: trail.to_path().0.len(),
                    path: trail.to_path(),
                    kind: ViolationKind::Other,
                    rule: rule(),
                    message: "the pattern could not be compiled".into(),
                    missing_key: None,
                }),
            }
        }
        if let Some((name, _)) = node.format.as_ref().filter(|(_, is_valid)| !is_valid(text)) {
            self.fail(ErrorType::Shape, trail, value, || format!("must have the format {name}"));
        }
    }

    fn list(&mut self, node: &SchemaNode, items: &[Value], value: &Value, trail: Trail<'_>) {
        self.check_size(node.item_count, items.len(), "item", value, trail);
        lists::check(&node.list_type, items, trail, &mut self.errors);
        if let Some(item_node) = &node.items {
            for (index, item) in items.iter().enumerate() {
                self.value(item_node, item, Trail::Index(&trail, index));
            }
        }
    }

    fn object(&mut self, node: &SchemaNode, fields: &Map, value: &Value, trail: Trail<'_>) {
        self.check_size(node.key_count, fields.len(), "key", value, trail);
        for name in node.required.iter().filter(|name| !fields.contains_key(name)) {
            self.fail(ErrorType::Required, Trail::Field(&trail, name), value, || "is required".into());
        }
        if node.embedded_resource && !matches!(trail, Trail::Root) {
            embedded::check(value, trail, &mut self.errors);
        }
        for (key, child) in fields {
            match node.field(key) {
                Some(child_node) => self.value(child_node, child, Trail::Field(&trail, key)),
                None if node.forbids_other_keys => {
                    self.fail(ErrorType::Constraint, Trail::Field(&trail, key), value, || "is a forbidden key".into());
                }
                None => {}
            }
        }
    }

    fn junctors(&mut self, junctors: &Junctors, value: &Value, trail: Trail<'_>) {
        let earlier = self.errors.len();
        for branch in &junctors.all_of {
            self.value(branch, value, trail);
        }
        // Ratcheting pairs no value inside a junctor with an old one.
        for error in &mut self.errors[earlier..] {
            error.ratcheting = Ratcheting::IfUnchanged(trail.to_path().0.len());
        }
        if !junctors.any_of.is_empty() && !junctors.any_of.iter().any(|branch| self.passes(branch, value, trail)) {
            self.fail(ErrorType::Constraint, trail, value, || "must match at least one schema of anyOf".into());
        }
        let matching = junctors.one_of.iter().filter(|branch| self.passes(branch, value, trail)).count();
        if !junctors.one_of.is_empty() && matching != 1 {
            self.fail(ErrorType::Constraint, trail, value, || "must match exactly one schema of oneOf".into());
        }
        if junctors.not.as_ref().is_some_and(|branch| self.passes(branch, value, trail)) {
            self.fail(ErrorType::Constraint, trail, value, || "must not match the schema of not".into());
        }
    }

    fn passes(&mut self, branch: &SchemaNode, value: &Value, trail: Trail<'_>) -> bool {
        let outer = self.branch_failed.replace(false);
        self.value(branch, value, trail);
        std::mem::replace(&mut self.branch_failed, outer) == Some(false)
    }
}
