//! Tells the words of a sentence from the names, paths and values in it.

/// A part of a sentence. A plain one holds nothing that Markdown or a forge gives a meaning to.
#[derive(Debug, PartialEq)]
pub struct Span {
    pub text: String,
    pub is_code: bool,
}

/// Code is what stands between backticks, and any word that is more than letters and digits.
pub fn spans(sentence: &str) -> Vec<Span> {
    let mut spans: Vec<Span> = Vec::new();
    let mut push = |text: &str, is_code: bool| match spans.last_mut() {
        _ if text.is_empty() => {}
        Some(last) if last.is_code == is_code => last.text.push_str(text),
        _ => spans.push(Span { text: text.to_owned(), is_code }),
    };
    let mut rest = sentence;
    while !rest.is_empty() {
        let word = rest.trim_start_matches([' ', '(', '"', '\'']);
        push(&rest[..rest.len() - word.len()], false);
        if let Some((code, after)) = backticked(word) {
            push(code, true);
            rest = after;
            continue;
        }
        let (word, after) = word.split_at(word.find(' ').unwrap_or(word.len()));
        let core = without_punctuation(word);
        push(core, !is_plain(core));
        push(&word[core.len()..], false);
        rest = after;
    }
    spans
}

/// A label or a name at the start of a line.
pub fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

fn backticked(text: &str) -> Option<(&str, &str)> {
    text.strip_prefix('`')?.split_once('`').filter(|(code, _)| !code.trim().is_empty())
}

/// A word without the sentence's punctuation after it. A bracket or quote that the word itself opens stays.
fn without_punctuation(word: &str) -> &str {
    let core = word.trim_end_matches(['.', ',', ';', ':', '?']);
    let opens = |opener: char| core.trim_end_matches(['"', '\'', ')']).contains(opener);
    core.trim_end_matches(|last| (last == ')' && !opens('(')) || (matches!(last, '"' | '\'') && !opens(last)))
}

fn is_plain(word: &str) -> bool {
    let is_number = word.chars().all(|c| c.is_ascii_digit() || matches!(c, '.' | ','));
    let is_word =
        word.starts_with(char::is_alphanumeric) && word.chars().all(|c| c.is_alphanumeric() || "-'".contains(c));
    is_number || is_word || word == "→"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_become_code_and_punctuation_stays_outside() {
        let marked = |sentence: &str| -> String {
            spans(sentence)
                .iter()
                .map(|it| if it.is_code { format!("«{}»", it.text) } else { it.text.clone() })
                .collect()
        };
        assert_eq!(
            marked("2 objects lose spec.ports[].label, (see a/b)."),
            "2 objects lose «spec.ports[].label», (see «a/b»)."
        );
        assert_eq!(marked("Set `default: {}`; it's read-only in 1.30."), "Set «default: {}»; it's read-only in 1.30.");
        assert_eq!(
            marked("Use --force or has(self.a), \"x\" or a ` mark"),
            "Use «--force» or «has(self.a)», \"x\" or a «`» mark"
        );
        assert_eq!(marked("@team #1 :tada: www.example.com"), "«@team» «#1» «:tada»: «www.example.com»");
    }
}
