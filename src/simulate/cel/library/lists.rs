//! Functions on lists, and on lists taken as sets.

use std::cmp::Ordering;

use super::super::compare::{contains, order, surely_equal};
use super::super::value::List;
use super::function::{CallCost, CostTracker, EvalError, Evaluated, Function, Val, function, int, no_overload};
use super::operators::add;

/// One signature for each type that has an order.
macro_rules! for_ordered_types {
    ($signature:ident) => {
        for_ordered_types!($signature: "int" "uint" "double" "bool" "string" "bytes" "duration" "timestamp")
    };
    (test: $($item:literal)*) => { &[$(concat!("list<", $item, ">.() bool")),*] };
    (pick: $($item:literal)*) => { &[$(concat!("list<", $item, ">.() ", $item)),*] };
    (arrange: $($item:literal)*) => { &[$(concat!("list<", $item, ">.() list<", $item, ">")),*] };
}

const SUMS: &[&str] =
    &["list<int>.() int", "list<uint>.() uint", "list<double>.() double", "list<duration>.() duration"];
const SETS: &[&str] = &["(list<A>, list<A>) bool"];
const SAME: &[&str] = &["list<A>.() list<A>"];

pub const FUNCTIONS: &[Function] = &[
    function("isSorted", for_ordered_types!(test), is_sorted).costing(CallCost::Traverse),
    function("min", for_ordered_types!(pick), |args, tracker| extreme(args, Ordering::Less, tracker))
        .costing(CallCost::Traverse),
    function("max", for_ordered_types!(pick), |args, tracker| extreme(args, Ordering::Greater, tracker))
        .costing(CallCost::Traverse),
    function("sum", SUMS, sum).costing(CallCost::Traverse),
    function("sets.contains", SETS, |args, tracker| {
        Ok(Val::Bool(!any_of(list(args, 1)?, false, list(args, 0)?, tracker)?))
    })
    .since(29)
    .costing(CallCost::Pairs(1)),
    function("sets.intersects", SETS, |args, tracker| {
        any_of(list(args, 0)?, true, list(args, 1)?, tracker).map(Val::Bool)
    })
    .since(29)
    .costing(CallCost::Pairs(1)),
    function("sets.equivalent", SETS, |args, tracker| {
        let (first, second) = (list(args, 0)?, list(args, 1)?);
        Ok(Val::Bool(!any_of(second, false, first, tracker)? && !any_of(first, false, second, tracker)?))
    })
    .since(29)
    .costing(CallCost::Pairs(2)),
    function("sort", for_ordered_types!(arrange), |args, tracker| {
        sort_by_keys(items(args, tracker)?.into_iter().map(|item| (item.clone(), item)).collect(), tracker)
    })
    .since(34),
    function("distinct", SAME, distinct).since(34).costing(CallCost::Sort),
    function("reverse", SAME, |args, tracker| Val::list(items(args, tracker)?.into_iter().rev().collect()))
        .since(34)
        .costing(CallCost::Copy),
    function("slice", &["list<A>.(int, int) list<A>"], slice).since(34).costing(CallCost::Copy),
    function("flatten", &["list<list<A>>.() list<A>", "list<dyn>.(int) list<dyn>"], flatten)
        .since(34)
        .costing(CallCost::Copy),
    function("includes", &["dyn.(dyn) bool"], includes).since(37).costing(CallCost::Traverse),
    function("lists.range", &["(int) list<int>"], |args, tracker| {
        let length = int(args, 0)?;
        tracker.charge(length.max(0).unsigned_abs())?;
        Val::list((0..length).map(Val::Int).collect())
    })
    .since(34),
];

fn list<'v, 'a>(args: &'v [Val<'a>], index: usize) -> Result<&'v List<'a>, EvalError> {
    match &args[index] {
        Val::List(list) => Ok(list),
        _ => no_overload(),
    }
}

pub fn items<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Result<Vec<Val<'a>>, EvalError> {
    let list = list(args, 0)?;
    tracker.work(list.len())?;
    list.to_vec()
}

pub fn index_of<'a>(list: &List, wanted: &Val, from_end: bool, tracker: &mut CostTracker) -> Evaluated<'a> {
    tracker.work(list.len())?;
    for step in 0..list.len() {
        let index = if from_end { list.len() - 1 - step } else { step };
        if list.at(index).map_or(Ok(false), |item| surely_equal(&item, wanted, tracker))? {
            return Ok(Val::Int(index as i64));
        }
    }
    Ok(Val::Int(-1))
}

/// The server's list functions take values that cannot be compared as being in order.
fn is(left: &Val, ordering: Ordering, right: &Val) -> bool {
    order(left, right).is_ok_and(|actual| actual == ordering)
}

fn is_sorted<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    Ok(Val::Bool(items(args, tracker)?.is_sorted_by(|a, b| !is(a, Ordering::Greater, b))))
}

fn extreme<'a>(args: &[Val<'a>], end: Ordering, tracker: &mut CostTracker) -> Evaluated<'a> {
    let found = items(args, tracker)?.into_iter().reduce(|best, item| if is(&item, end, &best) { item } else { best });
    found.ok_or_else(|| EvalError::error(format!("{} called on empty list", if end.is_lt() { "min" } else { "max" })))
}

fn sum<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match items(args, tracker)?.split_first() {
        None => Ok(Val::Int(0)),
        Some((first @ (Val::Int(_) | Val::Uint(_) | Val::Double(_) | Val::Duration(_)), rest)) => {
            rest.iter().try_fold(first.clone(), |total, item| add(&total, item, tracker))
        }
        Some(_) => no_overload(),
    }
}

/// Whether some element of `candidates` is in `set`, or with `present` false, is not.
fn any_of(candidates: &List, present: bool, set: &List, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    for item in candidates.iter() {
        if contains(set, &item?, tracker)? == present {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Sorts the first of each pair by the second.
pub fn sort_by_keys<'a>(mut pairs: Vec<(Val<'a>, Val<'a>)>, tracker: &mut CostTracker) -> Evaluated<'a> {
    tracker.charge(CallCost::sorting(pairs.len() as u64))?;
    for (_, key) in &pairs {
        if key.type_name() != pairs[0].1.type_name() {
            return Err(EvalError::error("list elements must have the same type"));
        }
        order(key, key)?;
    }
    pairs.sort_by(|a, b| order(&a.1, &b.1).unwrap_or(Ordering::Equal));
    Val::list(pairs.into_iter().map(|(item, _)| item).collect())
}

fn distinct<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let mut kept = Vec::new();
    'items: for item in items(args, tracker)? {
        for earlier in &kept {
            if surely_equal(&item, earlier, tracker)? {
                continue 'items;
            }
        }
        kept.push(item);
    }
    Val::list(kept)
}

fn slice<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let items = items(args, tracker)?;
    let range = usize::try_from(int(args, 1)?).ok().zip(usize::try_from(int(args, 2)?).ok());
    let part = range.and_then(|(start, end)| items.get(start..end));
    Val::list(part.ok_or_else(|| EvalError::error("cannot slice: the range is not within the list"))?.to_vec())
}

fn flatten<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let depth = if args.len() > 1 { int(args, 1)? } else { 1 };
    if depth < 0 {
        return Err(EvalError::error("level must be non-negative"));
    }
    let mut flat = items(args, tracker)?;
    for _ in 0..depth {
        if !flat.iter().any(|item| matches!(item, Val::List(_))) {
            break;
        }
        for item in std::mem::take(&mut flat) {
            tracker.work(item.size().unwrap_or(1) * size_of::<Val>())?;
            match item {
                Val::List(inner) => flat.extend(inner.to_vec()?),
                other => flat.push(other),
            }
        }
    }
    Val::list(flat)
}

/// Whether a list contains the argument, or any other value equals it.
fn includes<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    match &args[0] {
        Val::List(list) => contains(list, &args[1], tracker).map(Val::Bool),
        single => surely_equal(single, &args[1], tracker).map(Val::Bool),
    }
}
