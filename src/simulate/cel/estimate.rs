//! The worst-case cost of an expression, as the server estimates it from the bounds in the schema.

use std::num::Saturating;

use cel::common::ast::operators::EQUALS;

use super::cost::{self, CallCost};
use super::evaluate::{LIST_COST, MAP_COST};
use super::library::Function;
use super::literal::Literal;
use super::shape::{Form, Shape};
use super::syntax::{Access, Expr, ExprKind, Field, Loop, LoopKind, Program};
use super::types::Ty;
use super::value::Val;

type Cost = Saturating<u64>;

/// The server takes a size that it cannot derive as infinite, and each release derives a few more.
/// So the estimate is made twice: with those sizes as zero, and as infinite.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Estimate {
    pub at_least: u64,
    pub at_most: u64,
}

impl Estimate {
    pub fn times(self, count: u64) -> Self {
        Self { at_least: self.at_least.saturating_mul(count), at_most: self.at_most.saturating_mul(count) }
    }

    pub fn add(&mut self, other: Self) {
        self.at_least = self.at_least.saturating_add(other.at_least);
        self.at_most = self.at_most.saturating_add(other.at_most);
    }
}

pub fn estimate(program: &Program, types: &[Ty], root: &Shape) -> Estimate {
    let with = |unknown: u64| {
        let own = Extent { place: Place::At(root), ..Extent::default() };
        Estimator { types, root, unknown, variables: vec![own, own] }.expr(&program.root).cost.0
    };
    Estimate { at_least: with(0), at_most: with(u64::MAX) }
}

/// The schema node that the server takes an expression to read.
#[derive(Clone, Copy, Default)]
enum Place<'s> {
    /// A computed value. The server drops the first step of every path, so any step from here leads to `self`.
    #[default]
    Nowhere,
    At(&'s Shape),
    /// The key of a stored map, whose size the server takes as zero.
    Key,
    Lost,
}

/// What is known of an expression.
#[derive(Clone, Copy, Default)]
struct Extent<'s> {
    cost: Cost,
    place: Place<'s>,
    size: Option<u64>,
    /// The size of the elements or values of a list or map that the rule builds.
    item_size: Option<u64>,
    key_size: Option<u64>,
}

impl Extent<'_> {
    fn costing(cost: Cost) -> Self {
        Self { cost, ..Self::default() }
    }

    fn sized(cost: Cost, size: u64) -> Self {
        Self { cost, size: Some(size), ..Self::default() }
    }
}

struct Estimator<'s> {
    types: &'s [Ty<'s>],
    root: &'s Shape,
    unknown: u64,
    variables: Vec<Extent<'s>>,
}

const ONE: Cost = Saturating(1);

impl<'s> Estimator<'s> {
    fn expr(&mut self, expr: &Expr) -> Extent<'s> {
        let extent = match &expr.node {
            ExprKind::Literal(literal) => Extent::sized(Cost::default(), literal_size(literal)),
            ExprKind::Variable(slot) => Extent { cost: ONE, ..self.variables[self.variables.len() - 1 - slot] },
            ExprKind::TypeName(_) => Extent { place: Place::At(self.root), ..Extent::costing(ONE) },
            ExprKind::Select { of, field, access } => self.select(of, field, *access),
            ExprKind::Index { of, key, is_optional } => self.index(of, key, *is_optional),
            ExprKind::Logic { terms, .. } => Extent::costing(self.all(terms).cost),
            ExprKind::Choice(parts) => self.choice(parts),
            ExprKind::Fallback { of, other, .. } => Extent::costing(self.all([&**of, other]).cost + ONE),
            ExprKind::Call { function, is_method, args } => self.call(function, *is_method, args),
            ExprKind::List(items) => self.container(LIST_COST, [].into_iter(), items.iter().map(|item| &item.value)),
            ExprKind::Constants(items) => constants(items),
            ExprKind::Map(entries) => self.container(
                MAP_COST,
                entries.iter().map(|entry| &entry.0),
                entries.iter().map(|entry| &entry.1.value),
            ),
            ExprKind::Loop(each) => self.each(each),
        };
        self.with_size(extent, &self.types[expr.id])
    }

    fn with_size(&self, extent: Extent<'s>, ty: &Ty) -> Extent<'s> {
        let size = match extent.place {
            Place::At(shape) => Some(shape.max_size),
            Place::Key => Some(0),
            _ => extent.size.or(has_fixed_size(ty).then_some(1)),
        };
        Extent { size, ..extent }
    }

    fn size(&self, extent: &Extent) -> u64 {
        extent.size.unwrap_or(self.unknown)
    }

    fn step(&self, from: Place<'s>, child: impl FnOnce(&'s Shape) -> Option<Place<'s>>) -> Place<'s> {
        match from {
            Place::Nowhere => Place::At(self.root),
            Place::At(shape) => child(shape).unwrap_or(Place::Lost),
            Place::Key | Place::Lost => Place::Lost,
        }
    }

    /// One element of a list, or one value of a map.
    fn item(&self, of: &Extent<'s>) -> Extent<'s> {
        match (of.place, of.item_size) {
            (Place::Nowhere, Some(size)) => Extent::sized(Cost::default(), size),
            _ => self.looked_up_item(of),
        }
    }

    /// For a loop variable the server asks the schema first, even about a list that the rule built.
    fn looked_up_item(&self, of: &Extent<'s>) -> Extent<'s> {
        let place = self.step(of.place, |shape| shape.element().map(Place::At));
        Extent { place, size: of.item_size, ..Extent::default() }
    }

    /// The total cost of some expressions, and the size of the largest.
    fn all<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Extent<'s> {
        let (mut cost, mut largest) = (Cost::default(), 0);
        for expr in exprs {
            let extent = self.expr(expr);
            (cost, largest) = (cost + extent.cost, largest.max(self.size(&extent)));
        }
        Extent::sized(cost, largest)
    }

    fn select(&mut self, of: &Expr, field: &Field, access: Access) -> Extent<'s> {
        let parent = self.expr(of);
        let place = self.step(parent.place, |shape| match shape.form {
            Form::Object(_) => shape.field(field.property.as_ref()?).map(Place::At),
            _ => None,
        });
        match (access, &self.types[of.id]) {
            (Access::Test, _) => Extent::costing(parent.cost),
            (Access::Optional, _) => Extent::costing(parent.cost + ONE),
            (Access::Read, Ty::Object(_) | Ty::Map(..)) => Extent { place, ..Extent::costing(parent.cost + ONE) },
            (Access::Read, _) => Extent { place, ..Extent::costing(parent.cost) },
        }
    }

    fn index(&mut self, of: &Expr, key: &Expr, is_optional: bool) -> Extent<'s> {
        let parent = self.expr(of);
        let cost = parent.cost + self.expr(key).cost + ONE;
        match self.types[of.id] {
            Ty::List(_) | Ty::Map(..) if !is_optional => Extent { cost, ..self.item(&parent) },
            _ => Extent::costing(cost),
        }
    }

    fn choice(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Extent<'s> {
        let (condition, then, otherwise) = (self.expr(condition), self.expr(then), self.expr(otherwise));
        let size = self.size(&then).max(self.size(&otherwise));
        let item_size = then.item_size.zip(otherwise.item_size).map(|(a, b)| a.max(b));
        Extent { item_size, ..Extent::sized(condition.cost + then.cost.max(otherwise.cost), size) }
    }

    fn container<'e>(
        &mut self,
        base: u64,
        keys: impl Iterator<Item = &'e Expr>,
        values: impl ExactSizeIterator<Item = &'e Expr>,
    ) -> Extent<'s> {
        let length = values.len() as u64;
        let (keys, values) = (self.all(keys), self.all(values));
        let cost = Saturating(base) + keys.cost + values.cost;
        Extent { key_size: keys.size, item_size: values.size, ..Extent::sized(cost, length) }
    }

    fn each(&mut self, each: &Loop) -> Extent<'s> {
        let range = self.expr(&each.range);
        let outer = self.variables.len();
        self.declare(each, &range);
        let filter = self.all(&each.filter).cost;
        let body = self.expr(&each.body);
        self.variables.truncate(outer);
        self.loop_extent(each, &range, filter, &body)
    }

    fn declare(&mut self, each: &Loop, range: &Extent<'s>) {
        let is_list = matches!(self.types[each.range.id], Ty::List(_));
        let place = self.step(range.place, |shape| matches!(shape.form, Form::Map(_)).then_some(Place::Key));
        let (key, item) = (Extent { place, size: range.key_size, ..Extent::default() }, self.looked_up_item(range));
        match each.kind {
            LoopKind::OptMap | LoopKind::OptFlatMap => self.variables.push(Extent::default()),
            _ if each.has_two_variables => self.variables.extend([key, item]),
            _ => self.variables.push(if is_list { item } else { key }),
        }
    }

    fn loop_extent(&self, each: &Loop, range: &Extent, filter: Cost, body: &Extent) -> Extent<'s> {
        let count = self.size(range);
        let steps = Saturating(count) * (filter + body.cost + Saturating(each.kind.step_cost()));
        let cost = range.cost + steps + ONE;
        match each.kind {
            LoopKind::All | LoopKind::Exists => Extent::costing(cost),
            LoopKind::ExistsOne => Extent::costing(cost + ONE),
            LoopKind::OptMap | LoopKind::OptFlatMap => {
                // The macro reads its range twice, and binds the variable with an empty list.
                Extent::costing(range.cost + range.cost + body.cost + Saturating(LIST_COST + 3))
            }
            LoopKind::List => Extent { item_size: body.size, ..Extent::sized(cost + Saturating(LIST_COST), count) },
            LoopKind::SortBy => Extent::sized(cost + Saturating(CallCost::sorting(count)), count),
            LoopKind::TransformMap | LoopKind::TransformMapEntry => Extent::sized(cost + Saturating(MAP_COST), count),
        }
    }

    fn call(&mut self, function: &Function, is_method: bool, args: &[Expr]) -> Extent<'s> {
        let mut extents = Vec::new();
        for arg in args {
            extents.push(self.expr(arg));
        }
        self.call_cost(function, is_method, args, &extents)
    }

    fn call_cost(&self, function: &Function, is_method: bool, args: &[Expr], extents: &[Extent<'s>]) -> Extent<'s> {
        let size = |index: usize| extents.get(index).map_or(0, |extent| self.size(extent));
        let ty = |index: usize| &self.types[args[index].id];
        let may_be_text = |index: usize| ty(index).is_text() || ty(index).is_dynamic();
        let literal = |index: usize| match &args.get(index)?.node {
            ExprKind::Literal(literal) => Some(literal),
            _ => None,
        };
        let item_size = || self.size(&self.with_size(self.looked_up_item(&extents[0]), &Ty::Dyn));
        let (scan, sum) = (cost::scan, size(0).saturating_add(size(1)));
        let (cost, result_size) = match function.call_cost {
            _ if function.name == "dyn" => (1, extents[0].size),
            CallCost::Scan if may_be_text(0) => (scan(size(0)), None),
            CallCost::ScanTwice => (scan(size(0).saturating_mul(2)), None),
            CallCost::Address(fixed) => (fixed + if may_be_text(1) { scan(size(1)) } else { 0 }, None),
            // Only `==` knows that Kubernetes' own types are small.
            CallCost::Equality if function.name == EQUALS && is_extension(ty(0)) => (1, None),
            CallCost::Trim => (scan(size(0)), Some(size(0))),
            CallCost::Affix => (scan(size(1)), None),
            CallCost::Validate => (scan(size(1)).saturating_mul(32), None),
            CallCost::Equality => (scan(size(0).min(size(1))), None),
            CallCost::Order if may_be_text(0) && may_be_text(1) => (scan(size(0).min(size(1))), None),
            CallCost::Sum if may_be_text(0) && may_be_text(1) => (scan(sum), Some(sum)),
            CallCost::Sum if matches!(ty(0), Ty::List(_)) => (1, Some(sum)),
            CallCost::Membership if !matches!(ty(1), Ty::Map(..)) => (size(1), None),
            CallCost::Contains => (scan(size(0)).saturating_mul(scan(size(1))), None),
            CallCost::Regex if !is_method => (1, None),
            CallCost::Regex => (cost::regex(size(0), size(1)), (function.name != "matches").then(|| size(0))),
            CallCost::Replace => {
                let shortest_match = literal(1).map_or(0, literal_size);
                (scan(size(0).saturating_mul(2)), Some(replaced_size(size(0), shortest_match, size(2))))
            }
            CallCost::Split => {
                let limit =
                    literal(2).and_then(|limit| if let Literal::Int(limit) = limit { Some(*limit) } else { None });
                (scan(size(0).saturating_mul(2)), Some(limit.map_or(size(0), |limit| limit as u64)))
            }
            CallCost::Join => {
                let separators = size(1).saturating_mul(size(0).saturating_sub(1));
                let joined = size(0).saturating_mul(item_size()).saturating_add(separators);
                (scan(joined), Some(joined))
            }
            CallCost::Traverse => match ty(0) {
                Ty::List(item) if item.is_text() => (size(0).saturating_mul(1 + scan(item_size())), None),
                Ty::List(_) => (size(0), None),
                _ => (scan(size(0)), None),
            },
            CallCost::Pairs(times) => (size(0).saturating_mul(size(1)).saturating_mul(times).saturating_add(1), None),
            CallCost::Sort => (CallCost::sorting(size(0)), Some(size(0))),
            CallCost::Copy => (size(0).saturating_add(11), Some(size(0))),
            CallCost::Convert if function.name == "bytes" && !ty(0).is("bytes") => {
                (scan(size(0)), Some(size(0).saturating_mul(4)))
            }
            CallCost::Convert if function.name == "string" && (ty(0).is("bytes") || ty(0).is_dynamic()) => {
                (scan(size(0)), Some(size(0)))
            }
            _ => (1, None),
        };
        let cost = extents.iter().fold(Saturating(cost), |total, extent| total + extent.cost);
        Extent { size: result_size, ..Extent::costing(cost) }
    }
}

fn constants<'s>(items: &[Literal]) -> Extent<'s> {
    let item_size = Some(items.iter().map(literal_size).max().unwrap_or(0));
    Extent { item_size, ..Extent::sized(Saturating(LIST_COST), items.len() as u64) }
}

fn literal_size(literal: &Literal) -> u64 {
    Val::from(literal).size().unwrap_or(1) as u64
}

fn has_fixed_size(ty: &Ty) -> bool {
    match ty {
        Ty::Optional(inner) => has_fixed_size(inner),
        _ => matches!(ty, Ty::Named("bool" | "int" | "uint" | "double" | "duration" | "timestamp")),
    }
}

fn is_extension(ty: &Ty) -> bool {
    matches!(ty, Ty::Named("url" | "quantity" | "ip" | "cidr" | "semver" | "format"))
}

fn replaced_size(text: u64, shortest_match: u64, replacement: u64) -> u64 {
    match shortest_match {
        0 => text.saturating_add(1).saturating_mul(replacement).saturating_add(text),
        _ if replacement <= shortest_match => text,
        _ => text.div_ceil(shortest_match).saturating_mul(replacement),
    }
}
