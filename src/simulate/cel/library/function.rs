//! How a function is declared, and how it reads its arguments.

pub use crate::simulate::cel::cost::CallCost;
pub use crate::simulate::cel::cost_tracker::CostTracker;
pub use crate::simulate::cel::error::EvalError;
pub use crate::simulate::cel::extension::Extension;
pub use crate::simulate::cel::value::{Evaluated, Val};

pub type Run = for<'a> fn(&[Val<'a>], &mut CostTracker) -> Evaluated<'a>;

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    /// In the notation of [`crate::simulate::cel::types::apply`].
    pub signatures: &'static [&'static str],
    /// The minor release of Kubernetes that introduced it.
    pub since: u32,
    /// As `since`, for a function that came with the server's own code and not with a library's version.
    pub since_server: u32,
    pub call_cost: CallCost,
    run: Run,
}

pub const fn function(name: &'static str, signatures: &'static [&'static str], run: Run) -> Function {
    Function { name, signatures, since: 0, since_server: 0, call_cost: CallCost::Unit, run }
}

impl Function {
    pub const fn since(self, since: u32) -> Self {
        Self { since, ..self }
    }

    pub const fn since_server(self, since_server: u32) -> Self {
        Self { since_server, ..self }
    }

    pub const fn costing(self, call_cost: CallCost) -> Self {
        Self { call_cost, ..self }
    }

    #[inline]
    pub fn call<'a>(&self, args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
        tracker.charge(self.call_cost.of(args))?;
        (self.run)(args, tracker)
    }
}

impl Extension {
    pub fn into_value<'a>(self) -> Evaluated<'a> {
        Ok(Val::Extension(self.into()))
    }
}

pub fn no_overload<T>() -> Result<T, EvalError> {
    Err(EvalError::no_overload())
}

pub fn text<'v>(args: &'v [Val], index: usize) -> Result<&'v str, EvalError> {
    match args.get(index) {
        Some(Val::String(text)) => Ok(text),
        _ => no_overload(),
    }
}

pub fn int(args: &[Val], index: usize) -> Result<i64, EvalError> {
    match args.get(index) {
        Some(Val::Int(number)) => Ok(*number),
        _ => no_overload(),
    }
}

pub fn extension<'v>(args: &'v [Val], index: usize) -> Option<&'v Extension> {
    match args.get(index) {
        Some(Val::Extension(extension)) => Some(extension),
        _ => None,
    }
}
