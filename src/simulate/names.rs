//! The shapes of Kubernetes' names.

fn is_bounded_by(text: &str, edge: fn(&u8) -> bool, inner: &[u8]) -> bool {
    let bytes = text.as_bytes();
    bytes.first().is_some_and(edge)
        && bytes.last().is_some_and(edge)
        && bytes.iter().all(|b| edge(b) || inner.contains(b))
}

fn has_label_syntax(text: &str) -> bool {
    is_bounded_by(text, |byte| byte.is_ascii_lowercase() || byte.is_ascii_digit(), b"-")
}

/// An RFC 1123 label.
pub fn is_label(text: &str) -> bool {
    text.len() <= 63 && has_label_syntax(text)
}

/// An RFC 1035 label, which begins with a letter.
pub fn is_identifier(text: &str) -> bool {
    is_label(text) && text.as_bytes()[0].is_ascii_lowercase()
}

/// A kind is an RFC 1035 label in any letter case.
pub fn is_kind(text: &str) -> bool {
    text.len() <= 63 && is_bounded_by(text, u8::is_ascii_alphanumeric, b"-") && text.as_bytes()[0].is_ascii_alphabetic()
}

/// An RFC 1123 subdomain.
pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(has_label_syntax)
}

/// The key of a label or annotation, or a finalizer: `name` or `example.com/name`.
pub fn is_qualified(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').map_or((None, text), |(prefix, name)| (Some(prefix), name));
    prefix.is_none_or(is_subdomain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(text: &str) -> bool {
    text.is_empty() || (text.len() <= 63 && is_bounded_by(text, u8::is_ascii_alphanumeric, b"-_."))
}
