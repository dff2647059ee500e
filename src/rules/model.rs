//! The rules format: the user's decisions.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::{FieldPath, Segment, Type};
use crate::json::Value;
use crate::simulate::cel::Expression;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RulesFile {
    /// `crdplan/v1`.
    pub api_version: String,
    /// `Rules`.
    pub kind: String,
    /// Applied in order.
    pub rules: Option<Vec<RuleInFile>>,
}

/// In a rules file, `when` stands beside `crd`. In a plan, it stands inside the rule.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct RuleInFile {
    /// The CRD's name, `<plural>.<group>`.
    pub crd: String,
    /// The rule applies only where this is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when: Option<Expression>,
    #[serde(flatten)]
    pub verb: Verb,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rule {
    /// The CRD's name, `<plural>.<group>`.
    pub crd: String,
    #[serde(flatten)]
    pub verb: Verb,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
pub enum Verb {
    /// Carries a value to another path.
    Move {
        from: FieldPath,
        to: FieldPath,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        when: Option<Expression>,
    },
    /// Replaces the listed values. Others stay.
    Map {
        path: FieldPath,
        values: BTreeMap<String, Value>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        when: Option<Expression>,
    },
    /// Changes a value's type, where that loses nothing, or replaces the value by that of an expression.
    Convert {
        path: FieldPath,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        to: Option<ScalarType>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expression: Option<Expression>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        when: Option<Expression>,
    },
    /// Gives a field a value, or that of an expression, where it is absent.
    Set {
        path: FieldPath,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        value: Value,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        expression: Option<Expression>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        when: Option<Expression>,
    },
    /// Lets a value go.
    Drop {
        path: FieldPath,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        when: Option<Expression>,
    },
    /// Copies the objects into the CRD that replaces this one.
    Copy {
        to: String,
        /// Where copies of cluster-scoped objects go, if the new CRD is namespaced.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        namespace: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        when: Option<Expression>,
    },
    /// Takes a finding as it is.
    Accept {
        check: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        path: Option<FieldPath>,
        reason: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ScalarType {
    String,
    Integer,
    Number,
    Boolean,
}

impl ScalarType {
    /// None for an object or an array.
    pub fn of(kind: Type) -> Option<Self> {
        match kind {
            Type::String => Some(Self::String),
            Type::Integer => Some(Self::Integer),
            Type::Number => Some(Self::Number),
            Type::Boolean => Some(Self::Boolean),
            Type::Object | Type::Array => None,
        }
    }
}

/// How far a transform goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    /// Writes the new fields and leaves the old ones for the operator that still runs.
    Expand,
    /// Leaves only the new fields.
    Contract,
}

impl Verb {
    /// The rule in a few words, without its values.
    pub fn summary(&self) -> String {
        match self {
            Self::Move { from, to, .. } => format!("move {from} to {to}"),
            Self::Map { path, .. } => format!("map {path}"),
            Self::Convert { path, .. } => format!("convert {path}"),
            Self::Set { path, .. } => format!("set {path}"),
            Self::Drop { path, .. } => format!("drop {path}"),
            Self::Copy { to, .. } => format!("copy to {to}"),
            Self::Accept { check, .. } => format!("accept {check}"),
        }
    }

    /// The rule's key in a rules file.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Move { .. } => "move",
            Self::Map { .. } => "map",
            Self::Convert { .. } => "convert",
            Self::Set { .. } => "set",
            Self::Drop { .. } => "drop",
            Self::Copy { .. } => "copy",
            Self::Accept { .. } => "accept",
        }
    }

    /// Whether the rule changes the field at `path`, or one that contains it.
    pub fn changes(&self, path: &FieldPath) -> bool {
        !self.picks_children() && self.subject().into_iter().chain(self.writes()).any(|changed| changed.contains(path))
    }

    /// Whether it drops some of a map's values or a list's elements, and so says nothing about those that stay.
    pub(super) fn picks_children(&self) -> bool {
        matches!(self, Self::Drop { path, when: Some(_) } if path.0.last().is_some_and(Segment::is_wildcard))
    }

    pub fn when(&self) -> Option<&Expression> {
        match self {
            Self::Move { when, .. }
            | Self::Map { when, .. }
            | Self::Convert { when, .. }
            | Self::Set { when, .. }
            | Self::Drop { when, .. }
            | Self::Copy { when, .. } => when.as_ref(),
            Self::Accept { .. } => None,
        }
    }

    pub fn expression(&self) -> Option<&Expression> {
        match self {
            Self::Convert { expression, .. } | Self::Set { expression, .. } => expression.as_ref(),
            _ => None,
        }
    }

    /// Whether its `when` or its `expression` has this word, and so may read a variable or a field of that name.
    pub fn mentions(&self, word: &str) -> bool {
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        self.when().into_iter().chain(self.expression()).map(Expression::text).any(|text| {
            let stands_alone =
                |at: usize| !text[..at].ends_with(is_in_word) && !text[at + word.len()..].starts_with(is_in_word);
            text.match_indices(word).any(|(at, _)| stands_alone(at))
        })
    }

    /// Whether it is a `set` whose result depends on the object.
    pub fn is_computed_set(&self) -> bool {
        matches!(self, Self::Set { .. }) && self.when().or(self.expression()).is_some()
    }

    /// The path that the rule looks at, if it changes objects.
    pub fn subject(&self) -> Option<&FieldPath> {
        match self {
            Self::Move { from: path, .. }
            | Self::Map { path, .. }
            | Self::Convert { path, .. }
            | Self::Set { path, .. }
            | Self::Drop { path, .. } => Some(path),
            Self::Copy { .. } | Self::Accept { .. } => None,
        }
    }

    /// The path at which it puts a value.
    pub fn writes(&self) -> Option<&FieldPath> {
        match self {
            Self::Move { to, .. } => Some(to),
            Self::Drop { .. } => None,
            other => other.subject(),
        }
    }

    /// For a `move`, the concrete path of each value that it would take from an object, and where that would go.
    pub fn moves_in(&self, object: &Value) -> Vec<(FieldPath, FieldPath)> {
        let Self::Move { from, to, .. } = self else { return Vec::new() };
        from.expand(object).into_iter().map(|source| (source.clone(), super::places::bind(to, from, &source))).collect()
    }

    /// The path that it leaves empty in every object. What a rule with a condition leaves there is still data.
    pub fn removes(&self) -> Option<&FieldPath> {
        self.may_remove().filter(|_| self.when().is_none())
    }

    /// The path that it leaves empty wherever it applies.
    pub fn may_remove(&self) -> Option<&FieldPath> {
        match self {
            Self::Move { from, to, .. } if !from.contains(to) => Some(from),
            Self::Drop { path, .. } => Some(path),
            _ => None,
        }
    }
}
