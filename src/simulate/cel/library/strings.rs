//! Functions on text. Positions count characters, not bytes.

use std::borrow::Cow;

use regex::Regex;

use super::function::{CallCost, CostTracker, EvalError, Evaluated, Function, Val, function, int, no_overload, text};
use super::lists;
use crate::simulate::pattern;

/// The work that compiling a pattern counts as.
const COMPILATION_WORK: usize = 2_000;

const TEST: &[&str] = &["string.(string) bool"];
const SEARCH: &[&str] = &["string.(string) int", "string.(string, int) int", "list<A>.(A) int"];
const EDIT: &[&str] = &["string.() string"];
const PIECES: &[&str] = &["string.(string) list<string>", "string.(string, int) list<string>"];

pub const FUNCTIONS: &[Function] = &[
    function("contains", TEST, |args, _| Ok(Val::Bool(text(args, 0)?.contains(text(args, 1)?))))
        .costing(CallCost::Contains),
    function("startsWith", TEST, |args, _| Ok(Val::Bool(text(args, 0)?.starts_with(text(args, 1)?))))
        .costing(CallCost::Affix),
    function("endsWith", TEST, |args, _| Ok(Val::Bool(text(args, 0)?.ends_with(text(args, 1)?))))
        .costing(CallCost::Affix),
    function("matches", &["string.(string) bool", "(string, string) bool"], |args, tracker| {
        Ok(Val::Bool(regex(args, tracker)?.is_match(text(args, 0)?)))
    })
    .costing(CallCost::Regex),
    function("find", &["string.(string) string"], |args, tracker| {
        Ok(Val::string(regex(args, tracker)?.find(text(args, 0)?).map_or("", |found| found.as_str())))
    })
    .costing(CallCost::Regex),
    function("findAll", PIECES, find_all).costing(CallCost::Regex),
    function("charAt", &["string.(int) string"], |args, tracker| {
        let whole = text(args, 0)?;
        tracker.work(whole.len() / 8)?;
        Ok(Val::string(whole[offset(whole, int(args, 1)?)?..].chars().take(1).collect::<String>()))
    }),
    function("indexOf", SEARCH, |args, tracker| index_of(args, false, tracker)).costing(CallCost::Traverse),
    function("lastIndexOf", SEARCH, |args, tracker| index_of(args, true, tracker)).costing(CallCost::Traverse),
    function("lowerAscii", EDIT, |args, _| Ok(Val::string(text(args, 0)?.to_ascii_lowercase())))
        .costing(CallCost::Trim),
    function("upperAscii", EDIT, |args, _| Ok(Val::string(text(args, 0)?.to_ascii_uppercase())))
        .costing(CallCost::Trim),
    function("trim", EDIT, |args, _| Ok(Val::string(text(args, 0)?.trim()))).costing(CallCost::Trim),
    function("substring", &["string.(int) string", "string.(int, int) string"], substring).costing(CallCost::Trim),
    function("replace", &["string.(string, string) string", "string.(string, string, int) string"], replace)
        .costing(CallCost::Replace),
    function("split", PIECES, split).costing(CallCost::Split),
    function("join", &["list<string>.() string", "list<string>.(string) string"], join).costing(CallCost::Join),
    function("strings.quote", &["(string) string"], |args, _| Ok(Val::string(quote(text(args, 0)?))))
        .since(29)
        .costing(CallCost::Scan),
];

fn regex<'v>(args: &'v [Val], tracker: &mut CostTracker) -> Result<Cow<'v, Regex>, EvalError> {
    if let Val::Pattern(literal) = &args[1] {
        return literal.regex().map(Cow::Borrowed).map_err(EvalError::unknown);
    }
    let source = text(args, 1)?;
    tracker.work(COMPILATION_WORK + 100 * source.len())?;
    pattern::translate(source).map_err(|cause| EvalError::about("error parsing regexp", cause))?;
    pattern::compile(source).map(Cow::Owned).map_err(|_| EvalError::unknown("a regular expression is too large"))
}

/// An optional last argument that limits a count, unless it is negative.
fn limit(args: &[Val], index: usize) -> Result<usize, EvalError> {
    let written = if args.len() > index { int(args, index)? } else { -1 };
    Ok(usize::try_from(written).unwrap_or(usize::MAX))
}

/// The byte offset of a character, or of the end.
fn offset(text: &str, position: i64) -> Result<usize, EvalError> {
    let mut offsets = text.char_indices().map(|(offset, _)| offset).chain([text.len()]);
    let found = usize::try_from(position).ok().and_then(|position| offsets.nth(position));
    found.ok_or_else(|| EvalError::about("index out of range", position))
}

fn find_all<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let Val::String(whole) = &args[0] else { return no_overload() };
    tracker.work(whole.len())?;
    Val::list(
        regex(args, tracker)?.find_iter(whole).take(limit(args, 2)?).map(|part| whole.part(part.range())).collect(),
    )
}

fn index_of<'a>(args: &[Val<'a>], from_end: bool, tracker: &mut CostTracker) -> Evaluated<'a> {
    if let Val::List(list) = &args[0] {
        return lists::index_of(list, &args[1], from_end, tracker);
    }
    let (whole, wanted) = (text(args, 0)?, text(args, 1)?);
    let start = args.get(2).map(|_| int(args, 2)).transpose()?;
    let length = whole.chars().count() as i64;
    if start.unwrap_or(0) >= length && !wanted.is_empty() {
        tracker.varies_by_release("searching from the end of a string")?;
    }
    match start {
        Some(start) if wanted.is_empty() => return Ok(Val::Int(start)),
        Some(start) if start < 0 => return Err(EvalError::about("index out of range", start)),
        Some(start) if start >= length => return Ok(Val::Int(-1)),
        _ => {}
    }
    let found = match start.map(|start| offset(whole, start)).transpose()? {
        Some(start) if from_end => whole[..whole.floor_char_boundary(start + wanted.len())].rfind(wanted),
        Some(start) => whole[start..].find(wanted).map(|found| start + found),
        None if from_end => whole.rfind(wanted),
        None => whole.find(wanted),
    };
    Ok(Val::Int(found.map_or(-1, |found| whole[..found].chars().count() as i64)))
}

fn substring<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    let Val::String(whole) = &args[0] else { return no_overload() };
    let start = offset(whole, int(args, 1)?)?;
    let end = if args.len() > 2 { offset(whole, int(args, 2)?)? } else { whole.len() };
    if start > end { Err(EvalError::error("invalid substring range")) } else { Ok(whole.part(start..end)) }
}

fn replace<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let (whole, old, new, limit) = (text(args, 0)?, text(args, 1)?, text(args, 2)?, limit(args, 3)?);
    tracker.work(whole.matches(old).take(limit).count().saturating_mul(new.len()))?;
    Ok(Val::string(whole.replacen(old, new, limit)))
}

fn split<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let Val::String(whole) = &args[0] else { return no_overload() };
    let (separator, limit) = (text(args, 1)?, limit(args, 2)?);
    tracker.work(whole.len())?;
    if limit == 0 || whole.is_empty() && separator.is_empty() {
        return Val::list(Vec::new());
    }
    // An empty separator cuts between characters, and not at either end.
    let cuts = whole.match_indices(separator).map(|(cut, _)| cut);
    let cuts = cuts.filter(|cut| !separator.is_empty() || (1..whole.len()).contains(cut));
    let (mut pieces, mut start) = (Vec::new(), 0);
    for end in cuts.take(limit - 1).chain([whole.len()]) {
        pieces.push(whole.part(start..end));
        start = end + separator.len();
    }
    Val::list(pieces)
}

fn join<'a>(args: &[Val<'a>], tracker: &mut CostTracker) -> Evaluated<'a> {
    let Val::List(list) = &args[0] else { return no_overload() };
    tracker.work(list.len())?;
    let items = list.to_vec()?;
    let pieces = (0..items.len()).map(|index| text(&items, index)).collect::<Result<Vec<_>, _>>()?;
    Ok(Val::string(pieces.join(if args.len() > 1 { text(args, 1)? } else { "" })))
}

fn quote(text: &str) -> String {
    const ESCAPES: [(char, char); 9] = [
        ('\x07', 'a'),
        ('\x08', 'b'),
        ('\x0c', 'f'),
        ('\n', 'n'),
        ('\r', 'r'),
        ('\t', 't'),
        ('\x0b', 'v'),
        ('\\', '\\'),
        ('"', '"'),
    ];
    let mut quoted = String::from('"');
    for character in text.chars() {
        match ESCAPES.iter().find(|(plain, _)| *plain == character) {
            Some((_, letter)) => quoted.extend(['\\', *letter]),
            None => quoted.push(character),
        }
    }
    quoted + "\""
}
