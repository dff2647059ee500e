//! Making and opening optional values.

use super::function::{CostTracker, EvalError, Evaluated, Function, Val, function, no_overload};
use super::lists::items;

const WRAP: &[&str] = &["(A) optional<A>"];
const END: &[&str] = &["list<A>.() optional<A>"];

pub const FUNCTIONS: &[Function] = &[
    function("optional.of", WRAP, |args, _| Val::optional(Some(args[0].clone()))).since(28),
    function("optional.ofNonZeroValue", WRAP, |args, _| Val::optional((!is_zero(&args[0])).then(|| args[0].clone())))
        .since(28),
    function("optional.none", &["() optional<A>"], |_, _| Ok(Val::Optional(None))).since(28),
    function("hasValue", &["optional<A>.() bool"], |args, _| Ok(Val::Bool(content(&args[0])?.is_some()))).since(28),
    function("value", &["optional<A>.() A"], |args, _| {
        content(&args[0])?.ok_or_else(|| EvalError::error("optional.none() dereference"))?.opened()
    })
    .since(28),
    function("first", END, |args, _| end(args, false)).since_server(33),
    function("last", END, |args, _| end(args, true)).since_server(33),
    function("optional.unwrap", &["(list<optional<A>>) list<A>"], unwrap).since_server(33),
    function("unwrapOpt", &["list<optional<A>>.() list<A>"], unwrap).since_server(33),
];

fn content<'v, 'a>(optional: &'v Val<'a>) -> Result<Option<&'v Val<'a>>, EvalError> {
    match optional {
        Val::Optional(content) => Ok(content.as_deref()),
        _ => no_overload(),
    }
}

/// Stored lists and maps have no zero value on the server, even when empty.
fn is_zero(value: &Val) -> bool {
    match value {
        Val::Null | Val::Bool(false) | Val::Int(0) | Val::Uint(0) | Val::Duration(0) => true,
        Val::Double(number) => *number == 0.0,
        Val::Timestamp(time) => time.is_earliest(),
        Val::String(text) => text.is_empty(),
        Val::List(list) => list.len() == 0 && list.shape().is_none(),
        Val::Bytes(_) | Val::Map(_) => value.size() == Some(0),
        _ => false,
    }
}

fn end<'a>(args: &[Val<'a>], last: bool) -> Evaluated<'a> {
    let Val::List(list) = &args[0] else { return no_overload() };
    Val::optional(if last { list.iter().next_back() } else { list.iter().next() }.transpose()?)
}

fn unwrap<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let mut present = Vec::new();
    for item in items(args, tracker)? {
        present.extend(content(&item)?.map(Val::opened).transpose()?);
    }
    Val::list(present)
}
