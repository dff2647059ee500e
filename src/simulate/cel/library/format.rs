//! `'%s of %d'.format([name, count])`.

use super::super::types::Ty;
use super::convert::to_string;
use super::function::{CallCost, CostTracker, EvalError, Evaluated, Function, Val, function, no_overload, text};

pub const FUNCTIONS: &[Function] =
    &[function("format", &["string.(list<dyn>) string"], format).since(29).costing(CallCost::Scan)];

enum Piece<'t> {
    Text(&'t str),
    Clause { verb: char, precision: Option<usize> },
}

fn pieces(template: &str) -> Result<Vec<Piece<'_>>, &'static str> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    while let Some((text, clause)) = rest.split_once('%') {
        pieces.push(Piece::Text(text));
        let (precision, after) = match clause.strip_prefix('.') {
            Some(digits) => {
                let (digits, after) =
                    digits.split_at(digits.find(|c: char| !c.is_ascii_digit()).unwrap_or(digits.len()));
                (Some(digits.parse().map_err(|_| "a formatting clause has a bad precision")?), after)
            }
            None => (None, clause),
        };
        pieces.push(match after.chars().next() {
            Some('%') if precision.is_none() => Piece::Text("%"),
            Some(verb @ ('s' | 'd' | 'f' | 'e' | 'b' | 'x' | 'X' | 'o')) => Piece::Clause { verb, precision },
            _ => return Err("unrecognized formatting clause"),
        });
        rest = &after[1..];
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

/// What the server checks when both the template and the list are written out.
pub fn check(template: &str, args: &[Ty]) -> Result<(), String> {
    let verbs = pieces(template)?.into_iter().filter_map(|piece| match piece {
        Piece::Clause { verb, .. } => Some(verb),
        Piece::Text(_) => None,
    });
    let verbs: Vec<_> = verbs.collect();
    if verbs.len() != args.len() {
        return Err(format!("format has {} clauses and {} arguments", verbs.len(), args.len()));
    }
    for (verb, arg) in verbs.into_iter().zip(args) {
        let accepted: &[&str] = match verb {
            'd' | 'o' => &["int", "uint"],
            'b' => &["int", "uint", "bool"],
            'x' | 'X' => &["int", "uint", "string", "bytes"],
            'f' | 'e' => &["double", "string"],
            _ => continue,
        };
        if !arg.is_dynamic() && !accepted.iter().any(|name| arg.is(name)) {
            return Err(format!("the formatting clause %{verb} cannot take type '{arg}'"));
        }
    }
    Ok(())
}

fn format<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let Val::List(values) = &args[1] else { return no_overload() };
    let (mut result, mut values) = (String::new(), values.iter());
    for piece in pieces(text(args, 0)?).map_err(EvalError::error)? {
        match piece {
            Piece::Text(text) => result.push_str(text),
            Piece::Clause { verb, precision } => {
                let value = values.next().ok_or_else(|| EvalError::error("format has too few arguments"))??;
                let written = clause(verb, precision, &value, tracker)?;
                tracker.work(written.len())?;
                result.push_str(&written);
            }
        }
    }
    Ok(Val::string(result))
}

fn clause(verb: char, precision: Option<usize>, value: &Val, tracker: &mut CostTracker) -> Result<String, EvalError> {
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    Ok(match (verb, value) {
        ('X', _) => clause('x', precision, value, tracker)?.to_ascii_uppercase(),
        ('s', Val::Null) => "null".into(),
        ('s', Val::Type(name)) => (*name).into(),
        ('s', Val::List(list)) => {
            let items = list.iter().map(|item| list_item(&item?, tracker));
            format!("[{}]", items.collect::<Result<Vec<_>, _>>()?.join(", "))
        }
        ('s', Val::Map(_) | Val::Fields(..) | Val::Extension(_)) => return Err(not_supported()),
        ('s', _) => text(&[to_string(value)?], 0)?.into(),
        ('d' | 'b' | 'o' | 'x', Val::Int(number)) => integer(verb, *number < 0, number.unsigned_abs()),
        ('d' | 'b' | 'o' | 'x', Val::Uint(number)) => integer(verb, false, *number),
        ('b', Val::Bool(value)) => u8::from(*value).to_string(),
        ('x', Val::String(text)) => hex(text.as_bytes()),
        ('x', Val::Bytes(bytes)) => hex(bytes),
        // Larger numbers, and `%e`, are written by the rules of a locale.
        ('f', Val::Double(number)) if (0.0..999.0).contains(number) && precision.is_none_or(|digits| digits <= 12) => {
            format!("{number:.*}", precision.unwrap_or(6))
        }
        ('f' | 'e', Val::Double(_) | Val::String(_)) => return Err(not_supported()),
        _ => return Err(EvalError::error("a formatting clause cannot take the type of its argument")),
    })
}

fn integer(verb: char, is_negative: bool, magnitude: u64) -> String {
    let sign = if is_negative { "-" } else { "" };
    match verb {
        'b' => format!("{sign}{magnitude:b}"),
        'o' => format!("{sign}{magnitude:o}"),
        'x' => format!("{sign}{magnitude:x}"),
        _ => format!("{sign}{magnitude}"),
    }
}

fn list_item(value: &Val, tracker: &mut CostTracker) -> Result<String, EvalError> {
    tracker.work(1 + value.size().unwrap_or(0))?;
    match value {
        Val::String(text) if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => {
            Ok(format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")))
        }
        Val::Null | Val::Bool(_) | Val::Int(_) | Val::Uint(_) | Val::List(_) => clause('s', None, value, tracker),
        _ => Err(not_supported()),
    }
}

fn not_supported() -> EvalError {
    EvalError::unknown("it formats a value in a way that is not supported")
}
