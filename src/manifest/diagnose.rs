//! Names the likely reason for a syntax error, where the text shows one that the parser's own words would not.

use super::error::{ErrorKind, ParseError, invalid};

/// A parser often fails only a line or two after the mistake.
const LINES_TO_LOOK_BACK: usize = 2;

/// `last_good_line` is where the last node that could be read ends.
pub fn yaml_error(error: ParseError, text: &str, last_good_line: usize) -> ParseError {
    if !matches!(error.kind, ErrorKind::Yaml(_)) {
        return error;
    }
    let failed_line = error.line.unwrap_or(1);
    let lines_from = |first: usize| text.lines().zip(1..).take(failed_line).skip(first.saturating_sub(1));
    if let Some((_, line)) = lines_from(last_good_line.min(failed_line)).find(|(text, _)| has_template_action(text)) {
        return ErrorKind::HelmTemplate.at(line);
    }
    let has_key = |key: &str| text.lines().any(|line| line.starts_with(key));
    if has_key("apiVersion:") && has_key("items:") && !has_key("kind:") {
        return ErrorKind::ListCutShort.at(1);
    }
    let mut diagnosis = error;
    for (text, line) in lines_from(failed_line.saturating_sub(LINES_TO_LOOK_BACK)) {
        if let Some(mistake) = editing_mistake(text) {
            diagnosis = invalid(mistake).at(line);
        }
    }
    diagnosis
}

fn has_template_action(line: &str) -> bool {
    line.trim_start().starts_with("{{") || (line.contains("{{") && line.contains("}}"))
}

/// What editors and pasting do to a line.
fn editing_mistake(line: &str) -> Option<&'static str> {
    let content = line.trim_start_matches(' ');
    if content.starts_with("```") {
        Some("this is a Markdown code fence; remove it")
    } else if content.starts_with('\t') {
        Some("this line is indented with a tab; use spaces")
    } else if content.starts_with("//") || content.starts_with("/*") {
        Some("only `#` starts a comment")
    } else if content.starts_with('\u{a0}') || content.contains(":\u{a0}") {
        Some("this line has a no-break space (U+00A0) where a space belongs")
    } else {
        None
    }
}
