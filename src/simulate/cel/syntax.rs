//! A rule as it is checked and run: macros are loops, variables are numbered, and functions are resolved.

use super::library::Function;
use super::literal::Literal;

/// Why an expression does not compile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum CompileError {
    /// Every server refuses the expression.
    Invalid(String),
    /// The expression calls something that no known release has.
    Undeclared(String),
    /// crdplan cannot compile the expression, and the server may.
    Unsupported(String),
}

impl CompileError {
    pub fn text(&self) -> &str {
        let (Self::Invalid(text) | Self::Undeclared(text) | Self::Unsupported(text)) = self;
        text
    }
}

#[derive(Debug)]
pub struct Program {
    pub root: Expr,
    pub uses_old_self: bool,
    /// One more than the highest `Expr::id`.
    pub node_count: usize,
    /// The ids of the calls of `sum`, whose result on an empty list depends on their static type.
    pub sums: Vec<usize>,
}

#[derive(Debug)]
pub struct Expr {
    pub id: usize,
    pub node: ExprKind,
}

#[derive(Debug)]
pub enum ExprKind {
    Literal(Literal),
    /// Counted from the innermost loop variable outwards, to `self` and then `oldSelf`.
    Variable(usize),
    TypeName(&'static str),
    Select {
        of: Box<Expr>,
        field: Field,
        access: Access,
    },
    Index {
        of: Box<Expr>,
        key: Box<Expr>,
        is_optional: bool,
    },
    /// `||` where true decides, `&&` where false does.
    Logic {
        decisive: bool,
        terms: Vec<Expr>,
    },
    /// A condition, and the values for true and false.
    Choice(Box<[Expr; 3]>),
    /// `or`, or `orValue` if it unwraps.
    Fallback {
        of: Box<Expr>,
        other: Box<Expr>,
        unwraps: bool,
    },
    /// The target of a method is its first argument.
    Call {
        function: &'static Function,
        is_method: bool,
        args: Vec<Expr>,
    },
    List(Vec<Element>),
    /// A list of literals.
    Constants(Vec<Literal>),
    Map(Vec<(Expr, Element)>),
    Loop(Box<Loop>),
}

#[derive(Debug)]
pub struct Field {
    /// What it names in a map.
    pub written: String,
    /// What it names in an object.
    pub property: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// `a.b`
    Read,
    /// `has(a.b)`
    Test,
    /// `a.?b`
    Optional,
}

/// A value in a list or map literal. An optional one is left out when it is empty.
#[derive(Debug)]
pub struct Element {
    pub value: Expr,
    pub is_optional: bool,
}

#[derive(Debug)]
pub struct Loop {
    pub kind: LoopKind,
    pub range: Expr,
    /// With two variables, the first is the index or key and the second the value.
    pub has_two_variables: bool,
    pub filter: Option<Expr>,
    pub body: Expr,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoopKind {
    All,
    Exists,
    ExistsOne,
    /// `map`, `filter` and `transformList`.
    List,
    TransformMap,
    TransformMapEntry,
    SortBy,
    OptMap,
    OptFlatMap,
}

impl LoopKind {
    /// What the server charges for each element, beside the body: it runs a macro as a fold over an accumulator.
    pub fn step_cost(self) -> u64 {
        match self {
            Self::All => 3,
            Self::Exists => 4,
            Self::ExistsOne | Self::TransformMapEntry => 2,
            Self::TransformMap => 3,
            Self::List | Self::SortBy => 12,
            Self::OptMap | Self::OptFlatMap => 0,
        }
    }
}
