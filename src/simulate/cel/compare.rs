//! Equality, order and lookup by key.

use std::cmp::Ordering;

use foldhash::{HashMap, HashSet};

use super::cost_tracker::CostTracker;
use super::error::EvalError;
use super::escape::{escape, unescape};
use super::shape::{Form, ListKind, Shape};
use super::value::{Evaluated, List, Val};
use crate::json::{Map, Value};

/// As on the server, the left side decides how lists compare.
pub fn equal(left: &Val, right: &Val, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    Ok(match (left, right) {
        (Val::String(a), Val::String(b)) => a.len() == b.len() && tracker.work(a.len() / 64).map(|()| **a == **b)?,
        (Val::Bool(a), Val::Bool(b)) => a == b,
        (Val::Int(a), Val::Int(b)) | (Val::Duration(a), Val::Duration(b)) => a == b,
        (Val::Unreadable(error), _) => return Err(error.clone()),
        (Val::Null, Val::Null) => true,
        (Val::Null, _) | (_, Val::Null) => false,
        (Val::List(a), Val::List(b)) => a.len() == b.len() && equal_lists(a, b, tracker)?,
        (Val::Fields(..), Val::Fields(..) | Val::Map(_)) => {
            left.size() == right.size() && equal_fields(left, right, tracker)?
        }
        (Val::Map(map), Val::Fields(..) | Val::Map(_)) => {
            left.size() == right.size() && equal_entries(&map.items, right, tracker)?
        }
        (Val::Optional(Some(a)), Val::Optional(Some(b))) => equal(a, b, tracker)?,
        (Val::Optional(None), Val::Optional(None)) => true,
        (Val::Type(a), Val::Type(b)) => a == b,
        (Val::Untyped(a), Val::Untyped(b)) => equal_json(a, b, tracker)?,
        (Val::Extension(a), Val::Extension(b)) if a.type_name() == b.type_name() => a == b,
        (Val::Fields(..) | Val::Extension(_) | Val::List(List::Stored(..)), _) => return Err(EvalError::no_overload()),
        _ => order(left, right).is_ok_and(Ordering::is_eq),
    })
}

/// Equality where the server takes an error for "different".
pub fn surely_equal(left: &Val, right: &Val, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    match equal(left, right, tracker) {
        Err(error) if error.is_ordinary() => Ok(false),
        outcome => outcome,
    }
}

pub fn order(left: &Val, right: &Val) -> Result<Ordering, EvalError> {
    let floats = |a: f64, b: f64| a.partial_cmp(&b).ok_or_else(|| EvalError::error("NaN values cannot be ordered"));
    match (left, right) {
        (Val::Int(a), Val::Int(b)) | (Val::Duration(a), Val::Duration(b)) => Ok(a.cmp(b)),
        (Val::Uint(a), Val::Uint(b)) => Ok(a.cmp(b)),
        (Val::Double(a), Val::Double(b)) => floats(*a, *b),
        (Val::Int(a), Val::Uint(b)) => Ok(i128::from(*a).cmp(&i128::from(*b))),
        (Val::Int(a), Val::Double(b)) => floats(*a as f64, *b),
        (Val::Uint(a), Val::Double(b)) => floats(*a as f64, *b),
        (Val::Uint(_) | Val::Double(_), Val::Int(_) | Val::Uint(_)) => order(right, left).map(Ordering::reverse),
        (Val::String(a), Val::String(b)) => Ok((**a).cmp(b)),
        (Val::Bytes(a), Val::Bytes(b)) => Ok(a.cmp(b)),
        (Val::Bool(a), Val::Bool(b)) => Ok(a.cmp(b)),
        (Val::Timestamp(a), Val::Timestamp(b)) => Ok(a.nanos().cmp(&b.nanos())),
        _ => Err(EvalError::no_overload()),
    }
}

pub fn contains(list: &List, wanted: &Val, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    tracker.work(list.len())?;
    let mut failed = None;
    for item in list.iter() {
        let outcome = match list.shape() {
            Some(_) => item.and_then(|item| equal(&item, wanted, tracker)),
            None => surely_equal(wanted, &item?, tracker),
        };
        match outcome {
            Ok(true) => return Ok(true),
            Ok(false) => {}
            Err(error) => error.defer(&mut failed)?,
        }
    }
    failed.map_or(Ok(false), Err)
}

/// The value under a key of a map, or under an identifier of an object.
pub fn find<'a>(map: &Val<'a>, key: &Val, tracker: &mut CostTracker) -> Result<Option<Val<'a>>, EvalError> {
    match (map, key) {
        (Val::Fields(fields, shape), Val::String(key))
            if matches!(shape.form, Form::Object(_)) && key.contains("__") =>
        {
            unescape(key).map_or(Ok(None), |name| stored_field(fields, shape, &name))
        }
        (Val::Fields(fields, shape), Val::String(key)) => stored_field(fields, shape, key),
        (Val::Map(map), _) => Ok(position(&map.items, key, tracker)?.map(|index| map.items[index].1.clone())),
        _ => Err(EvalError::no_overload()),
    }
}

pub fn position(entries: &[(Val, Val)], key: &Val, tracker: &mut CostTracker) -> Result<Option<usize>, EvalError> {
    if !matches!(key, Val::String(_) | Val::Int(_) | Val::Uint(_) | Val::Bool(_) | Val::Double(_)) {
        return Err(EvalError::unknown("a map key is not text, a number or a boolean"));
    }
    tracker.work(1 + entries.len())?;
    for (index, (candidate, _)) in entries.iter().enumerate() {
        if surely_equal(candidate, key, tracker)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

/// A null property counts as absent; a null map value does not.
#[inline]
pub fn stored_field<'a>(fields: &'a Map, shape: &'a Shape, name: &str) -> Result<Option<Val<'a>>, EvalError> {
    match (fields.get(name), &shape.form) {
        (None, Form::Map(values)) if matches!(values.form, Form::Dynamic { is_partial: true }) => {
            Err(EvalError::unknown(super::error::ABSENT_FROM_PATCH))
        }
        (None, _) | (Some(Value::Null), Form::Object(_)) => Ok(None),
        (Some(value), _) => shape.field(name).map(|shape| Val::read(value, shape)).transpose(),
    }
}

/// The keys and values of a map or object, for a loop.
pub fn entries<'a>(map: &Val<'a>) -> Result<Vec<(Val<'a>, Evaluated<'a>)>, EvalError> {
    match map {
        Val::Map(map) => Ok(map.items.iter().map(|(key, value)| (key.clone(), Ok(value.clone()))).collect()),
        Val::Fields(fields, shape) if let Form::Map(values) = &shape.form => {
            Ok(fields.iter().map(|(key, value)| (Val::borrowed(key), Val::read(value, values))).collect())
        }
        Val::Fields(fields, shape) => fields
            .iter()
            .map(|(name, value)| match (shape.field(name), value) {
                (None, _) | (_, Value::Null) => Err(EvalError::unknown("it loops over undeclared or null properties")),
                (Some(shape), _) => {
                    Ok((escape(name).map_or(Val::borrowed(name), Val::string), Val::read(value, shape)))
                }
            })
            .collect(),
        _ => Err(EvalError::no_overload()),
    }
}

/// `+` on lists: a union for sets, a merge by key for map lists.
pub fn concatenate<'a>(left: &List<'a>, right: &List<'a>, tracker: &mut CostTracker) -> Evaluated<'a> {
    tracker.work((left.len() + right.len()) * size_of::<Val>())?;
    let is_converted = |form: &Form| matches!(form, Form::Duration | Form::Date | Form::DateTime | Form::Bytes);
    if !tracker.converts_list_elements
        && right.len() > 0
        && left.shape().is_some_and(|shape| is_converted(&shape.items.form))
    {
        // The server converts the appended elements a second time, and fails on those that the rule goes on to read.
        return Err(EvalError::unknown("it appends to a stored list of timestamps, durations or bytes"));
    }
    let mut items = left.to_vec()?;
    match left.shape().map(|shape| &shape.kind) {
        None | Some(ListKind::Atomic) => items.extend(right.to_vec()?),
        Some(ListKind::Set) => {
            let mut present = set_members(left, tracker)?;
            for item in right.to_vec()? {
                if present.insert(Key::of(&item, tracker)?) {
                    items.push(item);
                }
            }
        }
        Some(ListKind::Map(names)) => {
            let mut key_of = |item: &Val| element_key(item, names, tracker.converts_list_elements, tracker);
            let places = places_by_key(left, &mut key_of)?;
            for item in right.to_vec()? {
                match places.get(&key_of(&item)?) {
                    Some(place) => items[*place] = item,
                    None => items.push(item),
                }
            }
        }
    }
    Val::list_like(items, left.shape())
}

fn equal_lists(left: &List, right: &List, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    tracker.work(left.len())?;
    // Before 1.37, an element that the right side repeats can stand in for one that it lacks.
    let is_strict = tracker.converts_list_elements;
    match left.shape().map(|shape| &shape.kind) {
        Some(ListKind::Set) => {
            let (members, mut seen) = (set_members(left, tracker)?, HashSet::default());
            for item in right.iter() {
                let key = Key::of(&item?, tracker)?;
                if !members.contains(&key) {
                    return Ok(false);
                }
                seen.insert(key);
            }
            Ok(!is_strict || seen.len() == members.len())
        }
        Some(ListKind::Map(names)) => {
            let converts = is_strict && !matches!(left, List::Stored(..));
            let places = places_by_key(left, &mut |item| element_key(item, names, converts, tracker))?;
            let mut seen = HashSet::default();
            for item in right.iter() {
                let item = item?;
                match places.get(&element_key(&item, names, converts, tracker)?) {
                    Some(place) if equal(&left.at(*place)?, &item, tracker)? => seen.insert(place),
                    _ => return Ok(false),
                };
            }
            Ok(!is_strict || seen.len() == places.len())
        }
        None | Some(ListKind::Atomic) => {
            for (index, item) in right.iter().enumerate() {
                let item = item?;
                if !equal(&left.at(index)?, &item, tracker)? {
                    return Ok(false);
                }
            }
            Ok(true)
        }
    }
}

fn equal_fields(own: &Val, other: &Val, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    let Val::Fields(fields, shape) = own else { return Err(EvalError::no_overload()) };
    tracker.work(fields.len())?;
    for (name, value) in *fields {
        let key = Val::borrowed(name);
        let same = match (shape.field(name), other) {
            (Some(_), _) => match (find(own, &key, tracker)?, find(other, &key, tracker)?) {
                (Some(ours), Some(theirs)) => equal(&ours, &theirs, tracker)?,
                (None, None) => tracker.varies_by_release("comparing objects with a null property").map(|()| true)?,
                _ => false,
            },
            (None, Val::Fields(theirs, _)) => theirs.get(name).map_or(Ok(true), |v| equal_json(value, v, tracker))?,
            (None, _) => return Err(EvalError::no_overload()),
        };
        if !same {
            return Ok(false);
        }
    }
    Ok(true)
}

fn equal_json(left: &Value, right: &Value, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    fn weight(value: &Value) -> usize {
        match value {
            Value::Array(items) => 1 + items.iter().map(weight).sum::<usize>(),
            Value::Object(fields) => 1 + fields.values().map(weight).sum::<usize>(),
            _ => 1,
        }
    }
    tracker.work(weight(left)).map(|()| left == right)
}

fn equal_entries(entries: &[(Val, Val)], other: &Val, tracker: &mut CostTracker) -> Result<bool, EvalError> {
    for (key, value) in entries {
        if !find(other, key, tracker)?.map_or(Ok(false), |theirs| equal(value, &theirs, tracker))? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A scalar as the key of a Go map, where 1 and 1.0 differ.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Absent,
    Bool(bool),
    Int(i64),
    Float(u64),
    Text(String),
    /// A value that was converted on reading, and so equals nothing stored.
    Converted,
}

impl Key {
    fn of(value: &Val, tracker: &CostTracker) -> Result<Self, EvalError> {
        Ok(match value {
            Val::List(_) | Val::Fields(..) | Val::Map(_) if tracker.converts_list_elements => {
                return Err(EvalError::error("listSet operations are only supported on lists of scalar values"));
            }
            // Go then compares them with `==`, for which a time's zone counts by its address.
            Val::Timestamp(_) | Val::Duration(_) | Val::Bytes(_) if tracker.converts_list_elements => {
                return Err(EvalError::unknown("it compares sets or keys of timestamps, durations or bytes"));
            }
            Val::Bool(value) => Self::Bool(*value),
            Val::Int(number) => Self::Int(*number),
            Val::Double(number) => Self::Float(number.to_bits()),
            Val::String(text) => Self::Text(text.to_string()),
            Val::Untyped(stored) => Self::stored(stored)?,
            Val::Timestamp(_) | Val::Duration(_) | Val::Uint(_) | Val::Null => Self::Converted,
            _ => return Err(Self::unhashable()),
        })
    }

    fn stored(value: &Value) -> Result<Self, EvalError> {
        Ok(match value {
            Value::Null => Self::Absent,
            Value::Bool(value) => Self::Bool(*value),
            Value::Number(n) => n.as_i64().map_or(Self::Float(n.as_f64().unwrap_or_default().to_bits()), Self::Int),
            Value::String(text) => Self::Text(text.to_string()),
            Value::Array(_) | Value::Object(_) => return Err(Self::unhashable()),
        })
    }

    fn unhashable() -> EvalError {
        EvalError::fatal("internal error: runtime error: hash of unhashable type")
    }
}

fn set_members(list: &List, tracker: &mut CostTracker) -> Result<HashSet<Key>, EvalError> {
    tracker.work(list.len() * size_of::<Key>())?;
    match list {
        List::Stored(items, _) if !tracker.converts_list_elements => items.iter().map(Key::stored).collect(),
        _ => list.iter().map(|item| Key::of(&item?, tracker)).collect(),
    }
}

/// `converts` reads each key as a rule would, so that an escaped name finds its field and a literal can be an element.
fn element_key(
    element: &Val,
    names: &[String],
    converts: bool,
    tracker: &mut CostTracker,
) -> Result<Vec<Key>, EvalError> {
    if converts {
        let read = |name: &String| match find(element, &Val::borrowed(name), tracker)? {
            Some(value) => Key::of(&value, tracker),
            None => Ok(Key::Absent),
        };
        return names.iter().map(read).collect();
    }
    let Val::Fields(fields, _) = element else {
        return Err(EvalError::unknown("it mixes a map list with values that are not stored objects"));
    };
    names.iter().map(|name| fields.get(name).map_or(Ok(Key::Absent), Key::stored)).collect()
}

fn places_by_key(
    list: &List,
    key_of: &mut impl FnMut(&Val) -> Result<Vec<Key>, EvalError>,
) -> Result<HashMap<Vec<Key>, usize>, EvalError> {
    list.iter().enumerate().map(|(place, item)| Ok((key_of(&item?)?, place))).collect()
}
