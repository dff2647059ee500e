//! From the text of a rule to its program, by way of the `cel` crate's syntax tree.

use std::sync::{Arc, LazyLock, Mutex, OnceLock, PoisonError};

use cel::common::ast::{self, CallExpr, ComprehensionExpr, EntryExpr, IdedExpr, LiteralValue, operators};
use foldhash::HashMap;

use super::cost::CallCost;
use super::escape::unescape;
use super::library;
use super::literal::{Literal, RegexLiteral};
use super::syntax::{Access, CompileError, Element, Expr, ExprKind, Field, Loop, LoopKind, Program};

/// The server's limits on an expression.
const MAX_CHARACTERS: usize = 100_000;
const MAX_DEPTH: u16 = 250;
/// Text up to this length cannot nest deeply enough to trouble any thread's stack.
const SHORT_BYTES: usize = 200;
const MAX_CALLS_TIMES_BYTES: usize = 5_000_000;
const PARSER_STACK_BYTES: usize = 64 * 1024 * 1024;

const TYPE_NAMES: [&str; 15] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "optional_type",
    "string",
    "type",
    "uint",
    "google.protobuf.Duration",
    "google.protobuf.Timestamp",
    "net.IP",
    "net.CIDR",
];

type ParseResult = Result<Arc<Program>, CompileError>;

/// Parses each text once, since a bundle repeats its rules in every version and many kinds.
pub fn parse(text: &str) -> ParseResult {
    static CACHE: LazyLock<Mutex<HashMap<String, Arc<OnceLock<ParseResult>>>>> = LazyLock::new(Mutex::default);
    let entry = Arc::clone(CACHE.lock().unwrap_or_else(PoisonError::into_inner).entry(text.into()).or_default());
    entry.get_or_init(|| parse_with(text, &["oldSelf", "self"])).clone()
}

/// `variables` are the names in scope, the innermost last.
pub fn parse_with(text: &str, variables: &[&'static str]) -> ParseResult {
    if text.len() <= SHORT_BYTES { parse_anew(text, variables) } else { parse_long(text, variables) }
}

/// The parser does not limit chains such as `a.b.c`, and dropping its tree takes stack in proportion to them.
fn parse_long(text: &str, variables: &[&'static str]) -> ParseResult {
    if text.chars().count() > MAX_CHARACTERS {
        return Err(CompileError::Invalid(format!("the expression is longer than {MAX_CHARACTERS} characters")));
    }
    // The parser copies the target of each method call, so a chain of calls takes quadratic time.
    if text.matches('(').count() * text.len() > MAX_CALLS_TIMES_BYTES {
        return Err(CompileError::Unsupported("the expression has too many calls for its length".into()));
    }
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new()
            .stack_size(PARSER_STACK_BYTES)
            .spawn_scoped(scope, || parse_anew(text, variables));
        let parsed = parser.ok().and_then(|parser| parser.join().ok());
        parsed.unwrap_or_else(|| Err(CompileError::Unsupported("the parser could not run".into())))
    })
}

fn parse_anew(text: &str, variables: &[&'static str]) -> ParseResult {
    let parser = cel::parser::PrattParser::new().enable_optional_syntax(true).max_recursion_depth(MAX_DEPTH);
    let tree = parser.parse(text).map_err(|errors| match errors.errors.first() {
        _ if errors.errors.iter().any(|error| error.msg.to_lowercase().contains("recursion")) => too_deep(),
        Some(error) => CompileError::Invalid(format!("syntax error at {}:{}: {}", error.pos.0, error.pos.1, error.msg)),
        None => CompileError::Invalid("syntax error".into()),
    })?;
    let mut lowering = Lowering { variables: variables.to_vec(), ..Lowering::default() };
    let root = lowering.expr(&tree)?;
    // The parser expands both spellings, where the server has `existsOne` only with two variables.
    if lowering.has_exists_one && !text.contains("exists_one") {
        return Err(CompileError::Undeclared("existsOne takes two variables: with one, it is spelt exists_one".into()));
    }
    let Lowering { uses_old_self, node_count, sums, .. } = lowering;
    Ok(Arc::new(Program { root, uses_old_self, node_count, sums }))
}

fn too_deep() -> CompileError {
    CompileError::Unsupported(format!("the expression is nested more than {MAX_DEPTH} levels deep"))
}

#[derive(Default)]
struct Lowering<'t> {
    /// The names in scope, innermost last.
    variables: Vec<&'t str>,
    uses_old_self: bool,
    has_exists_one: bool,
    node_count: usize,
    sums: Vec<usize>,
    depth: u16,
}

impl<'t> Lowering<'t> {
    fn expr(&mut self, tree: &'t IdedExpr) -> Result<Expr, CompileError> {
        if self.depth == MAX_DEPTH {
            return Err(too_deep());
        }
        self.depth += 1;
        let node = match &tree.expr {
            ast::Expr::Literal(value) => Ok(ExprKind::Literal(literal(value))),
            ast::Expr::Ident(name) => self.identifier(name),
            ast::Expr::Select(select) => self.select(tree, select),
            ast::Expr::Call(call) => self.call(call),
            ast::Expr::List(list) => self.list(list),
            ast::Expr::Map(map) => self.map(map),
            ast::Expr::Comprehension(expansion) => self.standard_macro(expansion),
            ast::Expr::Struct(message) => Err(undeclared_name(&message.type_name)),
            ast::Expr::Unspecified => Err(CompileError::Invalid("syntax error".into())),
        };
        self.depth -= 1;
        if matches!(&node, Ok(ExprKind::Call { function, .. }) if function.name == "sum") {
            self.sums.push(self.node_count);
        }
        self.node_count += 1;
        node.map(|node| Expr { id: self.node_count - 1, node })
    }

    fn boxed(&mut self, tree: &'t IdedExpr) -> Result<Box<Expr>, CompileError> {
        self.expr(tree).map(Box::new)
    }

    fn identifier(&mut self, name: &str) -> Result<ExprKind, CompileError> {
        let name = name.trim_start_matches('.');
        if let Some(slot) = self.variables.iter().rev().position(|variable| *variable == name) {
            self.uses_old_self |= name == "oldSelf";
            return Ok(ExprKind::Variable(slot));
        }
        TYPE_NAMES.into_iter().find(|known| *known == name).map(ExprKind::TypeName).ok_or_else(|| undeclared_name(name))
    }

    /// The dotted name that an expression spells, unless it starts with a variable.
    fn qualified_name(&self, mut tree: &IdedExpr) -> Option<String> {
        let mut parts = Vec::new();
        loop {
            match &tree.expr {
                ast::Expr::Select(select) if !select.test => {
                    parts.push(select.field.as_str());
                    tree = &select.operand;
                }
                ast::Expr::Ident(name) if !self.variables.contains(&name.trim_start_matches('.')) => {
                    parts.push(name);
                    parts.reverse();
                    return Some(parts.join("."));
                }
                _ => return None,
            }
        }
    }

    fn select(&mut self, tree: &IdedExpr, select: &'t ast::SelectExpr) -> Result<ExprKind, CompileError> {
        match self.qualified_name(tree) {
            Some(name) => self.identifier(&name),
            None => self.field(&select.operand, &select.field, if select.test { Access::Test } else { Access::Read }),
        }
    }

    fn field(&mut self, of: &'t IdedExpr, name: &str, access: Access) -> Result<ExprKind, CompileError> {
        Ok(ExprKind::Select {
            of: self.boxed(of)?,
            field: Field { written: name.into(), property: unescape(name) },
            access,
        })
    }

    fn call(&mut self, call: &'t CallExpr) -> Result<ExprKind, CompileError> {
        match (call.func_name.as_str(), call.target.as_deref(), call.args.as_slice()) {
            (operators::LOGICAL_AND | operators::LOGICAL_OR, None, _) => self.logic(call),
            (operators::CONDITIONAL, None, [condition, then, otherwise]) => self.choice([condition, then, otherwise]),
            (operators::INDEX, None, [of, key]) => self.index(of, key, false),
            (operators::OPT_INDEX, None, [of, key]) => self.index(of, key, true),
            (
                operators::OPT_SELECT,
                None,
                [of, IdedExpr { expr: ast::Expr::Literal(LiteralValue::String(name)), .. }],
            ) => self.field(of, name, Access::Optional),
            (name @ ("or" | "orValue"), Some(of), [other]) => self.fallback(of, other, name == "orValue"),
            (name, Some(range), args) if let Some((kind, variables)) = extension_macro(name, args.len()) => {
                self.extension_macro(kind, range, args.split_at(variables))
            }
            _ => self.function(call),
        }
    }

    fn choice(&mut self, [condition, then, otherwise]: [&'t IdedExpr; 3]) -> Result<ExprKind, CompileError> {
        Ok(ExprKind::Choice(Box::new([self.expr(condition)?, self.expr(then)?, self.expr(otherwise)?])))
    }

    fn index(&mut self, of: &'t IdedExpr, key: &'t IdedExpr, is_optional: bool) -> Result<ExprKind, CompileError> {
        Ok(ExprKind::Index { of: self.boxed(of)?, key: self.boxed(key)?, is_optional })
    }

    fn fallback(&mut self, of: &'t IdedExpr, other: &'t IdedExpr, unwraps: bool) -> Result<ExprKind, CompileError> {
        Ok(ExprKind::Fallback { of: self.boxed(of)?, other: self.boxed(other)?, unwraps })
    }

    fn logic(&mut self, call: &'t CallExpr) -> Result<ExprKind, CompileError> {
        let mut terms = Vec::new();
        let mut pending: Vec<_> = call.args.iter().rev().collect();
        while let Some(term) = pending.pop() {
            match &term.expr {
                ast::Expr::Call(inner) if inner.func_name == call.func_name => pending.extend(inner.args.iter().rev()),
                _ => terms.push(self.expr(term)?),
            }
        }
        Ok(ExprKind::Logic { decisive: call.func_name == operators::LOGICAL_OR, terms })
    }

    fn function(&mut self, call: &'t CallExpr) -> Result<ExprKind, CompileError> {
        let (function, target) = self.resolve(call)?;
        let mut args = Vec::new();
        for arg in target.into_iter().chain(&call.args) {
            args.push(self.expr(arg)?);
        }
        if function.call_cost == CallCost::Regex
            && let Some(Expr { node: ExprKind::Literal(literal), .. }) = args.get_mut(1)
            && let Literal::String(text) = literal
        {
            *literal = Literal::Pattern(Box::new(RegexLiteral::new(std::mem::take(text))));
        }
        Ok(ExprKind::Call { function, is_method: target.is_some(), args })
    }

    /// The function that a call names, and its target unless that is a namespace, as in `sets.contains`.
    fn resolve(&self, call: &'t CallExpr) -> Result<(&'static library::Function, Option<&'t IdedExpr>), CompileError> {
        let (name, target) = (call.func_name.trim_start_matches('.'), call.target.as_deref());
        // A namespace wins even over a loop variable of its name.
        if let Some(IdedExpr { expr: ast::Expr::Ident(namespace), .. }) = target
            && let Some(function) = library::find(&format!("{}.{name}", namespace.trim_start_matches('.')))
        {
            return Ok((function, None));
        }
        library::find(name).map(|function| (function, target)).ok_or_else(|| {
            let namespace = target.and_then(|target| self.qualified_name(target)).map(|prefix| prefix + ".");
            CompileError::Undeclared(format!("undeclared reference to '{}{name}'", namespace.unwrap_or_default()))
        })
    }

    fn list(&mut self, list: &'t ast::ListExpr) -> Result<ExprKind, CompileError> {
        let constant = |item: &IdedExpr| match &item.expr {
            ast::Expr::Literal(value) if list.optional_indices.is_empty() => Some(literal(value)),
            _ => None,
        };
        if let Some(constants) = list.elements.iter().map(constant).collect() {
            return Ok(ExprKind::Constants(constants));
        }
        let mut elements = Vec::new();
        for (index, item) in list.elements.iter().enumerate() {
            elements.push(Element { value: self.expr(item)?, is_optional: list.optional_indices.contains(&index) });
        }
        Ok(ExprKind::List(elements))
    }

    fn map(&mut self, map: &'t ast::MapExpr) -> Result<ExprKind, CompileError> {
        let mut entries = Vec::new();
        for entry in &map.entries {
            let EntryExpr::MapEntry(entry) = &entry.expr else {
                return Err(CompileError::Invalid("syntax error".into()));
            };
            let key = self.expr(&entry.key)?;
            entries.push((key, Element { value: self.expr(&entry.value)?, is_optional: entry.optional }));
        }
        Ok(ExprKind::Map(entries))
    }

    /// The parser expands the one-variable macros into folds. Their steps tell which was written.
    fn standard_macro(&mut self, expansion: &'t ComprehensionExpr) -> Result<ExprKind, CompileError> {
        let appended = |step: &'t IdedExpr| match operands(step) {
            (operators::ADD, [_, IdedExpr { expr: ast::Expr::List(list), .. }]) => list.elements.first(),
            _ => None,
        };
        let (kind, filter, body) = match operands(&expansion.loop_step) {
            (operators::LOGICAL_AND, [_, test]) => (LoopKind::All, None, test),
            (operators::LOGICAL_OR, [_, test]) => (LoopKind::Exists, None, test),
            (operators::CONDITIONAL, [test, step, _]) => {
                appended(step).map_or((LoopKind::ExistsOne, None, test), |item| (LoopKind::List, Some(test), item))
            }
            _ if let Some(item) = appended(&expansion.loop_step) => (LoopKind::List, None, item),
            _ => return Err(CompileError::Unsupported("an unknown macro".into())),
        };
        self.has_exists_one |= kind == LoopKind::ExistsOne;
        self.loop_over(kind, &expansion.iter_range, &[&expansion.iter_var], filter, body)
    }

    fn extension_macro(
        &mut self,
        kind: LoopKind,
        range: &'t IdedExpr,
        (variables, rest): (&'t [IdedExpr], &'t [IdedExpr]),
    ) -> Result<ExprKind, CompileError> {
        let mut names = Vec::new();
        for variable in variables {
            match &variable.expr {
                ast::Expr::Ident(name) if !names.contains(&name.as_str()) => names.push(name),
                _ => return Err(CompileError::Invalid("loop variables must be simple, distinct names".into())),
            }
        }
        let (filter, body) = rest.split_at(rest.len() - 1);
        self.loop_over(kind, range, &names, filter.first(), &body[0])
    }

    fn loop_over(
        &mut self,
        kind: LoopKind,
        range: &'t IdedExpr,
        variables: &[&'t str],
        filter: Option<&'t IdedExpr>,
        body: &'t IdedExpr,
    ) -> Result<ExprKind, CompileError> {
        let range = self.expr(range)?;
        self.variables.extend(variables);
        let filter = filter.map(|filter| self.expr(filter)).transpose()?;
        let body = self.expr(body)?;
        self.variables.truncate(self.variables.len() - variables.len());
        Ok(ExprKind::Loop(Box::new(Loop { kind, range, has_two_variables: variables.len() == 2, filter, body })))
    }
}

/// The macros that the parser leaves as calls, each with its number of variables.
fn extension_macro(name: &str, argument_count: usize) -> Option<(LoopKind, usize)> {
    Some(match (name, argument_count) {
        ("all", 3) => (LoopKind::All, 2),
        ("exists", 3) => (LoopKind::Exists, 2),
        ("existsOne" | "exists_one", 3) => (LoopKind::ExistsOne, 2),
        ("transformList", 3 | 4) => (LoopKind::List, 2),
        ("transformMap", 3 | 4) => (LoopKind::TransformMap, 2),
        ("transformMapEntry", 3 | 4) => (LoopKind::TransformMapEntry, 2),
        ("sortBy", 2) => (LoopKind::SortBy, 1),
        ("optMap", 2) => (LoopKind::OptMap, 1),
        ("optFlatMap", 2) => (LoopKind::OptFlatMap, 1),
        _ => return None,
    })
}

fn operands(tree: &IdedExpr) -> (&str, &[IdedExpr]) {
    match &tree.expr {
        ast::Expr::Call(call) => (&call.func_name, &call.args),
        _ => ("", &[]),
    }
}

fn undeclared_name(name: &str) -> CompileError {
    if ["google.protobuf.", "kubernetes."].iter().any(|package| name.trim_start_matches('.').starts_with(package)) {
        CompileError::Unsupported(format!("the type {name} is not supported"))
    } else {
        CompileError::Invalid(format!("undeclared reference to '{name}'"))
    }
}

fn literal(value: &LiteralValue) -> Literal {
    match value {
        LiteralValue::Null => Literal::Null,
        LiteralValue::Boolean(value) => Literal::Bool(**value),
        LiteralValue::Int(value) => Literal::Int(**value),
        LiteralValue::UInt(value) => Literal::Uint(**value),
        LiteralValue::Double(value) => Literal::Double(**value),
        LiteralValue::String(text) => Literal::String(text.inner().into()),
        LiteralValue::Bytes(bytes) => Literal::Bytes(bytes.inner().into()),
    }
}
