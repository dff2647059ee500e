//! The fields and constants that a rule mentions, for code that has to find values on which the rule fails.

use std::collections::BTreeSet;

use super::literal::Literal;
use super::parse::parse;
use super::syntax::{Access, Expr, ExprKind};

#[derive(Debug, Default)]
pub struct Mentions {
    /// Every property that the rule selects, at any depth and from any variable.
    pub properties: BTreeSet<String>,
    /// Every use of `self` or `oldSelf`. The rule's result depends on nothing else.
    pub uses: BTreeSet<FieldUse>,
    pub texts: BTreeSet<String>,
    /// The regular expressions, in Go's syntax.
    pub patterns: BTreeSet<String>,
    pub numbers: Vec<f64>,
    pub uses_old_self: bool,
}

/// A chain of selections such as `self.tls.mode`.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FieldUse {
    /// Empty for `self` as a whole.
    pub keys: Vec<String>,
    /// Whether the chain is the argument of `has`, which does not read the last field's value.
    pub tests_presence: bool,
}

impl Mentions {
    /// None for a rule that does not parse.
    pub fn of(rule: &str) -> Option<Self> {
        let program = parse(rule).ok()?;
        let mut mentions = Self { uses_old_self: program.uses_old_self, ..Self::default() };
        mentions.visit(&program.root, 0);
        Some(mentions)
    }

    fn visit(&mut self, expression: &Expr, loop_variables: usize) {
        if let Some(keys) = chain_from_self(expression, loop_variables) {
            self.properties.extend(keys.iter().cloned());
            let tests_presence = matches!(expression.node, ExprKind::Select { access: Access::Test, .. });
            self.uses.insert(FieldUse { keys, tests_presence });
            return;
        }
        let mut operands: Vec<&Expr> = Vec::new();
        match &expression.node {
            ExprKind::Variable(_) | ExprKind::TypeName(_) => {}
            ExprKind::Literal(literal) => self.add_literal(literal),
            ExprKind::Constants(literals) => {
                for literal in literals {
                    self.add_literal(literal);
                }
            }
            ExprKind::Select { of, field, .. } => {
                self.properties.extend(field.property.clone());
                operands.push(of);
            }
            ExprKind::Index { of, key: other, .. } | ExprKind::Fallback { of, other, .. } => {
                operands.extend([&**of, &**other])
            }
            ExprKind::Logic { terms, .. } | ExprKind::Call { args: terms, .. } => operands.extend(terms),
            ExprKind::Choice(parts) => operands.extend(parts.iter()),
            ExprKind::List(elements) => operands.extend(elements.iter().map(|element| &element.value)),
            ExprKind::Map(entries) => operands.extend(entries.iter().flat_map(|(key, element)| [key, &element.value])),
            ExprKind::Loop(macro_call) => {
                operands.push(&macro_call.range);
                let inside = loop_variables + if macro_call.has_two_variables { 2 } else { 1 };
                for part in macro_call.filter.iter().chain([&macro_call.body]) {
                    self.visit(part, inside);
                }
            }
        }
        for operand in operands {
            self.visit(operand, loop_variables);
        }
    }

    fn add_literal(&mut self, literal: &Literal) {
        match literal {
            Literal::Int(number) => self.numbers.push(*number as f64),
            Literal::Uint(number) => self.numbers.push(*number as f64),
            Literal::Double(number) => self.numbers.push(*number),
            Literal::String(text) => drop(self.texts.insert(text.clone())),
            Literal::Pattern(pattern) => drop(self.patterns.insert(pattern.text.clone())),
            Literal::Null | Literal::Bool(_) | Literal::Bytes(_) => {}
        }
    }
}

fn chain_from_self(expression: &Expr, loop_variables: usize) -> Option<Vec<String>> {
    match &expression.node {
        ExprKind::Variable(slot) if *slot >= loop_variables => Some(Vec::new()),
        ExprKind::Select { of, field, .. } => {
            let mut keys = chain_from_self(of, loop_variables)?;
            keys.push(field.property.clone()?);
            Some(keys)
        }
        _ => None,
    }
}

#[test]
fn loop_variables_are_not_taken_for_self() {
    let rule = "has(self.tls) && self.ports.all(p, p.name != 'x' && p.number < oldSelf.limits.max__dash__port + 7)";
    let mentions = Mentions::of(rule).unwrap();
    let uses: Vec<_> = mentions.uses.iter().map(|it| (it.keys.join("."), it.tests_presence)).collect();
    assert_eq!(uses, [("limits.max-port".into(), false), ("ports".into(), false), ("tls".into(), true)]);
    assert!(mentions.properties.contains("number") && mentions.texts.contains("x") && mentions.uses_old_self);
    assert_eq!(mentions.numbers, [7.0]);
}
