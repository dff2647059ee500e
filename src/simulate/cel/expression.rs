//! The expressions of a rules file: CEL with Kubernetes' libraries and no static types, from JSON values to a JSON value.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::compare::entries;
use super::cost_tracker::{CostTracker, RULE_COST_LIMIT};
use super::error::{ABSENT_FROM_PATCH, EvalError};
use super::evaluate::Compiled;
use super::syntax::CompileError;
use super::value::{Evaluated, Val, read_dynamic};
use super::{REQUEST_COST_LIMIT, RequestBudget, check, parse};
use crate::crd::number;
use crate::json::{Map, Value};

const VARIABLES: [&str; 4] = ["object", "parent", "self", "key"];

#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Expression {
    text: String,
    compiled: Arc<Compiled>,
}

/// The values of `object`, `parent`, `self` and `key`.
pub type Variables<'a> = [Variable<'a>; 4];

#[derive(Clone, Copy)]
pub struct Variable<'a> {
    pub value: &'a Value,
    /// Whether its maps, outside lists, may have more keys than it shows. That is so in a patch.
    pub is_partial: bool,
}

#[derive(Debug, PartialEq, Eq)]
pub enum ExpressionError {
    /// The result depends on a key that a partial value does not show.
    Incomplete,
    /// The cause holds no stored value.
    Failed(String),
}

impl Expression {
    pub fn text(&self) -> &str {
        &self.text
    }

    /// An empty optional gives null. `budget` is that of all the expressions for one object.
    pub fn evaluate(&self, variables: Variables<'_>, budget: &mut RequestBudget) -> Result<Value, ExpressionError> {
        let values = variables.map(|variable| read_dynamic(variable.value, variable.is_partial));
        let mut tracker = CostTracker::default();
        let result = self.compiled.run_with(&values, &mut tracker).and_then(|result| to_json(&result, &mut tracker));
        budget.spent += tracker.cost;
        if tracker.cost > RULE_COST_LIMIT || budget.spent > REQUEST_COST_LIMIT {
            return Err(ExpressionError::Failed("the cost limit is exceeded".into()));
        }
        result.map_err(|error| match error.cause() {
            ABSENT_FROM_PATCH => ExpressionError::Incomplete,
            cause => ExpressionError::Failed(cause.to_owned()),
        })
    }
}

impl TryFrom<String> for Expression {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let compile = || {
            let program = parse::parse_with(&text, &VARIABLES)?;
            let types = check::check_without_types(&program, VARIABLES.len())?;
            Ok(Compiled::new(program, &types))
        };
        match compile() {
            Ok(compiled) => Ok(Self { text, compiled: Arc::new(compiled) }),
            Err(error) => Err(with_position(&error, &text)),
        }
    }
}

/// A syntax error has its line and column already. Any other error quotes the name that it is about.
fn with_position(error: &CompileError, text: &str) -> String {
    let message = error.text();
    let name = message.split('\'').nth(1).filter(|_| !message.starts_with("syntax error"));
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let position = name.and_then(|name| {
        let mut found = text.match_indices(name).map(|(at, _)| at);
        found.find(|at| !text[..*at].ends_with(is_word) && !text[at + name.len()..].starts_with(is_word))
    });
    let Some(before) = position.map(|at| &text[..at]) else { return message.to_owned() };
    let column = before.chars().rev().take_while(|c| *c != '\n').count() + 1;
    format!("error at {}:{column}: {message}", before.matches('\n').count() + 1)
}

fn to_json(value: &Val<'_>, tracker: &mut CostTracker) -> Result<Value, EvalError> {
    tracker.work(1)?;
    Ok(match value {
        Val::Null | Val::Optional(None) => Value::Null,
        Val::Optional(Some(inner)) => to_json(inner, tracker)?,
        Val::Bool(value) => (*value).into(),
        Val::Int(value) => (*value).into(),
        Val::Uint(value) if let Ok(value) = i64::try_from(*value) => value.into(),
        Val::Double(value) if value.is_finite() => number(*value),
        Val::String(text) => tracker.work(text.len()).map(|()| Value::from(&**text))?,
        Val::List(list) => list.iter().map(|item| to_json(&item?, tracker)).collect::<Result<_, _>>()?,
        Val::Fields(..) | Val::Map(_) => {
            let entry = |(key, value): (Val<'_>, Evaluated<'_>)| match key {
                Val::String(key) => Ok((key.to_string(), to_json(&value?, tracker)?)),
                _ => Err(EvalError::error("the result has a map whose keys are not strings")),
            };
            entries(value)?.into_iter().map(entry).collect::<Result<Map, _>>()?.into()
        }
        other => return Err(EvalError::error(format!("JSON cannot hold the result, a {}", other.type_name()))),
    })
}

impl From<Expression> for String {
    fn from(expression: Expression) -> Self {
        expression.text
    }
}

impl PartialEq for Expression {
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl fmt::Debug for Expression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl JsonSchema for Expression {
    fn schema_name() -> Cow<'static, str> {
        "Expression".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"type": "string", "description": "CEL, with the variables object, parent, self and key."})
    }
}
