//! Takes out of a server's refusal whatever can quote a stored value, so that any error may go into a file.

use std::sync::LazyLock;

use kube::core::Status;
use regex::Regex;

/// What follows this is the text of a webhook or a policy, which sees the whole object.
static FOREIGN_TEXT: LazyLock<Regex> = LazyLock::new(|| {
    let admission = r#"admission webhook "[^"]*" denied the request|failed calling webhook "[^"]*""#;
    let conversion = r"conversion webhook for \S+ Kind=\w+ (failed|returned)";
    let policies = r"AdmissionPolicy '[^']*'( with binding '[^']*')? denied request";
    Regex::new(&format!("{admission}|{conversion}|{policies}")).expect("a valid constant pattern")
});

/// Why the server could not reach a webhook. A webhook that passes on an error of its own client words it just the same,
/// with a URL that can hold anything. So only these words are kept.
static UNREACHABLE: LazyLock<Regex> = LazyLock::new(|| {
    let causes = "connection refused|no such host|no route to host|i/o timeout|context deadline exceeded|\
                  no endpoints available|not found|certificate signed by unknown authority|certificate has expired";
    Regex::new(&format!(r#"^(: failed to call webhook)?: Post "[^"]*": .*?(?<cause>{causes})"#))
        .expect("a valid constant pattern")
});

/// Causes that the server words itself, from names and addresses alone.
static OWN_CAUSE: LazyLock<Regex> = LazyLock::new(|| {
    let starts = "request to convert CR (from|to) an invalid group/version|etcdserver: |rpc error: |the answer was ";
    let wrappers = "(Internal error occurred: |failed to read one or more .* from the storage: .*)?";
    Regex::new(&format!("^{wrappers}({starts})")).expect("a valid constant pattern")
});

/// Whether requests to this path, and so the answers, can hold stored values. These groups have only definitions.
pub fn can_hold_values(path: &str) -> bool {
    let group = path.strip_prefix("/apis/").and_then(|rest| rest.split_once(".k8s.io/"));
    !matches!(group, Some(("apiextensions" | "admissionregistration" | "authorization" | "coordination", _)))
}

/// Returns the server's words if the message is now without a part that a person needs to find the cause.
pub fn remove_values(status: &mut Status) -> Option<String> {
    let causes = status.details.as_mut().map(|details| std::mem::take(&mut details.causes)).unwrap_or_default();
    let about_fields = causes.iter().filter(|cause| !cause.field.is_empty() && !cause.reason.is_empty());
    let fields: Vec<_> = about_fields.map(|cause| format!("{} ({})", cause.field, cause.reason)).collect();
    let message = match FOREIGN_TEXT.find(&status.message) {
        Some(author) => {
            let (own, foreign) = status.message.split_at(author.end());
            match UNREACHABLE.captures(foreign) {
                Some(found) => format!("{own} ({})", &found["cause"]),
                None => own.to_owned(),
            }
        }
        None if OWN_CAUSE.is_match(&status.message) => return None,
        None if status.code == 422 && !fields.is_empty() => {
            status.message = format!("invalid at {}", fields.join(", "));
            return None;
        }
        // Errors of decoding, of server-side apply and of storage print the value that they are about.
        None if matches!(status.code, 400 | 422 | 500) => {
            format!("the API server answered with status {}", status.code)
        }
        None => return None,
    };
    Some(std::mem::replace(&mut status.message, message))
}

#[test]
fn only_text_that_cannot_quote_a_value_stays() {
    let unreachable = r#"conversion webhook for a.io/v1, Kind=Bus failed: Post "https://a.svc": connection refused"#;
    for (code, message, expected) in [
        (400, r#"admission webhook "a.io" denied the request: x"#, r#"admission webhook "a.io" denied the request"#),
        (500, "conversion webhook for a.io/v1, Kind=Bus failed: x", "conversion webhook for a.io/v1, Kind=Bus failed"),
        (500, "failed to create typed patch object: got x", "the API server answered with status 500"),
        (500, unreachable, "conversion webhook for a.io/v1, Kind=Bus failed (connection refused)"),
        (
            500,
            "failed to read one or more buses from the storage: conversion webhook for a.io/v1, Kind=Bus failed: rpc error: x",
            "failed to read one or more buses from the storage: conversion webhook for a.io/v1, Kind=Bus failed",
        ),
        (500, "etcdserver: request is too large", "etcdserver: request is too large"),
        (404, r#"buses.a.io "night" not found"#, r#"buses.a.io "night" not found"#),
    ] {
        let mut status = Status { code, message: message.into(), ..Status::default() };
        assert_eq!(remove_values(&mut status).is_some(), message != expected);
        assert_eq!(status.message, expected);
    }
    assert!(can_hold_values("/apis/gateway.networking.k8s.io/v1/gateways") && can_hold_values("/api/v1/secrets"));
    assert!(!can_hold_values("/apis/apiextensions.k8s.io/v1/customresourcedefinitions"));
}
