//! Type checking, as the server does it when a CRD is written.

use super::cost::CallCost;
use super::cost_tracker::CostTracker;
use super::escape::{escape, is_reserved};
use super::library::{Function, format};
use super::literal::Literal;
use super::shape::Shape;
use super::syntax::{Access, CompileError, Element, Expr, ExprKind, Field, Loop, LoopKind, Program};
use super::types::{BOOL, INT, STRING, Ty, apply};
use super::value::Val;
use crate::crd::KubeVersion;

/// Each loop can double a type, so a short rule could otherwise take for ever to check.
const MAX_TYPE_WEIGHT: usize = 64;

/// The release that introduced a library.
const OPTIONALS: u32 = 28;
const MIXED_NUMBER_ORDER: u32 = 28;
const BARE_RESERVED_WORDS: u32 = 31;
const TWO_VARIABLES: u32 = 32;
const SORTING: u32 = 34;

/// These came with the server's own code, and so hold for new and stored rules from the same release.
const LITERAL_CHECKS: u32 = 29;
const FORMAT_CHECKS: u32 = 31;
const OPTIONAL_TYPE_NAME: u32 = 31;

/// The CEL of one server.
#[derive(Clone, Copy)]
pub struct Language {
    server: u32,
    /// The release whose libraries a rule may use.
    libraries: u32,
}

impl Language {
    pub fn of_stored_rules(server: KubeVersion) -> Self {
        Self { server: server.0, libraries: server.0 }
    }

    /// A new rule has to work after a downgrade by one release.
    pub fn of_new_rules(server: KubeVersion) -> Self {
        Self { server: server.0, libraries: server.0 - 1 }
    }
}

type Checked<'s> = Result<Ty<'s>, CompileError>;

/// The type of each node of a program, by its id.
pub fn check<'s>(
    program: &Program,
    shape: &'s Shape,
    old_self_is_optional: bool,
    language: Language,
) -> Result<Vec<Ty<'s>>, CompileError> {
    if !shape.is_exposed() {
        return Err(CompileError::Invalid("a node with no type cannot have rules".into()));
    }
    let own = Ty::of(shape);
    let variables = vec![if old_self_is_optional { own.clone().optional() } else { own.clone() }, own];
    let mut checker = Checker {
        variables,
        types: vec![Ty::Dyn; program.node_count],
        language,
        inside_format: false,
        has_types: true,
    };
    checker.expr(&program.root)?;
    Ok(checker.types)
}

/// Checks what needs no types, such as the number of arguments, in the language of the newest release.
pub fn check_without_types(program: &Program, variables: usize) -> Result<Vec<Ty<'static>>, CompileError> {
    let (variables, types) = (vec![Ty::Dyn; variables], vec![Ty::Dyn; program.node_count]);
    let language = Language::of_stored_rules(KubeVersion(u32::MAX));
    let mut checker = Checker { variables, types, language, inside_format: true, has_types: false };
    checker.expr(&program.root)?;
    Ok(checker.types)
}

struct Checker<'s> {
    variables: Vec<Ty<'s>>,
    types: Vec<Ty<'s>>,
    language: Language,
    /// The arguments of `format` may be of mixed types.
    inside_format: bool,
    /// If not, every node is `dyn`.
    has_types: bool,
}

impl<'s> Checker<'s> {
    fn expr(&mut self, expr: &Expr) -> Checked<'s> {
        let checked = match &expr.node {
            ExprKind::Literal(literal) => literal_type(literal),
            ExprKind::Variable(slot) => Ok(self.variables[self.variables.len() - 1 - slot].clone()),
            ExprKind::TypeName(name @ "optional_type") => {
                self.require_server(OPTIONAL_TYPE_NAME, name).map(|()| Ty::Named("type"))
            }
            ExprKind::TypeName(_) => Ok(Ty::Named("type")),
            ExprKind::Select { of, field, access } => self.select(of, field, *access),
            ExprKind::Index { of, key, is_optional } => self.index(of, key, *is_optional),
            ExprKind::Logic { terms, .. } => terms.iter().try_fold(BOOL, |_, term| self.condition(term)),
            ExprKind::Choice(parts) => self.operator("_?_:_", &["(bool, A, A) A"], parts.iter()),
            ExprKind::Fallback { of, other, unwraps } => self.fallback(of, other, *unwraps),
            ExprKind::Call { function, is_method, args } => self.call(function, *is_method, args),
            ExprKind::List(elements) => self.elements(elements.iter()).map(Ty::list),
            ExprKind::Constants(items) => self.constants(items),
            ExprKind::Map(entries) => self.map(entries),
            ExprKind::Loop(each) => self.each(each),
        };
        self.record(expr, checked)
    }

    fn record(&mut self, expr: &Expr, checked: Checked<'s>) -> Checked<'s> {
        let ty = checked.map(|ty| if self.has_types { ty } else { Ty::Dyn })?;
        if ty.weight() > MAX_TYPE_WEIGHT {
            return Err(CompileError::Unsupported("its types are nested too deeply".into()));
        }
        self.types[expr.id] = ty.clone();
        Ok(ty)
    }

    fn require(&self, since: u32, feature: &str) -> Result<(), CompileError> {
        if since <= self.language.libraries {
            return Ok(());
        }
        Err(CompileError::Invalid(format!("a new rule can use {feature} only from Kubernetes 1.{}", since + 1)))
    }

    fn require_server(&self, since: u32, feature: &str) -> Result<(), CompileError> {
        if since <= self.language.server {
            return Ok(());
        }
        Err(CompileError::Invalid(format!("a rule can use {feature} only from Kubernetes 1.{since}")))
    }

    fn condition(&mut self, expr: &Expr) -> Checked<'s> {
        let ty = self.expr(expr)?;
        ty.join(&BOOL).map(|_| BOOL).ok_or_else(|| mismatch(&BOOL, &ty))
    }

    fn select(&mut self, of: &Expr, field: &Field, access: Access) -> Checked<'s> {
        let of = self.expr(of)?;
        self.field(&of, field, access)
    }

    fn field(&self, of: &Ty<'s>, field: &Field, access: Access) -> Checked<'s> {
        let (of, is_optional) = match of {
            Ty::Optional(inner) => (&**inner, true),
            plain => (plain, access == Access::Optional),
        };
        let ty = match of {
            Ty::Map(_, value) => Ty::clone(value),
            Ty::Object(shape) => {
                let is_bare_word = is_reserved(&field.written);
                if is_bare_word {
                    self.require(BARE_RESERVED_WORDS, "a reserved word as a field name")?;
                }
                let name = field.property.as_ref();
                let name = name.filter(|name| is_bare_word || escape(name).as_ref() == Some(&field.written));
                let shape = name.and_then(|name| shape.field(name)).filter(|shape| shape.is_exposed());
                Ty::of(shape.ok_or_else(|| CompileError::Invalid(format!("undefined field '{}'", field.written)))?)
            }
            Ty::Dyn | Ty::Open => Ty::Dyn,
            other => return Err(CompileError::Invalid(format!("type '{other}' does not support field selection"))),
        };
        match access {
            Access::Test => Ok(BOOL),
            _ if is_optional => self.require(OPTIONALS, "optionals").map(|()| ty.optional()),
            _ => Ok(ty),
        }
    }

    fn index(&mut self, of: &Expr, key: &Expr, is_optional: bool) -> Checked<'s> {
        const PLAIN: [&str; 2] = ["(list<A>, int) A", "(map<A,B>, A) B"];
        const OPTIONAL: [&str; 2] = ["(list<A>, int) optional<A>", "(map<A,B>, A) optional<B>"];
        const CHAINED: [&str; 2] = ["(optional<list<A>>, int) optional<A>", "(optional<map<A,B>>, A) optional<B>"];
        if is_optional {
            self.require(OPTIONALS, "optionals")?;
        }
        self.operator("_[_]", [if is_optional { OPTIONAL } else { PLAIN }, CHAINED].as_flattened(), [of, key])
    }

    fn fallback(&mut self, of: &Expr, other: &Expr, unwraps: bool) -> Checked<'s> {
        self.require(OPTIONALS, "optionals")?;
        if unwraps {
            self.operator("orValue", &["(optional<A>, A) A"], [of, other])
        } else {
            self.operator("or", &["(optional<A>, optional<A>) optional<A>"], [of, other])
        }
    }

    fn operator<'e>(
        &mut self,
        name: &str,
        signatures: &[&'static str],
        args: impl IntoIterator<Item = &'e Expr>,
    ) -> Checked<'s> {
        overload(name, signatures, false, &self.arguments(args)?)
    }

    fn arguments<'e>(&mut self, args: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Ty<'s>>, CompileError> {
        let mut types = Vec::new();
        for arg in args {
            types.push(self.expr(arg)?);
        }
        Ok(types)
    }

    fn call(&mut self, function: &Function, is_method: bool, args: &[Expr]) -> Checked<'s> {
        let was_inside_format = self.inside_format;
        self.inside_format |= function.name == "format";
        let types = self.arguments(args)?;
        self.inside_format = was_inside_format;
        let result = overload(function.name, function.signatures, is_method, &types)?;
        self.check_call(function, args, &types).map(|()| result)
    }

    /// What the server checks of a call beside its signature.
    fn check_call(&self, function: &Function, args: &[Expr], types: &[Ty]) -> Result<(), CompileError> {
        self.require(function.since, function.name)?;
        self.require_server(function.since_server, function.name)?;
        if let (CallCost::Order, [left, right]) = (function.call_cost, types)
            && left.join(right).is_none()
        {
            self.require(MIXED_NUMBER_ORDER, "an order between numbers of different types")?;
        }
        match (args.first().map(|arg| &arg.node), args.get(1).map(|arg| &arg.node)) {
            // The server converts literals as it compiles.
            (Some(ExprKind::Literal(literal)), None) if function.call_cost == CallCost::Convert => {
                match function.call(&[Val::from(literal)], &mut CostTracker::default()) {
                    Err(error) if !error.is_unknown() => Err(CompileError::Invalid(error.detail())),
                    _ => Ok(()),
                }
            }
            (Some(ExprKind::Literal(Literal::String(template))), Some(list))
                if function.name == "format" && self.language.server >= FORMAT_CHECKS =>
            {
                let types: Result<Vec<_>, _> = match list {
                    ExprKind::Constants(items) => items.iter().map(literal_type).collect(),
                    ExprKind::List(items) if items.iter().all(|item| !item.is_optional) => {
                        Ok(items.iter().map(|item| self.types[item.value.id].clone()).collect())
                    }
                    _ => return Ok(()),
                };
                format::check(template, &types?).map_err(CompileError::Invalid)
            }
            _ => Ok(()),
        }
    }

    /// The type of a literal's elements so far, with one more.
    fn widen(&self, so_far: &Ty<'s>, next: &Ty<'s>) -> Checked<'s> {
        match so_far.join(next) {
            joined if self.inside_format => Ok(joined.unwrap_or(Ty::Dyn)),
            Some(joined) if so_far.is_same(next) || self.language.server < LITERAL_CHECKS => Ok(joined),
            _ => Err(mismatch(so_far, next)),
        }
    }

    fn constants(&self, items: &[Literal]) -> Checked<'s> {
        items.iter().try_fold(Ty::Open, |so_far, item| self.widen(&so_far, &literal_type(item)?)).map(Ty::list)
    }

    fn elements<'e>(&mut self, elements: impl Iterator<Item = &'e Element>) -> Checked<'s> {
        let mut so_far = Ty::Open;
        for element in elements {
            let ty = match self.expr(&element.value)? {
                ty if !element.is_optional || ty.is_dynamic() => ty,
                Ty::Optional(inner) => Ty::clone(&inner),
                other => return Err(mismatch(&other.clone().optional(), &other)),
            };
            so_far = self.widen(&so_far, &ty)?;
        }
        Ok(so_far)
    }

    fn map(&mut self, entries: &[(Expr, Element)]) -> Checked<'s> {
        let keys = self.arguments(entries.iter().map(|(key, _)| key))?;
        let key = keys.iter().try_fold(Ty::Open, |so_far, key| self.widen(&so_far, key))?;
        Ok(key.map_to(self.elements(entries.iter().map(|(_, value)| value))?))
    }

    fn each(&mut self, each: &Loop) -> Checked<'s> {
        let range = self.expr(&each.range)?;
        let outer = self.variables.len();
        self.declare(each, &range)?;
        if let Some(filter) = &each.filter {
            self.condition(filter)?;
        }
        let body = match each.kind {
            LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => self.condition(&each.body)?,
            _ => self.expr(&each.body)?,
        };
        let first_variable = self.variables.split_off(outer).swap_remove(0);
        loop_result(each.kind, range, first_variable, body)
    }

    fn declare(&mut self, each: &Loop, range: &Ty<'s>) -> Result<(), CompileError> {
        let is_over_optional = matches!(each.kind, LoopKind::OptMap | LoopKind::OptFlatMap);
        match each.kind {
            _ if each.has_two_variables => self.require(TWO_VARIABLES, "two loop variables")?,
            _ if is_over_optional => self.require(OPTIONALS, "optionals")?,
            LoopKind::SortBy => self.require(SORTING, "sortBy")?,
            _ => {}
        }
        let (first, second) = match range {
            Ty::Dyn | Ty::Open => (Ty::Dyn, Ty::Dyn),
            Ty::Optional(inner) if is_over_optional => (Ty::clone(inner), Ty::Dyn),
            Ty::List(item) if each.has_two_variables => (INT, Ty::clone(item)),
            Ty::List(item) if !is_over_optional => (Ty::clone(item), Ty::Dyn),
            Ty::Map(key, value) if !is_over_optional => (Ty::clone(key), Ty::clone(value)),
            _ => {
                return Err(CompileError::Invalid(format!("type '{range}' cannot be the range of this comprehension")));
            }
        };
        self.variables.push(first);
        self.variables.extend(each.has_two_variables.then_some(second));
        Ok(())
    }
}

fn loop_result<'s>(kind: LoopKind, range: Ty<'s>, first_variable: Ty<'s>, body: Ty<'s>) -> Checked<'s> {
    match kind {
        LoopKind::All | LoopKind::Exists | LoopKind::ExistsOne => Ok(BOOL),
        LoopKind::List => Ok(body.list()),
        LoopKind::TransformMap => Ok(first_variable.map_to(body)),
        LoopKind::TransformMapEntry => overload("transformMapEntry", &["(map<A,B>) map<A,B>"], false, &[body]),
        LoopKind::SortBy => Ok(range),
        LoopKind::OptMap => Ok(body.optional()),
        LoopKind::OptFlatMap => overload("optFlatMap", &["(optional<A>) optional<A>"], false, &[body]),
    }
}

/// The result of the signatures that fit: `dyn` if they disagree.
fn overload<'s>(name: &str, signatures: &[&'static str], is_method: bool, args: &[Ty<'s>]) -> Checked<'s> {
    let results = signatures.iter().filter_map(|signature| apply(signature, is_method, args));
    results.reduce(|a, b| if a.is_same(&b) { a } else { Ty::Dyn }).ok_or_else(|| {
        let args: Vec<_> = args.iter().map(Ty::to_string).collect();
        CompileError::Undeclared(format!("found no matching overload for '{name}' applied to '({})'", args.join(", ")))
    })
}

fn literal_type<'s>(literal: &Literal) -> Checked<'s> {
    Ok(match literal {
        Literal::Null => Ty::Named("null"),
        Literal::Pattern(pattern) => {
            pattern.regex().map_err(|cause| CompileError::Invalid(format!("invalid regular expression: {cause}")))?;
            STRING
        }
        other => Ty::Named(Val::from(other).type_name()),
    })
}

fn mismatch(expected: &Ty, found: &Ty) -> CompileError {
    CompileError::Invalid(format!("expected type '{expected}' but found '{found}'"))
}
