//! Whether the server would accept the rules of a schema.

use foldhash::HashSet;

use super::check::{Language, check};
use super::estimate::{Estimate, estimate};
use super::parse::parse;
use super::rule::ValidationRule;
use super::shape::{REQUEST_BYTES, Shape, bound};
use super::syntax::CompileError;
use super::types::Ty;
use crate::crd::schema::LIST_TYPE;
use crate::crd::{Additional, FieldPath, KubeVersion, Schema, Segment, Type};

/// The server's limits on estimated cost.
const RULE_LIMIT: u64 = 10_000_000;
const SCHEMA_LIMIT: u64 = 100_000_000;
/// How far over a limit, in percent, an estimate must be before we trust it to be the server's verdict too.
const MARGIN: u64 = 25;

const REASONS: [&str; 4] = ["FieldValueInvalid", "FieldValueForbidden", "FieldValueRequired", "FieldValueDuplicate"];

/// Each entry names the node that has the rule, and says what is the matter.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RuleValidation {
    pub refused: Vec<(FieldPath, String)>,
    /// What the server may accept or refuse.
    pub unchecked: Vec<(FieldPath, String)>,
}

/// Judges the rules of one version's schema, in a write that replaces `installed`.
pub fn validate_rules(schema: &Schema, installed: Option<&Schema>, server: KubeVersion) -> RuleValidation {
    let mut stored = HashSet::default();
    if let Some(installed) = installed {
        installed.walk(&mut |_, node| {
            let rules = ValidationRule::all_of(node, server).into_iter();
            stored.extend(rules.flat_map(|rule| [Some(rule.text), rule.message_expression]).flatten());
        });
    }
    let is_unchanged = installed == Some(schema);
    let mut validator =
        RuleValidator { server, stored, is_unchanged, total: Estimate::default(), result: RuleValidation::default() };
    validator.node(schema, &Position { path: FieldPath::root(), occurrences: Some(1), is_paired: true });
    // A rule that is over its own limit is the cause, and has been named.
    if validator.result == RuleValidation::default() {
        validator.judge_cost(&FieldPath::root(), "all rules together", validator.total, SCHEMA_LIMIT);
    }
    validator.result
}

struct RuleValidator {
    server: KubeVersion,
    /// Expressions that are installed already. They may use a library in the release that introduces it.
    stored: HashSet<String>,
    /// The server does not hold an unchanged schema to the limit for one rule.
    is_unchanged: bool,
    total: Estimate,
    result: RuleValidation,
}

struct Position {
    path: FieldPath,
    /// How often the node can occur in one object. None below a list or map with no bound.
    occurrences: Option<u64>,
    /// Whether a value here can be paired with an old one.
    is_paired: bool,
}

impl RuleValidator {
    fn node(&mut self, node: &Schema, position: &Position) {
        let rules = ValidationRule::all_of(node, self.server);
        if !rules.is_empty() {
            let mut shape = Shape::of(node, position.path.is_root());
            if position.path.is_root() || node.embedded_resource {
                shape = shape.with_name_limits(self.server);
            }
            for rule in &rules {
                self.rule(rule, node, &shape, position);
            }
        }
        let repeats = match node.kind {
            Some(Type::Array) => bound(node, "maxItems"),
            _ if node.additional != Additional::Absent => bound(node, "maxProperties"),
            _ => Some(1),
        };
        let occurrences = position.occurrences.zip(repeats).map(|(outer, inner)| outer.saturating_mul(inner));
        for (segment, child) in node.children() {
            let is_paired = position.is_paired && (segment != Segment::EachItem || node.text(LIST_TYPE) == Some("map"));
            self.node(child, &Position { path: position.path.join(segment), occurrences, is_paired });
        }
    }

    fn rule(&mut self, rule: &ValidationRule, node: &Schema, shape: &Shape, position: &Position) {
        let path = &position.path;
        let subject = format!("rule `{}`", rule.text.split_whitespace().collect::<Vec<_>>().join(" "));
        let occurrences = position.occurrences.unwrap_or(REQUEST_BYTES / (shape.min_bytes + 1));
        if let Some(cause) = bad_setting(rule, node).or_else(|| misused_old_self(rule, position)) {
            return self.result.refused.push((path.clone(), format!("{subject}: {cause}")));
        }
        let message = rule.message_expression.as_ref();
        let message = message.map(|text| (text, "string", format!("messageExpression of {subject}"), 1));
        for (text, result, subject, times) in [(&rule.text, "bool", subject, occurrences)].into_iter().chain(message) {
            match self.compile(text, result, rule, shape) {
                Ok(cost) => {
                    self.total.add(cost.times(times));
                    if !self.is_unchanged {
                        self.judge_cost(path, &subject, cost.times(times), RULE_LIMIT);
                    }
                }
                Err(error) => {
                    let is_certain = match error {
                        CompileError::Invalid(_) => true,
                        CompileError::Undeclared(_) => self.server <= KubeVersion::NEWEST,
                        CompileError::Unsupported(_) => false,
                    };
                    let list = if is_certain { &mut self.result.refused } else { &mut self.result.unchecked };
                    return list.push((path.clone(), format!("{subject} does not compile: {}", error.text())));
                }
            }
        }
    }

    fn compile(
        &self,
        text: &str,
        result_type: &str,
        rule: &ValidationRule,
        shape: &Shape,
    ) -> Result<Estimate, CompileError> {
        let program = parse(text)?;
        let language = if self.stored.contains(text) { Language::of_stored_rules } else { Language::of_new_rules };
        let types = check(&program, shape, rule.old_self_is_optional, language(self.server))?;
        match &types[program.root.id] {
            ty if ty.is(result_type) || matches!(ty, Ty::Open) => Ok(estimate(&program, &types, shape)),
            ty => Err(CompileError::Invalid(format!("it must evaluate to a {result_type}, and its type is {ty}"))),
        }
    }

    fn judge_cost(&mut self, path: &FieldPath, subject: &str, cost: Estimate, limit: u64) {
        const ADVICE: &str = "bound the lists, maps and strings with maxItems, maxProperties and maxLength";
        if cost.at_least > limit + limit / 100 * MARGIN && !self.is_unchanged {
            let factor = match cost.at_least as f64 / limit as f64 {
                factor @ ..=100.0 => format!("{factor:.1}x"),
                _ => "more than 100x".into(),
            };
            let cause = format!("estimated cost of {subject} exceeds budget by a factor of {factor}: {ADVICE}");
            self.result.refused.push((path.clone(), cause));
        } else if cost.at_most > limit {
            self.result.unchecked.push((path.clone(), format!("estimated cost of {subject} may exceed budget")));
        }
    }
}

fn bad_setting(rule: &ValidationRule, node: &Schema) -> Option<&'static str> {
    let is_blank = |text: &String| text.trim().is_empty();
    let has_line_break = |text: &String| text.trim().contains(['\n', '\r']);
    let errors = [
        (is_blank(&rule.text), "the rule is empty"),
        (rule.message.as_ref().is_some_and(is_blank), "message must not be blank"),
        (rule.message.as_ref().is_some_and(has_line_break), "message must not contain line breaks"),
        (rule.message.is_none() && has_line_break(&rule.text), "a rule with line breaks must have a message"),
        (rule.message_expression.as_ref().is_some_and(is_blank), "messageExpression must not be blank"),
        (rule.reason.as_deref().is_some_and(|reason| !REASONS.contains(&reason)), "reason is not a supported value"),
        (rule.target(node).is_none(), "fieldPath must lead to a declared field, without list indexes"),
    ];
    errors.into_iter().find_map(|(applies, cause)| applies.then_some(cause))
}

fn misused_old_self(rule: &ValidationRule, position: &Position) -> Option<&'static str> {
    match parse(&rule.text).ok()?.uses_old_self {
        true if !position.is_paired => Some("oldSelf cannot be used below a list whose list type is not map"),
        false if rule.old_self_is_optional => Some("optionalOldSelf may be set only if the rule uses oldSelf"),
        _ => None,
    }
}
