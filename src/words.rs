//! Parts of sentences.

/// `1 object`, `2 objects`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first few of a list, for a sentence.
pub fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 4;
    let items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    match items.as_slice() {
        many if many.len() > SHOWN + 1 => format!("{} and {} more", many[..SHOWN].join(", "), many.len() - SHOWN),
        [first @ .., last] if !first.is_empty() => format!("{} and {last}", first.join(", ")),
        few => few.concat(),
    }
}

/// One word of a POSIX shell command.
pub fn shell_word(text: &str) -> String {
    // Neither a NUL nor a leading dash can be in a name that the server accepts.
    shlex::try_quote(text.replace('\0', "").trim_start_matches('-')).unwrap_or_default().into_owned()
}

/// The start of a text that is too long to show whole.
pub fn clipped(text: &str, characters: usize) -> String {
    match text.char_indices().nth(characters) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
