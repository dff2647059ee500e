//! The operators that evaluate all their operands, and `size`.

use std::cmp::Ordering;

use cel::common::ast::operators as name;

use super::super::compare::{concatenate, contains, equal, find, order, surely_equal};
use super::function::{CallCost, CostTracker, EvalError, Evaluated, Function, Val, function, no_overload};

const ORDERED: &[&str] = &[
    "(int, int) bool",
    "(int, uint) bool",
    "(int, double) bool",
    "(uint, int) bool",
    "(uint, uint) bool",
    "(uint, double) bool",
    "(double, int) bool",
    "(double, uint) bool",
    "(double, double) bool",
    "(bool, bool) bool",
    "(string, string) bool",
    "(bytes, bytes) bool",
    "(timestamp, timestamp) bool",
    "(duration, duration) bool",
];
const NUMERIC: &[&str] = &["(int, int) int", "(uint, uint) uint", "(double, double) double"];
const ADDITION: &[&str] = &[
    "(int, int) int",
    "(uint, uint) uint",
    "(double, double) double",
    "(string, string) string",
    "(bytes, bytes) bytes",
    "(list<A>, list<A>) list<A>",
    "(timestamp, duration) timestamp",
    "(duration, timestamp) timestamp",
    "(duration, duration) duration",
];
const SUBTRACTION: &[&str] = &[
    "(int, int) int",
    "(uint, uint) uint",
    "(double, double) double",
    "(timestamp, timestamp) duration",
    "(timestamp, duration) timestamp",
    "(duration, duration) duration",
];
const SIZED: &[&str] = &[
    "(string) int",
    "(bytes) int",
    "(list<A>) int",
    "(map<A,B>) int",
    "string.() int",
    "bytes.() int",
    "list<A>.() int",
    "map<A,B>.() int",
];

pub const FUNCTIONS: &[Function] = &[
    function(name::LOGICAL_NOT, &["(bool) bool"], |args, _| Ok(Val::Bool(!args[0].as_bool()?))),
    function(name::EQUALS, &["(A, A) bool"], |args, tracker| equal(&args[0], &args[1], tracker).map(Val::Bool))
        .costing(CallCost::Equality),
    function(name::NOT_EQUALS, &["(A, A) bool"], |args, tracker| {
        Ok(Val::Bool(!surely_equal(&args[0], &args[1], tracker)?))
    })
    .costing(CallCost::Equality),
    function(name::LESS, ORDERED, |args, _| compare(args, Ordering::is_lt)).costing(CallCost::Order),
    function(name::LESS_EQUALS, ORDERED, |args, _| compare(args, Ordering::is_le)).costing(CallCost::Order),
    function(name::GREATER, ORDERED, |args, _| compare(args, Ordering::is_gt)).costing(CallCost::Order),
    function(name::GREATER_EQUALS, ORDERED, |args, _| compare(args, Ordering::is_ge)).costing(CallCost::Order),
    function(name::IN, &["(A, list<A>) bool", "(A, map<A,B>) bool"], is_in).costing(CallCost::Membership),
    function(name::ADD, ADDITION, |args, tracker| add(&args[0], &args[1], tracker)).costing(CallCost::Sum),
    function(name::SUBSTRACT, SUBTRACTION, subtract),
    function(name::MULTIPLY, NUMERIC, multiply),
    function(name::DIVIDE, NUMERIC, divide),
    function(name::MODULO, &["(int, int) int", "(uint, uint) uint"], remainder),
    function(name::NEGATE, &["(int) int", "(double) double"], negate),
    function("size", SIZED, size),
];

fn compare<'a>(args: &[Val], holds: fn(Ordering) -> bool) -> Evaluated<'a> {
    order(&args[0], &args[1]).map(|ordering| Val::Bool(holds(ordering)))
}

fn is_in<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match &args[1] {
        Val::List(list) => contains(list, &args[0], tracker).map(Val::Bool),
        map => Ok(Val::Bool(find(map, &args[0], tracker)?.is_some())),
    }
}

fn size<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    if let Val::String(text) = &args[0] {
        tracker.work(text.len() / 64)?;
    }
    args[0].size().map_or_else(no_overload, |size| Ok(Val::Int(size as i64)))
}

fn exact(result: Option<Val>) -> Evaluated {
    result.ok_or_else(|| EvalError::error("integer overflow"))
}

pub fn add<'a>(left: &Val<'a>, right: &Val<'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
    match (left, right) {
        (Val::Int(a), Val::Int(b)) => exact(a.checked_add(*b).map(Val::Int)),
        (Val::Uint(a), Val::Uint(b)) => exact(a.checked_add(*b).map(Val::Uint)),
        (Val::Double(a), Val::Double(b)) => Ok(Val::Double(a + b)),
        (Val::String(a), Val::String(b)) => Ok(Val::string([&**a, &**b].concat())),
        (Val::Bytes(a), Val::Bytes(b)) => Ok(Val::Bytes([&**a, &**b].concat().into())),
        (Val::List(a), Val::List(b)) => concatenate(a, b, tracker),
        (Val::Duration(a), Val::Duration(b)) => exact(a.checked_add(*b).map(Val::Duration)),
        (Val::Timestamp(time), Val::Duration(span)) | (Val::Duration(span), Val::Timestamp(time)) => {
            time.shifted(i128::from(*span)).map(Val::Timestamp)
        }
        _ => no_overload(),
    }
}

fn subtract<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    match args {
        [Val::Int(a), Val::Int(b)] => exact(a.checked_sub(*b).map(Val::Int)),
        [Val::Uint(a), Val::Uint(b)] => exact(a.checked_sub(*b).map(Val::Uint)),
        [Val::Double(a), Val::Double(b)] => Ok(Val::Double(a - b)),
        [Val::Duration(a), Val::Duration(b)] => exact(a.checked_sub(*b).map(Val::Duration)),
        [Val::Timestamp(a), Val::Timestamp(b)] => exact(i64::try_from(a.nanos() - b.nanos()).ok().map(Val::Duration)),
        [Val::Timestamp(time), Val::Duration(span)] => time.shifted(-i128::from(*span)).map(Val::Timestamp),
        _ => no_overload(),
    }
}

fn multiply<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    match args {
        [Val::Int(a), Val::Int(b)] => exact(a.checked_mul(*b).map(Val::Int)),
        [Val::Uint(a), Val::Uint(b)] => exact(a.checked_mul(*b).map(Val::Uint)),
        [Val::Double(a), Val::Double(b)] => Ok(Val::Double(a * b)),
        _ => no_overload(),
    }
}

fn divide<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    match args {
        [Val::Int(_), Val::Int(0)] | [Val::Uint(_), Val::Uint(0)] => Err(EvalError::error("division by zero")),
        [Val::Int(a), Val::Int(b)] => exact(a.checked_div(*b).map(Val::Int)),
        [Val::Uint(a), Val::Uint(b)] => Ok(Val::Uint(a / b)),
        [Val::Double(a), Val::Double(b)] => Ok(Val::Double(a / b)),
        _ => no_overload(),
    }
}

fn remainder<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    match args {
        [Val::Int(_), Val::Int(0)] | [Val::Uint(_), Val::Uint(0)] => Err(EvalError::error("modulus by zero")),
        [Val::Int(a), Val::Int(b)] => exact(a.checked_rem(*b).map(Val::Int)),
        [Val::Uint(a), Val::Uint(b)] => Ok(Val::Uint(a % b)),
        _ => no_overload(),
    }
}

fn negate<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    match args {
        [Val::Int(number)] => exact(number.checked_neg().map(Val::Int)),
        [Val::Double(number)] => Ok(Val::Double(-number)),
        _ => no_overload(),
    }
}
