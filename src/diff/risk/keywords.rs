//! Which validation keywords of a node may reject a value that the old node accepts.

use std::collections::BTreeSet;

use crate::crd::schema::{EMBEDDED_RESOURCE, JUNCTORS};
use crate::crd::{KubeVersion, Schema, Type, number};
use crate::diff::node::Node;
use crate::diff::strings::{StringSearch, WantedString};
use crate::json::{Map, Value};
use crate::simulate::format;

/// From this release on, the server checks that a number fits its `format`.
const NUMERIC_FORMATS_SINCE: KubeVersion = KubeVersion(36);

/// The names of the fields below a node that read differently under the new schema although nothing is pruned: their
/// default or their type in CEL changes. A constraint that mentions one has to be checked again.
pub type AlteredFields = BTreeSet<String>;

#[derive(Default)]
pub struct Tightened {
    pub keywords: Vec<&'static str>,
    /// Values just outside what the new keywords allow.
    pub boundary_values: Vec<Value>,
    /// Sizes of a list or map that are just too large.
    pub boundary_sizes: Vec<usize>,
}

pub fn tightened(old: Node<'_>, new: Node<'_>, altered: &AlteredFields, kube_version: KubeVersion) -> Tightened {
    let mut found = Tightened::default();
    let concerns = |kind: Type| old.admits(kind) && new.has_type(kind);
    let entries = new.schema.list("enum");
    if !entries.is_empty() && (entries != old.schema.list("enum") || !altered.is_empty()) {
        found.keywords.push("enum");
    }
    if concerns(Type::String) {
        found.compare_strings(old, new, kube_version);
    }
    // On a node without a type, a format that the server knows also rejects all but strings and lists.
    let demands_text = |node: Node<'_>| {
        let is_untyped = node.schema.kind.is_none() && !node.schema.int_or_string;
        is_untyped && node.schema.text("format").is_some_and(|name| format::checker_of(kube_version, name).is_some())
    };
    let admits_other_types = old.types().iter().any(|kind| !matches!(kind, Type::String | Type::Array));
    if demands_text(new) && !demands_text(old) && admits_other_types && !found.keywords.contains(&"format") {
        found.keywords.push("format");
    }
    if concerns(Type::Integer) || concerns(Type::Number) {
        found.compare_numbers(old, new, kube_version);
    }
    if concerns(Type::Array) {
        found.compare_sizes(old.size_range("minItems", "maxItems"), new, ["minItems", "maxItems"]);
    }
    if concerns(Type::Object) {
        found.compare_sizes(key_counts(old, new), new, ["minProperties", "maxProperties"]);
        if new.schema.embedded_resource && !old.is_resource() {
            found.keywords.push(EMBEDDED_RESOURCE);
        }
    }
    found.keywords.extend(JUNCTORS.into_iter().filter(|junctor| junctor_may_fail(junctor, old, new, altered)));
    found
}

impl Tightened {
    fn compare_strings(&mut self, old: Node<'_>, new: Node<'_>, kube_version: KubeVersion) {
        let (before, after) = (old.strings(), new.strings());
        if after.min_length > before.min_length {
            self.add_if_possible("minLength", &before.clone().at_most(after.min_length - 1));
        }
        if after.max_length < before.max_length {
            self.add_if_possible("maxLength", &before.clone().at_least(after.max_length + 1));
        }
        if after.matching.is_some() && after.matching != before.matching {
            let mismatch = WantedString { not_matching: after.matching, ..before };
            // The empty string proves the point too, but is less likely to convince.
            self.boundary_values.extend(mismatch.clone().at_least(1).find().map(Value::from));
            self.add_if_possible("pattern", &mismatch);
        }
        let checked_format = |node: Node<'_>| {
            let name = node.schema.text("format")?;
            format::checker_of(kube_version, name).map(|_| name.replace('-', ""))
        };
        if let Some(wanted) = checked_format(new) {
            // `uuid` admits every `uuid4`, and `isbn` every `isbn13`.
            let is_implied = checked_format(old)
                .is_some_and(|had| had == wanted || ["uuid", "isbn"].contains(&&*wanted) && had.starts_with(&wanted));
            if wanted != "password" && !is_implied {
                self.keywords.push("format");
                self.boundary_values.push("not so".into());
            }
        }
    }

    fn add_if_possible(&mut self, keyword: &'static str, wanted: &WantedString) {
        match wanted.search() {
            StringSearch::Impossible => return,
            StringSearch::Found(text) => self.boundary_values.push(text.into()),
            StringSearch::GaveUp => {}
        }
        self.keywords.push(keyword);
    }

    fn compare_numbers(&mut self, old: Node<'_>, new: Node<'_>, kube_version: KubeVersion) {
        let has_fractions = old.admits(Type::Number) && new.has_type(Type::Number);
        for side in [Side::Lower, Side::Upper] {
            let Some(wanted) = Bound::of(new, side) else { continue };
            let is_implied = Bound::of(old, side).is_some_and(|had| had.implies(wanted, has_fractions));
            if !is_implied {
                self.keywords.push(side.keyword());
                self.add_numbers_near(wanted.value, old);
            }
        }
        if let Some(factor) = new.number("multipleOf") {
            let had = old.number("multipleOf").or((!has_fractions).then_some(1.0));
            let divides = |had: f64| factor >= 1.0 && factor.fract() == 0.0 && had % factor == 0.0;
            if old.number("multipleOf") != Some(factor) && !had.is_some_and(divides) {
                self.keywords.push("multipleOf");
                self.add_numbers_near(factor, old);
                self.boundary_values.push(number(factor * 1.5));
            }
        }
        let is_int32 = |node: Node<'_>| node.schema.text("format") == Some("int32");
        if kube_version >= NUMERIC_FORMATS_SINCE && is_int32(new) {
            let (lowest, highest) = (f64::from(i32::MIN), f64::from(i32::MAX));
            let fits = |node: Node<'_>, keyword| node.number(keyword).map(|bound| (lowest..=highest).contains(&bound));
            let values_fit = is_int32(old) || fits(old, "minimum") == Some(true) && fits(old, "maximum") == Some(true);
            // A bound that does not fit the format makes the server reject every value.
            let gains_unfit_bound = ["minimum", "maximum"]
                .into_iter()
                .any(|bound| fits(new, bound) == Some(false) && (!is_int32(old) || fits(old, bound) != Some(false)));
            if !values_fit || gains_unfit_bound {
                self.keywords.push("format");
                self.boundary_values.extend([number(highest + 1.0), number(lowest - 1.0)]);
            }
        }
    }

    fn add_numbers_near(&mut self, bound: f64, old: Node<'_>) {
        let step = old.number("multipleOf").unwrap_or(1.0);
        let multiple = (bound / step).round() * step;
        let near = [multiple - step, multiple + step, multiple, bound, bound - 0.5, bound + 0.5];
        self.boundary_values.extend(near.map(number));
    }

    fn compare_sizes(&mut self, (least, most): (usize, usize), new: Node<'_>, [min, max]: [&'static str; 2]) {
        let (new_least, new_most) = new.size_range(min, max);
        if new_least > least {
            self.keywords.push(min);
        }
        if new_most < most {
            self.keywords.push(max);
            self.boundary_sizes.push(new_most + 1);
        }
    }
}

/// How many keys an object that is valid under `old` can have once the new defaults are filled in.
fn key_counts(old: Node<'_>, new: Node<'_>) -> (usize, usize) {
    let (least, mut most) = old.size_range("minProperties", "maxProperties");
    let gains_default = |name: &str| {
        !old.always_has(name) && new.schema.properties.get(name).is_some_and(|field| field.default.is_some())
    };
    let gained: Vec<_> = new.schema.properties.keys().filter(|name| gains_default(name)).collect();
    most = most.saturating_add(gained.len());
    if old.other_keys().is_none() && !old.is_resource() {
        let new_fields = gained.iter().filter(|name| old.field(name).is_none()).count();
        most = most.min(old.schema.properties.len() + new_fields);
    }
    let mut always_present = old.schema.properties.keys().filter(|name| old.always_has(name)).count();
    if old.is_resource() {
        always_present +=
            ["apiVersion", "kind"].iter().filter(|name| !old.schema.properties.contains_key(name)).count();
    }
    (least.max(always_present + gained.len()), most)
}

#[derive(Clone, Copy, PartialEq)]
enum Side {
    Lower,
    Upper,
}

impl Side {
    fn keyword(self) -> &'static str {
        if self == Self::Lower { "minimum" } else { "maximum" }
    }
}

#[derive(Clone, Copy)]
struct Bound {
    side: Side,
    value: f64,
    is_exclusive: bool,
}

impl Bound {
    fn of(node: Node<'_>, side: Side) -> Option<Self> {
        let exclusive = if side == Side::Lower { "exclusiveMinimum" } else { "exclusiveMaximum" };
        let is_exclusive = node.schema.keywords.get(exclusive).is_some_and(|flag| *flag == true);
        Some(Self { side, value: node.number(side.keyword())?, is_exclusive })
    }

    /// The last integer that passes. The server truncates the bound, and one beyond int64 overflows.
    fn last_integer(self) -> i128 {
        let truncated = if self.value.abs() < i64::MAX as f64 { self.value as i64 } else { i64::MIN };
        let inwards = if self.side == Side::Lower { 1 } else { -1 };
        i128::from(truncated) + if self.is_exclusive { inwards } else { 0 }
    }

    fn implies(self, other: Self, has_fractions: bool) -> bool {
        let (for_integers, is_further_in) = match self.side {
            Side::Lower => (self.last_integer() >= other.last_integer(), self.value > other.value),
            Side::Upper => (self.last_integer() <= other.last_integer(), self.value < other.value),
        };
        let for_fractions = is_further_in || self.value == other.value && (self.is_exclusive || !other.is_exclusive);
        for_integers && (for_fractions || !has_fractions)
    }
}

fn junctor_may_fail(junctor: &str, old: Node<'_>, new: Node<'_>, altered: &AlteredFields) -> bool {
    let Some(wanted) = new.schema.keywords.get(junctor) else { return false };
    if mentions_any(wanted, altered) {
        return true;
    }
    let had = old.schema.keywords.get(junctor);
    if had == Some(wanted) {
        return false;
    }
    let branches =
        |node: Node<'_>| -> Vec<Value> { node.schema.list(junctor).iter().map(without_empty_properties).collect() };
    let before = branches(old);
    let after = branches(new);
    let keeps_every_branch = !before.is_empty() && before.iter().all(|branch| after.contains(branch));
    let never_matches = |branch: &Value| {
        let required = branch["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let is_never_present = |name: &str| old.field(name).is_none() && !altered.contains(name);
        old.types() == [Type::Object] && required.into_iter().any(is_never_present)
    };
    let mut added = after.iter().filter(|branch| !before.contains(branch));
    let is_implied = match junctor {
        "allOf" => added.all(|branch| restates_int_or_string(&branch["anyOf"]) && only_key_is(branch, "anyOf")),
        "anyOf" => keeps_every_branch || restates_int_or_string(wanted),
        // A single branch that demands nothing always matches.
        "oneOf" if after == [Value::from(Map::new())] => true,
        "oneOf" => {
            keeps_every_branch && added.clone().count() + before.len() == after.len() && added.all(never_matches)
        }
        _ => never_matches(wanted),
    };
    !is_implied
}

/// Generators name each field of a branch under `properties`, where an empty schema demands nothing.
fn without_empty_properties(branch: &Value) -> Value {
    let mut schema = Schema::from_json(branch);
    schema.properties.retain(|_, field| *field != Schema::default());
    schema.to_json()
}

/// Generators write `anyOf: [{type: integer}, {type: string}]` beside `x-kubernetes-int-or-string`.
fn restates_int_or_string(branches: &Value) -> bool {
    let is_type = |branch: &Value, name: &str| only_key_is(branch, "type") && branch["type"] == name;
    matches!(branches.as_array().map(Vec::as_slice), Some([a, b]) if is_type(a, "integer") && is_type(b, "string"))
}

fn only_key_is(branch: &Value, key: &str) -> bool {
    branch.as_object().is_some_and(|keywords| keywords.len() == 1 && keywords.contains_key(key))
}

/// Whether a junctor names one of these fields, or counts keys that their defaults add to.
fn mentions_any(junctor: &Value, names: &AlteredFields) -> bool {
    match junctor {
        _ if names.is_empty() => false,
        Value::String(name) => names.contains(name.as_str()),
        Value::Array(parts) => parts.iter().any(|part| mentions_any(part, names)),
        Value::Object(parts) => parts.iter().any(|(key, part)| {
            let sees_every_key = ["minProperties", "maxProperties", "enum"].contains(&key.as_str());
            sees_every_key || names.contains(key.as_str()) || mentions_any(part, names)
        }),
        _ => false,
    }
}
