//! Reads a rules file, and checks it against the CRDs.

use std::collections::BTreeMap;

use super::apply::map_key;
use super::{PLACEHOLDER, Rule, Rules, Verb};
use crate::check;
use crate::crd::{Crd, FieldPath, Segment, diff};
use crate::json::Value;
use crate::plan::API_VERSION;
use crate::plan::releases::{CrdSet, Release, is_installed_as};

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

fn error(place: &[&str], message: impl Into<String>) -> RulesError {
    RulesError { place: place.iter().map(|key| (*key).to_owned()).collect(), message: message.into() }
}

fn unknown<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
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

    /// Refuses rules that name a CRD or a path that does not exist.
    pub fn check_against(&self, installed: &CrdSet, releases: &[Release]) -> Result<(), RulesError> {
        let known = KnownCrds { installed, releases };
        let mut by_crd = BTreeMap::<&str, Vec<&Verb>>::new();
        for rule in &self.0 {
            by_crd.entry(&rule.crd).or_default().push(&rule.verb);
        }
        for (index, rule) in self.0.iter().enumerate() {
            let refuse = |key: &str, message: String| Err(error(&["rules", &index.to_string(), key], message));
            let Some(source) = known.forms_of(&rule.crd).next() else {
                return refuse("crd", unknown("CRD", &rule.crd, known.names()));
            };
            let siblings = &by_crd[rule.crd.as_str()];
            if let Some(message) = known.objection_to_copy(&rule.verb, source, siblings) {
                return refuse("copy", message);
            }
            for path in rule.verb.subject().into_iter().chain(rule.verb.writes()) {
                if !known.may_have_path(&rule.crd, path, siblings) {
                    let message = format!("neither the installed nor the new schema of {} has {path}", rule.crd);
                    return refuse(verb_name(&rule.verb), message);
                }
            }
        }
        Ok(())
    }
}

/// The CRDs that rules may name. `siblings` are all the rules for one CRD.
struct KnownCrds<'a> {
    installed: &'a CrdSet,
    releases: &'a [Release],
}

impl KnownCrds<'_> {
    fn sets(&self) -> impl Iterator<Item = &CrdSet> {
        [self.installed].into_iter().chain(self.releases.iter().map(|release| &release.crds))
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.sets().flat_map(CrdSet::keys).map(String::as_str)
    }

    fn forms_of(&self, name: &str) -> impl Iterator<Item = &Crd> {
        self.sets().filter_map(move |set| set.get(name))
    }

    fn target(&self, name: &str) -> Option<&Crd> {
        self.releases.last()?.crds.get(name)
    }

    fn objection_to_copy(&self, verb: &Verb, source: &Crd, siblings: &[&Verb]) -> Option<String> {
        let Verb::Copy { to, namespace } = verb else { return None };
        let Some(destination) = self.target(to) else {
            return Some(unknown("CRD in the new release", to, self.names().filter(|name| name != to)));
        };
        if *to == source.name {
            Some("a copy needs a CRD of another name".into())
        } else if destination.is_namespaced() && !source.is_namespaced() && namespace.is_none() {
            Some(format!("{to} is namespaced and {} is not: add `namespace`", source.name))
        } else if siblings.iter().filter(|other| matches!(other, Verb::Copy { .. })).count() > 1 {
            Some(format!("{} has more than one copy rule", source.name))
        } else {
            None
        }
    }

    fn may_have_path(&self, name: &str, path: &FieldPath, siblings: &[&Verb]) -> bool {
        let is_declared_by = |name: &str| self.forms_of(name).any(|crd| has_path(crd, path));
        let copy_declares_it = siblings.iter().any(|rule| matches!(rule, Verb::Copy { to, .. } if is_declared_by(to)));
        if is_declared_by(name) || copy_declares_it {
            return true;
        }
        let is_removed_by_a_rule = siblings.iter().filter_map(|rule| rule.removes()).any(|gone| gone.contains(path));
        let is_inside_a_moved_value =
            siblings.iter().any(|rule| matches!(rule, Verb::Move { to, .. } if to.contains(path) && to != path));
        // Once the target is installed, a field that a rule removes is in neither schema.
        let is_upgraded = || {
            self.installed.get(name).zip(self.target(name)).is_some_and(|(live, target)| is_installed_as(target, live))
        };
        is_removed_by_a_rule && (is_inside_a_moved_value || is_upgraded())
    }
}

fn has_path(crd: &Crd, path: &FieldPath) -> bool {
    crd.legacy_preserve || crd.versions.iter().any(|version| diff::first_undeclared(&version.schema, path).is_none())
}

fn verb_name(verb: &Verb) -> &'static str {
    let json = crate::json::json!(verb);
    VERBS.into_iter().find(|name| json.get(name).is_some()).unwrap_or_default()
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
    only_keys(entry, &[&["crd"], &VERBS[..]].concat(), &place)?;
    let [verb] = VERBS.into_iter().filter(|verb| entry.get(verb).is_some()).collect::<Vec<_>>()[..] else {
        return Err(error(&place, format!("a rule has exactly one of {}", VERBS.join(", "))));
    };
    let keys: &[&str] = match verb {
        "move" => &["from", "to"],
        "map" => &["path", "values"],
        "convert" => &["path", "to"],
        "set" => &["path", "value"],
        "drop" => &["path"],
        "copy" => &["to", "namespace"],
        _ => &["check", "path", "reason"],
    };
    let inside = ["rules", index, verb];
    only_keys(&entry[verb], keys, &inside)?;
    if entry.to_string().contains(&format!("\"{PLACEHOLDER}\"")) {
        return Err(error(&inside, format!("{PLACEHOLDER} still has to be replaced by your answer")));
    }
    let rule: Rule = entry.decode().map_err(|cause| error(&inside, cause.to_string()))?;
    objection(&rule.verb).map_or(Ok(rule), |message| Err(error(&inside, message)))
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
        Verb::Move { from, to } if from == to => Some("`from` and `to` are the same".into()),
        Verb::Move { from, to } if wildcards(from) != wildcards(to) => {
            Some("`from` and `to` must pass through as many lists and maps, in the same order".into())
        }
        Verb::Map { values, .. } => values.iter().find_map(|(key, value)| {
            let next = values.get(&map_key(value)?).filter(|next| *next != value)?;
            Some(format!("{key} becomes {value}, which a second run would turn into {next}"))
        }),
        Verb::Set { path, value } if value.is_null() || path.0.last().is_some_and(Segment::is_wildcard) => {
            Some("`set` needs a value, and a path that ends in a key".into())
        }
        Verb::Accept { check, .. } if check::find(check).is_none() => {
            Some(unknown("check", check, check::ALL.iter().map(|check| check.id)))
        }
        Verb::Accept { reason, .. } if reason.trim().is_empty() => Some("`accept` needs a reason".into()),
        _ => None,
    }
}
