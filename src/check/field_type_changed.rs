use super::{
    Affected, Check, Constraint, Context, Finding, FindingKey, Harm, Hook, Severity, Validity, suggest, violation,
};
use crate::crd::{FieldPath, Schema, Segment, Type};
use crate::json::json;

pub const CHECK: Check = Check {
    id: "field-type-changed",
    harm: Some(Harm::CutOff),
    title: "Stored values are of the wrong type",
    what: "The server returns the values as they are, so a typed controller fails to decode the whole list. Server-side apply of the object fails, other writes erase its field ownership, and an object where a scalar is declared is emptied.",
    why: "Nothing is coerced when a field's `type` changes, and reads are not validated.",
    example: "`spec.pressure` becomes an integer while objects hold `\"40\"` and `\"high\"`.",
    way_out: "A `convert` rule changes the type, a `map` rule before it handles values that do not convert, and a `move` rule can wrap a value in an object or a list.",
};

pub const HOOKS: &[Hook] = &[
    Hook::CountViolations(Validity::WrongType),
    Hook::ReportInstalled(|evidence| violation::report(evidence, &CHECK, describe)),
];

fn describe(context: &Context, key: &FindingKey, _: &Constraint, affected: &Affected) -> Finding {
    let crd = &context.installed().name;
    let path = &key.path;
    let new = context.target().version(&key.version).and_then(|version| version.schema.at(path));
    let new = new.cloned().unwrap_or_default();
    let old = context.handoff_version().schema.at(path);
    let cause = if !context.changed {
        "The server converted nothing when the field's type changed.".to_owned()
    } else {
        format!("It was {}. The server converts nothing.", old.map_or("undeclared", Schema::type_name))
    };
    let mut finding = context.finding_for(&CHECK, Severity::Error, key, affected).saying(
        format!(
            "{path} {} values that are not of type {}, and a typed controller could not list any object of this kind.",
            context.tense("would hold", "holds"),
            new.type_name()
        ),
        cause,
        "Say how to convert the values, with a rule.",
    );
    if let Some(to) = old.and_then(|old| wrapped_path(path, old, &new)) {
        finding.suggestions.push(suggest::move_rule(crd, path, &to));
    }
    if old.is_none_or(is_scalar) {
        if is_scalar(&new) {
            let to = new.kind.unwrap_or(Type::String).name();
            finding.suggestions.push(suggest::rule(crd, "convert", &[("path", json!(path)), ("to", json!(to))]));
        }
        finding.suggestions.push(suggest::map_rule(crd, path));
    }
    finding.suggestions.push(suggest::drop_rule(crd, path));
    finding
}

fn is_scalar(node: &Schema) -> bool {
    !matches!(node.kind, Some(Type::Object | Type::Array))
}

/// Where the old value fits inside the list or object that replaces it, preferring a required field.
fn wrapped_path(path: &FieldPath, old: &Schema, new: &Schema) -> Option<FieldPath> {
    let fits = |child: &Schema| child.type_name() == old.type_name();
    match new.kind {
        Some(Type::Array) if new.items.as_deref().is_some_and(fits) => Some(path.join(Segment::Index(0))),
        Some(Type::Object) => {
            let mut names = new.required().chain(new.properties.keys().map(|name| name.as_str()));
            names.find(|name| new.properties.get(name).is_some_and(fits)).map(|name| path.field(name))
        }
        _ => None,
    }
}
