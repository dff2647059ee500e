//! `format.dns1123Label().validate(text)` and its siblings.

use super::function::{
    CallCost, CostTracker, Evaluated, Extension, Function, Val, extension, function, no_overload, text,
};
use crate::simulate::{format, names};

macro_rules! formats {
    ($($name:literal => $test:expr,)*) => {
        const TESTS: &[(&str, fn(&str) -> bool)] = &[$(($name, $test)),*];

        pub const FUNCTIONS: &[Function] = &[
            function("format.named", &["(string) optional<format>"], named).since(31),
            function("validate", &["format.(string) optional<list<string>>"], validate).since(31).costing(CallCost::Validate),
            $(function(concat!("format.", $name), &["() format"], |_, _| Extension::Format($name).into_value()).since(31)),*
        ];
    };
}

formats! {
    "dns1123Label" => names::is_label,
    "dns1123Subdomain" => names::is_subdomain,
    "dns1035Label" => names::is_identifier,
    "dns1123LabelPrefix" => |text| names::is_label(&completed(text)),
    "dns1123SubdomainPrefix" => |text| names::is_subdomain(&completed(text)),
    "dns1035LabelPrefix" => |text| names::is_identifier(&completed(text)),
    "qualifiedName" => names::is_qualified,
    "labelValue" => names::is_label_value,
    "uri" => |text| format::check("uri", text) == Some(true),
    "uuid" => |text| format::check("uuid", text) == Some(true),
    "byte" => |text| format::check("byte", text) == Some(true),
    "date" => |text| format::check("date", text) == Some(true),
    "datetime" => |text| format::check("datetime", text) == Some(true),
}

/// A prefix may end in a hyphen. The server puts one letter in place of it and the character before it.
fn completed(prefix: &str) -> String {
    let stem = prefix.strip_suffix('-').and_then(|stem| stem.get(..stem.len().checked_sub(1)?));
    stem.map_or_else(|| prefix.to_owned(), |stem| format!("{stem}a"))
}

fn named<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    let wanted = text(args, 0)?;
    let found = TESTS.iter().find(|(name, _)| *name == wanted);
    Val::optional(found.map(|(name, _)| Val::Extension(Extension::Format(name).into())))
}

fn validate<'a>(args: &[Val<'a>], _: &mut CostTracker) -> Evaluated<'a> {
    let Some(Extension::Format(format)) = extension(args, 0) else { return no_overload() };
    let written = text(args, 1)?;
    if TESTS.iter().any(|(name, test)| name == format && test(written)) {
        Ok(Val::Optional(None))
    } else {
        Val::optional(Some(Val::list(vec![Val::string(format!("not a valid {format}"))])?))
    }
}
