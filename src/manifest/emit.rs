//! Writes YAML that kubectl reads back exactly. serde_yaml's own writer leaves `yes`, `on` and `1_000` unquoted.

use std::borrow::Cow;

use serde::Serialize;
use serde_yaml::Value;

use super::scalar;

/// YAML parsers look only this far for the colon after a key, less a margin.
const LONGEST_SIMPLE_KEY: usize = 1000;

/// Block YAML with a final newline. Fields of a struct keep their order.
pub fn to_yaml(value: &impl Serialize) -> String {
    let mut out = String::new();
    write_block(&mut out, &tree(value), 0);
    out
}

/// Flow YAML on one line, without a newline.
pub fn to_flow_yaml(value: &impl Serialize) -> String {
    flow(&tree(value))
}

fn tree(value: &impl Serialize) -> Value {
    let value = serde_yaml::with::singleton_map_recursive::serialize(value, serde_yaml::value::Serializer);
    value.expect("only plain data is written as YAML")
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Context {
    Block,
    Flow,
}

/// Writes `value` from the current position, which is in column `indent` if it takes several lines.
fn write_block(out: &mut String, value: &Value, indent: usize) {
    let start_entry = |out: &mut String, index: usize| out.extend(std::iter::repeat_n(' ', indent * index.min(1)));
    match value {
        Value::Mapping(entries) if !entries.is_empty() => {
            for (index, (key, value)) in entries.iter().enumerate() {
                start_entry(out, index);
                let key = key_text(key, Context::Block);
                out.push_str(&key);
                if key.starts_with("? ") {
                    new_line(out, indent);
                }
                out.push(':');
                let inner = if value.is_sequence() { indent } else { indent + 2 };
                match value {
                    Value::Mapping(entries) if !entries.is_empty() => new_line(out, inner),
                    Value::Sequence(items) if !items.is_empty() => new_line(out, inner),
                    _ => out.push(' '),
                }
                write_block(out, value, inner);
            }
        }
        Value::Sequence(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                start_entry(out, index);
                out.push_str("- ");
                write_block(out, item, indent + 2);
            }
        }
        Value::String(text) if indent > 0 && fits_literal(text) => {
            out.push_str(if text.ends_with('\n') { "|" } else { "|-" });
            for line in text.lines() {
                new_line(out, if line.is_empty() { 0 } else { indent });
                out.push_str(line);
            }
            out.push('\n');
        }
        Value::String(text) => out.extend([&string(text, Context::Block), "\n"]),
        other => out.extend([&flow(other), "\n"]),
    }
}

fn new_line(out: &mut String, indent: usize) {
    out.push('\n');
    out.extend(std::iter::repeat_n(' ', indent));
}

fn flow(value: &Value) -> String {
    match value {
        Value::Null => "null".into(),
        Value::Bool(value) => value.to_string(),
        Value::Number(number) if number.is_finite() => number.to_string(),
        Value::Number(_) => "null".into(),
        Value::String(text) => string(text, Context::Flow).into_owned(),
        Value::Sequence(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Mapping(entries) => {
            let entry = |(key, value)| format!("{}: {}", key_text(key, Context::Flow), flow(value));
            format!("{{{}}}", entries.iter().map(entry).collect::<Vec<_>>().join(", "))
        }
        Value::Tagged(tagged) => flow(&tagged.value),
    }
}

fn key_text(key: &Value, context: Context) -> Cow<'_, str> {
    let text = key.as_str().map_or_else(|| quoted(&flow(key)).into(), |key| string(key, context));
    if text.len() > LONGEST_SIMPLE_KEY { format!("? {text}").into() } else { text }
}

fn string(text: &str, context: Context) -> Cow<'_, str> {
    if fits_plain(text, context) { text.into() } else { quoted(text).into() }
}

pub(super) fn fits_plain(text: &str, context: Context) -> bool {
    // Other YAML 1.1 readers take more than kubectl does for numbers and dates, such as `1:30`.
    let looks_numeric = text.starts_with(|first: char| first.is_ascii_digit())
        && text.chars().all(|c| c.is_ascii_digit() || "_:.+- eETZ".contains(c));
    text.starts_with(|first: char| first.is_alphanumeric() || "/_($^".contains(first))
        && !text.ends_with([' ', ':'])
        && !text.contains(": ")
        && !text.contains(" #")
        && !text.contains(needs_escape)
        && (context == Context::Block || !text.contains([',', '[', ']', '{', '}', ':', '?', '"']))
        && !looks_numeric
        && !text.starts_with("0x")
        && scalar::resolve(text).is_none()
}

/// Whether a `|` block shows the text as it is, and survives an editor that trims the ends of lines.
pub(super) fn fits_literal(text: &str) -> bool {
    text.trim_end_matches('\n').contains('\n')
        && !text.starts_with([' ', '\n'])
        && !text.ends_with("\n\n")
        && text.split('\n').all(|line| !line.ends_with(' ') && !line.contains(needs_escape))
}

/// Control characters, YAML's other line breaks, and characters that hide or reorder text on a screen.
pub(super) fn needs_escape(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

pub(super) fn quoted(text: &str) -> String {
    let mut out = String::from('"');
    for c in text.chars() {
        match c {
            '"' | '\\' => out.extend(['\\', c]),
            '\n' => out.push_str("\\n"),
            '\t' => out.push_str("\\t"),
            _ if needs_escape(c) => out.push_str(&format!("\\u{:04x}", u32::from(c))),
            _ => out.push(c),
        }
    }
    out + "\""
}
