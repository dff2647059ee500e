//! What `--set` and its relatives assign. The syntax is that of Helm's `pkg/strvals`.

use anyhow::{Context, Result};

use crate::crd::{FieldPath, Segment};
use crate::json::{Value, json};

/// Helm's own limit.
const MAX_INDEX: usize = 65_536;

/// In the order in which Helm applies them, whatever their order on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetFlag {
    Json,
    Typed,
    String,
    Literal,
}

pub struct Assignment {
    pub path: FieldPath,
    pub value: Value,
    /// A number that is given as JSON is a float to Helm, however it is spelt.
    pub is_integer: bool,
}

/// Reads one flag's `a=1,b[0].c={x,y}`.
pub fn read(flag: SetFlag, text: &str) -> Result<Vec<Assignment>> {
    read_all(flag, text).with_context(|| {
        let key = text.split_once('=').map_or(String::new(), |(key, _)| format!(" that begins with {key}="));
        format!("a --set{key} is not of the form KEY=VALUE[,KEY=VALUE]; write a comma in a value as \\,")
    })
}

fn read_all(flag: SetFlag, mut text: &str) -> Option<Vec<Assignment>> {
    let mut all = Vec::new();
    while !text.is_empty() {
        let path = read_key(&mut text, flag != SetFlag::Literal)?;
        match flag {
            SetFlag::Literal => all.push(scalar(flag, path, std::mem::take(&mut text).to_owned())),
            SetFlag::Json => all.push(Assignment { path, value: read_json(&mut text)?, is_integer: false }),
            _ if let Some(rest) = text.strip_prefix('{') => {
                text = rest;
                all.extend(read_list(flag, &path, &mut text)?);
            }
            _ => all.push(scalar(flag, path, read_until(&mut text, &[','], true).0)),
        }
    }
    Some(all)
}

fn read_list(flag: SetFlag, path: &FieldPath, text: &mut &str) -> Option<Vec<Assignment>> {
    // A list replaces the one that was there, and each further index lengthens it.
    let mut all = vec![Assignment { path: path.clone(), value: json!([]), is_integer: false }];
    for index in 0.. {
        let (item, end) = read_until(text, &[',', '}'], true);
        all.push(scalar(flag, path.join(Segment::Index(index)), item));
        if end? == '}' {
            break;
        }
    }
    *text = text.strip_prefix(',').unwrap_or(text);
    Some(all)
}

fn scalar(flag: SetFlag, path: FieldPath, text: String) -> Assignment {
    let typed = match text.to_ascii_lowercase().as_str() {
        "true" => Some(true.into()),
        "false" => Some(false.into()),
        "null" => Some(Value::Null),
        digits if digits == "0" || !digits.starts_with('0') => digits.parse::<i64>().ok().map(Value::from),
        _ => None,
    };
    let value = typed.filter(|_| flag == SetFlag::Typed).unwrap_or_else(|| text.into());
    Assignment { path, is_integer: value.as_i64().is_some(), value }
}

/// Makes the maps and lists on the way, and fills a list that is too short with nulls.
pub fn put(values: &mut Value, path: &FieldPath, value: Value) {
    let place = path.0.iter().fold(values, |parent, segment| match segment {
        Segment::Field(name) => &mut parent[name],
        Segment::Index(index) => {
            let mut items = parent.as_array_mut().map(std::mem::take).unwrap_or_default();
            items.resize(items.len().max(index + 1), Value::Null);
            *parent = items.into();
            &mut parent[*index]
        }
        Segment::EachItem | Segment::EachValue => parent,
    });
    *place = value;
}

/// Takes the text up to the first of `ends`, and that character if there is one.
fn read_until(text: &mut &str, ends: &[char], has_escapes: bool) -> (String, Option<char>) {
    let mut characters = text.chars();
    let mut read = String::new();
    let end = loop {
        match characters.next() {
            Some('\\') if has_escapes => read.extend(characters.next()),
            Some(character) if !ends.contains(&character) => read.push(character),
            end => break end,
        }
    };
    *text = characters.as_str();
    (read, end)
}

/// Takes a key and its `=`.
fn read_key(text: &mut &str, has_escapes: bool) -> Option<FieldPath> {
    let ends: &[char] = if has_escapes { &['=', '[', '.', ','] } else { &['=', '[', '.'] };
    let mut path = FieldPath::root();
    loop {
        let (name, mut end) = read_until(text, ends, has_escapes);
        path.0.push(Segment::Field(name));
        while end == Some('[') {
            let index = read_until(text, &[']'], false).0.parse().ok().filter(|index| *index <= MAX_INDEX)?;
            path.0.push(Segment::Index(index));
            end = Some(read_until(text, ends, false)).filter(|(between, _)| between.is_empty())?.1;
        }
        match end? {
            '=' => return Some(path),
            '.' => {}
            _ => return None,
        }
    }
}

/// Takes a JSON value and the comma after it. No value stands for null.
fn read_json(text: &mut &str) -> Option<Value> {
    let mut value = Value::Null;
    *text = text.trim_start();
    if !text.is_empty() && !text.starts_with(',') {
        let mut values = serde_json::Deserializer::from_str(text).into_iter();
        value = values.next()?.ok()?;
        *text = text[values.byte_offset()..].trim_start();
    }
    *text = text.strip_prefix(',').unwrap_or(text);
    Some(value)
}

pub fn key_of(path: &FieldPath) -> String {
    let part = |segment: &Segment| match segment {
        Segment::Index(index) => format!("[{index}]"),
        Segment::Field(name) => format!(".{}", escaped(name)),
        Segment::EachItem | Segment::EachValue => String::new(),
    };
    path.0.iter().map(part).collect::<String>().split_off(1)
}

fn escaped(text: &str) -> String {
    ['\\', '=', '[', '.', ',']
        .iter()
        .fold(text.to_owned(), |text, special| text.replace(*special, &format!("\\{special}")))
}
