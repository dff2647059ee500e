//! A fast path for the rules that most CRDs have, on the objects that most clusters hold.
//!
//! The fast path knows only values that are borrowed or fit a register, and gives up on anything else, and on any error.
//! [`super::evaluate`] then starts afresh. In a debug build that runs anyway, and has to agree on result and cost.

use cel::common::ast::operators as name;

use super::cost::CallCost;
use super::cost_tracker::CostTracker;
use super::library::Function;
use super::literal::Literal;
use super::shape::{Form, ListShape, Shape};
use super::syntax::{Access, Expr, ExprKind, Field, Loop, LoopKind};
use super::value::{Evaluated, List, Text, Val, characters};
use crate::json::{Map, Value};

#[derive(Clone, Copy)]
enum Plain<'a> {
    Bool(bool),
    Int(i64),
    Text(&'a str),
    Fields(&'a Map, &'a Shape),
    List(&'a Vec<Value>, &'a ListShape),
}

impl<'a> Plain<'a> {
    #[inline]
    fn read(json: &'a Value, shape: &'a Shape) -> Option<Self> {
        Some(match (json, &shape.form) {
            (Value::String(text), Form::String | Form::IntOrString) => Self::Text(text),
            (Value::Object(fields), Form::Object(_) | Form::Map(_)) => Self::Fields(fields, shape),
            (Value::Array(items), Form::List(list)) => Self::List(items, list),
            (Value::Number(number), Form::Int | Form::IntOrString) => Self::Int(number.as_i64()?),
            (Value::Bool(value), Form::Bool) => Self::Bool(*value),
            _ => return None,
        })
    }

    #[inline]
    fn of(value: &Evaluated<'a>) -> Option<Self> {
        Some(match *value.as_ref().ok()? {
            Val::Bool(value) => Self::Bool(value),
            Val::Int(number) => Self::Int(number),
            Val::String(Text::Borrowed(text)) => Self::Text(text),
            Val::Fields(fields, shape) => Self::Fields(fields, shape),
            Val::List(List::Stored(items, shape)) => Self::List(items, shape),
            _ => return None,
        })
    }

    fn to_val(self) -> Val<'a> {
        match self {
            Self::Bool(value) => Val::Bool(value),
            Self::Int(number) => Val::Int(number),
            Self::Text(text) => Val::borrowed(text),
            Self::Fields(fields, shape) => Val::Fields(fields, shape),
            Self::List(items, shape) => Val::List(List::Stored(items, shape)),
        }
    }
}

/// The variables, innermost first. `oldSelf` is not among them.
struct PlainScope<'s, 'a> {
    value: Plain<'a>,
    outer: Option<&'s PlainScope<'s, 'a>>,
}

pub fn holds<'a>(rule: &'a Expr, new: &Evaluated<'a>, tracker: &mut CostTracker) -> Option<bool> {
    let result = test(rule, &PlainScope { value: Plain::of(new)?, outer: None }, tracker)?;
    tracker.check().ok()?;
    Some(result)
}

fn test<'a>(expr: &'a Expr, scope: &PlainScope<'_, 'a>, tracker: &mut CostTracker) -> Option<bool> {
    match &expr.node {
        ExprKind::Logic { decisive, terms } => {
            for term in terms {
                if test(term, scope, tracker)? == *decisive {
                    return Some(*decisive);
                }
            }
            Some(!decisive)
        }
        ExprKind::Choice(parts) => test(&parts[if test(&parts[0], scope, tracker)? { 1 } else { 2 }], scope, tracker),
        ExprKind::Select { of, field, access: Access::Test } => Some(select(of, field, scope, tracker)?.is_some()),
        ExprKind::Call { function, args, .. } if function.name == name::LOGICAL_NOT => {
            tracker.tick();
            Some(!test(args.first()?, scope, tracker)?)
        }
        ExprKind::Loop(each) => run_loop(each, scope, tracker),
        _ if let Plain::Bool(value) = operand(expr, scope, tracker)? => Some(value),
        _ => None,
    }
}

/// The leaves are dealt with in the caller, since they are half of all nodes.
#[inline(always)]
fn operand<'a>(expr: &'a Expr, scope: &PlainScope<'_, 'a>, tracker: &mut CostTracker) -> Option<Plain<'a>> {
    match &expr.node {
        ExprKind::Variable(slot) => {
            tracker.tick();
            Some((0..*slot).try_fold(scope, |scope, _| scope.outer)?.value)
        }
        ExprKind::Literal(Literal::String(text)) => Some(Plain::Text(text)),
        ExprKind::Literal(Literal::Int(number)) => Some(Plain::Int(*number)),
        ExprKind::Literal(Literal::Bool(value)) => Some(Plain::Bool(*value)),
        ExprKind::Call { function, args, .. } => call(function, args, scope, tracker),
        _ => compound(expr, scope, tracker),
    }
}

fn compound<'a>(expr: &'a Expr, scope: &PlainScope<'_, 'a>, tracker: &mut CostTracker) -> Option<Plain<'a>> {
    match &expr.node {
        ExprKind::Select { of, field, access: Access::Read } => {
            tracker.tick();
            select(of, field, scope, tracker)?
        }
        ExprKind::Index { of, key, is_optional: false } => {
            tracker.tick();
            match (operand(of, scope, tracker)?, operand(key, scope, tracker)?) {
                (Plain::List(items, shape), Plain::Int(at)) => {
                    Plain::read(items.get(usize::try_from(at).ok()?)?, &shape.items)
                }
                _ => None,
            }
        }
        ExprKind::Choice(parts) => {
            operand(&parts[if test(&parts[0], scope, tracker)? { 1 } else { 2 }], scope, tracker)
        }
        ExprKind::Logic { .. } | ExprKind::Loop(_) | ExprKind::Select { access: Access::Test, .. } => {
            test(expr, scope, tracker).map(Plain::Bool)
        }
        _ => None,
    }
}

/// The inner `None` is a field that is absent.
#[inline(always)]
fn select<'a>(
    of: &'a Expr,
    field: &Field,
    scope: &PlainScope<'_, 'a>,
    tracker: &mut CostTracker,
) -> Option<Option<Plain<'a>>> {
    let Plain::Fields(fields, Shape { form: Form::Object(shapes), .. }) = operand(of, scope, tracker)? else {
        return None;
    };
    let name = field.property.as_deref()?;
    match fields.get(name) {
        None => Some(None),
        Some(value) => Plain::read(value, shapes.get(name)?).map(Some),
    }
}

fn call<'a>(
    function: &Function,
    args: &'a [Expr],
    scope: &PlainScope<'_, 'a>,
    tracker: &mut CostTracker,
) -> Option<Plain<'a>> {
    let (first, rest) = args.split_first()?;
    let first = operand(first, scope, tracker)?;
    let second = match (first, rest) {
        (Plain::List(items, _), []) if function.name == "size" => {
            tracker.tick();
            return Some(Plain::Int(items.len() as i64));
        }
        (Plain::Text(text), []) if function.name == "size" => {
            tracker.work(text.len() / 64).ok()?;
            tracker.tick();
            return Some(Plain::Int(characters(text) as i64));
        }
        // The zero of an empty `sum` depends on types that only the full evaluator has.
        (Plain::List(..), []) => return None,
        (_, []) => return Plain::of(&function.call(&[first.to_val()], tracker)),
        (Plain::Text(text), [Expr { node: ExprKind::Constants(choices), .. }]) if function.name == name::IN => {
            tracker.work(choices.len() * (1 + text.len() / 64)).ok().filter(|()| !choices.is_empty())?;
            return Some(Plain::Bool(
                choices.iter().any(|choice| matches!(choice, Literal::String(own) if own == text)),
            ));
        }
        (_, [Expr { node: ExprKind::Literal(Literal::Pattern(pattern)), .. }]) => {
            return Plain::of(&function.call(&[first.to_val(), Val::Pattern(pattern)], tracker));
        }
        (_, [second]) => operand(second, scope, tracker)?,
        _ => return None,
    };
    let (result, cost) = match (function.name, first, second) {
        (name::EQUALS, Plain::Text(a), Plain::Text(b)) => (Plain::Bool(a == b), CallCost::of_comparing(a, b)),
        (name::NOT_EQUALS, Plain::Text(a), Plain::Text(b)) => (Plain::Bool(a != b), CallCost::of_comparing(a, b)),
        (name::EQUALS, Plain::Int(a), Plain::Int(b)) => (Plain::Bool(a == b), 1),
        (name::LESS_EQUALS, Plain::Int(a), Plain::Int(b)) => (Plain::Bool(a <= b), 1),
        (name::GREATER, Plain::Int(a), Plain::Int(b)) => (Plain::Bool(a > b), 1),
        (name::ADD, Plain::Int(a), Plain::Int(b)) => (Plain::Int(a.checked_add(b)?), 1),
        _ => return Plain::of(&function.call(&[first.to_val(), second.to_val()], tracker)),
    };
    tracker.charge(cost).ok().map(|()| result)
}

fn run_loop<'a>(each: &'a Loop, scope: &PlainScope<'_, 'a>, tracker: &mut CostTracker) -> Option<bool> {
    let Loop {
        kind: kind @ (LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne), has_two_variables: false, ..
    } = *each
    else {
        return None;
    };
    let Plain::List(items, shape) = operand(&each.range, scope, tracker)? else { return None };
    tracker.tick();
    let mut matches = 0;
    for item in items {
        tracker.work(1).ok()?;
        let holds =
            test(&each.body, &PlainScope { value: Plain::read(item, &shape.items)?, outer: Some(scope) }, tracker)?;
        if holds || kind != LoopKind::ExistsOne {
            tracker.charge(kind.step_cost()).ok()?;
        }
        match (kind, holds) {
            (LoopKind::All, false) | (LoopKind::Exists, true) => return Some(holds),
            _ => matches += usize::from(holds),
        }
    }
    Some(kind == LoopKind::All || matches == 1)
}
