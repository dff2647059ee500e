//! Runs a program.

use std::sync::Arc;

use super::compare::{entries, find, position, stored_field};
use super::cost::CallCost;
use super::cost_tracker::CostTracker;
use super::error::EvalError;
use super::fast_path;
use super::library::{Function, lists};
use super::shape::Form;
use super::syntax::{Access, Element, Expr, ExprKind, Field, Loop, LoopKind, Program};
use super::types::Ty;
use super::value::{Evaluated, List, Val};
use crate::crd::KubeVersion;

/// What the server charges for making a list and a map.
pub const LIST_COST: u64 = 10;
pub const MAP_COST: u64 = 30;

/// A program with what its types say about running it.
#[derive(Debug)]
pub struct Compiled {
    program: Arc<Program>,
    /// The calls of `sum` whose result is not an int, by id.
    typed_sums: Vec<(usize, &'static str)>,
}

/// The variables in scope, chained on the stack. One that failed to convert is an error only once it is read.
struct Scope<'s, 'a> {
    value: &'s Evaluated<'a>,
    outer: Option<&'s Scope<'s, 'a>>,
    compiled: &'a Compiled,
}

impl<'a> Scope<'_, 'a> {
    fn with<'s>(&'s self, value: &'s Evaluated<'a>) -> Scope<'s, 'a> {
        Scope { value, outer: Some(self), compiled: self.compiled }
    }
}

impl Compiled {
    pub fn new(program: Arc<Program>, types: &[Ty]) -> Self {
        let typed = |id: &usize| ["uint", "double", "duration"].into_iter().find(|name| types[*id].is(name));
        Self { typed_sums: program.sums.iter().filter_map(|id| Some((*id, typed(id)?))).collect(), program }
    }

    /// The cost of a rule that the fast path finds true.
    #[inline]
    pub fn cost_of_passing<'a>(&'a self, new: &Evaluated<'a>, server: KubeVersion) -> Option<u64> {
        let mut tracker = CostTracker::on(server);
        let holds = fast_path::holds(&self.program.root, new, &mut tracker)?;
        if cfg!(debug_assertions) {
            let mut in_full = CostTracker::on(server);
            let result = self.run(new, &Ok(Val::Null), &mut in_full).and_then(|result| result.as_bool());
            assert_eq!((Some(holds), tracker.cost), (result.ok(), in_full.cost), "{:?}", self.program.root);
        }
        holds.then_some(tracker.cost)
    }

    pub fn run<'a>(&'a self, new: &Evaluated<'a>, old: &Evaluated<'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
        let result = eval(&self.program.root, &Scope { value: old, outer: None, compiled: self }.with(new), tracker);
        // No `||` can absorb running out.
        tracker.check().and(result)
    }

    /// As [`Self::run`], for a program that was parsed with four variables.
    pub fn run_with<'a>(&'a self, [a, b, c, d]: &[Evaluated<'a>; 4], tracker: &mut CostTracker) -> Evaluated<'a> {
        let outermost = Scope { value: a, outer: None, compiled: self };
        let result = eval(&self.program.root, &outermost.with(b).with(c).with(d), tracker);
        tracker.check().and(result)
    }

    /// `sum` gives the int 0 for any empty list.
    fn with_typed_zero<'a>(&self, id: usize, result: Val<'a>) -> Val<'a> {
        match (self.typed_sums.iter().find(|(sum, _)| *sum == id), result) {
            (Some((_, "uint")), Val::Int(0)) => Val::Uint(0),
            (Some((_, "double")), Val::Int(0)) => Val::Double(0.0),
            (Some(_), Val::Int(0)) => Val::Duration(0),
            (_, other) => other,
        }
    }
}

fn eval<'a>(expr: &'a Expr, scope: &Scope<'_, 'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
    match &expr.node {
        ExprKind::Literal(literal) => Ok(literal.into()),
        ExprKind::Variable(slot) => variable(*slot, scope, tracker).clone(),
        ExprKind::TypeName(name) => Ok(Val::Type(name)),
        ExprKind::Select { of, field, access } => match of.node {
            ExprKind::Variable(slot) if let Ok(of) = variable(slot, scope, tracker) => {
                select(of, field, *access, tracker)
            }
            _ => select(&eval(of, scope, tracker)?, field, *access, tracker),
        },
        ExprKind::Index { of, key, is_optional } => index(of, key, *is_optional, scope, tracker),
        ExprKind::Logic { decisive, terms } => logic(*decisive, terms, scope, tracker),
        ExprKind::Choice(parts) => eval(&parts[if test(&parts[0], scope, tracker)? { 1 } else { 2 }], scope, tracker),
        ExprKind::Fallback { of, other, unwraps } => fallback(of, other, *unwraps, scope, tracker),
        ExprKind::Call { function, args, .. } if scope.compiled.typed_sums.is_empty() => {
            call(function, args, scope, tracker)
        }
        ExprKind::Call { function, args, .. } => {
            call(function, args, scope, tracker).map(|result| scope.compiled.with_typed_zero(expr.id, result))
        }
        ExprKind::List(elements) => list(elements, scope, tracker),
        ExprKind::Constants(items) => Ok(Val::List(List::Constant(items))),
        ExprKind::Map(entries) => map(entries, scope, tracker),
        ExprKind::Loop(each) => run_loop(each, scope, tracker),
    }
}

#[inline]
fn test<'a>(expr: &'a Expr, scope: &Scope<'_, 'a>, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    eval(expr, scope, tracker)?.as_bool()
}

fn variable<'s, 'a>(slot: usize, scope: &Scope<'s, 'a>, tracker: &mut CostTracker) -> &'s Evaluated<'a> {
    tracker.tick();
    (0..slot).fold(scope, |scope, _| scope.outer.expect("slots are counted from the scopes")).value
}

fn select<'a>(of: &Val<'a>, field: &'a Field, access: Access, tracker: &mut CostTracker) -> Evaluated<'a> {
    let found = match of {
        Val::Fields(fields, shape) if matches!(shape.form, Form::Object(_)) => {
            field.property.as_ref().map_or(Ok(None), |name| stored_field(fields, shape, name))?
        }
        Val::Fields(..) | Val::Map(_) => find(of, &Val::borrowed(&field.written), tracker)?,
        // What follows an optional step is optional too.
        Val::Optional(Some(inner)) => {
            return select(
                &inner.opened()?,
                field,
                if access == Access::Test { access } else { Access::Optional },
                tracker,
            );
        }
        Val::Optional(None) if access == Access::Read => return Ok(Val::Optional(None)),
        Val::List(_) => return Err(EvalError::no_overload()),
        _ => None,
    };
    if access != Access::Test {
        tracker.tick();
    }
    match access {
        Access::Test => Ok(Val::Bool(found.is_some())),
        Access::Optional => Val::optional(found),
        Access::Read => found
            .ok_or_else(|| EvalError::no_such_key(&field.written, field.property.as_ref().unwrap_or(&field.written))),
    }
}

fn index<'a>(
    of: &'a Expr,
    key: &'a Expr,
    is_optional: bool,
    scope: &Scope<'_, 'a>,
    tracker: &mut CostTracker,
) -> Evaluated<'a> {
    let (of, is_optional) = match eval(of, scope, tracker)? {
        Val::Optional(None) => return Ok(Val::Optional(None)),
        Val::Optional(Some(inner)) => (inner.opened()?, true),
        plain => (plain, is_optional),
    };
    let is_written_out = matches!(key.node, ExprKind::Literal(_));
    let key = eval(key, scope, tracker)?;
    tracker.tick();
    match element(&of, &key, tracker)? {
        found if is_optional => Val::optional(found),
        Some(found) => Ok(found),
        None => Err(missing(&of, &key, is_written_out)),
    }
}

fn element<'a>(of: &Val<'a>, key: &Val, tracker: &mut CostTracker) -> Result<Option<Val<'a>>, EvalError> {
    let place = match (of, key) {
        (Val::List(_), Val::Int(place)) => usize::try_from(*place).ok(),
        (Val::List(List::Stored(..)), _) => return Err(EvalError::no_overload()),
        (Val::List(_), Val::Uint(place)) => usize::try_from(*place).ok(),
        (Val::List(_), Val::Double(place)) if place.fract() == 0.0 => usize::try_from(*place as i64).ok(),
        (Val::List(_), _) => return Err(EvalError::no_overload()),
        (Val::Fields(..) | Val::Map(_), _) => return find(of, key, tracker),
        _ => None,
    };
    match (of, place) {
        (Val::List(list), Some(place)) if place < list.len() => list.at(place).map(Some),
        _ => Ok(None),
    }
}

fn missing(of: &Val, key: &Val, is_written_out: bool) -> EvalError {
    let cause = if matches!(of, Val::List(_)) { "index out of bounds" } else { "no such key" };
    let key = match key {
        Val::String(text) if is_written_out && !matches!(of, Val::List(_)) => {
            return EvalError::no_such_key(text, text);
        }
        Val::String(text) => text.to_string(),
        Val::Int(number) => number.to_string(),
        _ => return EvalError::error(cause),
    };
    if is_written_out { EvalError::error(format!("{cause}: {key}")) } else { EvalError::about(cause, key) }
}

/// A decisive term absorbs errors on either side of it.
fn logic<'a>(decisive: bool, terms: &'a [Expr], scope: &Scope<'_, 'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
    let mut failed = None;
    for term in terms {
        match test(term, scope, tracker) {
            Ok(value) if value == decisive => return Ok(Val::Bool(decisive)),
            Ok(_) => {}
            Err(error) => error.defer(&mut failed)?,
        }
    }
    failed.map_or(Ok(Val::Bool(!decisive)), Err)
}

fn fallback<'a>(
    of: &'a Expr,
    other: &'a Expr,
    unwraps: bool,
    scope: &Scope<'_, 'a>,
    tracker: &mut CostTracker,
) -> Evaluated<'a> {
    match eval(of, scope, tracker)? {
        Val::Optional(None) => eval(other, scope, tracker),
        Val::Optional(Some(inner)) if unwraps => inner.opened(),
        present @ Val::Optional(_) => Ok(present),
        _ => Err(EvalError::no_overload()),
    }
}

fn call<'a>(function: &Function, args: &'a [Expr], scope: &Scope<'_, 'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
    match args {
        [only] => function.call(&[eval(only, scope, tracker)?], tracker),
        // The server never evaluates the left side of `in []`.
        [_, Expr { node: ExprKind::Constants(items), .. }]
            if items.is_empty() && function.call_cost == CallCost::Membership =>
        {
            Ok(Val::Bool(false))
        }
        [first, second] => function.call(&[eval(first, scope, tracker)?, eval(second, scope, tracker)?], tracker),
        _ => function.call(&args.iter().map(|arg| eval(arg, scope, tracker)).collect::<Result<Vec<_>, _>>()?, tracker),
    }
}

fn present<'a>(
    element: &'a Element,
    scope: &Scope<'_, 'a>,
    tracker: &mut CostTracker,
) -> Result<Option<Val<'a>>, EvalError> {
    match eval(&element.value, scope, tracker)? {
        value if !element.is_optional => Ok(Some(value)),
        Val::Optional(value) => value.as_deref().map(Val::opened).transpose(),
        _ => Err(EvalError::no_overload()),
    }
}

fn list<'a>(elements: &'a [Element], scope: &Scope<'_, 'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
    tracker.charge(LIST_COST)?;
    tracker.work(elements.len() * size_of::<Val>())?;
    let mut items = Vec::with_capacity(elements.len());
    for element in elements {
        items.extend(present(element, scope, tracker)?);
    }
    Val::list(items)
}

fn map<'a>(entries: &'a [(Expr, Element)], scope: &Scope<'_, 'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
    // The server builds a map of literals once, when it compiles the rule.
    let is_literal = |expr: &Expr| matches!(expr.node, ExprKind::Literal(_) | ExprKind::Constants(_));
    if !entries.iter().all(|(key, element)| is_literal(key) && is_literal(&element.value)) {
        tracker.charge(MAP_COST)?;
    }
    let mut items = Vec::with_capacity(entries.len());
    for (key, element) in entries {
        let key = eval(key, scope, tracker)?;
        let value = present(element, scope, tracker)?;
        if let Some(earlier) = position(&items, &key, tracker)? {
            items.remove(earlier);
        }
        items.extend(value.map(|value| (key, value)));
    }
    Val::map(items)
}

fn run_loop<'a>(each: &'a Loop, scope: &Scope<'_, 'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
    let mut fold = Fold { each, matches: 0, items: Vec::new(), entries: Vec::new(), failed: None };
    match (eval(&each.range, scope, tracker)?, each.kind) {
        (Val::Optional(None), LoopKind::OptMap | LoopKind::OptFlatMap) => return Ok(Val::Optional(None)),
        (Val::Optional(Some(inner)), LoopKind::OptMap | LoopKind::OptFlatMap) => {
            let mapped = eval(&each.body, &scope.with(&inner.opened()), tracker)?;
            return if each.kind == LoopKind::OptMap { Val::optional(Some(mapped)) } else { Ok(mapped) };
        }
        (_, LoopKind::OptMap | LoopKind::OptFlatMap) => return Err(EvalError::no_overload()),
        (Val::List(list), _) => {
            for place in 0..list.len() {
                let (index, item) = (Ok(Val::Int(place as i64)), list.at(place));
                if fold.step(if each.has_two_variables { &index } else { &item }, &item, scope, tracker)? {
                    break;
                }
            }
        }
        (map, _) => {
            tracker.work(map.size().unwrap_or(0))?;
            for (key, value) in entries(&map)? {
                if fold.step(&Ok(key), &value, scope, tracker)? {
                    break;
                }
            }
        }
    }
    fold.finish(tracker)
}

/// The state of a running loop.
struct Fold<'a> {
    each: &'a Loop,
    /// How many elements decided `all` or `exists`, or satisfied `exists_one`.
    matches: usize,
    items: Vec<Val<'a>>,
    entries: Vec<(Val<'a>, Val<'a>)>,
    failed: Option<EvalError>,
}

impl<'a> Fold<'a> {
    /// Takes in one element, and says whether that settles the result. `second` is bound only with two variables.
    fn step(
        &mut self,
        first: &Evaluated<'a>,
        second: &Evaluated<'a>,
        outer: &Scope<'_, 'a>,
        tracker: &mut CostTracker,
    ) -> Result<bool, EvalError> {
        let each = self.each;
        let one = outer.with(first);
        let two = one.with(second);
        let scope = if each.has_two_variables { &two } else { &one };
        tracker.work(1)?;
        if let Some(filter) = &each.filter
            && !test(filter, scope, tracker)?
        {
            return Ok(false);
        }
        let body = eval(&each.body, scope, tracker);
        if !matches!(each.kind, LoopKind::All | LoopKind::Exists) {
            return self.gather(first, body?, tracker).map(|()| false);
        }
        tracker.charge(each.kind.step_cost())?;
        match body.and_then(|value| value.as_bool()) {
            Ok(value) => self.matches += usize::from(value == (each.kind == LoopKind::Exists)),
            Err(error) => error.defer(&mut self.failed)?,
        }
        Ok(self.matches > 0)
    }

    fn gather(&mut self, key: &Evaluated<'a>, value: Val<'a>, tracker: &mut CostTracker) -> Result<(), EvalError> {
        match self.each.kind {
            LoopKind::ExistsOne if !value.as_bool()? => return Ok(()),
            LoopKind::ExistsOne => self.matches += 1,
            LoopKind::TransformMap | LoopKind::SortBy => self.entries.push((key.clone()?, value)),
            LoopKind::TransformMapEntry => {
                for (key, value) in entries(&value)? {
                    if position(&self.entries, &key, tracker)?.is_some() {
                        return Err(EvalError::error("insert failed: key already exists"));
                    }
                    self.entries.push((key, value?));
                }
            }
            _ => self.items.push(value),
        }
        tracker.charge(self.each.kind.step_cost())
    }

    fn finish(self, tracker: &mut CostTracker) -> Evaluated<'a> {
        tracker.tick();
        match self.each.kind {
            LoopKind::All | LoopKind::Exists => match self.failed {
                Some(error) if self.matches == 0 => Err(error),
                _ => Ok(Val::Bool((self.matches > 0) == (self.each.kind == LoopKind::Exists))),
            },
            LoopKind::ExistsOne => Ok(Val::Bool(self.matches == 1)),
            LoopKind::TransformMap | LoopKind::TransformMapEntry => Val::map(self.entries),
            LoopKind::SortBy => lists::sort_by_keys(self.entries, tracker),
            _ => Val::list(self.items),
        }
    }
}
