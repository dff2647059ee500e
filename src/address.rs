//! Keeps the credentials of a URL out of plans, reports and messages.
//!
//! A private file's address has them before an `@`, or in its query under any name that the server has chosen.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::{Captures, Regex};

/// The query parameters with which Git hosts name a revision. They tell one release from another.
const REVISION_PARAMETERS: [&str; 3] = ["ref=", "at=", "version="];

/// The URL without its user, password and query. Any other text, such as a path, is returned as it is.
pub fn shown(url: &str) -> Cow<'_, str> {
    let Some((scheme, rest)) = url.split_once("://") else { return url.into() };
    let rest = without_user(rest);
    let (place, query) = rest.split_once('?').unwrap_or((rest, ""));
    let names_revision = |pair: &&str| REVISION_PARAMETERS.iter().any(|name| pair.starts_with(name));
    let kept: Vec<_> = query.split(['&', ';', '#', '?']).filter(names_revision).collect();
    let separator = if kept.is_empty() { "" } else { "?" };
    format!("{scheme}://{place}{separator}{}", kept.join("&")).into()
}

/// The text with each URL in it as [`shown`] gives it. Other programs quote the addresses that they were given.
pub fn scrub(text: &str) -> Cow<'_, str> {
    // Punctuation at the end belongs to the sentence.
    static URL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"://[^\s"]*[^\s"'`.,:;)\]>]"#).expect("a valid pattern"));
    URL.replace_all(text, |found: &Captures<'_>| shown(&found[0]).into_owned())
}

/// What follows `user:password@`. A path may have an `@` too, and a password that was not escaped may have a `/`.
fn without_user(after_scheme: &str) -> &str {
    static HOST: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^(\[[^\]@]*\]|[^:@/?#]*)(:[0-9]+)?([/?#]|$)").expect("a valid pattern"));
    let after_each_at = after_scheme.match_indices('@').map(|(at, _)| &after_scheme[at + 1..]);
    [after_scheme]
        .into_iter()
        .chain(after_each_at)
        .find(|rest| HOST.is_match(rest))
        .unwrap_or_else(|| after_scheme.rsplit_once('@').map_or(after_scheme, |(_, rest)| rest))
}

#[test]
fn only_what_can_be_a_credential_is_left_out() {
    for (given, expected) in [
        ("https://example.com/a.yaml?token=SECRET", "https://example.com/a.yaml"),
        ("https://ci:SECRET@example.com:8443/a.yaml", "https://example.com:8443/a.yaml"),
        ("https://SECRET@example.com", "https://example.com"),
        ("https://a@b.com:SEC@RET@[::1]:80/a", "https://[::1]:80/a"),
        ("https://ci:SEC/R?ET@example.com/a", "https://example.com/a"),
        ("https://example.com/raw?private_token=SECRET&ref=v1.2.0", "https://example.com/raw?ref=v1.2.0"),
        ("https://example.com/a?SECRET", "https://example.com/a"),
        ("oci://example.com/chart@sha256:00ff", "oci://example.com/chart@sha256:00ff"),
        ("https://example.com/repo@v1/a.yaml", "https://example.com/repo@v1/a.yaml"),
        ("charts/what?.yaml", "charts/what?.yaml"),
    ] {
        assert_eq!(shown(given), expected);
        assert_eq!(
            scrub(&format!("Get \"{given}\": no; {given}: no.")),
            format!("Get \"{expected}\": no; {expected}: no.")
        );
    }
}
