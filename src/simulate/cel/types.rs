//! The static types of expressions, and the signatures of functions.

use std::fmt;
use std::rc::Rc;

use super::shape::{Form, Shape};

#[derive(Clone, Debug)]
pub enum Ty<'s> {
    Dyn,
    /// Not settled yet, as the elements of `[]` are.
    Open,
    /// A type without parameters, by its name in signatures.
    Named(&'static str),
    List(Rc<Self>),
    Map(Rc<Self>, Rc<Self>),
    Optional(Rc<Self>),
    /// Each object in a schema is a type of its own, however alike two are.
    Object(&'s Shape),
    /// `A` or `B` in a signature.
    Parameter(usize),
}

pub const BOOL: Ty = Ty::Named("bool");
pub const INT: Ty = Ty::Named("int");
pub const STRING: Ty = Ty::Named("string");

impl<'s> Ty<'s> {
    pub fn of(shape: &'s Shape) -> Self {
        match &shape.form {
            Form::Bool => BOOL,
            Form::Int => INT,
            Form::Double => Self::Named("double"),
            Form::String => STRING,
            Form::Bytes => Self::Named("bytes"),
            Form::Duration => Self::Named("duration"),
            Form::Date | Form::DateTime => Self::Named("timestamp"),
            Form::IntOrString | Form::Untyped | Form::Dynamic { .. } => Self::Dyn,
            Form::List(list) => Self::of(&list.items).list(),
            Form::Map(values) => STRING.map_to(Self::of(values)),
            Form::Object(_) => Self::Object(shape),
        }
    }

    pub fn list(self) -> Self {
        Self::List(Rc::new(self))
    }

    pub fn map_to(self, value: Self) -> Self {
        Self::Map(Rc::new(self), Rc::new(value))
    }

    pub fn optional(self) -> Self {
        Self::Optional(Rc::new(self))
    }

    pub fn is(&self, name: &str) -> bool {
        matches!(self, Self::Named(own) if *own == name)
    }

    pub fn is_dynamic(&self) -> bool {
        matches!(self, Self::Dyn | Self::Open)
    }

    pub fn is_text(&self) -> bool {
        self.is("string") || self.is("bytes")
    }

    /// The type that holds values of both, if the checker lets them meet.
    pub fn join(&self, other: &Self) -> Option<Self> {
        Some(match (self, other) {
            (Self::Open, settled) | (settled, Self::Open) => settled.clone(),
            (Self::Dyn, _) | (_, Self::Dyn) => Self::Dyn,
            (Self::List(a), Self::List(b)) => a.join(b)?.list(),
            (Self::Map(a, x), Self::Map(b, y)) => a.join(b)?.map_to(x.join(y)?),
            (Self::Optional(a), Self::Optional(b)) => a.join(b)?.optional(),
            (Self::Named("null"), kept) | (kept, Self::Named("null")) if kept.admits_null() => kept.clone(),
            _ if self.is_same(other) => self.clone(),
            _ => return None,
        })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Open, _) | (_, Self::Open) | (Self::Dyn, Self::Dyn) => true,
            (Self::Named(a), Self::Named(b)) => a == b,
            (Self::List(a), Self::List(b)) | (Self::Optional(a), Self::Optional(b)) => a.is_same(b),
            (Self::Map(a, x), Self::Map(b, y)) => a.is_same(b) && x.is_same(y),
            (Self::Object(a), Self::Object(b)) => std::ptr::eq(*a, *b),
            _ => false,
        }
    }

    /// How many types this one is written with.
    pub fn weight(&self) -> usize {
        match self {
            Self::List(inner) | Self::Optional(inner) => 1 + inner.weight(),
            Self::Map(key, value) => 1 + key.weight() + value.weight(),
            _ => 1,
        }
    }

    fn admits_null(&self) -> bool {
        !matches!(
            self,
            Self::List(_)
                | Self::Map(..)
                | Self::Named("bool" | "int" | "uint" | "double" | "string" | "bytes" | "type")
        )
    }

    /// Whether an argument fits this parameter, given what `A` and `B` stand for so far.
    fn accepts(&self, argument: &Self, bound: &mut [Self; 2]) -> bool {
        match (self, argument) {
            (Self::Parameter(index), _) => bound[*index].join(argument).map(|joined| bound[*index] = joined).is_some(),
            (Self::List(a), Self::List(b)) | (Self::Optional(a), Self::Optional(b)) => a.accepts(b, bound),
            (Self::Map(a, x), Self::Map(b, y)) => a.accepts(b, bound) && x.accepts(y, bound),
            _ => self.join(argument).is_some(),
        }
    }

    fn substitute(&self, bound: &[Self; 2]) -> Self {
        match self {
            Self::Parameter(index) => bound[*index].clone(),
            Self::List(item) => item.substitute(bound).list(),
            Self::Map(key, value) => key.substitute(bound).map_to(value.substitute(bound)),
            Self::Optional(inner) => inner.substitute(bound).optional(),
            other => other.clone(),
        }
    }

    fn parse(text: &'static str) -> Self {
        match text.strip_suffix('>').and_then(|text| text.split_once('<')) {
            Some(("list", item)) => Self::parse(item).list(),
            Some(("optional", inner)) => Self::parse(inner).optional(),
            Some(("map", entry)) if let Some((key, value)) = entry.split_once(',') => {
                Self::parse(key).map_to(Self::parse(value))
            }
            _ => match text {
                "dyn" => Self::Dyn,
                "A" => Self::Parameter(0),
                "B" => Self::Parameter(1),
                name => Self::Named(name),
            },
        }
    }
}

impl fmt::Display for Ty<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Dyn | Self::Open | Self::Parameter(_) => f.write_str("dyn"),
            Self::Named(name) => f.write_str(name),
            Self::List(item) => write!(f, "list({item})"),
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            Self::Optional(inner) => write!(f, "optional({inner})"),
            Self::Object(_) => f.write_str("object"),
        }
    }
}

/// The result of a call that fits a signature: `(string, int) bool` for a function, `string.(int) bool` for a method.
pub fn apply<'s>(signature: &'static str, is_method: bool, args: &[Ty<'s>]) -> Option<Ty<'s>> {
    let (target, rest) = signature.split_once('(')?;
    let (parameters, result) = rest.split_once(") ")?;
    let target = target.strip_suffix('.');
    let parameters = || target.into_iter().chain(parameters.split(", ").filter(|text| !text.is_empty()));
    let mut bound = [Ty::Open, Ty::Open];
    let fits = target.is_some() == is_method
        && parameters().count() == args.len()
        && parameters().zip(args).all(|(parameter, arg)| Ty::parse(parameter).accepts(arg, &mut bound));
    fits.then(|| Ty::parse(result).substitute(&bound))
}
