//! The functions on resource quantities.

use super::function::{
    CallCost, EvalError, Evaluated, Extension, Function, Val, extension, function, no_overload, text,
};
use crate::simulate::quantity::{Quantity, QuantityText};

const ARITHMETIC: &[&str] = &["quantity.(quantity) quantity", "quantity.(int) quantity"];

pub const FUNCTIONS: &[Function] = &[
    function("quantity", &["(string) quantity"], |args, _| {
        let written =
            QuantityText::parse(text(args, 0)?).ok_or_else(|| EvalError::error("the text is not a quantity"))?;
        Extension::Quantity(written.value().ok_or_else(too_large)?).into_value()
    })
    .since(28)
    .costing(CallCost::Scan),
    function("isQuantity", &["(string) bool"], |args, _| Ok(Val::Bool(QuantityText::parse(text(args, 0)?).is_some())))
        .since(28)
        .costing(CallCost::Scan),
    function("sign", &["(quantity) int"], |args, _| Ok(Val::Int(quantity(args, 0)?.nanos.signum() as i64))).since(28),
    function("isInteger", &["quantity.() bool"], |args, _| Ok(Val::Bool(quantity(args, 0)?.integer().is_some())))
        .since(28),
    function("asInteger", &["quantity.() int"], |args, _| {
        quantity(args, 0)?.integer().map(Val::Int).ok_or_else(|| EvalError::error("cannot convert value to integer"))
    })
    .since(28),
    function("asApproximateFloat", &["quantity.() double"], |args, _| Ok(Val::Double(quantity(args, 0)?.float())))
        .since(28),
    function("add", ARITHMETIC, |args, _| combine(args, 1)).since(28),
    function("sub", ARITHMETIC, |args, _| combine(args, -1)).since(28),
];

fn too_large() -> EvalError {
    EvalError::unknown("a quantity has more than 29 digits")
}

fn quantity(args: &[Val], index: usize) -> Result<Quantity, EvalError> {
    match (extension(args, index), &args[index]) {
        (Some(Extension::Quantity(quantity)), _) => Ok(*quantity),
        (_, Val::Int(number)) if index > 0 => Ok(Quantity::from(*number)),
        _ => no_overload(),
    }
}

fn combine<'a>(args: &[Val], sign: i128) -> Evaluated<'a> {
    let sum = quantity(args, 0)?.add_multiple(sign, quantity(args, 1)?);
    Extension::Quantity(sum.ok_or_else(too_large)?).into_value()
}
