//! The output of `simulate`, an object at a time.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};

use super::terminal_safe;
use crate::crd::{FieldPath, ObjectName, Type};
use crate::json::{Value, json};
use crate::simulate::{ApplyErrorKind, Simulated, Violation};

const WEBHOOK: &str = "a conversion webhook comes first, and its result is unknown";

pub fn json_line(result: &Simulated<'_>) -> String {
    let entries = |violations: &[Violation]| {
        violations.iter().map(|v| json!({"path": v.path, "message": v.message})).collect::<Value>()
    };
    let name = ObjectName::of(result.before);
    let mut line = json!({"crd": result.crd, "namespace": name.namespace, "name": name.name, "pruned": result.pruned, "defaulted": result.defaulted});
    line["object"] = result.after.clone();
    line["applyErrors"] = result
        .apply_errors
        .iter()
        .map(|error| json!({"version": error.version, "path": error.path, "message": error.kind.to_string()}))
        .collect();
    if let Some(error) = &result.rule_error {
        line["ruleError"] = error.as_str().into();
    }
    line["mayDiffer"] = result.may_differ.into();
    (line["invalid"], line["writable"], line["notEvaluated"]) = match &result.verdict {
        Some(verdict) => {
            let is_known = !verdict.blocking.is_empty() || verdict.not_evaluated.is_empty();
            (
                entries(&verdict.invalid),
                json!(is_known.then_some(verdict.blocking.is_empty())),
                entries(&verdict.not_evaluated),
            )
        }
        None => (json!([]), Value::Null, json!([{"path": "", "message": WEBHOOK}])),
    };
    format!("{line}\n")
}

/// Empty for an object that nothing happens to.
pub fn diff(result: &Simulated<'_>, show_values: bool) -> String {
    let mut lines = String::new();
    let mut line = |sign: char, colour: AnsiColor, text: String| {
        let style = colour.on_default();
        writeln!(lines, "  {style}{sign} {}{style:#}", terminal_safe(&text)).unwrap_or_default();
    };
    let field = |path: &FieldPath, object: &Value| match path.get(object).unwrap_or(&Value::Null) {
        value if show_values => format!("{path}: {value}"),
        value => format!("{path} ({})", Type::of(value).map_or("null", Type::name)),
    };
    let words = |v: &Violation| {
        format!("{}: {}", crate::crd::wording::named(&v.path), if show_values { &v.message } else { &v.rule })
    };
    if let Some(error) = &result.rule_error {
        line('!', AnsiColor::Red, format!("the rules fail at {error}"));
    }
    result.pruned.iter().for_each(|path| line('-', AnsiColor::Red, field(path, result.before)));
    result.defaulted.iter().for_each(|path| line('+', AnsiColor::Green, field(path, &result.after)));
    match &result.verdict {
        Some(verdict) => {
            verdict.blocking.iter().for_each(|v| line('!', AnsiColor::Red, format!("frozen by {}", words(v))));
            verdict
                .invalid
                .iter()
                .filter(|v| !verdict.blocking.contains(v))
                .for_each(|v| line('!', AnsiColor::Yellow, format!("invalid at {}", words(v))));
            verdict
                .not_evaluated
                .iter()
                .for_each(|v| line('?', AnsiColor::Yellow, format!("not evaluated at {}", words(v))));
        }
        None => line('?', AnsiColor::Yellow, WEBHOOK.into()),
    }
    for error in result.apply_errors.iter().filter(|error| error.kind != ApplyErrorKind::WrongType) {
        line(
            '!',
            AnsiColor::Red,
            format!(
                "server-side apply fails: as {}, {} {}",
                error.version,
                crate::crd::wording::named(&error.path),
                error.kind
            ),
        );
    }
    if result.may_differ {
        line('?', AnsiColor::Yellow, "this may differ: it is unknown which version the object is stored in".into());
    }
    let (bold, title) = (Style::new().bold(), format!("{} {}", result.crd, ObjectName::of(result.before)));
    if lines.is_empty() { lines } else { format!("{bold}{}{bold:#}\n{lines}\n", terminal_safe(&title)) }
}
