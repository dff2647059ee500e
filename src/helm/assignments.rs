//! Gives Helm what `--set` and its relatives assign, with no string on its command line, which every local user can read.
//!
//! Each string goes into a file, for `--set-file`. Numbers, booleans and nulls stay arguments, since Helm reads an
//! integer from a file as a float. The syntax is that of Helm's `pkg/strvals`.

use anyhow::Result;

use super::private_folder::PrivateFolder;
use crate::crd::{FieldPath, Segment};
use crate::json::Value;

/// From here on, a template prints a float with an exponent: `1e+06`.
const FIRST_WITH_EXPONENT: u64 = 1_000_000;

/// In the order in which Helm applies them, whatever their order on the command line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SetFlag {
    Json,
    Typed,
    String,
    Literal,
}

#[derive(Clone, Debug)]
enum Assigned {
    /// A JSON value with its strings left empty.
    Json(Value),
    /// A scalar or a list as `--set` spells it, with no string.
    Typed(String),
    String(String),
}

/// None overrides another, so the order of Helm's flags no longer matters.
#[derive(Clone, Default)]
pub struct Assignments(Vec<(FieldPath, Assigned)>);

impl Assignments {
    /// Assigns those integers of a release's values that would lose their digits in a values file. `is_current` tells
    /// whether a value at a path still holds.
    pub fn of_large_integers(values: &Value, is_current: impl Fn(&FieldPath, &Value) -> bool) -> Self {
        let mut assignments = Self::default();
        visit_leaves(&mut values.clone(), &FieldPath::root(), &mut |path, value| {
            if value.as_i64().is_some_and(|number| number.unsigned_abs() >= FIRST_WITH_EXPONENT)
                && is_current(path, value)
            {
                assignments.0.push((path.clone(), Assigned::Typed(value.to_string())));
            }
        });
        assignments
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// These assignments, on top of `earlier`.
    pub fn over(self, mut earlier: Self) -> Self {
        for (path, assigned) in self.0 {
            earlier.assign(path, assigned);
        }
        earlier
    }

    /// Reads one flag's `a=1,b[0].c={x,y}`. None if it has another form.
    pub fn read(&mut self, flag: SetFlag, mut text: &str) -> Option<()> {
        while !text.is_empty() {
            let path = read_key(&mut text, flag != SetFlag::Literal)?;
            match flag {
                SetFlag::Literal => self.assign(path, Assigned::String(std::mem::take(&mut text).to_owned())),
                SetFlag::Json => self.assign_json(&path, read_json(&mut text)?),
                _ if let Some(rest) = text.strip_prefix('{') => {
                    text = rest;
                    self.read_list(flag, &path, &mut text)?;
                }
                _ => self.assign(path, scalar(flag, read_until(&mut text, &[','], true).0)),
            }
        }
        Some(())
    }

    fn read_list(&mut self, flag: SetFlag, path: &FieldPath, text: &mut &str) -> Option<()> {
        // A list replaces the one that was there, and each further index lengthens it.
        self.assign(path.clone(), Assigned::Typed("{null}".into()));
        for index in 0.. {
            let (item, end) = read_until(text, &[',', '}'], true);
            self.assign(path.join(Segment::Index(index)), scalar(flag, item));
            if end? == '}' {
                break;
            }
        }
        *text = text.strip_prefix(',').unwrap_or(text);
        Some(())
    }

    fn assign_json(&mut self, path: &FieldPath, mut value: Value) {
        let mut strings = Vec::new();
        visit_leaves(&mut value, path, &mut |path, leaf| {
            if let Value::String(text) = leaf {
                strings.push((path.clone(), Assigned::String(std::mem::take(text).into())));
            }
        });
        self.assign(path.clone(), Assigned::Json(value));
        self.0.extend(strings);
    }

    fn assign(&mut self, path: FieldPath, assigned: Assigned) {
        self.0.retain(|(earlier, _)| !earlier.0.starts_with(&path.0));
        self.0.push((path, assigned));
    }

    pub fn strings(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter_map(|(_, assigned)| if let Assigned::String(text) = assigned { Some(text.as_str()) } else { None })
    }

    pub fn to_arguments(&self, folder: &mut PrivateFolder) -> Result<Vec<String>> {
        let mut arguments = Vec::new();
        for (index, (path, assigned)) in self.0.iter().enumerate() {
            let key = key_of(path);
            arguments.push(match assigned {
                Assigned::Json(value) => format!("--set-json={key}={value}"),
                Assigned::Typed(text) => format!("--set={key}={text}"),
                Assigned::String(text) => {
                    let file = folder.write(&format!("set-{index}"), text.as_bytes())?;
                    format!("--set-file={key}={}", escaped(&file.to_string_lossy()))
                }
            });
        }
        Ok(arguments)
    }
}

/// Leaves out what lies under an empty key, which no flag can name.
pub fn visit_leaves(value: &mut Value, path: &FieldPath, visit: &mut impl FnMut(&FieldPath, &mut Value)) {
    match value {
        Value::Object(fields) => {
            for (name, child) in fields.iter_mut().filter(|(name, _)| !name.is_empty()) {
                visit_leaves(child, &path.field(name), visit);
            }
        }
        Value::Array(items) => {
            for (index, item) in items.iter_mut().enumerate() {
                visit_leaves(item, &path.join(Segment::Index(index)), visit);
            }
        }
        leaf => visit(path, leaf),
    }
}

fn scalar(flag: SetFlag, text: String) -> Assigned {
    let is_word = ["true", "false", "null", "0"].iter().any(|word| text.eq_ignore_ascii_case(word));
    let is_integer = !text.starts_with('0') && text.parse::<i64>().is_ok();
    if flag == SetFlag::Typed && (is_word || is_integer) { Assigned::Typed(text) } else { Assigned::String(text) }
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
            path.0.push(Segment::Index(read_until(text, &[']'], false).0.parse().ok()?));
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

fn key_of(path: &FieldPath) -> String {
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
