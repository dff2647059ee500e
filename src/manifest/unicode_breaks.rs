//! U+0085, U+2028 and U+2029, which are line breaks to kubectl (YAML 1.1) and plain text to the parser (YAML 1.2).
//!
//! `kubectl get -o yaml` indents the text after such a break, and that indentation is not part of the value.

use granit_parser::ScalarStyle;

use super::error::{ErrorKind, invalid};

const NEXT_LINE: char = '\u{85}';
const BREAKS: [char; 3] = [NEXT_LINE, '\u{2028}', '\u{2029}'];
const BLANKS: [char; 2] = [' ', '\t'];

pub fn occur_in(text: &str) -> bool {
    !text.is_ascii() && text.contains(BREAKS)
}

/// The value of a scalar that has such breaks in its text. `column` is where the content of a block scalar starts.
pub fn as_kubectl_reads(parsed: &str, style: ScalarStyle, column: usize) -> Result<String, ErrorKind> {
    let ambiguous = || invalid("a Unicode line separator makes this value ambiguous; write it as \\u2028, or use JSON");
    let indentation = " ".repeat(column);
    let mut value = String::new();
    let mut rest = parsed;
    while let Some((at, found)) = rest.char_indices().find(|(_, character)| BREAKS.contains(character)) {
        let after = &rest[at + found.len_utf8()..];
        match style {
            ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => {
                value.push_str(rest[..at].trim_end_matches(BLANKS));
                value.push(if found == NEXT_LINE { ' ' } else { found });
                rest = after.trim_start_matches(BLANKS);
            }
            ScalarStyle::Literal | ScalarStyle::Folded => {
                value.push_str(&rest[..at]);
                value.push(if found == NEXT_LINE { '\n' } else { found });
                let is_empty_line = after.is_empty() || after.starts_with('\n') || after.starts_with(BREAKS);
                // To kubectl, text that is indented less has left the scalar.
                rest = if is_empty_line { after } else { after.strip_prefix(&indentation).ok_or_else(ambiguous)? };
            }
            ScalarStyle::Plain => return Err(ambiguous()),
        }
    }
    Ok(value + rest)
}
