//! Reads a rules file.

use super::apply::map_key;
use super::{PLACEHOLDER, Rule, Rules, Verb};
use crate::crd::{FieldPath, Segment};
use crate::json::Value;
use crate::simulate::cel::Expression;

const API_VERSION: &str = "crdplan/v1";
const VERBS: [&str; 7] = ["move", "map", "convert", "set", "drop", "copy", "accept"];
/// A list index in a rule creates the elements before it.
const MAX_INDEX: usize = 1000;

/// What is wrong with a rules file, and the keys that lead to the place.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct RulesError {
    pub place: Vec<String>,
    message: String,
}

pub fn error(place: &[&str], message: impl Into<String>) -> RulesError {
    RulesError { place: place.iter().map(|key| (*key).to_owned()).collect(), message: message.into() }
}

pub fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let nearest = known.into_iter().min_by_key(|known| strsim::damerau_levenshtein(known, name));
    let hint = nearest.filter(|nearest| strsim::normalized_damerau_levenshtein(nearest, name) >= 0.5);
    format!("unknown {what} {name:?}{}", hint.map(|hint| format!("; did you mean {hint:?}?")).unwrap_or_default())
}

impl Rules {
    pub fn from_json(file: &Value) -> Result<Self, RulesError> {
        only_keys(file, &["apiVersion", "kind", "rules"], &[])?;
        if file["apiVersion"] != API_VERSION || file["kind"] != "Rules" {
            return Err(error(
                &["apiVersion"],
                format!("a rules file has `apiVersion: {API_VERSION}` and `kind: Rules`"),
            ));
        }
        match &file["rules"] {
            Value::Null => Ok(Self::default()),
            Value::Array(entries) => entries
                .iter()
                .enumerate()
                .map(|(index, entry)| read_rule(entry, &index.to_string()))
                .collect::<Result<_, _>>()
                .map(Self),
            _ => Err(error(&["rules"], "`rules` must be a list")),
        }
    }
}

fn only_keys(mapping: &Value, known: &[&str], place: &[&str]) -> Result<(), RulesError> {
    let fields = mapping
        .as_object()
        .ok_or_else(|| error(place, format!("a mapping was expected, with the keys {}", known.join(", "))))?;
    match fields.keys().find(|key| !known.contains(&key.as_str())) {
        Some(key) => Err(error(&[place, &[key]].concat(), unknown("key", key, known.iter().copied()))),
        None => Ok(()),
    }
}

fn read_rule(entry: &Value, index: &str) -> Result<Rule, RulesError> {
    let place = ["rules", index];
    only_keys(entry, &[&["crd", "when"], &VERBS[..]].concat(), &place)?;
    let [verb] = VERBS.into_iter().filter(|verb| entry.get(verb).is_some()).collect::<Vec<_>>()[..] else {
        return Err(error(&place, format!("a rule has exactly one of {}", VERBS.join(", "))));
    };
    let keys: &[&str] = match verb {
        "move" => &["from", "to"],
        "map" => &["path", "values"],
        "convert" => &["path", "to", "expression"],
        "set" => &["path", "value", "expression"],
        "drop" => &["path"],
        "copy" => &["to", "namespace"],
        _ => &["check", "path", "reason"],
    };
    let inside = ["rules", index, verb];
    only_keys(&entry[verb], keys, &inside)?;
    if entry.to_string().contains(&format!("\"{PLACEHOLDER}\"")) {
        return Err(error(&inside, format!("{PLACEHOLDER} still has to be replaced by your answer")));
    }
    check_compiles(entry, "when", &place)?;
    check_compiles(&entry[verb], "expression", &inside)?;
    let mut entry = entry.clone();
    if let Some(when) = entry.as_object_mut().and_then(|fields| fields.remove("when")) {
        if verb == "accept" {
            return Err(error(&["rules", index, "when"], "`accept` takes no `when`"));
        }
        entry[verb]["when"] = when;
    }
    let rule: Rule = entry.decode().map_err(|cause| error(&inside, cause.to_string()))?;
    objection(&rule.verb).map_or(Ok(rule), |message| Err(error(&inside, message)))
}

fn check_compiles(mapping: &Value, key: &str, place: &[&str]) -> Result<(), RulesError> {
    let message = match mapping.get(key).map(|code| code.as_str().map(|text| Expression::try_from(text.to_owned()))) {
        None | Some(Some(Ok(_))) => return Ok(()),
        Some(Some(Err(cause))) => format!("`{key}` does not compile: {cause}"),
        Some(None) => format!("`{key}` must be text; put the expression in quotes"),
    };
    Err(error(&[place, &[key]].concat(), message))
}

fn objection(verb: &Verb) -> Option<String> {
    for path in verb.subject().into_iter().chain(verb.writes()) {
        let is_label = ["labels", "annotations"]
            .iter()
            .any(|map| FieldPath::of(&["metadata", map]).contains(path) && path.0.len() == 3);
        match path.0.first() {
            Some(Segment::Field(key)) if !crate::crd::object::is_resource_field(key) || is_label => {}
            _ => {
                return Some(format!(
                    "rules cannot change {:?}; of the metadata, only single labels and annotations",
                    path.to_string()
                ));
            }
        }
        if path.0.iter().any(|segment| matches!(segment, Segment::Index(index) if *index > MAX_INDEX)) {
            return Some(format!("{path}: a list index may be at most {MAX_INDEX}"));
        }
    }
    let wildcards =
        |path: &FieldPath| path.0.iter().filter(|segment| segment.is_wildcard()).cloned().collect::<Vec<_>>();
    match verb {
        Verb::Move { from, to, .. } if from == to => Some("`from` and `to` are the same".into()),
        Verb::Move { from, to, .. } if wildcards(from) != wildcards(to) => {
            Some("`from` and `to` must pass through as many lists and maps, in the same order".into())
        }
        Verb::Map { values, .. } => values.iter().find_map(|(key, value)| {
            let next = values.get(&map_key(value)?).filter(|next| *next != value)?;
            Some(format!("{key} becomes {value}, which a second run would turn into {next}"))
        }),
        Verb::Convert { to, expression, .. } if to.is_some() == expression.is_some() => {
            Some("`convert` needs either `to` or `expression`".into())
        }
        Verb::Set { value, expression, .. } if value.is_null() == expression.is_none() => {
            Some("`set` needs either `value` or `expression`".into())
        }
        Verb::Set { path, .. } if path.0.last().is_some_and(Segment::is_wildcard) => {
            Some("`set` needs a path that ends in a key".into())
        }
        Verb::Accept { reason, .. } if reason.trim().is_empty() => Some("`accept` needs a reason".into()),
        _ => None,
    }
}
