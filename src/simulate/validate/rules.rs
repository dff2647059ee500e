//! Takes each CEL rule to the values that it applies to (`cel.Validator`).

use super::field_error::{FieldError, Ratcheting};
use super::lists::Lookup;
use super::node::{ListType, SchemaNode};
use crate::crd::{KubeVersion, Schema, Trail};
use crate::json::Value;
use crate::simulate::cel::{FailureKind, NodeRules, RequestBudget, RuleFailure};
use crate::simulate::{Violation, ViolationKind};

/// What the rules say about creating a value and about updating to it. Most rules run once for both.
#[derive(Default)]
pub struct RuleResults {
    /// From the root's own rules.
    pub root_on_create: Vec<Violation>,
    /// From all other rules.
    pub on_create: Vec<Violation>,
    pub on_update: Vec<FieldError>,
    pub not_evaluated: Vec<Violation>,
}

pub struct RuleWalk<'a> {
    schema: &'a Schema,
    is_resource: bool,
    server: KubeVersion,
    budget: RequestBudget,
    results: RuleResults,
}

impl<'a> RuleWalk<'a> {
    /// `is_resource` tells the schema of a whole object from that of a field.
    pub fn new(schema: &'a Schema, is_resource: bool, server: KubeVersion) -> Self {
        Self { schema, is_resource, server, budget: RequestBudget::new(), results: RuleResults::default() }
    }

    pub fn run(mut self, root: &SchemaNode, old: Option<&Value>, new: &Value) -> RuleResults {
        self.value(root, old, new, Trail::Root);
        self.results
    }

    /// What the root's own rules say about creating `new`.
    pub fn run_root_only(mut self, root: &SchemaNode, new: &Value) -> Vec<Violation> {
        if let Some(rules) = self.rules_of(root) {
            self.evaluate(rules, None, new, Trail::Root);
        }
        self.results.root_on_create
    }

    fn rules_of<'n>(&self, node: &'n SchemaNode) -> Option<&'n NodeRules> {
        node.rules.as_ref()?.compiled(self.schema, self.is_resource, self.server)
    }

    fn value(&mut self, node: &SchemaNode, old: Option<&Value>, new: &Value, trail: Trail<'_>) {
        if let Some(rules) = self.rules_of(node) {
            self.evaluate(rules, old, new, trail);
        }
        match (new, node.items.as_deref()) {
            (Value::Object(fields), _) => {
                for (key, child) in fields {
                    if let Some(child_node) = node.field(key).filter(|child_node| child_node.leads_to_rules) {
                        self.value(child_node, old.and_then(|old| old.get(key)), child, Trail::Field(&trail, key));
                    }
                }
            }
            (Value::Array(items), Some(item_node)) if item_node.leads_to_rules => {
                let old_items = match (&node.list_type, old) {
                    (ListType::Map(keys), Some(Value::Array(old))) => Some(Lookup::new(old, keys)),
                    _ => None,
                };
                for (index, item) in items.iter().enumerate() {
                    let old = old_items.as_ref().and_then(|old_items| old_items.partner(item));
                    self.value(item_node, old, item, Trail::Index(&trail, index));
                }
            }
            _ => {}
        }
    }

    fn evaluate(&mut self, rules: &NodeRules, old: Option<&Value>, new: &Value, trail: Trail<'_>) {
        let is_transition = old.is_some() && rules.has_transition_rules();
        let mut failures = Vec::new();
        rules.evaluate(new, None, &mut self.budget, &mut failures);
        for failure in failures.drain(..) {
            let holds_for_update = !(is_transition && failure.uses_old_self);
            if let Some(error) = self.error(failure, trail) {
                match trail {
                    Trail::Root => self.results.root_on_create.push(error.violation.clone()),
                    _ => self.results.on_create.push(error.violation.clone()),
                }
                self.results.on_update.extend(holds_for_update.then_some(error));
            }
        }
        if is_transition {
            rules.evaluate_transition_rules(new, old, &mut self.budget, &mut failures);
            for failure in failures {
                let error = self.error(failure, trail);
                self.results.on_update.extend(error);
            }
        }
    }

    /// Returns None for a rule that was not evaluated, and records that rule in `not_evaluated`.
    fn error(&mut self, failure: RuleFailure, trail: Trail<'_>) -> Option<FieldError> {
        let mut path = trail.to_path();
        let ratchets = failure.outcome == FailureKind::False && !failure.uses_old_self;
        let validated_depth = path.0.len();
        let ratcheting = if ratchets { Ratcheting::IfUnchanged(validated_depth) } else { Ratcheting::Never };
        path.0.extend(failure.field_path.0);
        let violation = Violation {
            path,
            kind: ViolationKind::Cel,
            rule: failure.rule,
            message: failure.message,
            missing_key: failure.missing_key,
            validated_depth,
        };
        if failure.outcome == FailureKind::NotEvaluated {
            self.results.not_evaluated.push(violation);
            return None;
        }
        Some(FieldError { violation, ratcheting, stops_rules: false })
    }
}
