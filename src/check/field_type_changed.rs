use super::context::Context;
use super::tally::{Affected, FindingKey};
use super::{Check, Finding, Severity, suggest};
use crate::crd::{Schema, Segment, Type};
use crate::json::json;

pub const CHECK: Check = Check {
    id: "field-type-changed",
    title: "Stored values are of the wrong type",
    what: "The server returns the values as they are, so a typed controller fails to decode the whole list. Server-side apply of the object fails, other writes erase its field ownership, and an object where a scalar is declared is emptied.",
    why: "Nothing is coerced when a field's `type` changes, and reads are not validated.",
    example: "`spec.pressure` becomes an integer while objects hold `\"40\"` and `\"high\"`.",
    way_out: "A `convert` rule changes the type, a `map` rule before it handles values that do not convert, and a `move` rule can wrap a value in an object or a list.",
};

pub fn describe(context: &Context, cause: &FindingKey, affected: &Affected) -> Finding {
    let (crd, path) = (&context.old().name, &cause.path);
    let new = context
        .target()
        .version(&cause.version)
        .and_then(|version| version.schema.at(path))
        .cloned()
        .unwrap_or_default();
    let old = context.entry().schema.at(path);
    let was_scalar = old.is_none_or(|old| !matches!(old.kind, Some(Type::Object | Type::Array)));
    let holds_old = |child: &Schema| old.is_some_and(|old| old.type_name() == child.type_name());
    let repair = match new.kind {
        Some(Type::Array) => new
            .items
            .as_deref()
            .filter(|item| holds_old(item))
            .map(|_| suggest::move_rule(crd, path, &path.join(Segment::Index(0)))),
        Some(Type::Object) => {
            let field = new
                .required()
                .chain(new.properties.keys().map(|name| name.as_str()))
                .find(|name| new.properties.get(name).is_some_and(holds_old));
            field.map(|name| suggest::move_rule(crd, path, &path.field(name)))
        }
        kind => was_scalar.then(|| {
            suggest::rule(crd, "convert", &[("path", json!(path)), ("to", json!(kind.unwrap_or(Type::String).name()))])
        }),
    };
    let finding = context.finding_for(&CHECK, Severity::Error, cause, affected).saying(
        format!("{path} would hold values that are not of type {}, and a typed controller could not list any object of this kind.", new.type_name()),
        format!("It was {}. The server converts nothing.", old.map_or("undeclared", Schema::type_name)),
        "Say how to convert the values, with a rule.",
    );
    let others = was_scalar.then(|| suggest::map_rule(crd, path)).into_iter().chain([suggest::drop_rule(crd, path)]);
    Finding { suggestions: repair.into_iter().chain(others).collect(), ..finding }
}
