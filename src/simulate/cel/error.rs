//! Why an expression has no value.

use std::fmt::Display;
use std::rc::Rc;

/// The cause where a value is only a part of its object, and does not show whether that has a key.
pub const ABSENT_FROM_PATCH: &str = "a patch lacks a key";

#[derive(Clone, Debug)]
pub struct EvalError(Rc<EvalErrorData>);

#[derive(Debug)]
struct EvalErrorData {
    kind: EvalErrorKind,
    cause: String,
    value: Option<String>,
    missing_key: Option<String>,
}

/// A later kind hides an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum EvalErrorKind {
    Error,
    Unknown,
    Fatal,
}

impl EvalError {
    #[cold]
    fn new(kind: EvalErrorKind, cause: String, value: Option<String>) -> Self {
        Self(Rc::new(EvalErrorData { kind, cause, value, missing_key: None }))
    }

    /// An error that the server raises too. The cause holds no stored value.
    pub fn error(cause: impl Into<String>) -> Self {
        Self::new(EvalErrorKind::Error, cause.into(), None)
    }

    /// An error about a value, which may be a stored one.
    pub fn about(cause: &str, value: impl Display) -> Self {
        Self::new(EvalErrorKind::Error, cause.into(), Some(value.to_string()))
    }

    /// Something that the server may well evaluate, and we do not.
    pub fn unknown(cause: impl Into<String>) -> Self {
        Self::new(EvalErrorKind::Unknown, cause.into(), None)
    }

    /// An error that ends the server's evaluation at once, so that no `||` absorbs it.
    pub fn fatal(cause: &str) -> Self {
        Self::new(EvalErrorKind::Fatal, cause.into(), None)
    }

    /// The rule spells out a key that the value lacks. `written` is its name in the rule, which may be escaped.
    pub fn no_such_key(written: &str, key: &str) -> Self {
        let cause = format!("no such key: {written}");
        Self(Rc::new(EvalErrorData {
            kind: EvalErrorKind::Error,
            cause,
            value: None,
            missing_key: Some(key.to_owned()),
        }))
    }

    pub fn missing_key(&self) -> Option<&str> {
        self.0.missing_key.as_deref()
    }

    pub fn no_overload() -> Self {
        Self::error("no such overload")
    }

    pub fn is_unknown(&self) -> bool {
        self.0.kind == EvalErrorKind::Unknown
    }

    /// Whether it is an ordinary error, which some functions of the server ignore.
    pub fn is_ordinary(&self) -> bool {
        self.0.kind == EvalErrorKind::Error
    }

    pub fn cause(&self) -> &str {
        &self.0.cause
    }

    /// The cause with the value that it is about.
    pub fn detail(&self) -> String {
        self.0.value.as_ref().map_or_else(|| self.0.cause.clone(), |value| format!("{}: {value}", self.0.cause))
    }

    /// Sets the error of one operand aside, in case a later operand decides the result.
    /// The first is kept, unless an unknown one follows: that operand might have absorbed it.
    pub fn defer(self, kept: &mut Option<Self>) -> Result<(), Self> {
        if self.0.kind == EvalErrorKind::Fatal {
            return Err(self);
        }
        if kept.as_ref().is_none_or(|first| first.0.kind < self.0.kind) {
            *kept = Some(self);
        }
        Ok(())
    }
}
