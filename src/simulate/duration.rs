//! Durations, in nanoseconds, as Kubernetes reads them.

use std::sync::LazyLock;

use regex::Regex;

pub const SECOND: i64 = 1_000_000_000;
pub const MINUTE: i64 = 60 * SECOND;
pub const HOUR: i64 = 60 * MINUTE;

/// Reads Go's syntax, such as `1h30m` or `-1.5s` (`time.ParseDuration`).
pub fn parse_go(text: &str) -> Option<i64> {
    let mut rest = text.strip_prefix(['+', '-']).unwrap_or(text);
    if rest == "0" {
        return Some(0);
    }
    let is_numeric = |c: char| c == '.' || c.is_ascii_digit();
    let mut total: i128 = 0;
    loop {
        let (number, after) = rest.split_at(rest.find(|c| !is_numeric(c))?);
        let (unit, after) = after.split_at(after.find(is_numeric).unwrap_or(after.len()));
        let unit = match unit {
            "ns" => 1,
            "us" | "µs" | "μs" => 1_000,
            "ms" => 1_000_000,
            "s" => SECOND,
            "m" => MINUTE,
            "h" => HOUR,
            _ => return None,
        };
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if whole.is_empty() && fraction.is_empty() || fraction.contains('.') {
            return None;
        }
        let digits = |text: &str| if text.is_empty() { Some(0) } else { text.parse::<u64>().ok() };
        let fraction = &fraction[..fraction.len().min(18)];
        let part = digits(fraction)? as f64 * (unit as f64 / 10_f64.powi(fraction.len() as i32));
        total = total.checked_add(i128::from(digits(whole)?) * i128::from(unit) + part as i128)?;
        rest = after;
        if rest.is_empty() {
            return i64::try_from(if text.starts_with('-') { -total } else { total }).ok();
        }
    }
}

/// Reads a string of `format: duration` (`strfmt.ParseDuration`): Go's syntax, or else amounts such as `3 days`
/// anywhere in the text.
pub fn parse_format(text: &str) -> Option<i64> {
    static AMOUNT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"([0-9]+)[\t\n\f\r ]*([A-Za-zµ]+)").expect("the pattern is valid"));
    /// Abbreviations, the start of the full name, and the length.
    const UNITS: [(&[&str], &str, i64); 8] = [
        (&["ns"], "nano", 1),
        (&["us", "µs"], "micro", 1_000),
        (&["ms"], "milli", 1_000_000),
        (&["s"], "sec", SECOND),
        (&["m"], "min", MINUTE),
        (&["h", "hr"], "hour", HOUR),
        (&["d"], "day", 24 * HOUR),
        (&["w", "wk"], "week", 7 * 24 * HOUR),
    ];
    if let Some(nanos) = parse_go(text) {
        return Some(nanos);
    }
    let mut total: Option<i64> = None;
    for (_, [count, unit]) in AMOUNT.captures_iter(text).map(|amount| amount.extract()) {
        let count = count.parse::<i64>().ok()?;
        let unit = unit.to_lowercase();
        if let Some((.., length)) =
            UNITS.iter().find(|(short, long, _)| short.contains(&&*unit) || unit.starts_with(long))
        {
            total = Some(total.unwrap_or(0).wrapping_add(count.wrapping_mul(*length)));
        }
    }
    total
}

#[test]
fn the_format_accepts_more_than_go_does() {
    assert_eq!((parse_go("1h30m"), parse_format("1h30m")), (Some(90 * MINUTE), Some(90 * MINUTE)));
    assert_eq!((parse_go("2 days"), parse_format("2 days")), (None, Some(48 * HOUR)));
    assert_eq!((parse_go("5"), parse_format("5")), (None, None));
}
