//! Turns the text of one document into a value, or says what is wrong with it.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::error::{ErrorKind, ParseError};
use super::limits::Limits;
use super::read_buffer::Text;
use super::{json, yaml};
use crate::json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Syntax {
    Json,
    Yaml,
}

static TABLE_HEADER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?-u)\A\s*(NAMESPACE|NAME)([ \t]+[A-Z][^\s:]*)*[ \t]*(\r?\n|\z)").expect("the pattern is valid")
});

/// Invalid UTF-8 becomes U+FFFD, as in kubectl.
pub fn as_str(bytes: &[u8]) -> Cow<'_, str> {
    // The strict check is several times faster than the lossy conversion.
    str::from_utf8(bytes).map_or_else(|_| String::from_utf8_lossy(bytes), Cow::Borrowed)
}

pub fn document(text: &Text, syntax: Syntax, limits: Limits) -> Result<Value, ParseError> {
    let decoded = as_str(&text.bytes);
    let parsed = match syntax {
        Syntax::Json => json_or_yaml(&decoded, limits),
        Syntax::Yaml if TABLE_HEADER.is_match(&text.bytes) => Err(ErrorKind::Table.at(1)),
        Syntax::Yaml => yaml::parse(&decoded, limits),
    };
    parsed.map_err(|error| error.kind.at(text.line + error.line.unwrap_or(1).saturating_sub(1)))
}

/// As in kubectl, text that only looks like JSON gets a second chance as YAML.
fn json_or_yaml(text: &str, limits: Limits) -> Result<Value, ParseError> {
    match json::parse(text, limits) {
        Err(as_json @ ParseError { kind: ErrorKind::Json(_), .. }) => match yaml::parse(text, limits) {
            Err(ParseError { kind: ErrorKind::HelmTemplate, line }) if text.contains("{{") && line == as_json.line => {
                Err(ParseError { kind: ErrorKind::HelmTemplate, line })
            }
            Err(_) => Err(as_json),
            value => value,
        },
        other => other,
    }
}
