//! Semantic versions, and the comparisons that they share with quantities.

use std::cmp::Ordering;

use semver::{BuildMetadata, Version};

use super::function::{
    CallCost, EvalError, Evaluated, Extension, Function, Val, extension, function, no_overload, text,
};

const TEST: &[&str] = &["quantity.(quantity) bool", "semver.(semver) bool"];
const PART: &[&str] = &["semver.() int"];

pub const FUNCTIONS: &[Function] = &[
    function("isLessThan", TEST, |args, _| Ok(Val::Bool(compare(args)?.is_lt()))).since(28),
    function("isGreaterThan", TEST, |args, _| Ok(Val::Bool(compare(args)?.is_gt()))).since(28),
    function("compareTo", &["quantity.(quantity) int", "semver.(semver) int"], |args, _| {
        Ok(Val::Int(compare(args)? as i64))
    })
    .since(28),
    function("semver", &["(string) semver", "(string, bool) semver"], |args, _| {
        Extension::Semver(parse(args)?.ok_or_else(|| EvalError::error("the text is not a semantic version"))?)
            .into_value()
    })
    .since(33)
    .costing(CallCost::Scan),
    function("isSemver", &["(string) bool", "(string, bool) bool"], |args, _| Ok(Val::Bool(parse(args)?.is_some())))
        .since(33)
        .costing(CallCost::Scan),
    function("major", PART, |args, _| part(args, |version| version.major)).since(33),
    function("minor", PART, |args, _| part(args, |version| version.minor)).since(33),
    function("patch", PART, |args, _| part(args, |version| version.patch)).since(33),
];

fn compare(args: &[Val]) -> Result<Ordering, EvalError> {
    match (extension(args, 0), extension(args, 1)) {
        (Some(Extension::Quantity(a)), Some(Extension::Quantity(b))) => Ok(a.nanos.cmp(&b.nanos)),
        (Some(Extension::Semver(a)), Some(Extension::Semver(b))) => Ok(a.cmp(b)),
        _ => no_overload(),
    }
}

fn part<'a>(args: &[Val], read: fn(&Version) -> u64) -> Evaluated<'a> {
    match extension(args, 0) {
        Some(Extension::Semver(version)) => Ok(Val::Int(read(version) as i64)),
        _ => no_overload(),
    }
}

/// Build metadata is dropped, since no comparison looks at it.
fn parse(args: &[Val]) -> Result<Option<Version>, EvalError> {
    let written = text(args, 0)?;
    let normalises = args.get(1).map_or(Ok(false), Val::as_bool)?;
    let version = if normalises { Version::parse(&normalise(written)) } else { Version::parse(written) };
    Ok(version.ok().map(|version| Version { build: BuildMetadata::EMPTY, ..version }))
}

/// Drops a `v` and leading zeros, and fills in a missing minor or patch number.
fn normalise(text: &str) -> String {
    let without_zeros = |part: &str| match part.trim_start_matches('0') {
        _ if part.len() <= 1 => part.to_owned(),
        digits if digits.starts_with(|first: char| first.is_ascii_digit()) => digits.to_owned(),
        rest => format!("0{rest}"),
    };
    let mut parts: Vec<_> = text.strip_prefix('v').unwrap_or(text).splitn(3, '.').map(without_zeros).collect();
    parts.resize(3, "0".into());
    parts.join(".")
}
