//! Runs the simulator's validation on one node of a schema, without an object around the value.

use std::sync::Arc;

use super::node::Node;
use crate::crd::schema::{LIST_TYPE, VALIDATIONS};
use crate::crd::{KubeVersion, Schema, Type, Version};
use crate::json::{Map, Value};
use crate::simulate::cel::{FailureKind, NodeRules, RequestBudget, RuleFailure};
use crate::simulate::validate::Validator;
use crate::simulate::{Defaults, ValidationResult, ViolationKind};

/// The field of a made-up root under which a value is validated.
const HOLDER: &str = "value";

pub struct NodeValidator {
    validator: Validator,
    defaults: Defaults,
    is_root: bool,
}

impl NodeValidator {
    /// Validates the node and everything below it.
    pub fn whole(node: Node<'_>, kube_version: KubeVersion) -> Self {
        Self::new(node, node.schema.clone(), kube_version)
    }

    /// Validates only the keywords that `risk::keywords` compares: no type, `required`, list type, rule or child.
    pub fn own_keywords(node: Node<'_>, kube_version: KubeVersion) -> Self {
        let mut keywords = node.schema.keywords.clone();
        keywords.retain(|keyword, _| ![VALIDATIONS, LIST_TYPE, "required"].contains(&keyword.as_str()));
        let Schema { kind, int_or_string, embedded_resource, .. } = *node.schema;
        let schema = Schema { kind, int_or_string, embedded_resource, keywords, nullable: true, ..Schema::default() };
        Self::new(node, schema, kube_version)
    }

    fn new(node: Node<'_>, schema: Schema, kube_version: KubeVersion) -> Self {
        let root = if node.is_root {
            schema
        } else {
            Schema { properties: Map::from_iter([(HOLDER, schema)]).into(), ..Schema::of_type(Type::Object) }
        };
        let version = Version {
            name: String::new(),
            served: true,
            storage: true,
            schema: Arc::new(root),
            has_schema: true,
            settings: Map::new(),
        };
        let validator = Validator::new(&version, kube_version);
        Self { validator, defaults: Defaults::of(node.schema), is_root: node.is_root }
    }

    fn assess(&self, value: &Value) -> ValidationResult {
        let mut value = value.clone();
        self.defaults.apply(&mut value);
        let object = if self.is_root { value } else { Value::from_iter([(HOLDER, value)]) };
        self.validator.assess(&object, &object)
    }

    pub fn accepts(&self, value: &Value) -> bool {
        let verdict = self.assess(value);
        verdict.invalid.is_empty() && verdict.not_evaluated.is_empty()
    }

    /// What the value fails to meet, as `Violation::rule` words it. A wrong type is a risk of its own.
    pub fn unmet_demands(&self, value: &Value) -> Vec<String> {
        let violations = self.assess(value).invalid;
        if violations.iter().any(|violation| violation.kind == ViolationKind::WrongType) {
            return Vec::new();
        }
        violations.into_iter().map(|violation| violation.rule).collect()
    }
}

/// One CEL rule of a node, without its siblings.
pub struct IsolatedRule(Option<NodeRules>);

impl IsolatedRule {
    pub fn new(node: Node<'_>, rule: &Value, kube_version: KubeVersion) -> Self {
        let mut schema = node.schema.clone();
        schema.keywords.insert(VALIDATIONS, vec![rule.clone()].into());
        Self(NodeRules::compile(&schema, node.is_resource(), kube_version))
    }

    fn failures(&self, value: &Value, previous: Option<&Value>) -> Vec<RuleFailure> {
        let mut failures = Vec::new();
        if let Some(rules) = &self.0 {
            rules.evaluate(value, previous, &mut RequestBudget::new(), &mut failures);
        }
        failures
    }

    pub fn passes(&self, value: &Value, previous: Option<&Value>) -> bool {
        self.failures(value, previous).is_empty()
    }

    /// How the rule fails on a create or on an update that changes nothing, as `Violation::rule` words it.
    pub fn unmet_demands(&self, value: &Value) -> Vec<String> {
        let mut failures = self.failures(value, None);
        if self.0.as_ref().is_some_and(NodeRules::has_transition_rules) {
            failures.extend(self.failures(value, Some(value)));
        }
        failures.retain(|failure| failure.outcome != FailureKind::NotEvaluated);
        failures.into_iter().map(|failure| failure.rule).collect()
    }
}
