//! `x-kubernetes-validations` rules: running them on objects, and judging them as part of a CRD.
//!
//! An installed rule may use a library from the release that introduced it, and a new rule from the next one, as under the
//! default `--min-compatibility-version`.
//!
//! Not evaluated:
//!
//! - a run-time cost from 800,000 to 2,000,000 for one rule, or from 8,000,000 for one object;
//! - a rule that compares or builds more than 10,000,000 elements or bytes, or nests them more than 32 deep;
//! - an expression with more than 250 levels, or whose opening parentheses times its bytes pass 5,000,000;
//! - `format` with `%e`, with `%f` outside 0 to 999, or with `%s` of a map or of a list of more than plain scalars and lists;
//! - a time zone that this machine lacks, protobuf literals, hexadecimal floats, and map keys that are not scalars;
//! - `+` on a stored list of timestamps, durations or bytes, and from 1.37 `==` on a set of those;
//! - before 1.34: `==` on objects with a null property, `indexOf` and `lastIndexOf` from the end of a string, and
//!   `containsCIDR` of a range that starts elsewhere.
//!
//! Known differences:
//!
//! - The server loops over a map in random order, and crdplan in the order of the keys. That probably also explains why `!=`
//!   sometimes differs on a value with both a wrongly typed part and a list key that is not a scalar.
//! - The server refuses an explicit `optionalOldSelf: false` on a rule without `oldSelf`. Only a dry run finds that.

mod check;
mod compare;
mod cost;
mod cost_tracker;
mod error;
mod escape;
mod estimate;
mod evaluate;
mod expression;
mod extension;
mod fast_path;
mod library;
mod literal;
mod mentions;
mod parse;
mod rule;
mod shape;
mod syntax;
#[cfg(test)]
mod tests;
mod types;
mod validate_rules;
mod value;

use std::sync::OnceLock;

use cost_tracker::{CostTracker, RULE_COST_LIMIT};
use error::EvalError;
use evaluate::Compiled;
pub use expression::{Expression, ExpressionError, Variable};
pub use mentions::Mentions;
use parse::parse;
use rule::ValidationRule;
use shape::Shape;
use syntax::CompileError;
pub use validate_rules::validate_rules;
pub use value::characters;
use value::{Evaluated, Val};

use crate::crd::{FieldPath, KubeVersion, Schema};
use crate::json::Value;

/// The server's limit on the cost of all rules of one request.
const REQUEST_COST_LIMIT: u64 = 10_000_000;
/// The longest result of a `messageExpression` that the server uses.
const MAX_MESSAGE_BYTES: usize = 5 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FailureKind {
    False,
    /// The server fails to evaluate the rule, which ratcheting never forgives.
    Error,
    /// What the server makes of the rule is not known.
    NotEvaluated,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RuleFailure {
    pub outcome: FailureKind,
    pub uses_old_self: bool,
    /// Relative to the node that has the rule.
    pub field_path: FieldPath,
    /// The rule's message or text, and the cause of an error. It holds no stored value.
    pub rule: String,
    /// As the server words it, and so may quote stored values.
    pub message: String,
    /// The key whose absence made the evaluation fail.
    pub missing_key: Option<String>,
}

/// The cost that the rules of one request have run up.
#[derive(Debug, Default)]
pub struct RequestBudget {
    spent: u64,
}

impl RequestBudget {
    pub fn new() -> Self {
        Self::default()
    }

    /// Spends the cost of one rule, if that stays clear of both limits.
    fn affords(&mut self, cost: u64) -> bool {
        let is_clear = !is_near(cost, RULE_COST_LIMIT) && !is_near(self.spent + cost, REQUEST_COST_LIMIT);
        self.spent += if is_clear { cost } else { 0 };
        is_clear
    }
}

/// Our count of costs follows the server's closely but not exactly, so near a limit nothing is certain.
fn is_near(cost: u64, limit: u64) -> bool {
    cost > limit / 10 * 8
}

/// The rules of one schema node. Each is compiled when a value first reaches it.
#[derive(Debug)]
pub struct NodeRules {
    shape: Shape,
    server: KubeVersion,
    rules: Vec<PreparedRule>,
}

type Compilation = Result<Compiled, CompileError>;

#[derive(Debug)]
struct PreparedRule {
    rule: ValidationRule,
    field_path: FieldPath,
    uses_old_self: bool,
    program: OnceLock<Compilation>,
    message_program: OnceLock<Compilation>,
}

impl NodeRules {
    /// None where the node has no rules, or the server has no CEL.
    pub fn compile(node: &Schema, is_resource_root: bool, server: KubeVersion) -> Option<Self> {
        let prepare = |rule: ValidationRule| PreparedRule {
            field_path: rule.target(node).unwrap_or_default(),
            uses_old_self: rule.text.contains("oldSelf") && parse(&rule.text).is_ok_and(|parsed| parsed.uses_old_self),
            rule,
            program: OnceLock::new(),
            message_program: OnceLock::new(),
        };
        let rules: Vec<_> = ValidationRule::all_of(node, server).into_iter().map(prepare).collect();
        (!rules.is_empty()).then(|| Self { shape: Shape::of(node, is_resource_root), server, rules })
    }

    pub fn has_transition_rules(&self) -> bool {
        self.rules.iter().any(|rule| rule.uses_old_self)
    }

    /// Runs every rule. `old` is the paired old value: None on create, or when there is none.
    pub fn evaluate(
        &self,
        value: &Value,
        old: Option<&Value>,
        budget: &mut RequestBudget,
        failures: &mut Vec<RuleFailure>,
    ) {
        self.run(self.rules.iter(), value, old, budget, failures);
    }

    /// Runs only the rules that mention `oldSelf`.
    pub fn evaluate_transition_rules(
        &self,
        value: &Value,
        old: Option<&Value>,
        budget: &mut RequestBudget,
        failures: &mut Vec<RuleFailure>,
    ) {
        self.run(self.rules.iter().filter(|rule| rule.uses_old_self), value, old, budget, failures);
    }

    fn run<'a>(
        &'a self,
        rules: impl Iterator<Item = &'a PreparedRule>,
        value: &'a Value,
        old: Option<&'a Value>,
        budget: &mut RequestBudget,
        failures: &mut Vec<RuleFailure>,
    ) {
        if value.is_null() {
            return;
        }
        let new = Val::read(value, &self.shape);
        let old = old.filter(|old| !old.is_null());
        for prepared in rules {
            if prepared.uses_old_self && old.is_none() && !prepared.rule.old_self_is_optional {
                continue;
            }
            let program = self.program(prepared, &prepared.program, &prepared.rule.text);
            if let Ok(program) = program
                && program.cost_of_passing(&new, self.server).is_some_and(|cost| budget.affords(cost))
            {
                continue;
            }
            let read = |old| Val::read(old, &self.shape);
            let old = match old {
                _ if prepared.rule.old_self_is_optional => {
                    Val::optional(old.map(|old| read(old).unwrap_or_else(Val::Unreadable)))
                }
                Some(old) if prepared.uses_old_self || prepared.rule.message_expression.is_some() => read(old),
                _ => Ok(Val::Null),
            };
            match run_within(budget, self.server, program, &new, &old).and_then(|result| result.as_bool()) {
                Ok(true) => {}
                Ok(false) => failures.push(prepared.is_false(self.message(prepared, &new, &old, budget))),
                Err(error) => failures.push(prepared.has_failed(&error)),
            }
        }
    }

    fn program<'a>(&self, prepared: &PreparedRule, compiled: &'a OnceLock<Compilation>, text: &str) -> &'a Compilation {
        compiled.get_or_init(|| {
            let program = parse(text)?;
            let language = check::Language::of_stored_rules(self.server);
            let types = check::check(&program, &self.shape, prepared.rule.old_self_is_optional, language)?;
            Ok(Compiled::new(program, &types))
        })
    }

    /// The result of `messageExpression`, unless the server would fall back to the static message.
    fn message<'a>(
        &self,
        prepared: &'a PreparedRule,
        new: &Evaluated<'a>,
        old: &Evaluated<'a>,
        budget: &mut RequestBudget,
    ) -> Option<String> {
        let program = self.program(prepared, &prepared.message_program, prepared.rule.message_expression.as_ref()?);
        let Ok(Val::String(text)) = run_within(budget, self.server, program, new, old) else { return None };
        let text = text.trim();
        (!text.is_empty() && text.len() <= MAX_MESSAGE_BYTES && !text.contains('\n')).then(|| text.to_owned())
    }
}

fn run_within<'a>(
    budget: &mut RequestBudget,
    server: KubeVersion,
    program: &'a Compilation,
    new: &Evaluated<'a>,
    old: &Evaluated<'a>,
) -> Evaluated<'a> {
    let program = program.as_ref().map_err(|error| EvalError::unknown(error.text()))?;
    let over_budget = || EvalError::unknown("the object's rules may exceed the server's cost budget");
    if is_near(budget.spent, REQUEST_COST_LIMIT) {
        return Err(over_budget());
    }
    let mut tracker = CostTracker::on(server);
    let result = program.run(new, old, &mut tracker);
    budget.spent += tracker.cost.min(RULE_COST_LIMIT);
    if is_near(tracker.cost, RULE_COST_LIMIT) {
        tracker.check()?;
        return Err(EvalError::unknown("it may exceed the server's cost limit"));
    }
    if is_near(budget.spent, REQUEST_COST_LIMIT) { Err(over_budget()) } else { result }
}

impl PreparedRule {
    fn is_false(&self, computed_message: Option<String>) -> RuleFailure {
        let name = self.rule.name();
        let message = computed_message.unwrap_or_else(|| match self.rule.message {
            Some(_) => name.to_owned(),
            None => format!("failed rule: {name}"),
        });
        let (uses_old_self, field_path) = (self.uses_old_self, self.field_path.clone());
        RuleFailure {
            outcome: FailureKind::False,
            uses_old_self,
            field_path,
            rule: name.to_owned(),
            message,
            missing_key: None,
        }
    }

    /// The server reports an error at the node itself, whatever `fieldPath` says.
    fn has_failed(&self, error: &EvalError) -> RuleFailure {
        let name = self.rule.name();
        let (outcome, message) = if error.is_unknown() {
            (FailureKind::NotEvaluated, format!("not evaluated, as {}: {name}", error.cause()))
        } else {
            (FailureKind::Error, format!("{} evaluating rule: {name}", error.detail()))
        };
        let rule = format!("{name} ({})", error.cause());
        RuleFailure {
            outcome,
            uses_old_self: self.uses_old_self,
            field_path: FieldPath::root(),
            rule,
            message,
            missing_key: error.missing_key().map(str::to_owned),
        }
    }
}
